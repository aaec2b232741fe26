"""The keys that published evidence is checked with."""

from witness.runtime.context import Context
from witness.store.store import Tx

_KEYS = "keys-of-evidence/"  # and an origin


def keep_keys(ctx: Context, tx: Tx, origin: str) -> None:
    """Evidence is checked with the log's key, which may leave the configuration."""
    if keys := evidence_keys(ctx, tx, origin):
        tx.values.set(_KEYS + origin, keys, public=True)


def evidence_keys(ctx: Context, tx: Tx, origin: str) -> list[str]:
    """Those pinned now, and those that were while we held evidence."""
    return list(dict.fromkeys([*pinned_keys(ctx, origin), *tx.values.get(_KEYS + origin, [])]))


def pinned_keys(ctx: Context, origin: str) -> list[str]:
    """With a registry's former keys, since evidence may be older than a rotation."""
    if registry := ctx.pins.registries.get(origin):
        return [str(registry.key), *(str(former.key) for former in registry.retired)]
    return [str(key) for key in ctx.pins.logs.get(origin, ())]
