"""What the witnesses' lines say about the heads of a run, and whether that makes a quorum."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path

from msgspec.structs import asdict

from witness.core.ed25519 import PublicKey
from witness.core.errors import Invalid
from witness.core.head import Head
from witness.f916.lines import countersigned_by
from witness.system.urls import canonical_origin
from witness.verify.collected import Collected
from witness.verify.evidence import check_published
from witness.verify.feeds import MAX_DISTINCT, Line, Voice, read_feeds
from witness.verify.heads import Heads
from witness.verify.proofs import take_link
from witness.verify.quorum import Quorum
from witness.verify.report import Mark, Report, Verdict
from witness.verify.trust import Trust


class Testimony:
    def __init__(self, sources: Sequence[Path], trust: Trust, heads: Heads, report: Report) -> None:
        self._trust = trust
        self._heads = heads
        self._report = report
        self._pinned = {str(key) for key in trust.witness_keys}
        self._signed = cache(lambda line: heads.signed(line.head))
        self._countersigns = cache(_countersigns)
        self._continuous: defaultdict[Head, set[str]] = defaultdict(set)  # pinned keys that count
        self._signers: defaultdict[Head, set[str]] = defaultdict(set)  # those, and first observations
        self._copied: set[Head] = set()  # repeated by somebody whom we cannot identify
        self._disputed: dict[Head, str] = {}  # contradicted by such a somebody
        self._feeds = feeds = read_feeds(sources, set(heads.known), trust.witness_keys, heads.forks)
        self._quorum = Quorum(trust, feeds.rotations, feeds.tenures)
        self._origins = self._our_origins()

        published = check_published(sources, [heads.pin])
        for collected in feeds.collected:
            published.take(collected.evidence, collected.name, [heads.pin])
            self._take_links(collected)
        for evidence in published.proved:
            report.forked(evidence)
        report.missing([*feeds.unusable, *published.unread])
        for text in (*feeds.skipped, *published.ignored):
            report.note(text)
        if feeds.overflow:
            report.unusable(f"the witness files hold more than the limit of {MAX_DISTINCT:,} different lines")
        self._broken = self._check_chains()
        heads.forks.compare_prefixes()
        for (line, whole), place in feeds.lines.items():
            if (line.log, line.tree_size) in heads.known:
                self._hear(line, whole, place)

    def _take_links(self, collected: Collected) -> None:
        if collected.fault:
            return
        logs = [log for log, _ in self._heads.known]
        for proof in collected.proofs:
            if proof.get("log") in logs:
                take_link(proof, collected.name, self._heads, self._report)
        self._report.note(
            f"{collected.name} is a collected file: it holds a few lines of each witness, each checked alone"
        )
        self._report.not_proved.append(
            "that whoever made the collected file left out no refusal: only a witness's own files show all it said"
        )

    def newest(self, log: str) -> dict[str, Head]:
        """The largest head that each pinned witness, or each witness if none is pinned, says it signed."""
        found: dict[str, Head] = {}
        for voice, line in self._feeds.newest.items():
            if voice.log == log and voice.key and self._heard(voice) and (head := self._signed(line)):
                found[voice.key] = max(found.get(voice.key, head), head, key=lambda each: each.size)
        return found

    def standing_refusals(self, log: str | None = None) -> list[str]:
        """Registry-signed heads that a witness refused, and has countersigned nothing since."""
        return [
            f"{self._witness(voice.key)} refuses {line.log} size={line.tree_size} ({line.status}) "
            f"and has signed nothing since, in {place}"
            for voice, (line, place) in self._feeds.standing.items()
            if log in (None, voice.log) and (voice.key is None or self._heard(voice))
            if self._signed(line) and not self._signs_under_a_later_key(voice)
        ]

    def _signs_under_a_later_key(self, voice: Voice) -> bool:
        return voice.key is not None and any(
            (later := voice._replace(key=key)) in self._feeds.newest
            and later not in self._feeds.excerpted
            and self._feeds.tenures.may_precede([voice.key], [key])
            for key in self._quorum.keys_of(voice.key)
        )

    def verdict(self, head: Head, leaves: int) -> Verdict:
        """How well the first `leaves` leaves of `head` are witnessed."""
        report, what, quorum = self._report, _name(head), self._quorum
        holding = self._heads.holding(head, leaves)
        counted = {key for each in holding for key in self._continuous[each]}
        if self._feeds.unread and not self._trust.quorum:  # only a quorum says that some may be absent
            return Verdict.WITNESS_UNUSABLE
        for reason in quorum.counted_once(counted):
            report.note(reason)
        if quorum.is_met(counted):
            sizes = sorted(each.size for each in holding if self._continuous[each])
            through = "" if sizes == [head.size] else f", at size {', '.join(map(str, sizes))}"
            count = quorum.count(counted)
            who = f"{count} of {quorum.pinned} pinned witnesses"
            if count < quorum.needed:
                who = f"every pinned key, which may be only {count} witness(es)"
            report.passed(f"quorum  {what}: {who}{through}")
            return Verdict.WITNESSED
        signers = {key for each in holding for key in self._signers[each]}
        if head in self._disputed and not signers:
            report.fail(
                f"{self._disputed[head]} gives another root for {what}. The registry's signature is not on "
                "that root, so this is no evidence: the file may be damaged",
                head.log.name,
            )
        if quorum.is_met(signers) or (not self._pinned and holding & self._copied):
            return self._trust.unwitnessed
        lacking = (
            f"{quorum.count(counted)} of the {quorum.needed} pinned witnesses needed"
            if self._pinned
            else "no line"
        )
        report.add(Mark.UNUSABLE, f"{what} is covered by {lacking}{self._advice(head, leaves, signers)}")
        return Verdict.WITNESS_UNUSABLE

    def _advice(self, head: Head, leaves: int, signers: set[str]) -> str:
        newest, advice = self.newest(head.log.name), []
        for key in sorted((self._pinned or newest.keys()) - signers):
            if key in self._broken or self._quorum.keys_of(key) & signers:
                continue
            if key not in newest:
                advice.append(f"{self._short(key)} has signed no head of this log in these files")
            elif (size := newest[key].size) < leaves:
                advice.append(f"{self._short(key)} has only reached size {size}, so get its file again later")
            elif size != head.size:
                low, high = sorted((size, head.size))
                advice.append(
                    f"{self._short(key)} signed size {size}, which needs a proof from {low} to {high}"
                )
        return ": " + "; ".join(advice) if advice else ""

    def _heard(self, voice: Voice) -> bool:
        return self._ours(voice.registry) and (not self._pinned or voice.key in self._pinned)

    def _our_origins(self) -> set[str]:
        """A folder may hold several registries. Ours is the one whose lines carry its signature."""
        if self._trust.origin:
            return {self._trust.origin}
        samples = (*self._feeds.newest.values(), *(line for line, _ in self._feeds.lines))
        return {_canonical(line.registry) for line in samples if line.registry and self._signed(line)}

    def _ours(self, registry: str | None) -> bool:
        return not registry or not self._origins or _canonical(registry) in self._origins

    def _elsewhere(self, line: Line, same_root: bool) -> bool:
        """Whether a line that shows no second signed root is about another registry's log of this name."""
        if same_root:
            return not line.accuses and not self._ours(line.registry)
        if self._origins:
            return not self._ours(line.registry)
        # No line shows which origin is ours, but the pinned key did not sign this one's head.
        foreign = bool(self._heads.pinned and line.registry and line.registry_sig)
        return foreign and (line.refused or self._countersigns(line))

    def _check_chains(self) -> set[str]:
        broken = set()
        for (key, registry), fault in self._feeds.edited.items():
            if self._ours(registry):
                broken.add(key)
                self._report.add(Mark.UNUSABLE, f"no line of witness {self._short(key)} counts: {fault}")
        for (key, registry), chain in self._feeds.chains.items():
            if not self._ours(registry):
                continue
            if chain.fault:
                broken.add(key)
                self._report.add(
                    Mark.UNUSABLE, f"no line of witness {self._short(key)} counts: {chain.fault}"
                )
                continue
            self._report.passed(f"line_sig and chain  {chain.lines:,} line(s) {self._whose(key)}")
            for gap in chain.gaps:
                self._report.note(f"the files of witness {self._short(key)} lack {gap}")
        return broken

    def _short(self, key: str) -> str:
        name = self._trust.names.get(key)
        return f"{key[:12]}… ({name})" if name else f"{key[:12]}…"

    def _witness(self, key: str | None) -> str:
        return f"witness {self._short(key)}" if key else "a witness"

    def _whose(self, key: str) -> str:
        if key in self._pinned:
            return f"[pinned witness key {self._short(key)}]"
        return f"[UNANCHORED: key {self._short(key)} from the file]"

    def _hear(self, line: Line, whole: bool, place: str) -> None:
        report, key = self._report, line.witness_public_key or ""
        head = self._heads.known[line.log or "", line.tree_size or 0]
        what, same = _name(head), line.root == head.root.hex()
        other = None if same else self._signed(line)
        if other:
            self._heads.compare(other)
        elif self._elsewhere(line, same):
            report.note(f"lines about another registry, {line.registry}, are ignored")
        elif line.accuses:
            report.fail(f"{self._witness(key)} refused {what} ({line.status}), in {place}", head.log.name)
        elif line.refused:
            report.note(f"a witness could not get a proof for {what}: an outage, which accuses nobody")
        elif line.countersigned and self._pinned and key not in self._pinned:
            rotated = sorted(self._quorum.keys_of(key) & self._pinned)
            hint = f". A signed rotation links it to a pinned key: pin {rotated[0]},{key}" if rotated else ""
            report.note(f"witness {self._short(key)} is not pinned, so its lines are ignored{hint}")
        elif line.countersigned and not line.registry:
            report.note(f"{place} names no registry, so its countersignature cannot be checked")
        elif not same:
            if key in self._pinned and self._countersigns(line):
                text = f"another root was countersigned for {what}, in {place} {self._whose(key)}"
                report.fail(text, head.log.name)
            else:
                self._disputed[head] = place
                report.note(f"{place} gives another root for {what}, with no signature that counts")
        elif not line.countersigned:
            self._copied.add(head)
            report.note(f"an unsigned copy repeats {what}: anybody could have written it")
        elif not self._countersigns(line):
            text = f"the countersignature on {what} in {place} does not verify {self._whose(key)}"
            report.fail(text, head.log.name)
        elif key not in self._broken:
            self._count(line, whole, place, head, key)

    def _count(self, line: Line, whole: bool, place: str, head: Head, key: str) -> None:
        report, what = self._report, _name(head)
        chained_from = self._feeds.chained_from.get(Voice(key, line.registry, line.log))
        if key not in self._pinned:
            self._copied.add(head)
            report.note(f"countersignature  {what} {self._whose(key)}: it counts only with --witness-key")
        elif not whole and chained_from is not None and head.size >= chained_from:
            report.note(f"{place} is ignored: it has no line_sig, and this witness signs its lines whole")
        elif not self._heads.pinned and line.registry_sig and line.created_at and not self._signed(line):
            report.fail(f"{place} shows {what} signed by another registry key than the file names")
        elif not line.continuous:
            self._signers[head].add(key)
            said = line.consistency or "no consistency field"
            report.note(f"countersignature  {what} {self._whose(key)} proves no continuity ({said})")
        elif key not in self._continuous[head]:
            self._signers[head].add(key)
            self._continuous[head].add(key)
            report.passed(f"countersignature  {what} for {line.registry} {self._whose(key)}")
            if not whole:
                report.note(
                    f"{self._short(key)}: the claim '{line.consistency}' and the line's time are unsigned"
                )


def _countersigns(line: Line) -> bool:
    try:
        return countersigned_by(asdict(line), PublicKey.parse(line.witness_public_key))
    except Invalid:
        return False


@lru_cache(maxsize=64)
def _canonical(origin: str) -> str:
    """`witness.mjs` signs an origin as it was typed."""
    try:
        return canonical_origin(origin)
    except Invalid:
        return origin


def _name(head: Head) -> str:
    return f"{head.log.name} size={head.size}"
