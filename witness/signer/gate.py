"""Holding signatures back until they are published, where the store cannot be the record of them.

That is so on a runner (`publish_first`), and after the store was rebuilt from files that may be an old copy.
The gate is a revision: what was committed after it must not leave. `Context.released` is its copy in memory.
"""

from witness.core.errors import LocalError
from witness.runtime.context import Context
from witness.store.connect import store_name
from witness.store.lines import Line
from witness.store.store import Tx

_RELEASED = "released"  # stored, so that a second start does not open the gate
_GROWN = "grown-held-back"  # the revision at which a log last grew behind the gate
_OUTRUN = "outrun"


def hold_back(ctx: Context, tx: Tx) -> None:
    """The store was rebuilt from the files. What it holds now is public; what follows must be published first."""
    if not ctx.config.node.store:  # in a cluster only the leader publishes, so a follower would wait for good
        tx.values.set(_RELEASED, tx.revisions.current)


def release(ctx: Context, tx: Tx, published: int) -> int | None:
    """Every publisher has taken the files of that revision. Gives the gate."""
    tx.values.set(_RELEASED, published if ctx.config.node.publish_first else None)
    return released(ctx, tx)


def released(ctx: Context, tx: Tx) -> int | None:
    gate: int | None = tx.values.get(_RELEASED)
    if ctx.config.node.publish_first:
        return gate or 0
    return gate if ctx.config.publish else None


def note_growth(ctx: Context, tx: Tx) -> None:
    if ctx.released is not None:
        tx.values.set(_GROWN, tx.revisions.current)


def note_unlinked(ctx: Context, tx: Tx, line: Line | None = None) -> None:
    """Something that our key once signed has turned up, and nothing links it with the store's history.

    What is held back extends only the heads that the store knew, so it must then never leave. A `line` that
    the published chain has passed shows no such thing: a runner reads only its last days.
    """
    if (gate := released(ctx, tx)) is None or tx.values.get(_GROWN, 0) <= gate:
        return
    if not (line and tx.lines.after(line.log.origin, line.seq - 1, 1, gate)):
        tx.values.set(_OUTRUN, True)


async def refuse_if_outrun(ctx: Context) -> None:
    if await ctx.store.read(lambda tx: tx.values.get(_OUTRUN)):
        raise LocalError(
            "our key has signed something that the store never knew, and the store holds signatures that, as "
            "far as it knows, were never published. Together they could be two histories. Make "
            f"{ctx.config.node.public_dir} the same as the public copy, and move {store_name(ctx.config)} "
            "and its -wal file aside; the node then goes on from the files."
        )
