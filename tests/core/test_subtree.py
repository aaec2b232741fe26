from itertools import combinations

import pytest

from tests.support.subtrees import root_of, subtree_proof
from witness.core import tree
from witness.core.errors import Invalid
from witness.core.merkle import leaf_hash
from witness.core.subtree import Subtree

LEAVES = [leaf_hash(b"%d" % number) for number in range(21)]
OTHER = bytes(32)


def spans(size):
    """Those of at most `width` leaves that start at a multiple of it."""
    widths = [1, 2, 4, 8, 16, 32]
    pairs = combinations(range(size + 1), 2)
    return [(start, end) for start, end in pairs if any(end - start <= w and start % w == 0 for w in widths)]


def test_only_aligned_ranges_are_subtrees():
    for start, end in {(start, end) for start in range(22) for end in range(22)} - {*spans(21)}:
        with pytest.raises(Invalid):
            Subtree(start, end, OTHER)


@pytest.mark.parametrize("size", range(1, len(LEAVES) + 1))
def test_each_subtree_is_proved_by_its_own_proof_and_by_no_other(size):
    leaves, root = LEAVES[:size], root_of(LEAVES[:size])
    for start, end in spans(size):
        claimed, proof = root_of(leaves[start:end]), subtree_proof(start, end, leaves)
        subtree = Subtree(start, end, claimed)
        assert subtree.is_in(size, root, proof)
        assert not subtree.is_in(size, OTHER, proof)
        assert not subtree.is_in(end - 1, root, proof)
        assert not Subtree(start, end, OTHER).is_in(size, root, proof)
        spoiled = [(*proof, OTHER), (claimed, *proof)]
        for at in range(len(proof)):
            spoiled += [(*proof[:at], OTHER, *proof[at + 1 :]), proof[:at] + proof[at + 1 :]]
        assert not any(subtree.is_in(size, root, each) for each in spoiled)
        assert [span for span in spans(size) if Subtree(*span, claimed).is_in(size, root, proof)] == [
            (start, end)
        ]
        if start == 0:
            assert proof == tree.consistency_proof(tree.MemoryTree(leaves), end, size)


def test_the_proof_that_the_draft_draws():
    proof = [root_of(LEAVES[start:end]) for start, end in ((12, 13), (13, 14), (8, 12), (0, 8))]
    assert Subtree(8, 13, root_of(LEAVES[8:13])).is_in(14, root_of(LEAVES[:14]), proof)


def test_a_subtree_lies_within_the_largest_tree():
    assert Subtree(0, 2**63 - 1, OTHER).is_in(2**63 - 1, OTHER, ())
    for start, end in [(-1, 0), (0, 2**63)]:
        with pytest.raises(Invalid):
            Subtree(start, end, OTHER)


def test_a_byte_moved_between_neighbours_does_not_verify():
    left, right = LEAVES[:2]
    assert not Subtree(0, 1, left[:-1]).is_in(2, root_of(LEAVES[:2]), [left[-1:] + right])
