"""Keeping a registry that lies or flaps from making us read its whole log over and over."""

import math

import msgspec

from witness.f916.paging import PAGE_ROWS
from witness.system.clock import DAY, HOUR

_LONGEST = HOUR
_FORGOTTEN_AFTER = DAY


class Rest(msgspec.Struct):
    """Long readings pause after rows were read in vain. Times are wall-clock, to outlast a restart."""

    strikes: int = 0
    until: int = 0
    mismatch: str | None = None  # what was wrong with the last whole reading

    def waste(self, rows: int, now: int) -> None:
        """The first time is free. Then a page costs a second's pause, doubling each time up to 64."""
        if rows <= PAGE_ROWS:
            return
        if now > self.until + _FORGOTTEN_AFTER:
            self.strikes = 0
        per_page = 1000 << min(self.strikes - 1, 6) if self.strikes else 0
        self.until = now + min(per_page * rows // PAGE_ROWS, _LONGEST)
        self.strikes += 1

    def allowance(self, now: int) -> float:
        """How many rows a new reading may span."""
        # A pause longer than any that we set means that the clock was put back.
        return PAGE_ROWS if 0 < self.until - now <= _LONGEST else math.inf
