"""Subtrees, and the proof that a tree holds one (draft-ietf-plants-merkle-tree-certs-03, section 4)."""

from collections.abc import Sequence
from dataclasses import dataclass

from witness.core.errors import Invalid
from witness.core.merkle import MAX_SIZE, node_hash


@dataclass(frozen=True, slots=True)
class Subtree:
    """The leaves from `start` up to `end`, and the root that somebody claims for them."""

    start: int
    end: int
    root: bytes

    def __post_init__(self) -> None:
        start, end = self.start, self.end
        if not 0 <= start < end <= MAX_SIZE:
            raise Invalid("a subtree's start must be below its end")
        if start % (width := 1 << (end - start - 1).bit_length()):
            raise Invalid(f"a subtree of {end - start} leaves must start at a multiple of {width}")

    def is_in(self, size: int, root: bytes, proof: Sequence[bytes]) -> bool:
        """Whether the proof shows that the tree of that size and root holds these very leaves."""
        if self.end > size or {len(self.root), *map(len, proof)} != {32}:
            return False
        # Walk down to the largest node that ends with our last leaf, and has no leaf before our first.
        low, high, turns = 0, size, []
        while low < self.start or high > self.end:
            middle = low + (1 << (high - low - 1).bit_length() - 1)
            goes_right = self.end > middle
            turns.append((goes_right, low >= self.start))
            low, high = (middle, high) if goes_right else (low, middle)

        path = [self.root, *proof] if low == self.start else [*proof]  # a proof leaves out what is known
        if len(path) != len(turns) + 1:
            return False
        ours = whole = path[0]
        for sibling, (is_left, is_ours) in zip(path[1:], reversed(turns), strict=True):
            whole = node_hash(sibling, whole) if is_left else node_hash(whole, sibling)
            if is_left and is_ours:
                ours = node_hash(sibling, ours)
        return (ours, whole) == (self.root, root)
