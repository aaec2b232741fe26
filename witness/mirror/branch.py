"""One history of a log as far as we have read it, and the bad rows in it."""

from collections.abc import Collection

import msgspec

from witness.mirror.reading import Flaw, Position, Stretch

MAX_BREAKS = 4  # kept whole. Later ones are read again once these are resolved


class Doubt(msgspec.Struct, frozen=True):
    """Rows that must be read again: from `start`, until there are `end` leaves."""

    start: Position
    end: int
    detail: str


class Branch(msgspec.Struct):
    name: str  # of its tree's file
    read: Position = Position()
    confirmed: Position = Position()  # a signed head had the root at this size
    breaks: list[Flaw] = []  # in order
    doubt: Doubt | None = None
    rows_end: int = 0  # in its file of rows
    confirmed_rows_end: int = 0

    def note(self, flaw: Flaw) -> None:
        if flaw.row:
            others = (known for known in self.breaks if known.before.size != flaw.before.size)
            self.breaks = sorted([*others, flaw], key=lambda known: known.before.size)
            if len(self.breaks) <= MAX_BREAKS:
                return
            flaw = self.breaks.pop()
        doubt, end = self.doubt, flaw.before.size + 1
        if doubt and doubt.start.size <= flaw.before.size:
            self.doubt = Doubt(doubt.start, max(doubt.end, end), doubt.detail)
        else:
            self.doubt = Doubt(flaw.before, max(doubt.end if doubt else 0, end), str(flaw))

    def review(self, doubt: Doubt, stretch: Stretch, resolved: Collection[int]) -> bool:
        """Take in a second reading of the first doubted rows. Whether it cleared them."""
        if len(self.breaks) == MAX_BREAKS:
            self.breaks = [flaw for flaw in self.breaks if flaw.before.size not in resolved]
        self.doubt = Doubt(stretch.end, doubt.end, doubt.detail) if stretch.end.size < doubt.end else None
        for flaw in stretch.flaws:
            if not flaw.row or flaw.before.size not in resolved:
                self.note(flaw)
        return not self.doubt or self.doubt.start.size >= stretch.end.size

    def rewind(self) -> None:
        """Forget the rows that no head has confirmed."""
        self.read, size, doubt = self.confirmed, self.confirmed.size, self.doubt
        self.rows_end = self.confirmed_rows_end
        self.breaks = [flaw for flaw in self.breaks if flaw.before.size < size]
        if doubt:
            self.doubt = Doubt(doubt.start, min(doubt.end, size), doubt.detail)
            if doubt.start.size >= size:
                self.doubt = None

    def unconfirmed_flaw(self) -> tuple[int, str] | None:
        """The leaf index and the description of the first bad row that no head has confirmed."""
        flaws = [(flaw.before.size, str(flaw)) for flaw in self.breaks]
        if self.doubt and self.doubt.start.size >= self.confirmed.size:
            flaws.append((self.doubt.start.size, self.doubt.detail))
        return min((flaw for flaw in flaws if flaw[0] >= self.confirmed.size), default=None)
