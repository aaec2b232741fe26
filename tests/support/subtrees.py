"""Asking for subtree cosignatures, as a log does."""

from witness.c2sp.note import SignedNote
from witness.c2sp.subtree import SignSubtree
from witness.core import tree
from witness.core.subtree import Subtree
from witness.sim.registry import MAIN


def root_of(leaves):
    return tree.root_at(tree.MemoryTree(leaves), len(leaves))


def subtree_proof(start, end, leaves, known=True):
    """By the draft's recursive definition, which the checker does not use."""
    if (start, end) == (0, len(leaves)):
        return () if known else (root_of(leaves),)
    half = 1 << (len(leaves) - 1).bit_length() - 1
    left, right = leaves[:half], leaves[half:]
    if end <= half:
        return (*subtree_proof(start, end, left, known), root_of(right))
    return (*subtree_proof(max(start - half, 0), end - half, right, known and start >= half), root_of(left))


def subtree_request(log, start, end, note, branch=MAIN):
    """`note` is the checkpoint with the witness's cosignatures."""
    parsed = SignedNote.parse(note)
    leaves = [log.branches[branch](0, index) for index in range(parsed.checkpoint.size)]
    return SignSubtree(
        Subtree(start, end, root_of(leaves[start:end])), subtree_proof(start, end, leaves), parsed
    )
