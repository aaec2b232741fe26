"""Which channels are owed an alert of an incident, and from when."""

from functools import partial

from msgspec.structs import replace

from witness.config.outputs import names_of
from witness.core.findings import Kind, Level
from witness.incidents import wording
from witness.incidents.shown import incident_json
from witness.runtime.context import Context
from witness.runtime.jobs import Cue
from witness.store.incidents import Incident
from witness.store.store import Tx


def tell_new_channels(ctx: Context, tx: Tx) -> None:
    """A channel that was added to the configuration hears of what is still open."""
    for incident in tx.incidents.open():
        if (told := tell(ctx, tx, incident, "opened", again=False)) != incident:
            tx.incidents.save(told)
            ctx.cue(Cue.INCIDENTS, tx)


def tell(ctx: Context, tx: Tx, incident: Incident, event: str, *, again: bool) -> Incident:
    """Gives the incident with the channels that are told of it. Without `again`, each is told only once."""
    grace = _grace_of(ctx, incident)
    due_at = incident.opened_at + round(grace * 1000) if grace else tx.now
    for channel in ctx.channels:
        heard = channel.name in incident.told
        rank = max(incident.level.rank, Level.OUTAGE.rank)  # a notice goes where an outage would
        grave = rank >= channel.min_level.rank or incident.kind is Kind.SIGNING_STOPPED
        if not channel.is_ping and grave and (again or not heard):
            word = "opened" if event == "escalated" and not heard else event
            owe(ctx, tx, channel.name, incident, word, due_at)
            incident = incident if heard else replace(incident, told=(*incident.told, channel.name))
    return incident


def _grace_of(ctx: Context, incident: Incident) -> float:
    """A brief outage pages nobody: its alert waits this long, and is withdrawn if the outage ends first."""
    node = ctx.config.node
    # A runner that cannot publish forgets the incident, so there an alert that waits is never sent.
    unrecorded = incident.kind is Kind.PUBLISH_FAILED and incident.subject in names_of(ctx.config.publish)
    unrecorded = unrecorded or incident.kind is Kind.JOB_FAILING
    lasting = incident.level is not Level.OUTAGE or incident.kind is Kind.SIGNING_STOPPED
    if lasting or (unrecorded and node.publish_first and not ctx.daemon):
        return 0
    return node.outage_grace


def withdraw_unsent(tx: Tx, incident: Incident) -> Incident:
    for owed in tx.outbox.of_incident(incident.id):
        if owed.alert["level"] == Level.OUTAGE and owed.alert["event"] == "opened" and not owed.attempts:
            tx.outbox.remove(owed)
            incident = replace(incident, told=tuple(name for name in incident.told if name != owed.channel))
    return incident


def owe(ctx: Context, tx: Tx, channel: str, incident: Incident, event: str, due_at: int) -> None:
    node = ctx.config.node
    alert = wording.compose(event, incident_json(tx, incident), node.name, node.public_url)
    tx.outbox.add(channel, incident.id, alert, due_at)
    if incident.closed_at is None and not _grace_of(ctx, incident):
        ctx.uncommitted_alerts[key := (channel, alert["title"])] = alert
        tx.after_commit(partial(ctx.uncommitted_alerts.pop, key, None))


def tell_explained(ctx: Context, tx: Tx, incident: Incident) -> None:
    """The channels that heard of a fork hear what its branches hold."""
    explained = replace(incident, detail=(tx.explanations.brief(incident.id) or {})["summary"])
    for channel in incident.told:
        owe(ctx, tx, channel, explained, "explained", tx.now)
    ctx.cue(Cue.INCIDENTS, tx)
