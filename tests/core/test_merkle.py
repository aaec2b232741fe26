import base64
import json
from hashlib import sha256
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.outside import shared
from witness.core import tree
from witness.core.merkle import (
    EMPTY_ROOT,
    MAX_SIZE,
    fold_consistency,
    leaf_hash,
    node_hash,
    verify_consistency,
    verify_inclusion,
)

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)


def vectors(name):
    return [json.loads(line) for line in shared(f"data/c2sp/merkle/{name}.jsonl").read_text().splitlines()]


def raw(text):
    return base64.b64decode(text or "")


def test_consistency_agrees_with_the_public_vectors():
    cases = vectors("consistency")
    assert len(cases) == 98
    for case in cases:
        old, new, proof = raw(case["root1"]), raw(case["root2"]), [raw(item) for item in case["proof"] or []]
        expected = not case["wantErr"]
        if case["size1"] == 0:  # upstream refuses them all; a witness accepts the empty tree with no proof
            expected = not proof and old == EMPTY_ROOT and (case["size2"] > 0 or new == EMPTY_ROOT)
        assert verify_consistency(case["size1"], old, case["size2"], new, proof) == expected, case["file"]


def test_inclusion_agrees_with_the_public_vectors():
    cases = vectors("inclusion")
    assert len(cases) == 98
    for case in cases:
        proof = [raw(item) for item in case["proof"] or []]
        found = verify_inclusion(
            raw(case["leafHash"]), case["leafIdx"], case["treeSize"], proof, raw(case["root"])
        )
        assert found == (not case["wantErr"]), case["file"]


def by_definition(leaves):
    """RFC 6962, section 2.1."""
    if len(leaves) <= 1:
        return leaves[0] if leaves else sha256().digest()
    split = 1 << (len(leaves) - 1).bit_length() - 1
    return sha256(b"\1" + by_definition(leaves[:split]) + by_definition(leaves[split:])).digest()


def test_every_small_tree_has_the_defined_root_and_proofs_that_verify():
    leaves = [leaf_hash(bytes([n])) for n in range(34)]
    subtrees, roots = tree.MemoryTree(leaves), [by_definition(leaves[:n]) for n in range(35)]
    for size in range(35):
        assert tree.root_at(subtrees, size) == tree.Frontier(size, subtrees).root() == roots[size]
        for old in range(size + 1):
            assert verify_consistency(
                old, roots[old], size, roots[size], tree.consistency_proof(subtrees, old, size)
            )
        for index in range(size):
            proof = tree.inclusion_proof(subtrees, index, size)
            assert verify_inclusion(leaves[index], index, size, proof, roots[size])


LEVELS = [leaf_hash(b"")]
for _ in range(63):
    LEVELS.append(node_hash(LEVELS[-1], LEVELS[-1]))


def uniform(height, index):
    """A tree of equal leaves, which can be of any size."""
    return LEVELS[height]


sizes = st.one_of(
    st.integers(1, MAX_SIZE),
    st.builds(lambda bits, off: min(max(1, 2**bits + off), MAX_SIZE), st.integers(0, 63), st.integers(-2, 2)),
)


@seeded
@given(sizes, sizes, st.data())
def test_proofs_hold_at_any_size_and_fail_with_any_change(one, other, data):
    old, new = sorted((one, other))
    roots, proof = (
        (tree.root_at(uniform, old), tree.root_at(uniform, new)),
        tree.consistency_proof(uniform, old, new),
    )
    assert len(proof) <= 64
    assert verify_consistency(old, roots[0], new, roots[1], proof)
    assert verify_inclusion(LEVELS[0], old - 1, new, tree.inclusion_proof(uniform, old - 1, new), roots[1])

    wrong = sha256(b"wrong").digest()
    assert not verify_consistency(old, wrong, new, roots[1], proof)
    assert not verify_consistency(old, roots[0], new, wrong, proof)
    assert not verify_consistency(old, roots[0], new, roots[1], (*proof, wrong))
    if proof:
        at = data.draw(st.integers(0, len(proof) - 1))
        assert not verify_consistency(old, roots[0], new, roots[1], (*proof[:at], wrong, *proof[at + 1 :]))
        assert not verify_consistency(old, roots[0], new, roots[1], (*proof[:at], *proof[at + 1 :]))


@pytest.mark.parametrize("size", [2**32 + 1, 2**53 + 1, MAX_SIZE])
def test_a_short_proof_does_not_pass_for_a_huge_tree(size):
    root = node_hash(LEVELS[0], LEVELS[0])
    assert not verify_consistency(1, LEVELS[0], size, root, [LEVELS[0]])
    assert not verify_inclusion(LEVELS[0], 0, size, [LEVELS[0]], root)


def test_a_byte_moved_between_neighbours_does_not_verify():
    left, right = leaf_hash(b"a"), leaf_hash(b"b")
    assert not verify_consistency(1, left[:-1], 2, node_hash(left, right), [left[-1:] + right])


@pytest.mark.parametrize(("size", "fits"), [(2**63 - 1, True), (2**63, False)])
def test_no_proof_holds_beyond_the_largest_size(size, fits):
    root = tree.root_at(uniform, size)
    assert verify_inclusion(LEVELS[0], 0, size, tree.inclusion_proof(uniform, 0, size), root) == fits
    assert verify_consistency(1, LEVELS[0], size, root, tree.consistency_proof(uniform, 1, size)) == fits
    assert verify_consistency(size, root, size, root, ()) == fits


def test_in_a_tree_of_equal_leaves_only_the_true_proof_holds_and_only_within_the_tree():
    """There the hashes alone cannot tell one place from another, so each check of the shape counts."""
    sizes = range(-1, 6)
    paths = [path for length in range(4) for path in product(LEVELS[:3], repeat=length)]
    roots = {size: tree.root_at(uniform, size) for size in range(6)}
    for at, size in product(sizes, sizes):
        root = roots.get(size, LEVELS[0])
        included = [path for path in paths if verify_inclusion(LEVELS[0], at, size, path, root)]
        assert included == ([tree.inclusion_proof(uniform, at, size)] if 0 <= at < size else [])
        linked = [path for path in paths if verify_consistency(at, roots.get(at, root), size, root, path)]
        true = [tree.consistency_proof(uniform, at, size)] if 0 <= at <= size else []
        assert linked == [path for path in true if path in paths]
        assert 0 < at < size or not any(fold_consistency(at, size, path, root) for path in paths)


def test_a_proof_that_goes_on_above_the_root_does_not_verify():
    assert not verify_inclusion(LEVELS[0], 0, 1, [LEVELS[0]], LEVELS[1])


def test_without_a_proof_only_the_empty_tree_and_the_same_tree_are_prefixes():
    assert not verify_consistency(0, LEVELS[0], 1, LEVELS[0], ())
    assert not verify_consistency(0, EMPTY_ROOT, 0, LEVELS[0], ())
    assert not verify_consistency(1, LEVELS[0], 1, LEVELS[1], ())


@pytest.mark.parametrize(("prove", "at"), [(tree.inclusion_proof, 3), (tree.consistency_proof, 4)])
def test_no_proof_is_built_for_a_place_outside_the_tree(prove, at):
    for outside in (-1, at):
        with pytest.raises(ValueError, match="tree of size 3"):
            prove(uniform, outside, 3)


def test_hashes_are_those_of_rfc_6962():
    assert leaf_hash(b"leaf") == sha256(b"\0leaf").digest()
