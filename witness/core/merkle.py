"""Checking RFC 6962 proofs (the algorithms of RFC 9162, sections 2.1.3.2 and 2.1.4.2)."""

from collections.abc import Sequence
from hashlib import sha256

MAX_SIZE = 2**63 - 1
EMPTY_ROOT = sha256(b"").digest()


def leaf_hash(data: bytes) -> bytes:
    return sha256(b"\x00" + data).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


def _climb(index: int, last: int, start: bytes, path: Sequence[bytes]) -> tuple[bytes, bytes] | None:
    """Fold `path` upward from the node `index` of a level whose last node is `last`.

    Gives the root of all up to that node and the root of the whole, or None if the path does not fit.
    """
    # A short hash beside a long one would hash to the same parent, so every length is checked.
    if {len(start), *map(len, path)} != {32}:
        return None
    prefix = whole = start
    for sibling in path:
        if last == 0:
            return None
        if index & 1 or index == last:
            above = node_hash(sibling, whole)
            prefix, whole = above if prefix is whole else node_hash(sibling, prefix), above
            while index and not index & 1:
                index, last = index >> 1, last >> 1
        else:
            whole = node_hash(whole, sibling)
        index, last = index >> 1, last >> 1
    return (prefix, whole) if last == 0 else None


def verify_inclusion(leaf: bytes, index: int, size: int, proof: Sequence[bytes], root: bytes) -> bool:
    """Whether the leaf hash `leaf` stands at `index` in the tree of that size and root."""
    if not 0 <= index < size <= MAX_SIZE:
        return False
    roots = _climb(index, size - 1, leaf, proof)
    return roots is not None and roots[1] == root


def fold_consistency(
    old_size: int, new_size: int, proof: Sequence[bytes], old_root: bytes
) -> tuple[bytes, bytes] | None:
    """The old and new roots that a proof leads to, or None if it has the wrong shape.

    `old_root` is used only when `old_size` is a power of two, where the proof leaves it out.
    """
    if not 0 < old_size < new_size <= MAX_SIZE or not proof:
        return None
    height = (old_size & -old_size).bit_length() - 1
    start, *path = (old_root, *proof) if old_size == 1 << height else proof
    return _climb((old_size - 1) >> height, (new_size - 1) >> height, start, path)


def verify_consistency(
    old_size: int, old_root: bytes, new_size: int, new_root: bytes, proof: Sequence[bytes]
) -> bool:
    """Whether the old tree is a prefix of the new. The empty tree is a prefix of every tree."""
    if old_size == 0:
        return not proof and old_root == EMPTY_ROOT and (new_size > 0 or new_root == EMPTY_ROOT)
    if old_size == new_size:
        return not proof and old_root == new_root and 0 < old_size <= MAX_SIZE
    return fold_consistency(old_size, new_size, proof, old_root) == (old_root, new_root)
