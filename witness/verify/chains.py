"""Checking the chain of signed lines in our own day files.

Each line holds the hash of the one before. So in a stretch of lines that link, the last line's
`line_sig` vouches for all of them, and it is the only one that needs to be verified.
"""

from dataclasses import dataclass
from datetime import date
from itertools import pairwise

from witness.core.ed25519 import PublicKey
from witness.core.errors import Invalid
from witness.core.jsontext import canonical, load_object
from witness.f916.lines import line_hash, line_signed_by


@dataclass(frozen=True, slots=True)
class _Stretch:
    first: int
    last: int
    prev: str | None  # of the first line
    end: str  # the last line's hash
    first_at: str
    last_at: str


class Chain:
    """The lines of one witness key about one registry, from any files in any order."""

    def __init__(self, key: PublicKey) -> None:
        self.lines = 0
        self.fault: str | None = None  # the first sign that lines were edited, inserted or cut
        self.gaps: list[str] = []  # whole days that are not among the files
        self._key = key
        self._stretches: list[_Stretch] = []
        self._start: tuple[int, str | None, str] | None = None
        self._last = (0, "", "", ("", 0))

    def add(self, seq: int | None, prev: str | None, at: str, text: str, place: tuple[str, int]) -> None:
        if seq is None:
            self.fault = self.fault or f"line {place[1]} of {place[0]} has a line_sig and no seq"
            return
        if not (self._start and seq == self._last[0] + 1 and _hashes_to(self._last[2], prev)):
            self._close()
            self._start = (seq, prev, at)
        self._last = (seq, at, text, place)

    def finish(self) -> None:
        self._close()
        stretches: list[_Stretch] = []
        ends: dict[int, str | None] = {}
        for each in sorted(self._stretches, key=lambda each: (each.first, -each.last)):
            for seq, digest in ((each.first - 1, each.prev), (each.last, each.end)):
                if ends.setdefault(seq, digest) != digest:
                    self.fault = self.fault or f"its signed lines disagree about line seq={seq}"
            if not stretches or each.last > stretches[-1].last:  # latest.jsonl repeats a day file
                self.lines += each.last - max(each.first - 1, stretches[-1].last if stretches else -1)
                stretches.append(each)
        for before, after in pairwise(stretches):
            if after.first > before.last + 1:
                missing = f"the lines seq={before.last + 1} to {after.first - 1}"
                if _days_between(before.last_at, after.first_at) > 1:
                    self.gaps.append(f"{missing}, from {before.last_at[:10]} to {after.first_at[:10]}")
                else:
                    self.fault = self.fault or f"{missing} were cut out"

    def _close(self) -> None:
        if not self._start or self.fault:
            return
        (first, prev, first_at), (last, last_at, text, (name, number)) = self._start, self._last
        try:
            line = load_object(text, "the line")
        except Invalid:
            line = {}
        if line_signed_by(line, self._key):
            self._stretches.append(_Stretch(first, last, prev, line_hash(canonical(line)), first_at, last_at))
        else:
            self.fault = f"line {number} of {name} was edited: its line_sig does not verify"


def _hashes_to(text: str, prev: str | None) -> bool:
    if line_hash(text.encode()) == prev:
        return True
    try:  # a tool may have written the same line with other spacing
        return line_hash(canonical(load_object(text, "the line"))) == prev
    except Invalid:
        return False


def _days_between(earlier: str, later: str) -> int:
    try:
        return (date.fromisoformat(later[:10]) - date.fromisoformat(earlier[:10])).days
    except ValueError:
        return 0
