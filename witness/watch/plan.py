"""Deciding which entries each watch is owed, when the configuration changes and when a log gets its first head.

Invariant: a log has one live scan, which no edit of a watch moves. Earlier entries are a backlog with a scan
of its own, so that a new shard or an early `start` never holds up the news.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from witness.config.watches import Target, Watch, digest
from witness.core.head import LogId
from witness.store.store import Tx
from witness.store.watches import LIVE, Scan

NEW_LOG = "new log"  # the backlog of a log that joined a watch which was already running
_NAMES = "watches"  # the value that lists the watches of the last plan


def watches_of(target: Target, part: str) -> list[Watch]:
    if part == LIVE:
        return target.watches
    return [watch for watch in target.watches if _backlog_of(watch) == part]


def _backlog_of(watch: Watch) -> str | None:
    if watch.start is None:
        return NEW_LOG
    return f"from {watch.start}" if isinstance(watch.start, int) else None


def is_for(scan: Scan, watches: str) -> bool:
    """A scan that came back from the published files has lost all but the count of its digest."""
    return bool(scan.watches) and watches.startswith(scan.watches)


def update(tx: Tx, targets: Sequence[Target]) -> list[Scan]:
    """Make the scans those of `targets`. Gives the scans that have ended, as they stood."""
    before, stored = set(tx.values.get(_NAMES, [])), {(s.log, s.part): s for s in tx.scans.all()}
    planned: dict[tuple[LogId, str], Scan] = {}
    for target in targets:
        running = [watch for watch in target.watches if watch.name in before]
        live = stored.get((target.log, LIVE))
        if live and not live.watches and not running:
            live = None  # it was left long ago, and none of these watches is owed what came since
        parts = {part: watch.first_index for watch in target.watches if (part := _backlog_of(watch))}
        joined = live is None and any(watch.start is None for watch in running)
        if not joined and (target.log, NEW_LOG) not in stored:
            parts.pop(NEW_LOG, None)
        if live and not is_for(live, target.digest):
            live = replace(live, readable=False, unparsable=0)  # that was true of other watches
        fresh = Scan(log=target.log, part=LIVE, watches="", since=tx.now)
        live = planned[target.log, LIVE] = replace(live or fresh, watches=target.digest)
        for part, first in parts.items():
            watches, scan = digest(watches_of(target, part)), stored.get((target.log, part))
            if not scan or not (part == NEW_LOG or is_for(scan, watches)):
                scan = replace(fresh, part=part, next=first, settled=first, end=live.next)
            planned[target.log, part] = replace(scan, watches=watches)
    ended = [scan for key, scan in stored.items() if key not in planned and scan.watches]
    for scan in ended:
        if scan.part == LIVE:
            tx.scans.save(replace(scan, watches="", trouble=None))
        else:
            tx.scans.forget(scan)
    for key, scan in planned.items():
        if scan != stored.get(key):
            tx.scans.save(scan)
    for target in targets:
        if state := tx.logs.get(target.log):
            anchor(tx, target, state.head.size)
    names = sorted({watch.name for target in targets for watch in target.watches})
    tx.values.set(_NAMES, names, public=True)
    return ended


def anchor(tx: Tx, target: Target, size: int) -> None:
    """Start the live scan at `size`, if it has not started."""
    if (live := tx.scans.get(target.log, LIVE)) and live.next is None:
        for scan in tx.scans.of(target.log):
            tx.scans.save(replace(scan, next=size, settled=size) if scan == live else replace(scan, end=size))
