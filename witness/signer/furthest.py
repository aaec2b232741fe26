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
    if not (furthest := furthest_countersigned(tx, head.log)) or _is_stale(tx, head.log, furthest[0]):
        return None
    before = _ours_at(tx, head.log, furthest[0])
    return before if before and before.size < head.size else None


def awaits_link(tx: Tx, log: LogId) -> bool:
    """Whether the furthest head in the day files is an open question, as after an adoption that had missed it."""
    if not (furthest := furthest_countersigned(tx, log)):
        return False
    placed = tx.heads.known_at(log, [size := furthest[0]]).get(size)
    return placed is not None and not any(placed.values())


def linked_from(tx: Tx, log: LogId) -> int:
    """The size of the last head that we went on from with no proof. Our heads before it may be of another branch."""
    return int(tx.values.get(f"linked-from/{log}", 0))


def note_step_without_proof(tx: Tx, head: Head) -> None:
    tx.values.set(f"linked-from/{head.log}", head.size)
    forget_old_link(tx, head.log)


def forget_steps(tx: Tx, log: LogId) -> None:
    tx.values.delete(f"linked-from/{log}")


def needs_new_link(tx: Tx, log: LogId) -> bool:
    furthest = furthest_countersigned(tx, log)
    return furthest is not None and _is_stale(tx, log, furthest[0])


def forget_old_link(tx: Tx, log: LogId) -> None:
    """So that a poll links the furthest head again. A line that is lost, or turns up, makes that another one."""
    if (furthest := furthest_countersigned(tx, log)) and _is_stale(tx, log, furthest[0]):
        tx.values.set(f"relinked/{log}", [furthest[0], linked_from(tx, log)])
        if head := _ours_at(tx, log, furthest[0]):
            tx.heads.forget(head)


def _is_stale(tx: Tx, log: LogId, size: int) -> bool:
    """Whether that size is before the last step without proof, and what we know of it may be older than the step."""
    step = linked_from(tx, log)
    return size < step and tx.values.get(f"relinked/{log}") != [size, step]


def _ours_at(tx: Tx, log: LogId, size: int) -> Head | None:
    head = tx.heads.ours_up_to(log, size)
    return head if head and head.size == size else None
