"""What is going on, as one JSON snapshot of the store. `status`, the routes and the page all show this."""

from __future__ import annotations

from collections import Counter
from typing import Annotated, Literal

from msgspec import UNSET, UnsetType

from witness import __version__
from witness.compare import pinned
from witness.config.schema import Config
from witness.core.findings import Level
from witness.core.head import LogId
from witness.core.jsontext import Json
from witness.core.shapes import Count, Hash, Key, OfLog, Shape, Time, built_from, said
from witness.f916.rows import has_rows
from witness.incidents import incident_json, withheld
from witness.incidents.shapes import Incident
from witness.report.comparison import Compared, Peer
from witness.report.health import UNKNOWN, Health, Process, Verdict
from witness.signer.fence import Fence, Open, Stopped
from witness.signer.furthest import furthest_countersigned
from witness.signer.lines import lost_lines
from witness.store.logs import LogState
from witness.store.store import Tx
from witness.system.clock import iso
from witness.watch.progress import WatchedLog, recent_matches

MAX_LOGS = 200  # in one snapshot
MAX_INCIDENTS = 200

_LOST = "forks at different sizes can be proved only if the registry or a peer helps"
_NO_DISK = "cannot keep the rows"  # the mirror goes on to name the file


class Signing(Shape):
    fence: Literal["open", "provisional", "stopped"]
    why: str | None


class Registry(Shape):
    origin: str
    key: Key
    polled_at: Time | None
    overdue: bool
    held_lines: Count
    lost_lines: Annotated[list[list[Count]], said("First and last seq of each gap")]


class Mirror(Shape):
    size: Count
    trouble: str | None
    lost: str | None


class Log(OfLog):
    tree_size: Count
    root: Hash
    grown_at: Time
    countersigned_at: Annotated[Time | None, said("Of our last line for it in a day file")]
    verified_from: Annotated[Count | None, said("The size that this head was proved to extend")]
    awaiting_first_growth: bool
    halted: bool
    retired: bool
    watched: Annotated[bool, said("False once it has left the configuration")]
    compared: Compared
    mirror: Annotated[Mirror | UnsetType, said("Of a registry's log")] = UNSET


class Snapshot(Shape, kw_only=True):
    level: Annotated[Level, said("The worst of the open incidents and the concerns")]
    health: Verdict
    name: str
    version: str
    at: Time
    watch_only: bool
    signing: Signing
    registries: list[Registry]
    log_count: Count
    watched_count: Annotated[Count, said("Of those, the ones that are still in the configuration")]
    uncompared_count: Annotated[Count, said("Of those, the ones that are compared with nobody")]
    logs: list[Log]
    peers: list[Peer]
    incident_count: Count
    incident_kinds: Annotated[dict[str, Count], said("All open incidents, by kind")]
    incidents: Annotated[list[Annotated[Json, built_from(Incident)]], said("Open ones, gravest first")]
    open_questions: Count
    alerts_owed: Annotated[dict[str, Count], said("By channel")]
    watches: list[WatchedLog]


def snapshot(config: Config, tx: Tx, *, process: Process = UNKNOWN) -> Json:
    """For the operator: it may name local files, and quote what a publishing command printed."""
    return _snapshot(config, tx, process, 0, MAX_LOGS).json() | {"recent_matches": recent_matches(tx)}


def public_snapshot(
    config: Config, tx: Tx, process: Process, offset: int = 0, limit: int = MAX_LOGS
) -> Snapshot:
    """For anybody."""
    found = _snapshot(config, tx, process, offset, limit)
    for log in found.logs:
        if log.mirror is not UNSET and (log.mirror.trouble or "").startswith(_NO_DISK):
            log.mirror.trouble = _NO_DISK
    found.incidents = [*map(withheld, found.incidents)]
    return found


def _snapshot(config: Config, tx: Tx, process: Process, offset: int, limit: int) -> Snapshot:
    health = Health(config, tx, process)
    open_incidents, logs = health.incidents, tx.logs.all(limit, offset)
    mirrored = {str(section.origin): section.mirror for section in config.registry}
    halted = {incident.log.origin for incident in open_incidents if incident.level is Level.DIVERGED}
    keys = {section.key for section in config.registry if section.origin in halted}
    halted |= {str(section.origin) for section in config.registry if section.key in keys}
    return Snapshot(
        level=health.level,
        health=health.verdict(),
        name=config.node.name,
        version=__version__,
        at=iso(tx.now),
        watch_only=config.node.watch_only,
        signing=_signing(health.fence),
        registries=[
            Registry(
                origin=str(section.origin),
                key=str(pinned.pin_of(tx, section).key),
                polled_at=None if polled.at is None else iso(polled.at),
                overdue=polled.overdue,
                held_lines=len(tx.lines.held(section.origin)),
                lost_lines=[[*missing] for missing in lost_lines(tx, section.origin)],
            )
            for section, polled in zip(config.registry, health.polls, strict=False)
        ],
        log_count=tx.logs.count(),
        watched_count=len(health.watched.logs),
        uncompared_count=len(health.comparison.uncompared),
        logs=[_log(tx, state, health, mirrored, state.head.log.origin in halted) for state in logs],
        peers=health.comparison.rows([state.head.log for state in logs]),
        incident_count=len(open_incidents),
        incident_kinds=dict(Counter(incident.kind.value for incident in open_incidents)),
        incidents=[incident_json(tx, incident) for incident in open_incidents[:MAX_INCIDENTS]],
        open_questions=tx.questions.count(),
        alerts_owed=tx.outbox.counts(),
        watches=health.watches.rows,
    )


def _signing(now: Fence) -> Signing:
    if isinstance(now, Stopped):
        return Signing("stopped", now.advice)
    return Signing("open" if isinstance(now, Open) else "provisional", None)


def log_of(row: Json) -> LogId:
    """The log that a row of a snapshot's `logs` names."""
    return LogId(row["registry"], row["log"]) if row["registry"] else LogId(row["log"])


def _log(tx: Tx, state: LogState, health: Health, mirrored: dict[str, bool], halted: bool) -> Log:
    head = state.head
    line = furthest_countersigned(tx, head.log) if head.log.name else None
    return Log(
        *head.log.names,
        tree_size=head.size,
        root=head.root.hex(),
        grown_at=iso(state.grown_at),
        countersigned_at=iso(line[1]) if line else None,
        verified_from=state.proved_from[0] if state.proved_from else None,
        awaiting_first_growth=state.proved_from is None,
        halted=halted,
        retired=state.retired,
        watched=head.log in health.watched.logs,
        compared=health.comparison.of_log(head.log),
        mirror=_mirror(tx, head.log, mirrored.get(head.log.origin, False)) if head.log.name else UNSET,
    )


def _mirror(tx: Tx, log: LogId, wanted: bool) -> Mirror:
    if not wanted or not has_rows(log.name):
        return Mirror(0, "this log's rows have no known format" if wanted else "it is switched off", _LOST)
    kept = tx.values.get(f"mirror/{log}", {"size": 0, "trouble": "it has not caught up yet"})
    return Mirror(kept["size"], kept["trouble"], _LOST if kept["trouble"] else None)
