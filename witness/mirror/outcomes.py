"""What following a head can come to."""

from dataclasses import dataclass

from witness.evidence.chain import ChainBroken


@dataclass(frozen=True, slots=True)
class Reproduced:
    """The rows give the head's root. Each hashes to its leaf and links to the one before."""


@dataclass(frozen=True, slots=True)
class Broken:
    """The rows give the head's root, and this is the first of them that provably does not link."""

    evidence: ChainBroken
    earlier: str | None = None  # a bad row before it, which proves nothing


@dataclass(frozen=True, slots=True)
class Mismatch:
    """The rows are wrong. They are unsigned, so anybody on the way may have spoiled them."""

    detail: str


@dataclass(frozen=True, slots=True)
class Unavailable:
    """We could not read, or could not keep, all the rows."""

    detail: str


@dataclass(frozen=True, slots=True)
class CatchingUp(Unavailable):
    """Nothing failed, but the time for this reading is up."""


Outcome = Reproduced | Broken | Mismatch | Unavailable
