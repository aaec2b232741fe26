"""A Merkle tree in one append-only file: every complete subtree's root, in the order of completion."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from witness.core.tree import Frontier, Subtrees


def _offset(leaves: int) -> int:
    """Where the hashes of that many leaves, and of their complete subtrees, end."""
    return 32 * (2 * leaves - leaves.bit_count())


def covers(path: Path, size: int) -> bool:
    try:
        return path.stat().st_size >= _offset(size)
    except OSError:
        return False


def _reader(descriptor: int) -> Subtrees:
    def subtree(height: int, index: int) -> bytes:
        last_leaf = ((index + 1) << height) - 1
        return os.pread(descriptor, 32, _offset(last_leaf) + 32 * height)

    return subtree


@contextmanager
def opened(path: Path) -> Iterator[Subtrees]:
    with path.open("rb", buffering=0) as file:
        yield _reader(file.fileno())


def append(path: Path, size: int, leaves: Iterable[bytes]) -> None:
    """Add leaves after the first `size`, in place of whatever stood there."""
    with path.open("a+b") as file:
        frontier = Frontier(size, _reader(file.fileno()))
        if file.tell() != _offset(size):
            file.truncate(_offset(size))
        file.write(b"".join([subtree for leaf in leaves for subtree in frontier.append(leaf)]))
