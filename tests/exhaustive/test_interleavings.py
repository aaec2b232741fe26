"""Every interleaving of the model in `world.py`, to the fixed point within its bounds.

WITNESS_EXHAUSTIVE=1 adds the larger bounds, and prints the number of states.
"""

import pytest

from tests.exhaustive.histories import EXHAUSTIVE
from tests.exhaustive.search import search
from tests.exhaustive.world import Bounds

TWO = ("aa", "abb")
THREE = ("a", *TWO)
FOUR = (*THREE, "ab")

SMALL = {
    "polls": Bounds(2, TWO, backup=True, peer=True),
    "pushes": Bounds(2, TWO, polls=False, pushes=True, backup=True),
    "twins": Bounds(1, THREE, twin=True, peer=True),
    "git": Bounds(1, TWO, git=True, backup=True),
    "git and pushes": Bounds(1, TWO, git=True, pushes=True),
    "git and twins": Bounds(1, TWO, git=True, twin=True),
    "unjournaled copies": Bounds(2, TWO, backup=True, unjournaled_copies=True),
}
LARGE = {
    "polls, larger": Bounds(3, THREE, backup=True, peer=True),
    "pushes, larger": Bounds(3, FOUR, polls=False, pushes=True, backup=True),
    "polls and pushes": Bounds(2, THREE, pushes=True, backup=True),
    "twins, larger": Bounds(2, TWO, twin=True, peer=True, backup=True, adoptions=2),
    "git, larger": Bounds(2, TWO, git=True, backup=True),
    "git and pushes, larger": Bounds(2, TWO, git=True, pushes=True),
    "git and twins, larger": Bounds(1, TWO, git=True, twin=True, peer=True),
    "unjournaled copies, larger": Bounds(
        3, TWO, backup=True, twin=True, unjournaled_copies=True, adoptions=0
    ),
}
BOUNDS = SMALL | LARGE if EXHAUSTIVE else SMALL


def assert_holds(result):
    assert not result.broken, "\n".join([result.broken, *result.trace])


@pytest.mark.parametrize("bounds", BOUNDS.values(), ids=BOUNDS)
def test_every_interleaving_keeps_the_promises(bounds, report):
    assert_holds(result := search(bounds))
    report(f"{result.states:,} states, up to {result.depth} steps deep")


@pytest.mark.xfail(strict=True, reason="adoption releases a copy's unjournaled batch beside a newer record")
def test_adoption_releases_no_batch_that_an_asked_record_has_superseded():
    assert_holds(search(Bounds(2, TWO, backup=True, peer=True, unjournaled_copies=True)))
