"""The decision to sign, and the evidence that it yields."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from witness.core import tree
from witness.core.errors import Invalid
from witness.core.judge import Behind, Extends, Forks, Proof, Unproven, judge
from witness.core.merkle import EMPTY_ROOT
from witness.evidence.file import FORMAT, evidence_json, open_evidence
from witness.evidence.pins import Pins, head_json
from witness.sim.registry import EVENTS, LEDGER, SimRegistry

SIZE = 18

registry = SimRegistry()
honest = [registry.stamp(), *(registry.grow() for _ in range(SIZE))]
leaves, pins = registry.history().leaves, Pins([registry.pin])


def branch(at):
    name = f"from {at}"
    if name not in registry.branches:
        registry.fork(name, at)
        for _ in range(SIZE - at):
            registry.grow(branch=name)
    return registry.history(branch=name)


def test_an_honest_log_is_linked_at_every_pair_of_sizes():
    for old in range(SIZE + 1):
        for new in range(old, SIZE + 1):
            proof = Proof(tree.consistency_proof(leaves, old, new))
            assert judge(honest[old], honest[new], proof) == Extends()
            assert judge(honest[new], honest[old], proof) == (Behind() if old < new else Extends())


def test_the_other_branchs_own_proof_is_evidence_unless_it_leaves_out_the_old_root():
    for old in range(1, SIZE):
        for at in range(old):
            other = branch(at)
            hashes = tree.consistency_proof(other.leaves, old, SIZE)
            bare = judge(honest[old], other.head, Proof(hashes))
            assert isinstance(bare, Unproven if old & (old - 1) == 0 else Forks)

            named = judge(honest[old], other.head, Proof(hashes, other.stamps[old].root))
            assert open_evidence(evidence_json(named.evidence), pins) == named.evidence


def test_a_signed_head_beside_a_useless_proof_is_evidence():
    verdict = judge(honest[8], branch(3).head, Proof((), None, (branch(3).stamps[8],)))
    assert (verdict.evidence.smaller, verdict.evidence.larger) == (honest[8], branch(3).stamps[8])


def test_without_a_proof_nothing_follows():
    assert judge(honest[5], branch(2).head) == judge(honest[5], honest[9]) == Unproven()


subtrees = sorted({leaves(h, i) for h in range(5) for i in range(SIZE >> h)} | {head.root for head in honest})
hashes = st.sampled_from(subtrees)


@settings(derandomize=True, deadline=None, database=None, max_examples=400)
@given(
    st.integers(0, SIZE),
    st.integers(0, SIZE),
    st.integers(0, SIZE),
    hashes,
    st.lists(hashes, max_size=6),
    st.data(),
)
def test_no_evidence_verifies_against_an_honest_log(one, other, third, prefix_root, made_up, data):
    """The forger has every hash of the tree, and every true proof."""
    true = tree.consistency_proof(leaves, *sorted((third, other)))
    proof = data.draw(st.sampled_from([tuple(made_up), true, true[1:], (prefix_root, *true)]))
    prefix_root = data.draw(st.sampled_from([prefix_root, honest[third].root, honest[other].root]))
    forged = {
        "format": FORMAT,
        "kind": "split-view",
        "smaller": head_json(honest[one]),
        "larger": head_json(honest[other]),
        "prefix_root": prefix_root.hex(),
        "proof": [item.hex() for item in proof],
    }
    with pytest.raises(Invalid):
        open_evidence(forged, pins)
    assert not isinstance(
        judge(honest[one], honest[other], Proof(proof, prefix_root, (honest[third],))), Forks
    )


def real_evidence():
    other = branch(2)
    return evidence_json(
        judge(honest[5], other.head, Proof(tree.consistency_proof(other.leaves, 5, SIZE))).evidence
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda e: {"format": "other"}, "format"),
        (lambda e: {"kind": "rollback"}, "kind"),
        (lambda e: {"prefix_root": e["prefix_root"].upper()}, "lowercase"),
        (
            lambda e: {"proof": [e["proof"][0][:-2], e["proof"][0][-2:] + e["proof"][1], *e["proof"][2:]]},
            "64",
        ),
        (lambda e: {"proof": e["proof"][1:]}, "does not lead"),
        (lambda e: {"proof": e["proof"] * 20}, "limit"),
        (lambda e: {"smaller": e["larger"], "larger": e["smaller"]}, "at most"),
        (lambda e: {"smaller": head_json(registry.sign(EVENTS, 0, EMPTY_ROOT)), "proof": []}, "above 0"),
        (lambda e: {"smaller": head_json(registry.sign(LEDGER, 5, honest[5].root))}, "different logs"),
        (lambda e: {"smaller": head_json(SimRegistry().sign(EVENTS, 5, honest[5].root))}, "signature"),
        (lambda e: {"smaller": head_json(branch(2).stamps[5])}, "agree"),
    ],
)
def test_evidence_fails_by_each_of_its_conditions(change, cause):
    evidence = real_evidence()
    with pytest.raises(Invalid, match=cause):
        open_evidence(evidence | change(evidence), pins)


def test_evidence_accuses_a_key_whatever_registry_it_names():
    evidence = real_evidence()
    evidence["smaller"]["registry"] = "https://elsewhere.example"
    assert open_evidence(evidence, pins).smaller.log.origin == registry.origin


def test_heads_of_two_logs_are_not_compared():
    with pytest.raises(ValueError, match="different logs"):
        judge(honest[5], registry.sign(LEDGER, 5, honest[5].root))


def test_head_of_another_log_or_an_empty_one_beside_a_proof_is_no_evidence():
    beside = (registry.sign(LEDGER, 5, honest[4].root), registry.sign(EVENTS, 0, honest[4].root))
    assert judge(honest[0], honest[5], Proof((), None, beside)) == Extends()


def test_fork_of_the_two_heads_comes_before_one_with_a_head_beside_them():
    verdict = judge(honest[8], branch(3).stamps[8], Proof((), None, (branch(4).stamps[8],)))
    assert verdict.evidence.larger == branch(3).stamps[8]


def test_head_of_size_0_with_another_root_is_a_prefix_of_nothing():
    assert judge(registry.sign(EVENTS, 0, honest[4].root), honest[5]) == Unproven()
