"""The search is a check that can fail: with a lax decision in the place of a real one, it does."""

from dataclasses import replace

import pytest

from tests.exhaustive.search import search
from tests.exhaustive.world import DEAF, FORK, NEEDLESS_STOP, ONE_PLACE, Bounds
from witness.core.custody import Provenance, Reach
from witness.core.judge import Unproven
from witness.signer import fence, recovery, rule
from witness.signer.fence import Open, Provisional
from witness.signer.fence import fence as real_fence
from witness.signer.recovery import Place
from witness.signer.rule import Sign
from witness.signer.rule import rule as real_rule

HEADS = ("aa", "abb")
PLAIN = Bounds(1, HEADS, backup=True)
GIT = Bounds(1, HEADS, git=True)
TWIN = Bounds(1, HEADS, twin=True, peer=True)
UNADOPTED = replace(PLAIN, adoptions=0)


def signs_without_proof(*arguments):
    return Sign(None) if (ruling := real_rule(*arguments)) == Unproven() else ruling


def trusts_a_copy(custody, setup):
    return real_fence(replace(custody, provenance=Provenance.ORIGINAL), setup)


def does_not_wait_for_git(custody, setup):
    return Open() if (now := real_fence(custody, setup)) == Provisional() and custody.is_original else now


def lets_git_settle_pushes(custody, setup):
    return real_fence(replace(custody, reach=Reach.GIT), replace(setup, cosigns=False))


def always(answer):
    return lambda *_: answer


def unchanged(custody, *_):
    return custody


def stays_the_original(custody, run, _):
    return replace(custody, run=run)


def counts_all_as_journaled(custody, _):
    return custody.batch


LAX = {
    "no proof is needed": (rule, "rule", signs_without_proof, PLAIN, FORK),
    "a copy is trusted": (fence, "fence", trusts_a_copy, PLAIN, FORK),
    "git is not waited for": (fence, "fence", does_not_wait_for_git, replace(GIT, twin=True), FORK),
    "git settles pushes": (
        fence,
        "fence",
        lets_git_settle_pushes,
        replace(GIT, polls=False, pushes=True),
        FORK,
    ),
    "a copy is not noted": (recovery, "as_copy", stays_the_original, PLAIN, FORK),
    "a copy is all journaled": (recovery, "surely_journaled", counts_all_as_journaled, UNADOPTED, ONE_PLACE),
    "no head is news": (recovery, "place_head", always(Place.KNOWN), PLAIN, FORK),
    "no line is news": (recovery, "place_line", always(Place.KNOWN), TWIN, DEAF),
    "news stops nobody": (recovery, "after_news", unchanged, TWIN, DEAF),
    "no record is complete": (recovery, "is_complete", always(False), PLAIN, NEEDLESS_STOP),
    "every journal is another's": (recovery, "is_another_run", always(True), GIT, NEEDLESS_STOP),
}


@pytest.mark.parametrize(("module", "name", "lax", "bounds", "broken"), LAX.values(), ids=LAX)
def test_search_catches_a_lax_decision(monkeypatch, module, name, lax, bounds, broken):
    monkeypatch.setattr(module, name, lax)
    result = search(bounds)
    assert result.broken == broken, result
