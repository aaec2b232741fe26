"""What to make of a record of our own key: our files, a publisher's copy, or a peer's memory.

A record from outside is only a lower bound, since a peer trails and a twin gets answers too. So it moves a
node forward or stops it. Only a complete record can clear one: the very journal that the last run wrote,
or a git remote that took every signature first.
"""

from collections.abc import Collection
from dataclasses import replace
from enum import Enum, auto
from typing import Protocol

from witness.core.custody import ChainMark, Custody, Position, Provenance, Reach
from witness.core.head import Head
from witness.signer.fence import left


class Journaled(Protocol):
    @property
    def position(self) -> Position: ...

    @property
    def claims(self) -> Collection[Head | ChainMark]: ...


def as_copy(custody: Custody, run: str, rev: int) -> Custody:
    """A store that is not the very one that last signed begins a run of its own. `rev` is its revision."""
    was_copy = custody.provenance is Provenance.COPY
    return replace(
        custody,
        provenance=Provenance.COPY,
        run=run,
        since=custody.batch,
        pending=was_copy and custody.pending,
        state_rev=custody.state_rev if was_copy or custody.stopped else rev,
    )


def is_rolled_back(custody: Custody, journal: Position, *, brought: bool = False) -> bool:
    """A journal is never ahead of its store, unless it was brought here, and is the proposal that is pending."""
    return journal.run == custody.run and journal.batch > custody.batch + (brought and custody.pending)


def surely_journaled(custody: Custody, journal: Position | None) -> int:
    """Of a store that turns out to be a copy. Its later batches may have been lost with it, unreleased."""
    return max(custody.journaled, journal.batch if journal and journal.run == custody.run else 0)


def is_another_run(custody: Custody, journal: Position) -> bool:
    """Whether a journal holds batches that another store wrote, and that ours has not taken in."""
    return journal.run != custody.run and journal.batch > custody.since


def is_own_proposal(custody: Custody, journal: Position) -> bool:
    """Whether a publisher's journal is one that this store sent, and never heard back about."""
    return custody.pending and journal.run == custody.run and journal.batch <= custody.batch + 1


class Place(Enum):
    """How something that our key signed stands to the store."""

    KNOWN = auto()
    RELEASED = auto()  # we hold it back, or have only accepted it, yet it is out
    AHEAD = auto()  # news: go on from there, and take back whatever we have not released
    ASIDE = auto()  # not beyond our mark, and not known to be before it
    CLASHES = auto()  # news: we have released another line in its place


def place_head(head: Head, mark: Head | None, on_our_history: bool) -> Place:
    beyond = mark is None or head.size > mark.size
    if not on_our_history:
        return Place.AHEAD if beyond else Place.ASIDE
    return Place.RELEASED if beyond or (mark and head.size == mark.size and head != mark) else Place.KNOWN


def place_line(line: ChainMark, ours: str | None, released: int, adopted: int) -> Place:
    """`ours` is the hash of our line of that seq. We have released up to one seq, and adopted at another."""
    if line.hash == ours:
        return Place.RELEASED if line.seq > released else Place.KNOWN
    if line.seq > released:
        return Place.AHEAD
    return Place.CLASHES if ours and line.seq > adopted else Place.ASIDE


def after_news(custody: Custody, source: str, rev: int) -> Custody:
    """A copy expects to be behind. The original does not: somebody else is signing."""
    if not custody.is_original:
        return custody
    why = f"This key has signed something elsewhere, which {source} holds and this node did not sign"
    return replace(custody, stopped=why, state_rev=rev)


def is_complete(record: Collection[Head | ChainMark], ours: Collection[Head | ChainMark]) -> bool:
    """After a record has been taken in. One that lacks a mark of ours has missed signatures."""
    return set(ours) <= set(record)


def lacks_only_its_push(very: Journaled, remote: Journaled, ours: Collection[Head | ChainMark]) -> bool:
    """Of the very journal, with a push pending. Whatever else the remote or the store has is a twin's."""
    (run, batch), (its_run, its_batch) = very.position, remote.position
    if its_batch > batch + (its_run == run):
        return False
    return is_complete([*very.claims, *(remote.claims if its_run == run else ())], ours)


def is_its_branch(named: str, remote: str, default: bool) -> bool:
    """A mirror, or a branch or a folder copied from the one that a journal names, misses all since."""
    return named.split()[1:] == remote.split()[1:] if named else default


def only_watched(record: Reach, other: Reach) -> bool:
    """A node that has signed nothing marks what it sees. Such marks bind nobody once the key has signed."""
    return record is Reach.NONE and other is not Reach.NONE


def with_remote(custody: Custody, remote: str, reach: Reach) -> Custody:
    """For the original, with the git remote that now comes first. `reach` is how it signs now."""
    if custody.remote in ("", remote):
        return replace(custody, remote=remote) if max(custody.reach, reach) <= Reach.GIT else custody
    return custody if reach is Reach.NONE else replace(custody, stopped=left(custody.remote))
