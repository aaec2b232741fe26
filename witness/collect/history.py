"""All that the registry is known to have signed: its heads, the proofs between them, and any evidence."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache

from witness.collect.lag import note_birth
from witness.collect.state import Memory
from witness.core.encoding import read_proof
from witness.core.errors import Invalid, Outage
from witness.core.head import Head, Stamp
from witness.core.jsontext import Json
from witness.core.judge import Extends, Forks, Proof, judge
from witness.evidence.file import Evidence, evidence_json, heads_of
from witness.f916.dossier import objects_in
from witness.f916.heads import RegistryPin, head_row
from witness.f916.registry_rotation import with_former_keys
from witness.verify.evidence import Checked
from witness.verify.forks import ForkFinder
from witness.verify.remote import Remote, is_final
from witness.verify.report import Report

_MAX_NOTICED = 200_000  # heads that are held for comparing. Then it begins again from those that are kept

Link = tuple[Head, Head]


def links_among(heads: set[Head], paths_from: Callable[[Head], dict[Head, list[Link]]]) -> list[Link]:
    """The proofs that lead from one of these heads to another."""
    paths = (path for head in heads for end, path in paths_from(head).items() if end in heads)
    return sorted({link for path in paths for link in path}, key=lambda link: (link[0].size, link[1].size))


class History:
    def __init__(self, memory: Memory, pin: RegistryPin, remote: Remote) -> None:
        self._memory = memory
        self._remote = remote
        self.problem: str | None = "it has not been asked yet"
        self.evidence: dict[str, Evidence] = {}  # one piece for a log is enough
        self._links: dict[Link, Json] = {}
        self._refused: dict[Link, tuple[float, str]] = {}  # until when not to ask again, and why
        self._use(with_former_keys(pin, memory.checkpoint))
        self.take_evidence(memory.evidence)
        for document in memory.links:
            with suppress(Invalid):
                old, new = (self.pin.open(document[end] | {"log": document["log"]}) for end in ("from", "to"))
                self._judge(old, new, Proof(read_proof(document["proof"])))

    def _use(self, pin: RegistryPin) -> None:
        self.pin = pin
        self.opened = lru_cache(1 << 14)(lambda line: pin.signed(line.head))
        self.newest = self._listed(self._memory.checkpoint)
        self._report = Report()
        self._forks, self._noticed = ForkFinder(pin, self._report), 0

    def _listed(self, checkpoint: Json) -> dict[str, Head]:
        heads = filter(None, map(self.pin.signed, objects_in(checkpoint, "checkpoints")))
        return {head.log.name: head for head in heads}

    async def poll(self) -> None:
        memory, now = self._memory, self._remote.clock.now()
        try:
            document = (await self._remote.checkpoint()).document
            if (pin := with_former_keys(self.pin, document)) != self.pin:
                self._use(pin)
            if not (listed := self._listed(document)):
                raise Outage("it lists no head that the pinned key signed")
        except Outage as error:
            self.problem, memory.log_failing_since = str(error), memory.log_failing_since or now
            return
        self.problem, memory.log_failing_since = None, 0
        self.compare([*self.newest.values(), *listed.values()])
        self.newest, memory.checkpoint = listed, document

    def notice(self, row: Json) -> None:
        """Something that may be a signed head."""
        self._noticed += 1
        self._forks.notice_row(row)

    def compare(self, heads: Iterable[Head]) -> None:
        """Hold these against all that has been noticed."""
        now = self._remote.clock.now()
        for head in heads:
            self._forks.add(head)
            made = head.signed.created_at if isinstance(head.signed, Stamp) else now
            note_birth(self._memory.born.setdefault(head.log.name, {}), head.size, min(made, now))
        for evidence in self._report.evidence:
            self._keep(evidence)
        if self._noticed > _MAX_NOTICED:
            self._use(self.pin)

    def take_evidence(self, pieces: Iterable[object]) -> None:
        (checked := Checked()).take(list(pieces), "", [self.pin])
        for evidence in checked.proved:
            self._keep(evidence)

    def _keep(self, evidence: Evidence) -> None:
        if (log := heads_of(evidence)[0].log.name) not in self.evidence:
            self.evidence[log] = evidence
            if (piece := evidence_json(evidence)) not in self._memory.evidence:
                self._memory.evidence.append(piece)

    def paths_from(self, head: Head) -> dict[Head, list[Link]]:
        """The head itself and all that are proved to extend it, each with the proofs that lead there."""
        paths: dict[Head, list[Link]] = {head: []}
        for link in sorted(self._links, key=lambda link: link[0].size):
            if link[0] in paths and link[1] not in paths:
                paths[link[1]] = [*paths[link[0]], link]
        return paths

    def proof(self, link: Link) -> Json:
        return self._links[link]

    async def link(self, heads: Iterable[Head], pause: float) -> str | None:
        """Prove each of these heads of one log a prefix of each larger. Gives the cause where that fails.

        A proof that could not be had is not asked for again until `pause` is over.
        """
        ordered, clock, cause = sorted(set(heads), key=lambda head: head.size), self._remote.clock, None
        self._refused = {link: each for link, each in self._refused.items() if each[0] > clock.monotonic()}
        silent = None  # why the registry answers nothing
        for number, old in reversed(list(enumerate(ordered))):
            for new in ordered[number + 1 :]:
                if new in self.paths_from(old) or self._judge(old, new, None):
                    continue
                if (old, new) not in self._refused:
                    why = silent
                    try:
                        if not silent:
                            proof = await self._remote.proof(self.pin, old.log.name, old.size, new.size)
                            why = (
                                None if self._judge(old, new, proof) else "the registry's proof does not hold"
                            )
                    except Invalid as error:
                        why = str(error)
                    except Outage as error:
                        why, silent = str(error), None if is_final(error) else str(error)
                    if not why:
                        continue
                    self._refused[old, new] = clock.monotonic() + pause, why
                cause = f"no proof links size {old.size} to {new.size}: {self._refused[old, new][1]}"
        return cause

    def _judge(self, old: Head, new: Head, proof: Proof | None) -> bool:
        """Whether that settles how the two stand."""
        match judge(old, new, proof):
            case Forks(evidence):
                self._keep(evidence)
            case Extends():
                hashes = [each.hex() for each in proof.hashes] if proof else []
                ends = {"from": head_row(old), "to": head_row(new)}
                self._links[old, new] = {"log": old.log.name, **ends, "proof": hashes}
            case _:
                return False
        return True

    def keep_links(self, heads: set[Head]) -> None:
        """Forget all other proofs."""
        self._links = {link: self._links[link] for link in links_among(heads, self.paths_from)}
        self._memory.links = list(self._links.values())
