"""Consecutive entries of a log, proved to stand under a signed head.

Invariant: a `Stretch` exists only if its leaves, with the subtrees beside them, give the head's root. So no
entry is matched, and none is passed over, on a server's word.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from witness.core.errors import Outage
from witness.core.head import Head
from witness.core.merkle import node_hash
from witness.core.tree import Subtrees, root_at


class Span(NamedTuple):
    """A node of the tree: the leaves from `start` up to `end`."""

    start: int
    end: int

    @property
    def halves(self) -> tuple["Span", "Span"]:
        middle = self.start + (1 << (self.end - self.start - 1).bit_length() - 1)
        return Span(self.start, middle), Span(middle, self.end)

    def root(self, subtrees: Subtrees) -> bytes:
        return root_at(
            lambda height, at: subtrees(height, (self.start >> height) + at), self.end - self.start
        )


def beside(start: int, end: int, size: int) -> list[Span]:
    """The largest nodes that hold none of these leaves, deepest first: of one leaf, its inclusion proof."""

    def within(node: Span) -> Iterator[Span]:
        if node.start < start or end < node.end:
            outside = [half for half in node.halves if half.end <= start or end <= half.start]
            for half in node.halves:
                yield from () if half in outside else within(half)
            yield from outside

    return list(within(Span(0, size)))


class Mismatch(Outage):
    """Entries are unsigned, so ones that do not fit accuse nobody."""


class Stretch:
    def __init__(
        self,
        head: Head,
        start: int,
        entries: Sequence[bytes],
        leaves: Sequence[bytes],
        around: Mapping[Span, bytes],
    ) -> None:
        """`leaves` are the entries' leaf hashes, and `around` the roots `beside` them. Raises `Mismatch`."""
        self.head = head
        self.start = start
        self.end = start + len(entries)
        self.entries = entries
        self._roots: dict[tuple[int, int], bytes] = {
            (at, at + 1): leaf for at, leaf in enumerate(leaves, start)
        }
        spans = beside(start, self.end, head.size)
        self._roots |= {span: around[span] for span in spans if len(around.get(span, b"")) == 32}
        whole = len(self._roots) == len(entries) + len(spans)  # a short hash beside a long one would pass too
        if not whole or self._root(0, head.size) != head.root:
            raise Mismatch(f"entries {start:,} to {self.end - 1:,} do not give the signed head ({head})")

    def _root(self, start: int, end: int) -> bytes:
        if (root := self._roots.get((start, end))) is None:
            middle = start + (1 << (end - start - 1).bit_length() - 1)
            root = self._roots[start, end] = node_hash(self._root(start, middle), self._root(middle, end))
        return root

    def inclusion(self, index: int) -> list[bytes]:
        node, siblings = Span(0, self.head.size), []
        while node.end - node.start > 1:
            left, right = node.halves
            node, sibling = (left, right) if index < left.end else (right, left)
            siblings.append(self._roots[sibling])
        return siblings[::-1]
