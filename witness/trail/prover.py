"""Merkle proofs from one pass over the events, with no tree kept on disk."""

from collections.abc import Sequence

from witness.core.tree import Frontier
from witness.trail.runs import Runs


class Prover:
    """The `Subtrees` that proofs about the `watched` leaves need, and the tree's right edge.

    To prove something of an earlier size, watch that size's last leaf too.
    """

    def __init__(self, watched: Runs, size: int = 0, edge: Sequence[bytes] = ()) -> None:
        self._watched = watched
        self._newest = dict(zip(_heights(size), edge, strict=True))
        self._kept = {(height, (size >> height) - 1): node for height, node in self._newest.items()}
        self.frontier = Frontier(size, lambda height, _: self._newest[height])

    def append(self, leaf: bytes) -> None:
        seq = self.frontier.size
        for height, node in enumerate(self.frontier.append(leaf)):
            self._newest[height] = node
            below_parent = (2 << height) - 1
            if self._watched.meets(seq & ~below_parent, seq | below_parent):
                self._kept[height, seq >> height] = node

    @property
    def edge(self) -> tuple[bytes, ...]:
        return tuple(self._newest[height] for height in _heights(self.frontier.size))

    def __call__(self, height: int, index: int) -> bytes:
        newest = index == (self.frontier.size >> height) - 1
        return self._newest[height] if newest else self._kept[height, index]


def _heights(size: int) -> list[int]:
    return [height for height in range(size.bit_length()) if size >> height & 1]
