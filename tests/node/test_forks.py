"""From a fork's first sight to its resolution, with no mirror."""

import asyncio
import json

import pytest

from tests.support.dayfiles import checked_chain, verdict
from witness.compare import forks, questions, received_evidence, resolutions
from witness.core import tree
from witness.core.errors import LocalError
from witness.core.judge import SplitView
from witness.evidence.file import open_evidence
from witness.evidence.pins import Pins
from witness.runtime.jobs import Stage
from witness.sim.registry import CONSISTENCY, EVENTS, LEDGER, answer
from witness.store.heads import Standing
from witness.store.questions import STRANGER

NO_MIRROR = "mirror = false"


@pytest.fixture
async def node(world):
    """It has signed the events at sizes 3 and 6. The branch "other" leaves them after 4."""
    made = await world.node("alice", registry=NO_MIRROR)
    for rows in (3, 3):
        world.registry.grow(rows)
        world.registry.grow(1, LEDGER)
        await made.run()
    world.registry.fork("other", 4)
    world.registry.branches["other"][LEDGER] = world.registry.history(LEDGER)  # the ledger stays honest
    return made


@pytest.fixture
async def diverged(world, node):
    world.registry.grow(2, branch="other")
    world.registry.show("other")
    await node.run()
    assert await node.kinds() == ["split-view"]
    return node


async def sizes_in_evidence(node):
    opened = [open_evidence(item, Pins([node.world.registry.pin])) for item in await node.evidence()]
    return [(evidence.smaller.size, evidence.larger.size) for evidence in opened]


async def resolve(node):
    id = (await node.status())["incidents"][0]["id"]
    return await node.ctx.store.write(lambda tx: resolutions.resolve(node.ctx, tx, id, "explained"))


def current(world, branch="main"):
    return [history.head for history in world.registry.branches[branch].values()]


async def test_two_witnesses_shown_two_roots_at_one_size_both_get_evidence(world):
    alice, bob = [
        await world.node(a, [b], registry=NO_MIRROR) for a, b in (("alice", "bob"), ("bob", "alice"))
    ]
    world.registry.fork("other")
    world.registry.show("other", "bob")
    world.registry.grow(4)
    world.registry.grow(4, branch="other")
    await alice.run(Stage.POLL)
    await bob.run(Stage.POLL)
    await alice.run()
    assert await sizes_in_evidence(alice) == await sizes_in_evidence(bob) == [(4, 4)]
    assert (await alice.status())["peers"][0]["agreement"] == "differs"


async def test_the_signed_from_head_of_a_proof_is_evidence(world, node):
    world.registry.grow(2, branch="other")
    world.registry.grow(3, branch="other")
    world.registry.show("other")
    world.registry.faults[CONSISTENCY] = lambda _, honest: answer(json.loads(honest.body) | {"proof": None})
    await node.run()
    assert await sizes_in_evidence(node) == [(6, 6)]


async def test_the_root_that_a_proof_folds_to_is_evidence(world, node):
    world.registry.grow(2, branch="other")
    world.registry.grow(3, branch="other")
    world.registry.show("other")
    world.registry.faults[CONSISTENCY] = lambda _, honest: answer({"proof": json.loads(honest.body)["proof"]})
    await node.run()
    assert await sizes_in_evidence(node) == [(6, 9)]


async def test_a_head_that_a_peer_contradicts_is_not_signed(world, node):
    world.registry.fork("late")
    theirs, ours = world.registry.grow(2, branch="late"), world.registry.grow(2)
    await questions.hear(node.ctx, [theirs], STRANGER)
    await node.run(Stage.POLL, Stage.PUBLISH)
    assert await node.kinds() == ["split-view"]
    assert (await node.last()).size == 6
    assert verdict(node.lines(), ours) == "diverged"


async def test_two_runs_that_overlap_sign_one_branch(world, node):
    """Both have read the same last head, and each holds a good proof for its own branch."""
    world.registry.fork("late")
    heads = world.registry.grow(2), world.registry.grow(3, branch="late")
    both_asked = asyncio.Barrier(2)

    async def hold(call, response):
        await both_asked.wait()
        world.registry.faults.pop(CONSISTENCY, None)
        return response

    world.registry.faults[CONSISTENCY] = hold
    first = asyncio.create_task(node.node.run(Stage.POLL))
    while not both_asked.n_waiting:
        await asyncio.sleep(0)
    world.registry.show("late")
    await node.start()
    await asyncio.gather(first, node.run(Stage.POLL))
    await node.run(Stage.PUBLISH)
    assert sorted(verdict(node.lines(), head) for head in heads) == ["unwitnessed", "witnessed"]


async def test_the_incident_stays_when_the_registry_goes_back(world, diverged):
    world.registry.show("main")
    world.registry.grow()
    await diverged.start()
    await diverged.run()
    assert await diverged.kinds() == ["split-view"]
    assert (await diverged.last()).size == 6


async def test_after_a_fork_todays_file_gives_diverged_whatever_grows(world, diverged):
    assert verdict(diverged.lines(), world.registry.history().stamps[3]) == "diverged"  # signed earlier today
    first_day = diverged.day_file()
    for seconds, branch in ((60, "other"), (60, "main"), (86400, "other"), (86400, "main")):
        world.clock.advance(seconds)
        world.registry.show(branch)
        world.registry.grow(1, branch=branch)
        world.registry.grow(1, LEDGER, branch)
        kept = first_day.read_bytes()
        await diverged.run()
        assert verdict(diverged.lines(), *current(world, branch)) == "diverged"
        assert verdict(diverged.lines(), current(world, branch)[1]) == "unwitnessed"
        assert seconds < 86400 or first_day.read_bytes() == kept
    assert [line["seq"] for line in checked_chain(first_day.parent) if "witness_sig" in line] == [1, 2, 3, 4]


async def test_a_new_day_refuses_the_evidence_although_the_registry_is_gone(world, diverged):
    del world.hosts[world.registry.origin]
    world.clock.advance(86400)
    await diverged.run()
    await diverged.run()
    assert [(line["status"], line["tree_size"]) for line in diverged.lines()] == [
        ("refused-consistency-failure", 6)
    ] * 2


async def test_one_fork_is_one_incident_with_bounded_evidence(world, diverged):
    for _ in range(10):
        pair = [world.registry.grow(), world.registry.grow(branch="other")]
        await questions.hear(diverged.ctx, pair, STRANGER)
    assert await diverged.kinds() == ["split-view"]
    assert len(await diverged.evidence()) == forks.MAX_EVIDENCE


async def test_after_resolve_only_our_own_history_is_signed(world, diverged):
    world.registry.grow(branch="other")
    await diverged.run()
    assert (await resolve(diverged)).covers == 7

    await diverged.run()
    assert (await diverged.last()).size == 6
    world.registry.show("main")
    ours = world.registry.grow()
    await diverged.run()
    assert (await diverged.last(), await diverged.kinds()) == (ours, [])

    old = world.registry.sign(EVENTS, 3, bytes(32))
    assert await questions.hear(diverged.ctx, [old], STRANGER) == [Standing.CONFLICTS]
    world.clock.advance(7200)
    await diverged.run()
    assert await diverged.kinds() == []
    [incident] = await diverged.ctx.store.read(lambda tx: tx.incidents.diverged())
    assert incident.repeats == 1


async def test_a_registry_that_keeps_the_other_branch_is_reported_and_then_halts_again(world, diverged):
    await resolve(diverged)
    await diverged.run()
    assert await diverged.kinds() == ["proof-invalid"]
    world.registry.grow(3, branch="other")
    await diverged.run()
    assert await diverged.kinds() == ["split-view"]
    assert (await sizes_in_evidence(diverged))[-1] == (6, 9)


async def test_only_a_diverged_incident_can_be_resolved(world, node):
    del world.hosts[world.registry.origin]
    await node.run()
    with pytest.raises(LocalError, match="ends by itself"):
        await resolve(node)


@pytest.mark.parametrize("grown", ["other", "main"])
async def test_evidence_of_two_unknown_heads_waits_until_one_is_placed(world, diverged, grown):
    """After a resolution it halts only if it is the other branch that has grown."""
    registry, main = world.registry, world.registry.history()
    for history in (main, registry.history(branch="other")):
        history.stamps[5] = registry.sign(EVENTS, 5, tree.root_at(history.leaves, 5))
    await resolve(diverged)
    registry.show("main")
    smaller = registry.history(branch="main" if grown == "other" else "other").stamps[5]
    larger, leaves = registry.grow(9, branch=grown), registry.history(branch=grown).leaves
    evidence = SplitView(
        smaller, larger, tree.root_at(leaves, 5), tree.consistency_proof(leaves, 5, larger.size)
    )
    assert (
        await diverged.ctx.store.write(
            lambda tx: received_evidence.take(diverged.ctx, tx, evidence, STRANGER)
        )
        is None
    )
    await diverged.run()
    assert await diverged.kinds() == (["split-view"] if grown == "other" else [])


async def test_strangers_do_not_use_up_a_peers_room_after_a_resolution(world, diverged, monkeypatch):
    await resolve(diverged)
    monkeypatch.setattr(questions, "STRANGER_QUOTA", 0)
    old = world.registry.sign(EVENTS, 2, tree.root_at(world.registry.history().leaves, 2))
    assert await questions.hear(diverged.ctx, [old], STRANGER) == [None]
    assert await questions.hear(diverged.ctx, [old], "bob") == [Standing.OPEN]
