"""Following the rotation of a peer's or a feed's key, and telling the operator of it."""

from collections.abc import Sequence

import msgspec

from gossip import lineage, roster
from gossip.lineage import Lineage, Succession
from witness import incidents
from witness.core.ed25519 import PublicKey
from witness.core.findings import Kind
from witness.f916.witness_rotation import Rotation
from witness.runtime.context import Context
from witness.store.store import Tx
from witness.system.clock import iso


async def follow(
    ctx: Context, name: str, key: PublicKey, offered: Sequence[Rotation], in_use: PublicKey | None = None
) -> Lineage:
    """Follow those that have begun, from `key` on. `in_use` is a key that it was seen to sign with."""

    def work(tx: Tx) -> Lineage:
        for rotation in _onward(ctx, tx, name, key, offered):
            if rotation.starts_at > tx.now + (lineage.SKEW if rotation.new == in_use else 0):
                break
            _keep(ctx, tx, name, rotation)
        return Lineage.of(key, lineage.successions(tx))

    return await ctx.store.write(work)


def announced(ctx: Context, tx: Tx, name: str, key: PublicKey, offered: Sequence[Rotation]) -> set[str]:
    """The keys that we will follow once their time comes."""
    return {str(rotation.new) for rotation in _onward(ctx, tx, name, key, offered)}


def _onward(ctx: Context, tx: Tx, name: str, key: PublicKey, offered: Sequence[Rotation]) -> list[Rotation]:
    known = lineage.successions(tx)
    unpinned = tx.values.get(roster.KEYS + name, [])  # the operator may have moved the pin by hand
    barred = {*unpinned, *map(str, ctx.identity.public_keys)}
    return lineage.onward(key, known, offered, barred)


def _keep(ctx: Context, tx: Tx, name: str, rotation: Rotation) -> None:
    step = Succession(str(rotation.new), rotation.starts_at, tx.now)
    tx.values.set(lineage.SUCCESSOR + str(rotation.old), msgspec.to_builtins(step), public=True)
    detail = f"it has signed with {rotation.new} since {iso(rotation.starts_at)}, in place of {rotation.old}"
    incidents.notify(ctx, tx, Kind.PEER_KEY_ROTATED, name, detail)
