"""All that the status page shows, as plain JSON: the public status, with history, meanings and keys."""

from contextlib import suppress

from witness.compare import forks
from witness.core.ed25519 import PublicKey
from witness.core.errors import LocalError
from witness.core.findings import Level
from witness.core.head import LogId
from witness.core.jsontext import Json
from witness.evidence.file import tree_of
from witness.incidents import evidence_keys, incident_json, pinned_keys, withheld
from witness.incidents.wording import meaning_of
from witness.report import history, status, wording
from witness.report.health import Process
from witness.runtime.context import Context
from witness.store.store import Tx
from witness.system.clock import iso
from witness.system.urls import folder_of

LISTED_LOGS = 60
PLOTTED_LOGS = 8
LISTED_INCIDENTS = 20
PAST_INCIDENTS = 10  # of the resolved forks, of those under a former key, and of the rest


def present(ctx: Context, tx: Tx, process: Process) -> Json:
    """How things stand. It is the cheap half."""
    found = status.public_snapshot(ctx.config, tx, process, limit=LISTED_LOGS).json()
    proved = [incident for incident in tx.incidents.diverged() if incident.closed_at]
    resolved = [incident for incident in proved if not incident.former_key][-PAST_INCIDENTS:]
    former = [incident for incident in proved if incident.former_key][-PAST_INCIDENTS:]
    past = {incident.id: incident for incident in (*resolved, *former, *tx.incidents.closed(PAST_INCIDENTS))}
    newest_first = sorted(past.values(), key=lambda incident: -(incident.closed_at or 0))
    return found | {
        "incidents": found["incidents"][:LISTED_INCIDENTS],
        "past_incidents": [withheld(incident_json(tx, incident)) for incident in newest_first],
    }


def with_history(ctx: Context, tx: Tx, found: Json) -> Json:
    """Completes what `present` gave."""
    troubled = {LogId(incident["registry"], incident["log"] or "") for incident in found["incidents"]}
    logs = sorted(found["logs"], key=lambda row: status.log_of(row) not in troubled)
    watched = [row for row in logs if row["watched"] and not row["retired"]]
    return found | {
        "registries": [
            registry
            | {"folder": folder_of(origin), "calendar": history.calendar(ctx.config, tx, origin)}
            | {"days": history.recent_days(tx, origin)}
            for registry in found["registries"]
            for origin in [registry["origin"]]
        ],
        "logs": [_log(ctx, tx, row, plotted=row in watched[:PLOTTED_LOGS]) for row in logs],
        "incidents": [_explained(ctx, tx, incident) for incident in found["incidents"]],
        "past_incidents": [_explained(ctx, tx, incident) for incident in found["past_incidents"]],
    }


def keys(ctx: Context) -> Json:
    """Ours. The identity belongs to the event loop, so this is not for a store thread."""
    identity, now = ctx.identity, ctx.clock.now()

    def described(key: PublicKey) -> Json:
        vkeys: list[str] = []
        with suppress(LocalError):  # a key that is out of reach is still the one to pin
            vkeys = ctx.signer.vkeys(key) if ctx.signer.setup.cosigns else []
        return {"key": str(key), "vkeys": vkeys}

    upcoming = identity.upcoming(now)
    return {
        "current": described(identity.key_at(now)),
        "next": upcoming and described(upcoming.new) | {"starts_at": iso(upcoming.starts_at)},
        "former": [
            {"key": str(rotation.old), "until": iso(rotation.starts_at)}
            for rotation in reversed(identity.rotations)
            if rotation.starts_at <= now
        ],
    }


def _log(ctx: Context, tx: Tx, row: Json, *, plotted: bool) -> Json:
    log, row = status.log_of(row), row | {"compared_in_words": wording.compared(row)}
    if not plotted or not (state := tx.logs.get(log)):
        return row | {"growth": None}
    halts = [incident.opened_at for incident in forks.halting(tx, log.origin)]
    growth = history.growth(ctx.config, tx, state) | {"halted_at": min(halts, default=None)}
    return row | {"growth": growth, "vkeys": [] if log.name else pinned_keys(ctx, log.origin)}


def _explained(ctx: Context, tx: Tx, incident: Json) -> Json:
    meaning = meaning_of(incident)
    told = {"happened": meaning.happened, "proves": meaning.proves, "does_not_prove": meaning.does_not_prove}
    if incident["level"] != Level.DIVERGED or not incident["evidence"]:
        return incident | told
    log, evidence = LogId(incident["registry"], incident["log"] or ""), incident["evidence"][0]
    heads = {
        name: _head(tx, log, evidence[name]) for name in ("smaller", "larger", "head") if name in evidence
    }
    return incident | told | {"heads": heads, "keys": evidence_keys(ctx, tx, log.origin)}


def _head(tx: Tx, log: LogId, head: Json) -> Json:
    size, root = tree_of(head)
    ours = tx.heads.ours_up_to(log, size)
    return {"size": size, "root": root, "ours": bool(ours and (ours.size, ours.root.hex()) == (size, root))}
