"""When signatures may be made, and when they may leave."""

from dataclasses import dataclass

from witness.core.custody import Custody, Provenance, Reach, Remote

COPIED = (
    "The store and the published files are missing, or are copies of those that this key last signed with, "
    "so it may have signed more than they know"
)


@dataclass(frozen=True, slots=True)
class Setup:
    """What the fence needs of the configuration."""

    signs: bool
    cosigns: bool  # it answers C2SP pushes, which cannot wait for a publisher
    git: bool  # it has a git publisher
    commands: bool  # it has a publisher that cannot be asked what it holds
    publish_first: bool  # it has publishers, and all of them come first

    @property
    def reach(self) -> Reach:
        if not self.signs:
            return Reach.NONE
        return Reach.GIT if self.git and not self.cosigns else Reach.DIRECT


@dataclass(frozen=True, slots=True)
class Open:
    """Sign, and release once the journal has it."""


@dataclass(frozen=True, slots=True)
class Provisional:
    """Sign a polled head, and hold the signature until the publisher has taken it."""


@dataclass(frozen=True, slots=True)
class Stopped:
    """Watch, compare and alert. Sign nothing, write no record and run no publisher."""

    why: str

    @property
    def advice(self) -> str:
        return f"{self.why}. Once no other node has this key, end this with `witness store adopt`"


Fence = Open | Provisional | Stopped


def fence(custody: Custody, setup: Setup) -> Fence:
    if custody.stopped:
        return Stopped(custody.stopped)
    if custody.provenance is not Provenance.COPY:
        if custody.remote and setup.signs and not setup.git:
            return Stopped(left(custody.remote))
        return Provisional() if setup.git or setup.publish_first else Open()
    reach = max(custody.reach, setup.reach)
    if reach is Reach.NONE and not setup.commands:  # it only ever watched, so there is no history to keep
        return Open()
    if setup.git and (reach <= Reach.GIT or custody.pending):  # the remote has all that it may have missed
        return Provisional()
    return Stopped(COPIED)


def left(remote: str) -> str:
    """A remote that a node leaves goes on saying that it has seen every signature, and a copy would believe so."""
    name, _, branch, folder = Remote.parse(remote)
    return (
        f"This node no longer publishes first to where {name}/{branch.removeprefix('refs/heads/')} led, and a "
        f"restored copy of it would still go on from there. Delete {folder[1:]}journal.jsonl on that branch"
    )


def answers_pushes(custody: Custody, setup: Setup) -> bool:
    """A cosignature cannot wait for git. So first the remote has to say that it no longer sees everything."""
    return setup.cosigns and custody.is_original and not custody.remote


def writes_records(custody: Custody, setup: Setup) -> bool:
    """A copy leaves the files alone until it knows that none is newer."""
    now = fence(custody, setup)
    return now == Open() or (now == Provisional() and custody.is_original)
