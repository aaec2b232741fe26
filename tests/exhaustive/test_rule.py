"""The rule, over every history of a few leaves. The oracle compares leaves, and never reads a proof."""

from dataclasses import replace
from functools import cache
from itertools import product

from tests.exhaustive.histories import EXHAUSTIVE, are_one_history, head_of, proof_in
from witness.core.judge import Behind, Forks, Proof, Unproven
from witness.signer.rule import Halted, Repeat, Sign, Unlinked, rule

LEAVES = 5 if EXHAUSTIVE else 3
LEAVES_BESIDE_ANOTHER_ORIGIN = 3 if EXHAUSTIVE else 2

JUNK = bytes(32)


@cache
def histories(most):
    return ["".join(leaves) for size in range(most + 1) for leaves in product("ab", repeat=size)]


def honest(one, other):
    """From the log that holds the longer of the two, with its root at the shorter size."""
    shorter, longer = sorted((one, other), key=len)
    return replace(proof_in(longer, len(shorter)), prefix_root=head_of(longer[: len(shorter)]).root)


@cache
def proofs_of_every_branch(most):
    bare = [proof_in(leaves, size) for leaves in histories(most) for size in range(len(leaves) + 1)]
    named = [honest(leaves[:size], leaves) for leaves in histories(most) for size in range(len(leaves) + 1)]
    return list(dict.fromkeys(bare + named))


def spoiled(proof):
    hashes = proof.hashes
    changed = [(*hashes, JUNK), (JUNK, *hashes), hashes[::-1]]
    for index, each in enumerate(hashes):
        changed += [
            (*hashes[:index], *new, *hashes[index + 1 :]) for new in ((), (JUNK,), (each[1:],), (each, each))
        ]
    return [replace(proof, hashes=each) for each in changed] + [replace(proof, prefix_root=JUNK)]


def links(one, other, proof):
    """Whether the proof is the one that shows them to be one history, or none is needed."""
    if not are_one_history(one, other):
        return False
    return not one or not other or one == other or bool(proof and proof.hashes == honest(one, other).hashes)


def assert_true(evidence, shown):
    smaller, larger = evidence.smaller.signed.sig, evidence.larger.signed.sig
    assert {smaller, larger} <= shown
    assert not are_one_history(smaller, larger)
    assert evidence.prefix_root == head_of(larger[: len(smaller)]).root


def expected(last, offered):
    if last == offered:
        return Repeat()
    return Sign((len(last), head_of(last).root) if last else None)


def test_first_head_is_signed_unless_halted():
    for offered, proof in product(histories(LEAVES), [None, Proof((JUNK,))]):
        assert rule(None, head_of(offered), proof, False) == Sign(None)
        assert rule(None, head_of(offered), proof, True) == Halted()


def test_head_is_signed_exactly_when_its_leaves_extend_the_last_and_that_is_proved(report):
    cases = 0
    for last, offered in product(histories(LEAVES), repeat=2):
        proofs = [None, *proofs_of_every_branch(LEAVES), *spoiled(honest(last, offered))]
        for proof, halted in product(proofs, (False, True)):
            ruling, cases = rule(head_of(last), head_of(offered), proof, halted), cases + 1
            if isinstance(ruling, Forks):
                assert_true(ruling.evidence, {last, offered})
            elif halted:
                assert ruling == Halted()
            elif not links(last, offered, proof):
                assert ruling == Unproven()
            else:
                assert ruling == (expected(last, offered) if offered.startswith(last) else Behind())
    report(f"{cases:,} cases")


def test_every_fork_is_found_from_an_honest_proof_even_during_a_halt():
    for last, offered, halted in product(histories(LEAVES), histories(LEAVES), (False, True)):
        ruling = rule(head_of(last), head_of(offered), honest(last, offered), halted)
        assert isinstance(ruling, Forks) != are_one_history(last, offered)


def test_signed_head_beside_a_proof_can_only_add_true_evidence():
    for last, offered, beside in product(histories(LEAVES), repeat=3):
        proof = honest(last, offered)
        ruling = rule(head_of(last), head_of(offered), replace(proof, heads=(head_of(beside),)), False)
        if any(len(beside) == len(each) and beside != each for each in (last, offered)):
            assert_true(ruling.evidence, {last, offered, beside})
        else:
            assert ruling == rule(head_of(last), head_of(offered), proof, False)


def test_head_is_signed_exactly_when_it_is_also_linked_with_our_head_under_another_origin(report):
    every, cases = histories(LEAVES_BESIDE_ANOTHER_ORIGIN), 0
    for last, offered, other in product([None, *every], every, every):
        own = honest(last or "", offered)
        offers = [None, *spoiled(honest(other, offered))]
        offers += [honest(other, each) for each in every if len(each) == len(offered)]
        offers += [honest(each, offered) for each in every if len(each) == len(other)]
        for proof, link, halted in product((own, None), dict.fromkeys(offers), (False, True)):
            arguments = (None if last is None else head_of(last), head_of(offered), proof, halted)
            ruling, alone, cases = rule(*arguments, [(head_of(other), link)]), rule(*arguments), cases + 1
            if not isinstance(alone, Sign | Repeat) or links(other, offered, link):
                assert ruling == alone
            elif isinstance(ruling, Forks):
                assert_true(ruling.evidence, {other, offered})
            else:
                assert ruling == Unlinked(head_of(other))
                assert link != honest(other, offered)
    report(f"{cases:,} cases")
