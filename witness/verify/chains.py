"""Checking the chain of signed lines in our own day files.

Each line holds the hash of the one before. So in a stretch of lines that link, the last line's
`line_sig` vouches for all of them, and it is the only one that needs to be verified.
That goes for gap notes too: one that the key did not sign is a fault of the chain, and so excuses nothing.
"""

from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from itertools import pairwise

from witness.core.ed25519 import PublicKey
from witness.core.errors import Invalid
from witness.core.jsontext import canonical, load_object
from witness.f916.lines import CLOCK, LOST, line_hash, line_signed_by, missing_in, unexplained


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
        self.gaps: list[str] = []  # whole days that are not among the files, and what notes explain
        self._key = key
        self._stretches: list[_Stretch] = []
        self._start: tuple[int, str | None, str] | None = None
        self._last = (0, "", "", ("", 0))
        self._days: dict[str, tuple[int, int]] = {}  # the lowest and highest seq of each
        self._lost: set[tuple[int, int]] = set()
        self._elsewhere: dict[tuple[int, int], str] = {}  # what clock notes name, with the day of each note

    def add(self, seq: int | None, prev: str | None, at: str, text: str, place: tuple[str, int]) -> None:
        if seq is None:
            self.fault = self.fault or f"line {place[1]} of {place[0]} has a line_sig and no seq"
            return
        if not (self._start and seq == self._last[0] + 1 and _hashes_to(self._last[2], prev)):
            self._close()
            self._start = (seq, prev, at)
        self._last = (seq, at, text, place)
        if not self.fault:
            low, high = self._days.get(at[:10], (seq, seq))
            self._days[at[:10]] = (min(low, seq), max(high, seq))

    def add_note(self, text: str) -> None:
        """Take what a gap note says, after `add` has taken it as a line."""
        with suppress(Invalid):
            line = load_object(text, "the line")
            if self.fault or not (missing := missing_in(line)):
                return
            if line.get("reason") == LOST:
                self._lost.add(missing)
            elif line.get("reason") == CLOCK and line.get("seq") == missing[1] + 1:
                self._elsewhere[missing] = str(line.get("at"))[:10]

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
                self._explain(before, after)

    def _explain(self, before: _Stretch, after: _Stretch) -> None:
        hole, days = (before.last + 1, after.first - 1), _days_between(before.last_at, after.first_at)
        rest = unexplained(hole, self._lost)
        for lost in unexplained(hole, rest):
            self.gaps.append(f"{_named(lost)}, which its signed note says were lost")
        for part in rest:
            if self._is_inside_a_day(part) or not (days > 1 or self._is_elsewhere(part, days, after)):
                self.fault = self.fault or f"{_named(part)} were cut out"
            elif days > 1:
                self.gaps.append(f"{_named(part)}, from {before.last_at[:10]} to {after.first_at[:10]}")
            else:
                self.gaps.append(f"{_named(part)}, which its signed note says are in another day's file")

    def _is_inside_a_day(self, part: tuple[int, int]) -> bool:
        """A day with lines on both sides of these must itself say that it does not hold them."""
        return any(
            unexplained(part, (missing for missing, of in self._elsewhere.items() if of == day))
            for day, (low, high) in self._days.items()
            if low < part[0] and part[1] < high
        )

    def _is_elsewhere(self, part: tuple[int, int], days: int, after: _Stretch) -> bool:
        """Lines that come back from other files begin with a note, unless they go to an earlier day."""
        at_a_note = part[1] + 1 < after.first or any(last == part[1] for _, last in self._elsewhere)
        return (at_a_note or days < 0) and not unexplained(part, self._elsewhere)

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


def _named(seqs: tuple[int, int]) -> str:
    return f"the lines seq={seqs[0]} to {seqs[1]}"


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
