"""What a node knows of its own record: how far it goes, and whether it is the one that last signed."""

from dataclasses import dataclass
from enum import IntEnum, StrEnum
from typing import NamedTuple


class Provenance(StrEnum):
    ORIGINAL = "original"  # it knows of every signature that has left
    COPY = "copy"  # restored, copied or rebuilt: the key may have signed since
    UPGRADED = "upgraded"  # written by a release that could not tell, and not yet started


class Reach(IntEnum):
    """Which way the key's signatures leave."""

    NONE = 0  # it has signed nothing
    GIT = 1  # a git remote takes each before anybody else sees it
    DIRECT = 2


class Position(NamedTuple):
    """Batches are numbered on across runs. A run, named at random, lasts as long as one store does."""

    run: str
    batch: int


class ChainMark(NamedTuple):
    """The furthest line of a registry's day files."""

    origin: str
    seq: int
    hash: str


@dataclass(frozen=True, slots=True)
class Custody:
    key: str  # the newest key of ours that has released a signature; those before it are given up
    provenance: Provenance
    stopped: str = ""  # why, until the operator adopts the store
    run: str = ""
    since: int = 0  # this run knows of the batches of others up to here
    batch: int = 0
    journaled: int = 0  # at least the batches up to here have reached a journal
    reach: Reach = Reach.NONE
    shared: bool = False  # several nodes write journals from this store, so none of those is complete
    # A publisher may have taken signatures that the journal does not show yet. In a copy: it lacks no others.
    pending: bool = False
    remote: str = ""  # from which a copy would go on: a `Remote`, as text
    state_rev: int = 0  # in a copy: a state.json above this revision is newer than the store

    @property
    def position(self) -> Position:
        return Position(self.run, self.batch)

    @property
    def is_original(self) -> bool:
        return self.provenance is Provenance.ORIGINAL and not self.stopped


class Remote(NamedTuple):
    """A place in a git repository that holds a witness's files. As text, its fields with spaces between."""

    name: str
    digest: str  # of its URL
    branch: str
    folder: str  # from the repository's top, percent-encoded: "/" or "/public/"

    @classmethod
    def parse(cls, text: str) -> "Remote":
        return cls(*text.split())

    def __str__(self) -> str:
        return " ".join(self)
