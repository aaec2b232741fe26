import pytest

from witness.core import tree
from witness.core.head import Head, LogId, Stamp
from witness.core.merkle import leaf_hash
from witness.mirror.verified import Damaged, VerifiedTree


@pytest.mark.parametrize("size", [1, 2, 7, 8, 13])
def test_no_damaged_hash_gives_a_wrong_prefix(size):
    whole = tree.MemoryTree(leaf_hash(bytes([number])) for number in range(size))
    head = Head(LogId("log"), size, tree.root_at(whole, size), Stamp(0, ""))
    roots = [tree.root_at(whole, n) for n in range(size + 1)]
    assert [tree.root_at(VerifiedTree(whole, head), n) for n in range(size + 1)] == roots
    for place in [(height, index) for height in range(4) for index in range(size >> height)]:
        with pytest.raises(Damaged):
            verified = VerifiedTree(lambda *at, place=place: bytes(32) if at == place else whole(*at), head)
            for n in range(size + 1):
                assert tree.root_at(verified, n) == roots[n]
