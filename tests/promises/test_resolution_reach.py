"""A resolution covers the fork that the operator saw, and no fork yet to come."""

import msgspec
import pytest
from msgspec.structs import replace

from tests.node.test_forks import resolve
from tests.promises.test_waiting_evidence import split
from witness.compare import questions, received_evidence, resolutions
from witness.core.judge import SplitView
from witness.sim.registry import EVENTS
from witness.store.incidents import Incident
from witness.store.questions import STRANGER

ABSURD = 2**50


def made_up(world, size, number=1):
    return world.registry.sign(EVENTS, size, bytes([number]) * 32)


def two_roots(world, size, numbers=(1, 2)):
    one, other = (made_up(world, size, number) for number in numbers)
    return SplitView(one, other, other.root, ())


async def halts(node, evidence):
    return await node.ctx.store.write(lambda tx: received_evidence.take(node.ctx, tx, evidence, STRANGER))


async def forks_later(world, node):
    """Whether a fork at the next size halts it."""
    world.clock.advance(60)
    world.registry.show("main")
    ours = world.registry.grow()
    await node.run()
    assert (await node.last(), await node.kinds()) == (ours, [])
    await questions.hear(node.ctx, [made_up(world, ours.size)], STRANGER)
    return await node.kinds() == ["split-view"]


async def test_planted_heads_do_not_widen_a_resolution(world, diverged):
    await questions.hear(diverged.ctx, [made_up(world, size) for size in (107, 200, 400, ABSURD)], STRANGER)
    assert (await resolve(diverged)).covers == 6
    assert await forks_later(world, diverged)


async def test_a_head_within_reach_is_covered_by_size(world, diverged):
    await questions.hear(diverged.ctx, [made_up(world, 106)], STRANGER)
    assert (await resolve(diverged)).covers == 106


async def test_absurd_evidence_is_covered_by_name_alone(world, node):
    assert await halts(node, two_roots(world, ABSURD))
    assert (await resolve(node)).covers == 6
    assert await halts(node, two_roots(world, ABSURD)) is False
    assert await forks_later(world, node)


async def test_other_heads_of_the_same_absurd_size_are_news(world, node):
    await halts(node, two_roots(world, ABSURD))
    await resolve(node)
    assert await halts(node, two_roots(world, ABSURD, (3, 4)))


@pytest.mark.parametrize(("room", "again"), [(256, False), (4, True)])
async def test_far_heads_of_the_other_branch_stay_covered_as_ours_grows(
    world, node, monkeypatch, room, again
):
    monkeypatch.setattr(resolutions, "MAX_NAMED", room)
    registry, sizes = world.registry, range(200, 206)
    registry.grow(210, branch="other")
    for size in sizes:  # more than the incident has room for
        assert await halts(node, split(registry, await node.last(), "other", size))
    assert (await resolve(node)).covers == 6
    ours = registry.grow(3)
    await node.run()
    assert any([await halts(node, split(registry, ours, "other", size)) for size in sizes]) == again
    assert await halts(node, split(registry, ours, "other", 206))


@pytest.mark.parametrize("heads_kept", [True, False])
async def test_an_absurd_resolution_of_an_earlier_release_is_narrowed(world, diverged, heads_kept):
    await halts(diverged, two_roots(world, ABSURD))
    stored = msgspec.to_builtins(await resolve(diverged)) | {"covers": ABSURD}
    del stored["named"], stored["former_key"]

    def store(tx):
        tx.incidents.save(msgspec.convert(stored, Incident))
        if not heads_kept:
            tx.db.change("UPDATE heads SET seen_at = seen_at + 1")

    await diverged.ctx.store.write(store)
    assert await halts(diverged, two_roots(world, ABSURD)) is False
    assert await forks_later(world, diverged)


@pytest.mark.parametrize("news", ["none", "kept", "beyond the room for evidence"])
async def test_a_merged_resolution_ends_the_same_fork_under_another_id(world, diverged, news):
    ctx = diverged.ctx
    for size in {"none": [5], "kept": [7], "beyond the room for evidence": [3, 4, 5, 7]}[news]:
        await halts(diverged, two_roots(world, size))

    def merge(tx):
        [found] = tx.incidents.diverged()
        theirs = replace(found, id="newer", closed_at=tx.now, resolution="explained", covers=6, named=())
        tx.incidents.restore(theirs)
        resolutions.apply(ctx, tx)
        return tx.incidents.get(found.id)

    incident = await ctx.store.write(merge)
    if news == "none":
        assert (incident.resolution, await diverged.kinds()) == ("explained", [])
        assert await forks_later(world, diverged)
    else:
        assert (incident.resolution, await diverged.kinds()) == (None, ["split-view"])


async def test_an_earlier_resolution_does_not_end_a_later_fork(world, diverged):
    await resolve(diverged)
    assert await forks_later(world, diverged)
    await diverged.ctx.store.write(lambda tx: resolutions.apply(diverged.ctx, tx))
    assert await diverged.kinds() == ["split-view"]
