"""From a signed note to a `Head`, under a key that we brought."""

from collections.abc import Iterable
from dataclasses import dataclass

from witness.c2sp.closing import verified_closing
from witness.c2sp.keys import MAX_NAME, KeyType, VerifierKey
from witness.c2sp.note import SignedNote
from witness.core.encoding import quoted
from witness.core.errors import Invalid
from witness.core.head import Head, LogId, Note
from witness.core.merkle import EMPTY_ROOT


class BadEmptyTree(Invalid):
    """A head of size 0, signed, whose root is not the empty tree's."""


@dataclass(frozen=True, slots=True)
class LogPin:
    """A C2SP log's origin, and one key that we brought for it."""

    origin: str
    key: VerifierKey

    def __post_init__(self) -> None:
        read_origin(self.origin)
        if self.key.type is KeyType.RFC6962 and self.origin != self.key.name:
            raise Invalid("a CT log's key (type 0x05) must be named for its origin; leave origin out")

    @property
    def log(self) -> LogId:
        return LogId(self.origin)


def read_origin(origin: str) -> str:
    if not origin.isprintable() or not 0 < len(origin.encode()) <= MAX_NAME:
        raise Invalid(f"an origin must be 1 to {MAX_NAME} bytes of printable text, not {quoted(origin)}")
    return origin


def open_head(note: SignedNote, log: LogId, keys: Iterable[VerifierKey]) -> Head:
    """The caller has matched the note's origin to `log` and `keys`. Only verified lines are kept."""
    verified, checkpoint = note.open(keys), note.checkpoint
    if checkpoint.size == 0 and checkpoint.root != EMPTY_ROOT:
        raise BadEmptyTree("a head of size 0 must have the empty tree's root")
    text = note.keeping(verified) + verified_closing(note, (found.key for found in verified))
    return Head(log, checkpoint.size, checkpoint.root, Note(text))
