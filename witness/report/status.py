"""What is going on, as one JSON snapshot of the store. `status`, the routes and the page all show this."""

from collections import Counter

from witness import __version__
from witness.compare import pinned
from witness.config.schema import Config
from witness.core.findings import Level
from witness.core.head import LogId
from witness.core.jsontext import Json
from witness.f916.rows import has_rows
from witness.incidents import incident_json, withheld
from witness.report.health import UNKNOWN, Health, Process
from witness.signer.fence import Fence, Stopped
from witness.signer.lines import furthest_countersigned, lost_lines
from witness.store.logs import LogState
from witness.store.store import Tx
from witness.system.clock import iso
from witness.watch.progress import recent_matches

MAX_LOGS = 200  # in one snapshot
MAX_INCIDENTS = 200

_LOST = "forks at different sizes can be proved only if the registry or a peer helps"
_NO_DISK = "cannot keep the rows"  # the mirror goes on to name the file


def snapshot(
    config: Config, tx: Tx, offset: int = 0, limit: int = MAX_LOGS, *, process: Process = UNKNOWN
) -> Json:
    """For the operator: it may name local files, and quote what a publishing command printed."""
    health = Health(config, tx, process)
    open_incidents, logs = health.incidents, tx.logs.all(limit, offset)
    mirrored = {str(section.origin): section.mirror for section in config.registry}
    halted = {incident.log.origin for incident in open_incidents if incident.level is Level.DIVERGED}
    keys = {section.key for section in config.registry if section.origin in halted}
    halted |= {str(section.origin) for section in config.registry if section.key in keys}
    return {
        "level": health.level.value,
        "health": health.json(),
        "name": config.node.name,
        "version": __version__,
        "at": iso(tx.now),
        "watch_only": config.node.watch_only,
        "signing": _signing(health.fence),
        "registries": [
            {
                "origin": str(section.origin),
                "key": str(pinned.pin_of(tx, section).key),
                "polled_at": _time(polled.at),
                "overdue": polled.overdue,
                "held_lines": len(tx.lines.held(section.origin)),
                "lost_lines": [[*missing] for missing in lost_lines(tx, section.origin)],
            }
            for section, polled in zip(config.registry, health.polls, strict=False)
        ],
        "log_count": tx.logs.count(),
        "watched_count": len(health.watched.logs),
        "uncompared_count": len(health.comparison.uncompared),
        "logs": [_log(tx, state, health, mirrored, state.head.log.origin in halted) for state in logs],
        "peers": health.comparison.rows([state.head.log for state in logs]),
        "incident_count": len(open_incidents),
        "incident_kinds": dict(Counter(incident.kind.value for incident in open_incidents)),
        "incidents": [incident_json(tx, incident) for incident in open_incidents[:MAX_INCIDENTS]],
        "open_questions": tx.questions.count(),
        "alerts_owed": tx.outbox.counts(),
        "watches": health.watches.rows,
        "recent_matches": recent_matches(tx),
    }


def public_snapshot(config: Config, tx: Tx, process: Process, offset: int = 0, limit: int = MAX_LOGS) -> Json:
    """For anybody."""
    found = snapshot(config, tx, offset, limit, process=process)
    del found["recent_matches"]
    for log in found["logs"]:
        if (log.get("mirror", {}).get("trouble") or "").startswith(_NO_DISK):
            log["mirror"]["trouble"] = _NO_DISK
    return found | {"incidents": [*map(withheld, found["incidents"])]}


def _signing(now: Fence) -> Json:
    return {"fence": type(now).__name__.lower(), "why": now.advice if isinstance(now, Stopped) else None}


def log_of(row: Json) -> LogId:
    """The log that a row of a snapshot's `logs` names."""
    return LogId(row["registry"], row["log"]) if row["registry"] else LogId(row["log"])


def _time(instant: int | None) -> str | None:
    return None if instant is None else iso(instant)


def _log(tx: Tx, state: LogState, health: Health, mirrored: dict[str, bool], halted: bool) -> Json:
    head = state.head
    line = furthest_countersigned(tx, head.log) if head.log.name else None
    row = head.log.json() | {
        "tree_size": head.size,
        "root": head.root.hex(),
        "grown_at": iso(state.grown_at),
        "countersigned_at": iso(line[1]) if line else None,
        "verified_from": state.proved_from[0] if state.proved_from else None,
        "awaiting_first_growth": state.proved_from is None,
        "halted": halted,
        "retired": state.retired,
        "watched": head.log in health.watched.logs,
        "compared": health.comparison.of_log(head.log),
    }
    return row | (
        {"mirror": _mirror(tx, head.log, mirrored.get(head.log.origin, False))} if head.log.name else {}
    )


def _mirror(tx: Tx, log: LogId, wanted: bool) -> Json:
    mirror: Json = tx.values.get(f"mirror/{log}", {"size": 0, "trouble": "it has not caught up yet"})
    if not wanted or not has_rows(log.name):
        mirror = {
            "size": 0,
            "trouble": "this log's rows have no known format" if wanted else "it is switched off",
        }
    return mirror | {"lost": _LOST if mirror["trouble"] else None}
