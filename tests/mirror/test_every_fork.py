"""Every fork is proved, at any sizes, by a registry's rows alone: its proof route answers only 404.

A fork is (shared, smaller, larger): two histories with `shared` leaves in common, signed at those sizes.
There are 11,480 up to size 40. The mirror meets all of them in every run. Whole nodes take about ten
minutes for that, so they meet all up to size 6 and one for each larger size, or with
WITNESS_EXHAUSTIVE=1 all of them.
"""

import os
import random
import shutil

import pytest

from tests.sim.nodes import World
from tests.support.mirror import refuse_proofs
from witness.core.judge import Forks, judge
from witness.evidence.file import open_evidence
from witness.evidence.pins import Pins
from witness.mirror import Reproduced
from witness.runtime.jobs import Stage

SIZES = range(1, 41)
EXHAUSTIVE_UP_TO = 40 if os.environ.get("WITNESS_EXHAUSTIVE") else 6


def forks_up_to(larger, smaller_sizes):
    every = [(shared, smaller) for smaller in smaller_sizes for shared in range(smaller)]
    return every if larger <= EXHAUSTIVE_UP_TO else [random.Random(larger).choice(every)]


def split(world, shared, smaller, larger):
    """The heads of the branches `short` and `long`."""
    registry = world.registry
    refuse_proofs(registry)
    registry.grow(shared)
    registry.fork("short")
    registry.fork("long")
    return registry.grow(smaller - shared, branch="short"), registry.grow(larger - shared, branch="long")


async def proved(node):
    """The pairs of heads that its evidence accuses, checked as a stranger would."""
    opened = [open_evidence(item, Pins([node.world.registry.pin])) for item in await node.evidence()]
    return [{evidence.smaller, evidence.larger} for evidence in opened]


def worlds(folder, cases):
    for case in cases:
        world = World(folder / "world")
        yield world, *case
        world.close()
        shutil.rmtree(world.folder)


async def test_the_mirror_proves_every_fork_up_to_size_40(bench, registry):
    larger_heads, mirror, count = [registry.grow() for _ in SIZES], bench.mirror(), 0
    assert await mirror.follow(larger_heads[-1]) == Reproduced()
    proofs = {(size, head): mirror.proof(size, head) for head in larger_heads for size in SIZES[: head.size]}
    for shared in range(40):
        registry.fork("other", at=shared)
        for _ in range(40 - shared):
            smaller = registry.grow(branch="other")
            for larger in larger_heads[smaller.size - 1 :]:
                assert isinstance(judge(smaller, larger, proofs[smaller.size, larger]), Forks)
                count += 1
    assert count == 11_480


@pytest.mark.parametrize("larger", SIZES)
async def test_two_nodes_on_different_branches_both_end_with_evidence(tmp_path, larger):
    for world, shared, smaller in worlds(tmp_path, forks_up_to(larger, range(1, larger + 1))):
        heads = split(world, shared, smaller, larger)
        nodes = [await world.node("short", ["long"]), await world.node("long", ["short"])]
        for node in nodes:
            world.registry.show(node.name, node.name)
            await node.run(Stage.POLL, Stage.MIRROR)
        await nodes[(shared + smaller) % 2].run(Stage.GOSSIP, Stage.COMPARE, Stage.GOSSIP)
        for node in nodes:
            assert await proved(node) == [set(heads)], (node.name, shared, smaller)


@pytest.mark.parametrize("larger", SIZES[1:])
async def test_one_node_that_is_shown_a_rewritten_larger_log_ends_with_evidence(tmp_path, larger):
    for world, shared, smaller in worlds(tmp_path, forks_up_to(larger, range(1, larger))):
        heads, node = split(world, shared, smaller, larger), await world.node("alice")
        for branch in ("short", "long"):
            world.registry.show(branch)
            await node.run(Stage.POLL, Stage.MIRROR)
        assert await proved(node) == [set(heads)], (shared, smaller)
        assert await node.last() == heads[0]
