"""Which of our own keys still count. A former key may have leaked since its successor began to sign."""

from witness.core.ed25519 import PublicKey
from witness.runtime.context import Context
from witness.store.store import Tx

_COSIGNED = "has-cosigned/"  # and a key. The day files show which keys have signed lines


def note_cosignature(ctx: Context, tx: Tx) -> None:
    if ctx.identity.rotations:
        tx.values.set(f"{_COSIGNED}{ctx.identity.key_at(tx.now)}", True, public=True)


def superseded_keys(ctx: Context, tx: Tx) -> set[PublicKey]:
    """Those from before the newest key that has signed a line or a checkpoint. They move no log."""
    if not (rotations := ctx.identity.rotations):
        return set()
    used = {day.witness_key for origin in tx.lines.origins() for day in tx.lines.days(origin)}
    used |= tx.values.under(_COSIGNED).keys()
    newest = max((n for n, rotation in enumerate(rotations, 1) if str(rotation.new) in used), default=0)
    return {rotation.old for rotation in rotations[:newest]}
