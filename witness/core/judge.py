"""The decision to sign. Every route to a signature, and every comparison of two heads, ends here.

Invariants:
- `Extends` is given only when our last head is proved to be a prefix of the offered one.
- `Forks` carries evidence that holds. It rests on the log's signatures and on SHA-256 alone.
- A proof is unsigned, so one that merely fails is `Unproven` and accuses nobody.
"""

from dataclasses import dataclass
from itertools import product

from witness.core.errors import Invalid
from witness.core.head import Head
from witness.core.merkle import fold_consistency, verify_consistency


@dataclass(frozen=True, slots=True)
class Proof:
    """What somebody offers to link two heads. Only `heads` has been verified."""

    hashes: tuple[bytes, ...]
    prefix_root: bytes | None = None  # the larger tree's root at the smaller size, if they name it
    heads: tuple[Head, ...] = ()  # signed heads that came with it


@dataclass(frozen=True, slots=True)
class SplitView:
    """Two signed heads of one log that no single history contains. It cannot be made unless it holds."""

    smaller: Head
    larger: Head
    prefix_root: bytes
    proof: tuple[bytes, ...] = ()

    def __post_init__(self) -> None:
        smaller, larger = self.smaller, self.larger
        if smaller.log != larger.log:
            raise Invalid("the two heads are of different logs")
        if not 0 < smaller.size <= larger.size:
            raise Invalid("the smaller head's size must be above 0 and at most the larger head's")
        if not verify_consistency(smaller.size, self.prefix_root, larger.size, larger.root, self.proof):
            raise Invalid("the proof does not lead from prefix_root to the larger head")
        if self.prefix_root == smaller.root:
            raise Invalid("the two heads agree: the smaller is a prefix of the larger")


@dataclass(frozen=True, slots=True)
class Extends:
    """Our last head, if there is one, is a prefix of the offered head or the same. It may be signed."""


@dataclass(frozen=True, slots=True)
class Behind:
    """The offered head is a proper prefix of our last."""


@dataclass(frozen=True, slots=True)
class Forks:
    evidence: SplitView


@dataclass(frozen=True, slots=True)
class Unproven:
    """Nothing follows: there was no proof, or it fits neither way."""


Verdict = Extends | Behind | Forks | Unproven


def judge(last: Head | None, offered: Head, proof: Proof | None = None) -> Verdict:
    """How `offered` stands to `last`, given a proof from the smaller of the two to the larger."""
    if last is None:
        return Extends()
    if last.log != offered.log:
        raise ValueError("heads of different logs cannot be compared")
    verdict = _link(last, offered, proof)
    if not isinstance(verdict, Forks):  # whatever the hashes say, a signed head beside them may contradict
        for known, other in product((last, offered), proof.heads if proof else ()):
            if (other.log, other.size) == (known.log, known.size) and other.root != known.root and known.size:
                return Forks(SplitView(known, other, other.root))
    return verdict


def _link(last: Head, offered: Head, proof: Proof | None) -> Verdict:
    smaller, larger = (offered, last) if offered.size < last.size else (last, offered)
    agreed = Extends() if larger is offered else Behind()
    if smaller.size == 0:
        return agreed if verify_consistency(0, smaller.root, larger.size, larger.root, ()) else Unproven()
    if smaller.size == larger.size:
        return agreed if smaller.root == larger.root else Forks(SplitView(smaller, larger, larger.root))
    if proof is None:
        return Unproven()
    for start in (smaller.root, proof.prefix_root or smaller.root):
        roots = fold_consistency(smaller.size, larger.size, proof.hashes, start)
        if roots and roots[1] == larger.root:
            if roots[0] == smaller.root:
                return agreed
            return Forks(SplitView(smaller, larger, roots[0], proof.hashes))
    return Unproven()
