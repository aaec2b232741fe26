"""Every interleaving of the model in `world.py`, to the fixed point within its bounds.

WITNESS_EXHAUSTIVE=1 adds the larger bounds, and prints the number of states.
"""

import pytest

from tests.exhaustive.histories import EXHAUSTIVE
from tests.exhaustive.search import search
from tests.exhaustive.world import Bounds

TWO = ("aa", "abb")
THREE = ("a", *TWO)

SMALL = {
    "polls": Bounds(2, TWO, backup=True, peer=True, upkeep=True),
    "pushes": Bounds(2, TWO, polls=False, pushes=True, backup=True, upkeep=True),
    "twins": Bounds(1, THREE, twin=True, peer=True),
    "git": Bounds(1, TWO, git=True, backup=True),
    "git and pushes": Bounds(1, TWO, git=True, pushes=True),
    "git and twins": Bounds(1, TWO, git=True, twin=True, adoptions=0),
}
LARGE = {
    "polls, larger": Bounds(3, TWO, backup=True, peer=True, upkeep=True),
    "pushes, larger": Bounds(3, TWO, polls=False, pushes=True, backup=True, upkeep=True),
    "three heads": Bounds(2, THREE, backup=True, peer=True),
    "polls and pushes": Bounds(2, TWO, pushes=True, backup=True),
    "twins, larger": Bounds(2, TWO, twin=True, peer=True, adoptions=2),
    "git, larger": Bounds(2, TWO, git=True),
    "git and adopted twins": Bounds(1, TWO, git=True, twin=True),
}
BOUNDS = SMALL | LARGE if EXHAUSTIVE else SMALL


@pytest.mark.parametrize("bounds", BOUNDS.values(), ids=BOUNDS)
def test_every_interleaving_keeps_the_promises(bounds, report):
    result = search(bounds)
    assert not result.broken, "\n".join([result.broken, *result.trace])
    report(f"{result.states:,} states, up to {result.depth} steps deep")
