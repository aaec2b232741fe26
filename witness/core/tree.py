"""Building roots and proofs from a tree's complete subtrees, wherever those are kept.

Each function reads a logarithmic number of subtrees.
"""

from collections.abc import Callable, Iterable

from witness.core.merkle import EMPTY_ROOT, node_hash

# (height, index) -> the root of the leaves from index * 2**height up to (index + 1) * 2**height
Subtrees = Callable[[int, int], bytes]


def _split(start: int, end: int) -> int:
    return start + (1 << (end - start - 1).bit_length() - 1)


def _span(subtrees: Subtrees, start: int, end: int) -> bytes:
    height = (end - start).bit_length() - 1
    left = subtrees(height, start >> height)
    middle = start + (1 << height)
    return left if middle == end else node_hash(left, _span(subtrees, middle, end))


def edge_of(size: int) -> list[tuple[int, int]]:
    """The complete subtrees that make up a tree, from the left, each as its height and its index."""
    return [
        (height, (size >> height) - 1) for height in reversed(range(size.bit_length())) if size >> height & 1
    ]


def root_at(subtrees: Subtrees, size: int) -> bytes:
    return _span(subtrees, 0, size) if size else EMPTY_ROOT


def _descend(subtrees: Subtrees, index: int, size: int, until_end: bool) -> tuple[int, int, list[bytes]]:
    """Walk down toward a leaf, or to the largest subtree that ends with it. Siblings come bottom first."""
    start, end, siblings = 0, size, []
    while end - start > 1 and not (until_end and end == index + 1):
        middle = _split(start, end)
        if index < middle:
            siblings.append(_span(subtrees, middle, end))
            end = middle
        else:
            siblings.append(_span(subtrees, start, middle))
            start = middle
    return start, end, siblings[::-1]


def inclusion_proof(subtrees: Subtrees, index: int, size: int) -> tuple[bytes, ...]:
    if not 0 <= index < size:
        raise ValueError(f"leaf {index} is not in a tree of size {size}")
    return tuple(_descend(subtrees, index, size, until_end=False)[2])


def consistency_proof(subtrees: Subtrees, old_size: int, new_size: int) -> tuple[bytes, ...]:
    if not 0 <= old_size <= new_size:
        raise ValueError(f"a tree of size {new_size} has no prefix of size {old_size}")
    if old_size == 0:
        return ()
    start, end, siblings = _descend(subtrees, old_size - 1, new_size, until_end=True)
    return (_span(subtrees, start, end), *siblings) if start else tuple(siblings)


class Frontier:
    """The right edge of a growing tree: enough to append and to know the root, in logarithmic memory."""

    def __init__(self, size: int = 0, subtrees: Subtrees | None = None) -> None:
        self.size = size
        self._edge = [subtrees(*place) for place in edge_of(size)] if subtrees else []

    def append(self, leaf: bytes) -> list[bytes]:
        """Add a leaf hash. Gives the subtrees that it completes, by height, starting with itself."""
        completed, carry = [leaf], self.size
        while carry & 1:
            completed.append(node_hash(self._edge.pop(), completed[-1]))
            carry >>= 1
        self._edge.append(completed[-1])
        self.size += 1
        return completed

    def root(self) -> bytes:
        root = self._edge[-1] if self._edge else EMPTY_ROOT
        for left in reversed(self._edge[:-1]):
            root = node_hash(left, root)
        return root


class MemoryTree:
    """A whole tree in memory. It is its own `Subtrees`."""

    def __init__(self, leaves: Iterable[bytes] = ()) -> None:
        self._levels: dict[int, list[bytes]] = {}
        self._frontier = Frontier()
        for leaf in leaves:
            self.append(leaf)

    def append(self, leaf: bytes) -> None:
        for height, subtree in enumerate(self._frontier.append(leaf)):
            self._levels.setdefault(height, []).append(subtree)

    @property
    def size(self) -> int:
        return self._frontier.size

    def __call__(self, height: int, index: int) -> bytes:
        return self._levels[height][index]
