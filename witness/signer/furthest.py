"""A log's furthest head in the day files, and how it stands to our history."""

from witness.core.head import Head, LogId
from witness.f916 import lines
from witness.store.lines import OURSELVES
from witness.store.store import Tx


def furthest_countersigned(tx: Tx, log: LogId) -> tuple[int, int] | None:
    """The size and time of the log's furthest countersignature."""
    held = [
        line for line in tx.lines.held(log.origin) if (line.log, line.status) == (log, lines.COUNTERSIGNED)
    ]
    return (held[-1].size or 0, held[-1].at) if held else tx.latest_lines.countersigned(OURSELVES, log)


def last_linked(tx: Tx, head: Head) -> Head | None:
    """The furthest head in the day files, if it is before this one on our history."""
    if not (furthest := furthest_countersigned(tx, head.log)):
        return None
    before = tx.heads.ours_up_to(head.log, size := furthest[0])
    return before if before and before.size == size < head.size else None


def awaits_link(tx: Tx, log: LogId) -> bool:
    """Whether the furthest head in the day files is an open question, as after an adoption that had missed it."""
    if not (furthest := furthest_countersigned(tx, log)):
        return False
    placed = tx.heads.known_at(log, [size := furthest[0]]).get(size)
    return placed is not None and not any(placed.values())
