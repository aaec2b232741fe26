"""Which command publishers have to be read before they run again, since a recovered store may lack what they hold."""

from collections.abc import Iterable
from enum import IntEnum

from witness.config.outputs import names_of
from witness.runtime.context import Context
from witness.store.store import Tx

_UNREAD = "unread-publisher/"


class Unread(IntEnum):
    NOTHING = 0
    JOURNAL = 1  # which shows whether the rest has news
    ALL = 2


def note_copy(ctx: Context, tx: Tx) -> None:
    """The store is one. A git remote takes everything first, so beside one no command's copy has more."""
    if not ctx.signer.setup.git:
        _note(tx, _readable(ctx), Unread.JOURNAL)


def note_missed(ctx: Context, names: Iterable[str], tx: Tx) -> None:
    """An adoption could not ask these."""
    _note(tx, _readable(ctx).intersection(names), Unread.ALL)


def note_read(name: str, tx: Tx) -> None:
    tx.values.delete(_UNREAD + name)


def unread(name: str, tx: Tx) -> Unread:
    return Unread(tx.values.get(_UNREAD + name, 0))


def _note(tx: Tx, names: Iterable[str], what: Unread) -> None:
    for name in sorted(names):
        tx.values.set(_UNREAD + name, max(what, unread(name, tx)))


def _readable(ctx: Context) -> set[str]:
    named = zip(names_of(ctx.config.publish), ctx.config.publish, strict=True)
    return {name for name, section in named if section.command and section.read_back}
