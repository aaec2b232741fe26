"""Reading a tree's file so that each hash that is given out has been checked against a signed head."""

from witness.core import tree
from witness.core.head import Head
from witness.core.merkle import node_hash
from witness.core.tree import Subtrees


class Damaged(Exception):
    """The file does not give the head's root."""


class VerifiedTree:
    """It is a `Subtrees`. Each hash is checked once, so many lookups cost far less than a proof for each."""

    def __init__(self, stored: Subtrees, head: Head) -> None:
        self._stored = stored
        self._size = head.size
        self._checked = {place: stored(*place) for place in tree.edge_of(head.size)}
        if tree.root_at(self, head.size) != head.root or {*map(len, self._checked.values())} - {32}:
            raise Damaged

    def __call__(self, height: int, index: int) -> bytes:
        if (found := self._checked.get((height, index))) is not None:
            return found
        if (index + 1) << height > self._size:
            raise ValueError("that subtree is not within the head")
        left, right = self._stored(height, index & ~1), self._stored(height, index | 1)
        if not len(left) == len(right) == 32 or node_hash(left, right) != self(height + 1, index >> 1):
            raise Damaged
        self._checked[height, index & ~1], self._checked[height, index | 1] = left, right
        return right if index & 1 else left
