"""Whether each watch is being served, judged from the store alone, so that a node at rest is judged too."""

from collections.abc import Iterator
from typing import Annotated, NamedTuple

from msgspec.structs import replace

from witness.config.schema import Config
from witness.config.watches import Target
from witness.core.findings import Kind, Level
from witness.core.head import LogId
from witness.core.jsontext import Json
from witness.core.shapes import Count, OfLog, said
from witness.store.store import Tx
from witness.store.watches import LIVE, Scan
from witness.system.clock import iso
from witness.watch import plan

BLIND_AFTER = 16  # unparsable entries in a row: the log is not of the format that we expect
_USUAL_DELAY = 60_000
_RECENT = 5


class Shortfall(NamedTuple):
    detail: str
    since: int | None  # when it began, if the next minutes may well end it
    usual: bool = False  # every new head brings one

    def is_outage(self, config: Config, now: int) -> bool:
        return self.since is None or abs(now - self.since) > config.node.outage_grace * 1000


def end_of(tx: Tx, scan: Scan) -> int:
    state = tx.logs.get(scan.log) if scan.part == LIVE else None
    return state.head.size if state else scan.end or 0


def unread(tx: Tx, scan: Scan) -> int:
    return 0 if scan.next is None else max(0, end_of(tx, scan) - scan.next)


def shortfall(tx: Tx, scan: Scan) -> Shortfall | None:
    left = unread(tx, scan)
    behind = f"unread entries: {left:,}, from number {scan.next or 0:,} on"
    if scan.trouble:
        return Shortfall(f"{scan.trouble}; {behind}" if left else scan.trouble, None)
    if scan.part != LIVE:
        return Shortfall(f"it is catching up; {behind}", scan.since) if left else None
    if scan.unparsable >= BLIND_AFTER:
        return Shortfall("none of its newest entries can be parsed; is it the right kind of log?", None)
    state = tx.logs.get(scan.log)
    if scan.next is None:
        return Shortfall("the watch has not begun, as the node has no head of this log", scan.since)
    if state and left:
        since = tx.heads.first_seen_above(scan.log, scan.next) or state.grown_at
        return Shortfall(behind, max(scan.since, since), usual=scan.readable)
    if state and state.head.size and not scan.readable:
        return Shortfall("none of its entries has been read yet", scan.since)
    return None


def head_in_doubt(tx: Tx, log: LogId) -> str | None:
    """Why the log may have entries that are not under the node's head. A fork halts all of a registry's logs."""
    for incident in tx.incidents.open(log.origin):
        about_it = incident.log.name in ("", log.name) and not incident.subject
        if incident.level is Level.DIVERGED or (about_it and incident.kind is not Kind.WATCH_BEHIND):
            return f"the node's head may lack entries while incident {incident.id} ({incident.kind}) is open"
    return None


class WatchedLog(OfLog):
    watches: Count
    unread: Count
    read_up_to: Annotated[Count | None, said("The first new entry that is not read yet")]
    trouble: str | None


class Progress:
    """Of all watched logs. Nothing here names what is watched, so it may be published."""

    def __init__(self, config: Config, tx: Tx) -> None:
        self.rows: list[WatchedLog] = []
        self.outages: list[str] = []
        self.delays: list[str] = []
        for target in config.targets:
            scans = tx.scans.of(target.log)
            found = list(_shortfalls(tx, target, scans))
            for each in found:
                if each.is_outage(config, tx.now):
                    self.outages.append(f"{target.log} ({each.detail})")
                elif not each.usual or tx.now - (each.since or 0) > _USUAL_DELAY:
                    self.delays.append(f"{target.log} ({each.detail})")
            self.rows.append(
                WatchedLog(
                    *target.log.names,
                    watches=len(target.watches),
                    unread=sum(unread(tx, scan) for scan in scans),
                    read_up_to=next((scan.next for scan in scans if scan.part == LIVE), None),
                    trouble=found[0].detail if found else None,
                )
            )


def _shortfalls(tx: Tx, target: Target, scans: list[Scan]) -> Iterator[Shortfall]:
    if any(scan.part == LIVE and plan.is_for(scan, target.digest) for scan in scans):
        yield from filter(None, (shortfall(tx, scan) for scan in scans))
    else:
        yield Shortfall("its watches are not running as configured: run or reload the node", None)


def recent_matches(tx: Tx) -> list[Json]:
    """For the operator alone."""
    return [
        {"id": match.id, "kind": match.kind, "topic": match.topic, "found_at": iso(match.found_at)}
        for match in tx.matches.newest(_RECENT)
    ]


def published(tx: Tx) -> list[Scan]:
    """For state.json. That holds no match, so a store rebuilt from it must find the undelivered ones again."""
    return [
        replace(
            scan,
            watches="".join(scan.watches.partition(":")[:2]),
            next=scan.settled if scan.next is not None and tx.matches.is_untold(scan.log) else scan.next,
        )
        for scan in tx.scans.all()
    ]
