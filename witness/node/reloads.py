"""A refused reload is an incident, until that daemon reloads or is started again."""

import socket
from contextlib import suppress
from hashlib import sha256

from witness import incidents
from witness.core.errors import LocalError
from witness.core.findings import Kind
from witness.runtime.context import Context

_DETAIL = "the old configuration stays in force"


async def refused(ctx: Context, error: str) -> None:
    subject, cause = _subject(ctx), f"{socket.gethostname()}: {error}" if ctx.config.node.store else error
    with suppress(LocalError):  # a store that fails has an alert of its own
        await ctx.store.write(
            lambda tx: incidents.report_privately(ctx, tx, Kind.RELOAD_REFUSED, _DETAIL, cause, subject)
        )


async def in_force(ctx: Context) -> None:
    with suppress(LocalError):
        await ctx.store.write(
            lambda tx: incidents.clear(ctx, tx, [Kind.RELOAD_REFUSED], subject=_subject(ctx))
        )


def _subject(ctx: Context) -> str:
    """Nodes that share a store each have their own configuration. A subject is public, and a host name is not."""
    place = f"{socket.gethostname()} {ctx.config.node.state_dir.absolute()}"
    return f"node {sha256(ascii(place).encode()).hexdigest()[:6]}" if ctx.config.node.store else ""
