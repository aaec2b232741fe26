"""The few of our lines that say where we stand, for a reader who does not want them all."""

from witness.core.head import LogId
from witness.f916.lines import COUNTERSIGNED, GAP
from witness.publish.cursor import Cursor, Page
from witness.signer.release import Released
from witness.store.lines import Line
from witness.store.store import Tx


def selection(tx: Tx, registry: str | None, head: tuple[str, int] | None, released: Released) -> Page:
    """The latest lines, or those on one log and size. Its cursor is past the last line of each registry.

    Either way it holds our recent refusals, since a countersignature alone would hide that we have stopped.
    """
    lines: list[Line] = []
    cursor, batch = Cursor(), released.position.batch
    for origin in [registry] if registry else tx.lines.origins():
        found = _at(tx, origin, tx.lines.recent_seqs(origin, batch), released)
        cursor = cursor.past(found[-1]) if found else cursor
        if head:
            seqs = tx.lines.last_seqs(LogId(origin, head[0]), head[1], batch)
            found = _at(tx, origin, [*seqs, *(line.seq for line in _standing(found))], released)
        lines += found
    return Page(lines, cursor, False)


def _at(tx: Tx, origin: str, seqs: list[int], released: Released) -> list[Line]:
    """As a page does, they end before a damaged one: what follows it must not be taken for the whole."""
    lines: list[Line] = []
    for seq in sorted(set(seqs)):
        if not (found := released.lines(tx, origin, seq - 1, 1)):
            break
        lines += found
    return lines


def _standing(lines: list[Line]) -> list[Line]:
    """The refusals and findings with no countersignature of their log since."""
    signed = {line.log.name: line.seq for line in lines if line.status == COUNTERSIGNED}
    signed[""] = max(signed.values(), default=0)  # a finding may be about a whole registry
    others = (line for line in lines if line.status not in (COUNTERSIGNED, GAP))
    return [line for line in others if line.seq > signed.get(line.log.name, 0)]
