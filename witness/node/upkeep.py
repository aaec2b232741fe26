"""What the passing of time asks for, whether or not any poll works."""

from functools import partial

from witness.node import forks, incidents, outbox, publish
from witness.node.context import Context
from witness.node.lanes import Job, Stage
from witness.store.store import Tx

_HEARSAY_LIFE = 86_400_000
_CLOSED_OUTAGES = 1000


def jobs(ctx: Context) -> list[Job]:
    interval = min([60.0, *(section.poll for section in ctx.config.registry)])
    return [Job("upkeep", Stage.UPKEEP, max(interval, 1.0), partial(_keep_up, ctx))]


async def _keep_up(ctx: Context) -> None:
    ctx.identity.refresh()
    healthy = not ctx.lanes.faults.keys() - {"upkeep"}

    def work(tx: Tx) -> None:
        forks.refuse_today(ctx, tx)
        outbox.forget_removed_channels(ctx, tx)
        publish.close_removed(ctx, tx)
        incidents.tell_new_channels(ctx, tx)
        tx.questions.expire_hearsay(tx.now - _HEARSAY_LIFE)
        tx.heads.withdraw_answers()
        tx.incidents.prune_outages(_CLOSED_OUTAGES)
        outbox.trim(tx)
        if healthy:  # a node that cannot do its work must look dead
            outbox.owe_pings(ctx, tx)

    await ctx.store.write(work)
