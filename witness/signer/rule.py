"""Whether a head may be signed. It knows no store, clock, configuration or dialect."""

from collections.abc import Iterable
from dataclasses import dataclass

from witness.core.head import Head
from witness.core.judge import Behind, Extends, Forks, Proof, Unproven, judge


@dataclass(frozen=True, slots=True)
class Sign:
    """The head is the log's first, or is proved to extend our last."""

    proved_from: tuple[int, bytes] | None  # the size and root that it extends


@dataclass(frozen=True, slots=True)
class Repeat:
    """It is our last head. Signing it again proves nothing new."""


@dataclass(frozen=True, slots=True)
class Halted:
    """Its registry has diverged, or its log is retired."""


@dataclass(frozen=True, slots=True)
class Unlinked:
    """It extends our last, but nothing links it with our head of the same log under another origin."""

    other: Head


Refusal = Behind | Forks | Halted | Unlinked | Unproven


def rule(
    last: Head | None,
    offered: Head,
    proof: Proof | None,
    halted: bool,
    others: Iterable[tuple[Head, Proof | None]] = (),
) -> Sign | Repeat | Refusal:
    """Each proof links `offered` with the head before it here. Evidence is given even during a halt."""
    match judge(last, offered, proof):
        case Forks() as fork:
            return fork
        case _ if halted:
            return Halted()
        case Behind() | Unproven() as refusal:
            return refusal
        case Extends():
            pass
    for other, link in others:
        match judge(other, offered, link):
            case Forks() as fork:
                return fork
            case Unproven():
                return Unlinked(other)
    if offered == last:
        return Repeat()
    return Sign((last.size, last.root) if last and last.size else None)
