"""Checking a trail in one pass and constant memory: the chain, and every signed head that is known of it.

Nothing in the folder is taken on trust. Its holder has the key, so a head under that key alone can
convict the events but never vouch for them: only a witness's cosignature does that.
"""

import heapq
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

from witness.c2sp.keys import VerifierKey
from witness.c2sp.note import SignedNote
from witness.core.errors import BadSignature, Invalid
from witness.core.tree import Frontier
from witness.core.wording import counted
from witness.system.clock import iso
from witness.trail.chain import Broken, Chain, Fault, earliest
from witness.trail.completeness import Completeness
from witness.trail.event import Event
from witness.trail.folder import ANCHORS, HEAD, Folder
from witness.trail.journal import EVENTS, Lines
from witness.trail.kept import anchor_lines, read_anchor, read_head
from witness.trail.report import Report, Standing
from witness.trail.runs import events
from witness.trail.trust import Answers, Trust

_LAST_TIME = 253_402_300_799_000  # the year 9999; a witness may sign any number


@dataclass(frozen=True, slots=True)
class _Claim:
    """A head that the trail's key signed."""

    size: int
    root: bytes
    source: str
    cosigners: dict[VerifierKey, int] = field(default_factory=dict)
    holder: VerifierKey | None = None  # the witness that showed it just now


def cosigned_at(time: int) -> str:
    return iso(min(time, _LAST_TIME))


def ask_witnesses(folder: Folder, trust: Trust) -> Answers:
    from witness.trail.remote import ask, with_http

    if not (witnesses := trust.completed_from(folder).witnesses):
        return {}
    return with_http(lambda http: ask(http, folder.key.name, witnesses))


@contextmanager
def examined(
    folder: Folder,
    trust: Trust,
    answers: Answers | None = None,
    visit: Callable[[Event], object] | None = None,
) -> Iterator[tuple[Report, Lines | None]]:
    """The report, and the very lines that it is about. `visit` sees each event that links.

    Every head is taken before the events are, or one signed meanwhile would look like a cut tail.
    """
    trust.refuse_owner(folder.key.name, lambda key: key == folder.key)
    heads = _Heads(folder, trust.completed_from(folder), answers)
    if trust.keys and folder.key not in trust.keys:
        reason = f"the folder's key, {folder.key}, is not the key that you brought: this is another trail"
        yield replace(heads.bare_report(Fault(0, "key-swapped", reason)), own_key=False), None
    elif not folder.journal.path.is_file():
        yield heads.bare_report(Fault(0, "deleted", f"{EVENTS} is gone")), None
    else:
        with anchor_lines(folder) as anchors, folder.journal.reading() as lines:
            chain = Chain(lines.forward(), folder.journal.genesis, cipher=folder.cipher())
            heads.compare(chain, anchors, visit)
            yield heads.report(chain, lines.torn), lines


def examine(folder: Folder, trust: Trust, answers: Answers | None = None) -> Report:
    with examined(folder, trust, answers) as (report, _):
        return report


@contextmanager
def sound(folder: Folder, visit: Callable[[Event], object]) -> Iterator[tuple[int, Lines]]:
    """The number of events and their lines, for work that must not be done on a trail that is `Broken`."""
    with examined(folder, Trust(), visit=visit) as (report, lines):
        if report.fault:
            raise Broken(report.fault)
        assert lines
        yield report.events, lines


class _Heads:
    def __init__(self, folder: Folder, trust: Trust, answers: Answers | None) -> None:
        self._online = answers is not None
        self._key = folder.key
        self._trust = trust
        self._faults: dict[str, Fault] = {}  # the first of each kind
        self._matched: dict[VerifierKey, tuple[int, int]] = {}  # each witness's largest size, and its time
        self._verdicts: dict[VerifierKey, tuple[bool | None, str]] = {}  # None: not compared
        self._claims: list[_Claim] = []
        self._completeness = Completeness()
        for witness, answer in (answers or {}).items():
            self._hear(witness, answer)
        try:
            if head := read_head(folder):
                signed = head.note.checkpoint
                self._claims.append(_Claim(signed.size, signed.root, f"the head kept in {HEAD}"))
        except Invalid as error:
            self._note(Fault(None, "bad-head", f"{HEAD} was changed, or the key was swapped: {error}"))

    def _note(self, fault: Fault) -> None:
        self._faults.setdefault(fault.code, fault)

    def _hear(self, witness: VerifierKey, answer: SignedNote | str) -> None:
        if isinstance(answer, str):
            self._verdicts[witness] = None, answer
            return
        cosigner = {}
        with suppress(BadSignature):
            cosigner = Trust(witnesses={witness: None}).cosigners(answer)
        self._verdicts[witness] = None, "its answer lacks a valid cosignature by this key"
        try:
            answer.open([self._key])
        except BadSignature:
            # Against a key that the checker brought, a head that it did not sign is only the witness's word.
            if cosigner and not self._trust.keys:
                reason = f"{witness.name} knows this trail under another key than the folder's"
                self._note(Fault(0, "key-swapped", reason))
                self._verdicts[witness] = False, "it knows this trail under another key"
            elif cosigner:
                self._verdicts[witness] = None, "the head that it shows is not signed by the trail's key"
            return
        if cosigner:
            self._verdicts[witness] = None, "the chain breaks before the head that it holds"
        head = answer.checkpoint
        self._claims.append(_Claim(head.size, head.root, f"the head at {witness.name}", cosigner, witness))

    def _kept(self, lines: Iterator[bytes]) -> Iterator[_Claim]:
        size = 0
        for number, line in enumerate(lines, 1):
            try:
                note = read_anchor(line, self._key)
                cosigners = self._trust.cosigners(note)
                if note.checkpoint.size < size:
                    raise Invalid("it is smaller than the head before it")
            except Invalid as error:
                reason = f"line {number} of {ANCHORS} was changed, or the key was swapped: {error}"
                self._note(Fault(None, "bad-head", reason))
                continue
            size = note.checkpoint.size
            yield _Claim(size, note.checkpoint.root, f"the head kept in {ANCHORS}", cosigners)

    def compare(
        self, chain: Chain, anchors: Iterator[bytes], visit: Callable[[Event], object] | None
    ) -> None:
        others = sorted(self._claims, key=lambda claim: claim.size)
        tree, linked = Frontier(), iter(chain)

        def grow(size: int | None) -> None:
            while tree.size != size and (event := next(linked, None)):
                tree.append(event.hash)
                self._completeness.learn(event)
                if visit:
                    visit(event)

        for claim in heapq.merge(self._kept(anchors), others, key=lambda claim: claim.size):
            grow(claim.size)
            if tree.size == claim.size:
                (self._agree if tree.root() == claim.root else self._rebuilt)(claim)
            elif chain.whole:
                self._cut(claim, tree.size)
        grow(None)

    def _agree(self, claim: _Claim) -> None:
        for witness, time in claim.cosigners.items():
            if claim.size > self._matched.get(witness, (-1, 0))[0]:
                self._matched[witness] = claim.size, time
        if claim.holder in claim.cosigners:
            signed = cosigned_at(claim.cosigners[claim.holder])
            self._verdicts[claim.holder] = True, f"it holds size {claim.size}, cosigned {signed}"

    def _vouched_before(self, claim: _Claim) -> int:
        """Another witness may have been shown the other history, so the head's own cosigners count."""
        sizes = (self._matched.get(witness, (0, 0))[0] for witness in claim.cosigners or self._matched)
        return max((size for size in sizes if size < claim.size), default=0)

    def _rebuilt(self, claim: _Claim) -> None:
        first = self._vouched_before(claim)
        where = f"the first change is in {events(first, claim.size - 1)}" if claim.size else "it is empty"
        reason = f"the chain was rebuilt: it does not match {claim.source}, of size {claim.size}; {where}"
        self._note(Fault(first, "rebuilt", reason))
        if claim.holder:
            self._verdicts[claim.holder] = False, f"it holds another root at size {claim.size}"

    def _cut(self, claim: _Claim, size: int) -> None:
        claimed = counted(claim.size, "event")
        reason = f"the tail was cut off: {claim.source} has {claimed}, and the folder has {size}"
        if (first := self._vouched_before(claim)) < size:  # a shorter chain cannot be held against that root
            reason += f"; {events(first, size - 1)} may have been changed too"
        self._faults["cut"] = Fault(size, "cut", reason)  # the largest head says the most
        if claim.holder:
            self._verdicts[claim.holder] = False, f"it holds size {claim.size}"

    def _anchored(self) -> int:
        for size in sorted({size for size, _ in self._matched.values()}, reverse=True):
            if self._trust.is_quorum([key for key, (reach, _) in self._matched.items() if reach >= size]):
                return size
        return 0

    def _standing(self, witness: VerifierKey) -> Standing:
        size, time = self._matched.get(witness, (0, None))
        when = None if time is None else cosigned_at(time)
        if witness not in self._verdicts:
            kept = f"the folder keeps its cosignature of size {size}, from {when}"
            return Standing(witness.name, "not-asked", kept if when else "no cosignature matches", size, when)
        agrees, detail = self._verdicts[witness]
        if agrees is None:
            return Standing(witness.name, "not-compared", detail, size, when)
        return Standing(witness.name, "agrees" if agrees else "disagrees", detail, size, when)

    def bare_report(self, fault: Fault | None) -> Report:
        own_key, own_witnesses = bool(self._trust.keys), self._trust.own_witnesses
        return Report(self._key.name, str(self._key), fault, own_key, own_witnesses, self._online)

    def report(self, chain: Chain, torn: int) -> Report:
        return replace(
            self.bare_report(earliest([*chain.faults, *self._faults.values()])),
            events=chain.size,
            redacted=chain.redacted,
            anchored=self._anchored(),
            witnesses=tuple(map(self._standing, self._trust.witnesses)),
            torn_bytes=torn,
            partly_redacted=chain.replaced.count,
            locked=chain.locked,
            closed_by=chain.closed_by,
            incomplete=self._completeness.findings(),
        )
