"""Writing the collected file, which `witness.verify.collected` reads.

`verify.mjs` pins one key, and says `diverged` if it sees another's countersignature on the head. So only the
lead witness's stand where it looks, and none while anything is refused or forked.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from witness.collect.checking import in_order, line_of, plain
from witness.collect.roster import Member
from witness.collect.state import Said
from witness.core.head import Head
from witness.core.jsontext import Json, load_object
from witness.evidence.file import Evidence, evidence_json, heads_of
from witness.f916.heads import head_row
from witness.f916.lines import REFUSED_FORK
from witness.f916.witness_rotation import Rotation
from witness.verify.collected import file_text


@dataclass(frozen=True, slots=True)
class Contents:
    origin: str
    heads: Sequence[Head]  # that the quorum covers
    lines: set[Said]
    proofs: Sequence[Json]
    rotations: Sequence[Rotation]
    evidence: Mapping[str, Evidence]
    newest: Mapping[str, Head]  # as the registry lists them
    feeds: Sequence[str]  # the sources, in order
    diverged: bool

    def text(self, lead: Member) -> bytes:
        own = in_order(each for each in self.lines if each.signed and each.key in lead.keys)
        key = own[-1].key if own and not self.diverged else None
        records = [
            *({"collected": "evidence", "evidence": evidence_json(each)} for each in self.evidence.values()),
            *self._forked(),
            *({"collected": "rotation", "rotation": each.to_json()} for each in self.rotations),
            *(self._line(each, key) for each in _by_witness(self.lines)),
            *({"collected": "proof", "consistency": each} for each in self.proofs),
        ]
        heads = [head_row(head) for head in self.heads]
        return file_text({"registry": self.origin, "heads": heads, "lead": key}, records)

    def _line(self, said: Said, lead: str | None) -> Json:
        feed = self.feeds.index(said.source) + 1 if said.source in self.feeds else 0
        shown = plain(line_of(said)) if said.key == lead or not said.signed else {}
        whole = load_object(said.text, "a kept line")
        return {"collected": "line", **shown, "key": said.key or None, "feed": feed, "line": whole}

    def _forked(self) -> Iterator[Json]:
        """`verify.mjs` reads no evidence, and hears only a refusal of the very size that it checks."""
        for log, evidence in self.evidence.items():
            heads = (*heads_of(evidence), *([self.newest[log]] if log in self.newest else []))
            sizes = {*(head.size for head in heads), *(e.size or 0 for e in self.lines if e.log == log)}
            for size in sorted(sizes):
                yield {"collected": "forked", "log": log, "tree_size": size, "status": REFUSED_FORK}


def _by_witness(lines: Iterable[Said]) -> Iterator[Said]:
    groups: dict[tuple[str, str], list[Said]] = {}
    for each in sorted(lines, key=lambda each: each.text):
        groups.setdefault((each.log, each.key), []).append(each)
    for _, group in sorted(groups.items()):
        yield from in_order(group)
