"""Every fork of small trees, against the plain definition."""

from itertools import permutations, product

import pytest

from witness.core import tree
from witness.core.merkle import leaf_hash
from witness.explain.changes import Entry, Kind, Stretch, changes
from witness.explain.fork import Fork
from witness.explain.side import Tree


class Whole:
    def __init__(self, shared, size, name):
        self.size = size
        self.tree = tree.MemoryTree(leaf_hash(b"%d %s" % (at, name * (at >= shared))) for at in range(size))

    def head(self, size=None):
        return Tree(size or self.size, tree.root_at(self.tree, size or self.size))

    async def subtree(self, height, index):
        return self.tree(height, index)


def evidence(one, other):
    heads = [{"tree_size": each.size, "root": each.head().root.hex()} for each in (one, other)]
    proof = [node.hex() for node in tree.consistency_proof(other.tree, one.size, other.size)]
    return {
        "smaller": heads[0],
        "larger": heads[1],
        "prefix_root": other.head(one.size).root.hex(),
        "proof": proof,
    }


@pytest.mark.parametrize("readable", ["both", "smaller", "larger", "neither", "larger, and our heads"])
async def test_the_range_always_holds_the_truth_and_is_exact_where_it_can_be(readable):
    for shared, small, large in product(range(12), range(1, 13), range(1, 13)):
        if not shared < small <= large:
            continue
        one, other = Whole(shared, small, b"a"), Whole(shared, large, b"b")

        async def ours_up_to(size, one=one):
            return one.head(min(size, one.size)) if size and "our heads" in readable else None

        sources = {"both": [one, other], "smaller": [one], "neither": []}.get(readable, [other])
        fork = Fork.proved_by(evidence(one, other))
        await fork.locate([], ours_up_to, sources)
        assert fork.low <= shared <= fork.high
        assert fork.common == shared or readable in ("smaller", "larger", "neither")
        for side, whole in zip(fork.sides, (one, other), strict=True):
            assert all(node == whole.tree(*place) for place, node in side.nodes.items())


def test_the_changes_account_for_every_entry():
    def stretch(letters):
        return Stretch(
            [Entry(at, b"", letter, letter, likeness=(letter,)) for at, letter in enumerate(letters)], True
        )

    for length in range(1, 6):
        for letters in permutations("aabcx", length):
            found = changes(stretch("aabcd"), stretch(letters))
            gone = {change.before.index for change in found if change.before}
            new = {change.after.index for change in found if change.after}
            stayed = [letter for at, letter in enumerate("aabcd") if at not in gone]
            assert stayed == [letter for at, letter in enumerate(letters) if at not in new]
            assert not {c.before.text for c in found if c.kind is Kind.DROPPED} & {
                c.after.text for c in found if c.kind is Kind.ADDED
            }
