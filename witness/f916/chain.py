"""The chain of signed lines: which lines a key stands behind, and whether any are missing.

Invariants, for every reader:
- Each line holds the hash of the one before. So a signed line vouches for the lines that link to it, and only
  the last `line_sig` of such a stretch needs to be verified.
- A key vouches only for lines in its own name. A key that was given up must not speak for its successor.
- A line is its canonical JSON, whatever an editor has done to its spacing.
- A gap note is a line like any: one that the key did not sign excuses nothing.
"""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from typing import NamedTuple

import msgspec

from witness.core.ed25519 import PublicKey
from witness.core.errors import Invalid
from witness.core.jsontext import Json, canonical, load_object
from witness.f916.lines import CLOCK, LOST, line_hash, line_signed_by, missing_in, unexplained

Seqs = tuple[int, int]  # the first and the last


class Signed(NamedTuple):
    key: PublicKey
    text: bytes  # as it was signed
    seq: object
    prev: object
    vouched: bool  # by a later line, so that its own signature was not verified


class Note(NamedTuple):
    """What a gap note excuses."""

    lost: Seqs | None = None
    elsewhere: Seqs | None = None  # in other days' files


class _Link(msgspec.Struct, gc=False):
    witness_public_key: str
    seq: int
    prev: str


_read_link = msgspec.json.Decoder(_Link).decode
_sorted_json = msgspec.json.Encoder(order="sorted").encode


def signed_by(text: bytes | str, keys: Iterable[PublicKey]) -> Signed | None:
    """A line on its own, if it names one of `keys` and that key signed it."""
    with suppress(Invalid):
        line = load_object(text, "the line")
        for key in keys:
            if line.get("witness_public_key") == str(key) and line_signed_by(line, key):
                return Signed(key, canonical(line), line.get("seq"), line.get("prev"), vouched=False)
    return None


def is_signed(text: str, key: str) -> bool:
    try:
        return bool(signed_by(text, [PublicKey.parse(key)]))
    except Invalid:
        return False


def each_signed_by(texts: Sequence[bytes], keys: Collection[PublicKey]) -> list[Signed | None]:
    """As `signed_by` for each line, but with one signature verified for each stretch."""
    found: list[Signed | None] = []
    later: Signed | None = None  # the nearest that is signed
    names = {key: str(key) for key in keys}
    for text in reversed(texts):
        signed = (later and _vouched(text, later, names[later.key])) or signed_by(text, keys)
        found.append(signed)
        later = signed or later
    return found[::-1]


def _vouched(text: bytes, later: Signed, key_name: str) -> Signed | None:
    if line_hash(text) != later.prev:
        return None
    try:
        link = _read_link(text)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
    return Signed(later.key, text, link.seq, link.prev, True) if link.witness_public_key == key_name else None


def next_prev(text: bytes, line: Json) -> str:
    """What the line after this one holds as its `prev`. `line` is `text`, parsed."""
    with suppress(UnicodeEncodeError):
        if _sorted_json(line) == text:  # a tenth of the work of `canonical`
            return line_hash(text)
    return line_hash(canonical(line))


def note_in(line: Json) -> Note:
    """No signature is checked. A clock note comes right after the lines that it names."""
    missing = missing_in(line)
    if missing and line.get("reason") == CLOCK and line.get("seq") == missing[1] + 1:
        return Note(elsewhere=missing)
    return Note(lost=missing if line.get("reason") == LOST else None)


@dataclass(frozen=True, slots=True)
class _Stretch:
    first: int
    last: int
    prev: str | None  # of the first line
    end: str  # the last line's hash
    first_at: str
    last_at: str


class Chain:
    """The lines of one witness key about one registry, from any files in any order. It holds none of them."""

    def __init__(self, key: PublicKey) -> None:
        self.lines = 0
        self.fault: str | None = None  # the first sign that lines were edited, inserted or cut
        self.gaps: list[str] = []  # whole days that are not among the files, and what notes explain
        self._key = key
        self._stretches: list[_Stretch] = []
        self._start: tuple[int, str | None, str] | None = None
        self._last = (0, "", "", ("", 0))
        self._days: dict[str, Seqs] = {}  # the lowest and highest seq of each
        self._lost: set[Seqs] = set()
        self._elsewhere: dict[Seqs, str] = {}  # what clock notes name, with the day of each note

    def add(self, seq: int | None, prev: str | None, at: str, text: str, place: tuple[str, int]) -> None:
        if seq is None:
            self.fault = self.fault or f"line {place[1]} of {place[0]} has a line_sig and no seq"
            return
        if not (self._start and seq == self._last[0] + 1 and _hashes_to(self._last[2], prev)):
            self._close()
            self._start = (seq, prev, at)
        self._last = (seq, at, text, place)
        if not self.fault:
            low, high = self._days.get(day := at[:10], (seq, seq))
            self._days[day] = (seq if seq < low else low, seq if seq > high else high)

    def add_note(self, text: str) -> None:
        """Take what a gap note says, after `add` has taken it as a line."""
        with suppress(Invalid):
            line = load_object(text, "the line")
            if self.fault:
                return
            lost, elsewhere = note_in(line)
            if lost:
                self._lost.add(lost)
            if elsewhere:
                self._elsewhere[elsewhere] = str(line.get("at"))[:10]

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

    def _is_inside_a_day(self, part: Seqs) -> bool:
        """A day with lines on both sides of these must itself say that it does not hold them."""
        return any(
            unexplained(part, (missing for missing, of in self._elsewhere.items() if of == day))
            for day, (low, high) in self._days.items()
            if low < part[0] and part[1] < high
        )

    def _is_elsewhere(self, part: Seqs, days: int, after: _Stretch) -> bool:
        """Lines that come back from other files begin with a note, unless they go to an earlier day."""
        at_a_note = part[1] + 1 < after.first or any(last == part[1] for _, last in self._elsewhere)
        return (at_a_note or days < 0) and not unexplained(part, self._elsewhere)

    def _close(self) -> None:
        if not self._start or self.fault:
            return
        (first, prev, first_at), (last, last_at, text, (name, number)) = self._start, self._last
        if signed := signed_by(text, [self._key]):
            self._stretches.append(_Stretch(first, last, prev, line_hash(signed.text), first_at, last_at))
        else:
            self.fault = f"line {number} of {name} was edited: its line_sig does not verify"


def _named(seqs: Seqs) -> str:
    return f"the lines seq={seqs[0]} to {seqs[1]}"


def _hashes_to(text: str, prev: str | None) -> bool:
    if line_hash(raw := text.encode()) == prev:
        return True
    try:
        return next_prev(raw, load_object(raw, "the line")) == prev
    except Invalid:
        return False


def _days_between(earlier: str, later: str) -> int:
    try:
        return (date.fromisoformat(later[:10]) - date.fromisoformat(earlier[:10])).days
    except ValueError:
        return 0
