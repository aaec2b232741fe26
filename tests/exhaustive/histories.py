"""Histories as strings, one letter a leaf, so that an oracle can compare them with no proof."""

import os
from functools import cache

from witness.core.head import Head, LogId, Stamp
from witness.core.judge import Proof
from witness.core.merkle import leaf_hash
from witness.core.tree import MemoryTree, consistency_proof, root_at

EXHAUSTIVE = bool(os.environ.get("WITNESS_EXHAUSTIVE"))
LOG = LogId("https://registry.example", "events")


@cache
def _tree(leaves):
    return MemoryTree(leaf_hash(leaf.encode()) for leaf in leaves)


@cache
def head_of(leaves):
    return Head(LOG, len(leaves), root_at(_tree(leaves), len(leaves)), Stamp(0, leaves))


@cache
def proof_in(leaves, size):
    """What a log that holds these leaves gives for its prefix of that size."""
    return Proof(consistency_proof(_tree(leaves), size, len(leaves)))


def are_one_history(*histories):
    return all(map(max(histories, key=len, default="").startswith, histories))
