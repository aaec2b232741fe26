"""What a feed's faults come to: incidents or, for an optional feed, only what is shown of it.

An optional feed pages nobody, so losing the last source of all is an incident of its own.
"""

from collections.abc import Mapping

from msgspec.structs import replace

from gossip import roster
from gossip.roster import Feed
from witness import incidents
from witness.core.encoding import printable
from witness.core.findings import Kind
from witness.core.wording import counted
from witness.runtime.context import Context
from witness.store.store import Tx


def report_feed(
    ctx: Context, tx: Tx, feed: Feed, faults: Mapping[Kind, str | None], refusal: str | None = None
) -> None:
    """A kind without a detail has ended. A `refusal` need be no fault, but it is no agreement either."""
    for kind, detail in faults.items():
        incidents.report(ctx, tx, kind, None if feed.section.optional else detail, subject=feed.name)
    # A feed that was rewritten is still compared.
    trouble = next(
        (text for kind, text in faults.items() if text and kind is not Kind.FEED_REWRITTEN), refusal
    )
    record = replace(roster.feed_record(tx, feed), trouble=trouble and printable(trouble, 600))
    roster.keep_feed_record(tx, feed, record)
    review(ctx, tx)


def review(ctx: Context, tx: Tx) -> None:
    config, detail = ctx.config, None
    if any(entry.optional for entry in config.feed):
        names = roster.names(config, tx, ctx.identity.public_keys)
        if names <= roster.troubles(config, tx).keys():
            sources = counted(len(names), "peer or feed", "peers and feeds")
            detail = f"it has {sources}, and none can be compared with; see `witness peers`"
    incidents.report(ctx, tx, Kind.NO_LIVE_SOURCE, detail)
