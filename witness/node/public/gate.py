"""Holding signatures back until they are published, where the store cannot be the record of them.

That is so on a runner (`publish_first`), and after the store was rebuilt from files that may be an old copy.
The gate is a revision: what was committed after it must not leave. `Context.released` is its copy in memory.
"""

from witness.core.errors import LocalError
from witness.node.context import Context
from witness.node.public.state import State
from witness.store.connect import store_name
from witness.store.store import Tx

_RELEASED = "released"  # stored, so that a second start does not open the gate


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


def refuse_if_outrun(ctx: Context, tx: Tx, published: State) -> None:
    """What is held back extends only the heads that the store knows, so it must never join any others."""
    if (gate := released(ctx, tx)) is None or not tx.logs.changed(gate, 1):
        return
    if unknown := [log.head for log in published.log_states() if not tx.heads.standing(log.head).ours]:
        raise LocalError(
            f"the published files hold a head of {unknown[0].log} that the store never knew, and the store "
            "holds signatures that were never published. Together they could be two histories. Move "
            f"{store_name(ctx.config)} and its -wal file aside; the node then goes on from the files."
        )
