"""A finding that lasts is one incident: stored, alerted once, and closed with a recovery notice."""

from collections.abc import Collection, Iterable
from functools import partial
from hashlib import sha256

import structlog
from msgspec.structs import replace

from witness.config.outputs import names_of
from witness.core.encoding import printable
from witness.core.findings import NO_LOG, Finding, Kind, Level
from witness.core.head import LogId
from witness.incidents import telling
from witness.incidents.keys import keep_keys
from witness.incidents.shown import keep_cause
from witness.runtime.context import Context
from witness.runtime.jobs import Cue
from witness.signer.fence import Stopped
from witness.store.incidents import Incident
from witness.store.store import Tx

logger = structlog.get_logger()

# Once a log is proved to have forked, these say nothing more.
SYMPTOMS = (Kind.STALE, Kind.PROOF_UNAVAILABLE, Kind.PROOF_INVALID, Kind.UNRECONCILED, Kind.FROZEN)

_RECENT = 100  # closed incidents that are searched for one to reopen


def note(ctx: Context, tx: Tx, finding: Finding) -> None:
    """Open the finding's incident, or keep it open, and escalate it once it outlasts `patience`."""
    current = tx.incidents.open_of(finding.log)
    if finding.kind in SYMPTOMS and any(incident.kind is Kind.SPLIT_VIEW for incident in current):
        return None
    before = next((i for i in current if (i.topic, i.subject) == (finding.kind, finding.subject)), None)
    detail = printable(finding.detail, 600)
    if before is None and (lately := _lately_closed(tx, finding, ctx.config.node.patience)):
        return _reopen(ctx, tx, replace(lately, detail=detail))
    incident = replace(before, detail=detail) if before else begin(tx, finding.kind, finding.log, detail)
    overdue = tx.now - (finding.since or incident.opened_at) >= ctx.config.node.patience * 1000
    if finding.becomes and overdue and not _is_reported_as_frozen(tx, finding, current):
        incident = replace(incident, kind=finding.becomes)
    incident = replace(incident, subject=finding.subject)

    if before is None or incident.kind != before.kind:
        if incident.level is Level.SUSPECT:
            ctx.signer.lines.suspect(tx, incident, finding.offered)
        announce(ctx, tx, incident, "escalated" if before else "opened")
    elif incident != before:
        tx.incidents.save(incident)
    return None


def _is_reported_as_frozen(tx: Tx, finding: Finding, current: Iterable[Incident]) -> bool:
    """A registry that keeps a newer head from us is not accused again for giving no proof of that head."""
    if finding.kind is not Kind.UNRECONCILED or all(incident.kind is not Kind.FROZEN for incident in current):
        return False
    unlinked = [q for q in tx.questions.of_log(finding.log) if q.failures and not q.hearsay]
    return all(question.unseen_since is not None for question in unlinked)


def _lately_closed(tx: Tx, finding: Finding, patience: float) -> Incident | None:
    """The suspect incident of this finding that closed within `patience`."""
    if finding.kind.level is not Level.SUSPECT:
        return None
    since, same = tx.now - patience * 1000, (finding.kind, finding.log, finding.subject)
    closed = tx.incidents.closed(_RECENT)
    return next(
        (i for i in closed if (i.kind, i.log, i.subject) == same and (i.closed_at or 0) > since), None
    )


def _reopen(ctx: Context, tx: Tx, incident: Incident) -> None:
    """A fault that comes and goes is one incident, with one line. Its later recoveries wait to be sure."""
    waiting = [
        o for o in tx.outbox.of_incident(incident.id) if o.alert["event"] == "recovered" and not o.attempts
    ]
    for owed in waiting:
        tx.outbox.remove(owed)
    incident = replace(incident, closed_at=None, repeats=incident.repeats + 1)
    for channel in sorted(set(incident.told) - {owed.channel for owed in waiting}):
        telling.owe(ctx, tx, channel, incident, "opened", tx.now)
    _save(ctx, tx, incident, "reopened")


def clear(ctx: Context, tx: Tx, kinds: Collection[Kind], log: LogId = NO_LOG, subject: str = "") -> None:
    """Close the incidents that began as one of `kinds`."""
    for incident in tx.incidents.open_of(log):
        if incident.topic in kinds and incident.subject == subject:
            close(ctx, tx, incident, "recovered")


def report(
    ctx: Context, tx: Tx, kind: Kind, trouble: str | None, log: LogId = NO_LOG, subject: str = ""
) -> None:
    """Note a trouble or, with none, end its incident."""
    if trouble:
        note(ctx, tx, Finding(kind, trouble, log, subject))
    else:
        clear(ctx, tx, [kind], log, subject)


def report_privately(ctx: Context, tx: Tx, kind: Kind, detail: str, cause: str, subject: str = "") -> None:
    """Incidents are published, and the cause of a local fault names local files. So that is kept apart."""
    keep_cause(tx, kind, subject, cause)
    note(ctx, tx, Finding(kind, detail, subject=subject))


def report_fence(ctx: Context, tx: Tx) -> None:
    """A node that has stopped signing pages every channel at once, since only its operator can end that."""
    fence = ctx.signer.fence(tx)
    report(ctx, tx, Kind.SIGNING_STOPPED, fence.advice if isinstance(fence, Stopped) else None)


def restate(ctx: Context, tx: Tx, origin: str, kinds: Collection[Kind], findings: Iterable[Finding]) -> None:
    """Make `findings` all that is open of these kinds, across the logs of one origin."""
    standing = {(finding.kind, finding.log, finding.subject): finding for finding in findings}
    for incident in tx.incidents.open(origin):
        if incident.topic in kinds and (incident.topic, incident.log, incident.subject) not in standing:
            close(ctx, tx, incident, "recovered")
    for finding in standing.values():
        note(ctx, tx, finding)


def begin(tx: Tx, kind: Kind, log: LogId, detail: str) -> Incident:
    id = sha256(f"{kind} {log} {tx.revisions.next()}".encode()).hexdigest()[:10]
    return Incident(id=id, topic=kind, kind=kind, log=log, detail=detail, opened_at=tx.now)


def close(ctx: Context, tx: Tx, incident: Incident, event: str | None) -> None:
    """`event` goes to the channels that heard of it.

    None: a graver incident takes its place. Only a service that keeps incidents open hears of that.
    """
    closed = replace(telling.withdraw_unsent(tx, incident), closed_at=tx.now)
    wait = round(ctx.config.node.outage_grace * 1000) if event == "recovered" and incident.repeats else 0
    for channel in closed.told if event else ():
        telling.owe(ctx, tx, channel, closed, str(event), tx.now + wait)
    for channel, section in zip(names_of(ctx.config.alert), ctx.config.alert, strict=True):
        if not event and section.kind == "apprise" and channel in closed.told:
            telling.owe(ctx, tx, channel, closed, "superseded", tx.now)
    _save(ctx, tx, closed, event or "superseded")


def abandon(ctx: Context, tx: Tx, incident: Incident) -> None:
    """Nothing else would end the incident of something that has left the configuration."""
    close(ctx, tx, replace(incident, resolution="It left the configuration."), "resolved")


def announce(ctx: Context, tx: Tx, incident: Incident, event: str) -> None:
    """Save an incident that is news, and owe each channel an alert of it."""
    incident = telling.withdraw_unsent(tx, incident) if event == "escalated" else incident
    if incident.level is Level.DIVERGED:
        keep_keys(ctx, tx, incident.log.origin)
    _save(ctx, tx, telling.tell(ctx, tx, incident, event, again=True), event)


def notify(ctx: Context, tx: Tx, kind: Kind, subject: str, detail: str) -> None:
    """News that is over as soon as it is told."""
    announce(ctx, tx, replace(begin(tx, kind, NO_LOG, detail), subject=subject, closed_at=tx.now), "notice")


def _save(ctx: Context, tx: Tx, incident: Incident, event: str) -> None:
    tx.incidents.save(incident)
    alarm = logger.error if incident.level is Level.DIVERGED else logger.warning
    say = logger.info if incident.closed_at else alarm
    about = str(incident.log) or incident.subject
    fields = {"id": incident.id, "finding": incident.level.value, "kind": incident.kind.value, "about": about}
    tx.after_commit(partial(say, f"incident {event}", **fields, detail=incident.detail))
    ctx.cue(Cue.INCIDENTS, tx)
