"""What the passing of time asks for, whether or not any poll works."""

from functools import partial

from msgspec.structs import replace

from witness import incidents
from witness.compare import forks, received_evidence
from witness.core.findings import Kind, Level
from witness.core.head import LogId
from witness.incidents import outbox
from witness.publish import failures
from witness.runtime import presence
from witness.runtime.context import Context
from witness.runtime.jobs import Job, Stage
from witness.signer.keys import Purpose
from witness.signer.lines import is_dated_ahead
from witness.store.store import Tx
from witness.system.clock import DAY, iso

_CLOSED_OUTAGES = 1000


def jobs(ctx: Context) -> list[Job]:
    interval = min([60.0, *(section.poll for section in ctx.config.registry)])
    return [
        Job(name, Stage.UPKEEP, max(interval, 1.0), partial(work, ctx))
        for name, work in (("key", _reach_key), ("upkeep", _keep_up))
    ]


async def _reach_key(ctx: Context) -> None:
    """A node that only takes pushes has no other job that would miss it."""
    ctx.identity.refresh()
    signer = ctx.signer.bound_to(Purpose.GOSSIP, ctx.clock.now())
    if ctx.signer.setup.cosigns:  # ssh-agent may have dropped it, and only a signature shows that
        signer.sign(Purpose.GOSSIP.value)


async def _keep_up(ctx: Context) -> None:
    ctx.identity.refresh()
    healthy = not ctx.workers.faults.keys() - {"upkeep"}

    def work(tx: Tx) -> None:
        presence.beat(ctx.config, tx, daemon=ctx.daemon)
        received_evidence.review(ctx, tx)
        ctx.signer.keep_up(tx)
        incidents.report_fence(ctx, tx)
        forks.refuse_today(ctx, tx)
        _review_incidents(ctx, tx)
        _review_day_files(ctx, tx)
        tx.questions.clamp_clocks()
        outbox.forget_removed_channels(ctx, tx)
        failures.close_removed(ctx, tx)
        incidents.tell_new_channels(ctx, tx)
        tx.questions.expire_hearsay(tx.now - DAY)
        tx.heads.withdraw_answers()
        tx.incidents.prune_outages(_CLOSED_OUTAGES)
        outbox.trim(tx)
        if healthy:  # a node that cannot do its work must look dead
            outbox.owe_pings(ctx, tx)

    await ctx.store.write(work)


def _review_incidents(ctx: Context, tx: Tx) -> None:
    for origin in sorted({incident.log.origin for incident in tx.incidents.diverged()}):
        incidents.keep_keys(ctx, tx, origin)
    for incident in tx.incidents.open():
        origin = incident.log.origin
        watched = not origin or origin in ctx.pins.registries or origin in ctx.pins.logs
        if incident.kind is Kind.BASTION_DOWN:
            watched = any(section.address == incident.subject for section in ctx.config.bastion)
        if not watched and incident.level is not Level.DIVERGED:
            incidents.abandon(ctx, tx, incident)
        elif incident.opened_at > tx.now:  # the clock has been set back, and `patience` must still run
            tx.incidents.save(replace(incident, opened_at=tx.now))


def _review_day_files(ctx: Context, tx: Tx) -> None:
    """The two ways in which day files that are written without fault still mislead their readers."""
    for origin in ctx.pins.registries:
        ctx.signer.lines.note_losses(tx, origin)
        last, detail = tx.lines.last(origin), None
        if last and is_dated_ahead(tx, origin):
            detail = (
                f"our newest line is dated {iso(last.at)}, so new lines go to that day's file and not to today's. "
                "Set the clock. They return to today's once the registry's clock agrees with ours"
            )
        incidents.report(ctx, tx, Kind.PUBLISH_FAILED, detail, LogId(origin), "day files")
