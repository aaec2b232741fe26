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
from witness.report.comparison import peer_rows
from witness.signer import fence as fences
from witness.signer.fence import Fence, Stopped
from witness.signer.lines import furthest_countersigned, lost_lines
from witness.signer.release import custody_of
from witness.signer.signer import setup_of
from witness.store.logs import LogState
from witness.store.store import Tx
from witness.system.clock import iso

MAX_LOGS = 200  # in one snapshot
MAX_INCIDENTS = 200

_LOST = "forks at different sizes can be proved only if the registry or a peer helps"
_NO_DISK = "cannot keep the rows"  # the mirror goes on to name the file


def snapshot(
    config: Config, tx: Tx, offset: int = 0, limit: int = MAX_LOGS, *, fence: Fence | None = None
) -> Json:
    """For the operator: it may name local files, and quote what a publishing command printed.

    `fence` is for a node that is not running, whose store may have been replaced since it was.
    """
    fence = fence or fences.fence(custody_of(tx), setup_of(config))
    least = Level.OUTAGE if isinstance(fence, Stopped) else Level.OK
    open_incidents, logs = tx.incidents.open(), tx.logs.all(limit, offset)
    mirrored = {str(section.origin): section.mirror for section in config.registry}
    halted = {incident.log.origin for incident in open_incidents if incident.level is Level.DIVERGED}
    keys = {section.key for section in config.registry if section.origin in halted}
    halted |= {str(section.origin) for section in config.registry if section.key in keys}
    return {
        "level": open_incidents[0].level.value if open_incidents else least.value,
        "name": config.node.name,
        "version": __version__,
        "at": iso(tx.now),
        "watch_only": config.node.watch_only,
        "signing": _signing(fence),
        "registries": [
            {
                "origin": str(section.origin),
                "key": str(pinned.pin_of(tx, section).key),
                "polled_at": _time(polled_at := tx.values.get(f"polled/{section.origin}")),
                "overdue": tx.now - (polled_at or 0) > (config.node.patience + section.poll) * 1000,
                "held_lines": len(tx.lines.held(section.origin)),
                "lost_lines": [[*missing] for missing in lost_lines(tx, section.origin)],
            }
            for section in config.registry
        ],
        "log_count": tx.logs.count(),
        "logs": [_log(tx, state, mirrored, state.head.log.origin in halted) for state in logs],
        "peers": peer_rows(config, tx, [state.head for state in logs]),
        "incident_count": len(open_incidents),
        "incident_kinds": dict(Counter(incident.kind.value for incident in open_incidents)),
        "incidents": [incident_json(tx, incident) for incident in open_incidents[:MAX_INCIDENTS]],
        "open_questions": tx.questions.count(),
        "alerts_owed": tx.outbox.counts(),
    }


def public_snapshot(config: Config, tx: Tx, offset: int = 0, limit: int = MAX_LOGS) -> Json:
    """For anybody."""
    found = snapshot(config, tx, offset, limit)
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


def _log(tx: Tx, state: LogState, mirrored: dict[str, bool], halted: bool) -> Json:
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
