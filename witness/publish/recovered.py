"""Which command publishers have to be read before they run again, since a recovered store may lack what they hold."""

from witness.config.outputs import names_of
from witness.runtime.context import Context
from witness.store.store import Tx

_UNREAD = "unread-publisher/"


def note_recovery(ctx: Context, tx: Tx) -> None:
    """A git remote takes everything first, so beside one no command's copy has more."""
    sections = () if ctx.signer.setup.git else ctx.config.publish
    for name, section in zip(names_of(sections), sections, strict=True):
        if section.read_back:
            tx.values.set(_UNREAD + name, True)


async def is_unread(ctx: Context, name: str) -> bool:
    return bool(await ctx.store.read(lambda tx: tx.values.get(_UNREAD + name)))


async def note_read(ctx: Context, name: str) -> None:
    await ctx.store.write(lambda tx: tx.values.delete(_UNREAD + name))
