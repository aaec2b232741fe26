"""The file of `witness collect`: a few lines of each witness, with proofs, rotations and evidence.

Each line is a record, whose `collected` member names its kind. Nothing in it is the collector's to vouch for:
a witness's line lies whole inside its record, and is checked alone. So it never joins a chain, and excuses no
hole in one. A record's other members are for `verify.mjs`, and are not read here.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from witness.core.errors import Invalid
from witness.core.jsontext import Json, dumps, load_object
from witness.core.wording import counted
from witness.f916.lines import heads_in
from witness.f916.witness_rotation import Rotation
from witness.system.clock import DAY, day_of
from witness.system.files import read_lines

FORMAT = "witness-node.collected.v1"
MAX_RECORDS = 100_000

_FETCHED = "fetched"  # added by whoever downloads the file


class Excerpt(NamedTuple):
    number: int  # of its record in the file
    text: str
    key: str | None  # whose it is, since `witness.mjs` puts no key on a refusal
    feed: int  # lines with one number came from one source


@dataclass(slots=True)
class Collected:
    name: str
    excerpts: list[Excerpt] = field(default_factory=list)
    proofs: list[Json] = field(default_factory=list)  # as `/api/checkpoint/consistency` gives them
    evidence: list[object] = field(default_factory=list)
    rotations: set[Rotation] = field(default_factory=set)
    heads: list[object] = field(default_factory=list)  # that its maker says are covered
    first_day: str = ""  # a URL's day files would have begun with it
    found: int = 0
    _promised: int | None = None

    @property
    def has_header(self) -> bool:
        return self._promised is not None

    @property
    def fault(self) -> str | None:
        """What is missing may be a refusal."""
        if self._promised is None:
            return f"it does not begin with the format {FORMAT}"
        if self.found > MAX_RECORDS:
            return f"it has more than the limit of {MAX_RECORDS:,} records"
        if self.found != self._promised:
            return f"it has {self.found:,} of its {counted(self._promised, 'record')}, so it is cut short or edited"
        return None

    def subjects(self) -> list[Json]:
        """A head for each log: the one that is said to be covered, or else the last that was countersigned."""
        lines = (load_object(each.text, "a line") for each in self.excerpts)
        rows = [
            row for line in sorted(lines, key=lambda line: "witness_sig" in line) for row in heads_in(line)
        ]
        named = (row for row in (*rows, *self.heads) if isinstance(row, dict))
        return list({str(row.get("log")): row for row in named}.values())

    def add(self, number: int, text: str) -> None:
        with suppress(Invalid):
            match load_object(text, "the record"):
                case {"collected": kind, "records": int(count), "heads": list(heads)} if kind == FORMAT:
                    self.heads += heads
                    self._promised = (self._promised or 0) + count
                    return
                case {"collected": kind, "since": str(day)} if kind == _FETCHED:
                    self.first_day = max(self.first_day, day)
                    return
                case _ if self.found >= MAX_RECORDS:
                    pass
                case {"collected": "line", "line": dict(line), "key": str() | None as key, "feed": int(feed)}:
                    self.excerpts.append(Excerpt(number, dumps(line).decode(), key, feed))
                case {"collected": "proof", "consistency": {"from": dict(), "to": dict()} as proof}:
                    self.proofs.append(dict(proof))
                case {"collected": "evidence", "evidence": piece}:
                    self.evidence.append(piece)
                case {"collected": "rotation", "rotation": rotation}:
                    self.rotations.add(Rotation.open(rotation))
                case {"collected": "forked"}:
                    pass
                case _:
                    return
            self.found += 1


def file_text(summary: Json, records: Sequence[Json]) -> bytes:
    header = {"collected": FORMAT, "records": len(records)} | summary
    return b"".join(dumps(each) + b"\n" for each in (header, *records))


def read_collected(path: Path) -> Collected:
    """Raises `Invalid` if it cannot be read."""
    collected = Collected(str(path))
    for number, text in read_lines(path):
        collected.add(number, text or "")
    return collected


def note_fetched(path: Path, now: int) -> None:
    """If it is a collected file, hold it to what a URL's day files give: today and yesterday."""
    if _is_collected(read_lines(path)):
        with path.open("ab") as file:
            file.write(b"\n%b\n" % dumps({"collected": _FETCHED, "since": day_of(now - DAY)}))


def _is_collected(lines: Iterable[tuple[int, str | None]]) -> bool:
    # The word may be spelt with escapes, and the header may stand anywhere.
    return any(text and ("collected" in text or "\\u" in text) and _has_header(text) for _, text in lines)


def _has_header(text: str) -> bool:
    try:
        return load_object(text, "the record").get("collected") == FORMAT
    except Invalid:
        return False
