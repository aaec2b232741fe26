"""The incidents of what cannot be written or delivered."""

from witness import incidents
from witness.config.outputs import names_of
from witness.core.findings import NO_LOG, Kind
from witness.runtime.context import Context
from witness.store.store import Tx

FILES = "public_dir"  # as the subject of an incident


async def report_delivery(ctx: Context, subject: str, trouble: str | None) -> None:
    await ctx.store.write(lambda tx: incidents.report(ctx, tx, Kind.PUBLISH_FAILED, trouble, subject=subject))


def close_removed(ctx: Context, tx: Tx) -> None:
    subjects = {FILES, *names_of(ctx.config.publish), *(entry.subject for entry in ctx.config.subscriber)}
    for incident in tx.incidents.open_of(NO_LOG):
        if incident.kind is Kind.PUBLISH_FAILED and incident.subject not in subjects:
            incidents.abandon(ctx, tx, incident)
