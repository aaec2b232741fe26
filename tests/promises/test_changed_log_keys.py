"""A log's new key that contradicts itself is caught, although we hold a head under its old key."""

import pytest

from tests.c2sp.test_one_log import NOTED, reconfigure
from tests.keys.test_follow import follow
from tests.node.test_key_changes import NO_MIRROR, pin_by_hand
from tests.promises.support import command_context, hang_proofs, hours_pass
from tests.sim.directory import SimKeyHistory
from tests.sim.tlog import SimLog
from witness.compare import questions
from witness.config.logs import LogSection, Vkey
from witness.core.ed25519 import PrivateKey
from witness.f916.heads import head_row
from witness.f916.lines import heads_in
from witness.intake import registry_keys
from witness.intake.registry_poll import watches
from witness.runtime.jobs import Stage


async def test_a_fork_at_a_size_that_the_new_key_signed_again_is_evidence(serve, log):
    node = await serve(f'[[log]]\nvkey = "{log.vkey}"')
    log.grow(3)
    log.fork("other", at=2)
    log.grow(1, "other")
    assert (await node.push(log.request(0))).status == 200

    rotated = SimLog(log.origin)
    rotated.branches = log.branches
    await reconfigure(node, node.config, log=(LogSection(vkey=Vkey(rotated.pin.key)),))
    assert (await node.push(rotated.request(3))).status == 200
    assert (await node.push(rotated.request(3, branch="other"))).status == 422
    assert await node.kinds() == ["split-view"]


async def test_a_repeated_line_carries_the_signature_of_the_pinned_key(world):
    node, registry = await world.node("alice", registry=NO_MIRROR), world.registry
    registry.grow(3)
    await node.run()
    registry.key = PrivateKey()
    registry.history().stamps.clear()
    signed_again = registry.stamp()
    await pin_by_hand(node)
    world.clock.advance(86400)
    await node.run()
    [row] = heads_in(node.lines()[-1])
    assert registry.pin.open(row) == signed_again


@pytest.mark.parametrize("heard", ["before our poll", "after our poll"])
async def test_a_head_that_contradicted_the_old_key_is_compared_with_the_new(world, heard):
    node, registry = await world.node("alice"), world.registry
    registry.grow(3)
    registry.fork("other")
    registry.grow(3)
    await node.run()
    registry.key = PrivateKey()
    theirs = registry.grow(3, branch="other")
    registry.grow(3)
    await pin_by_hand(node)
    if heard == "after our poll":
        await node.run()
    await questions.hear(node.ctx, [theirs], "bob", newest=True)  # a start gossips before it polls
    for _ in range(3):
        await node.run()
        world.clock.advance(3600)
    assert await node.kinds() == ["split-view"]


@pytest.mark.parametrize("form", ["json", "note"])
async def test_a_head_that_we_accepted_counts_after_a_followed_rotation(world, serve, notes, form):
    node, registry = await serve(registry=NOTED), world.registry
    history = SimKeyHistory(registry)
    await node.run()
    registry.grow(2)
    if form == "note":
        assert (await node.push(notes.request(3))).status == 200
    else:
        await node.run()
    world.clock.advance(60)
    history.rotate()
    await follow(node)
    await questions.hear(node.ctx, [registry.grow(2, branch="other")], "bob", newest=True)
    registry.grow()
    await node.run()
    assert await node.kinds() == ["split-view"]


async def follow_by_command(node):
    ctx = command_context(node)
    [watch] = ctx.part(watches).values()
    await registry_keys.follow(ctx, watch.section, watch.client, node.world.registry.key.public_key)


async def test_a_note_under_a_key_that_was_given_up_is_not_cosigned_and_frames_nobody(world, serve, notes):
    node, registry = await serve(registry=NOTED), world.registry
    history = SimKeyHistory(registry)
    await node.run()
    history.rotate()  # `notes` keeps the old key, as its thief does
    await follow_by_command(node)
    registry.grow(2, branch="other")
    pushed = await node.push(notes.request(3, branch="other"))
    registry.grow(2)
    await node.run()
    assert (pushed.status == 200, await node.kinds()) == (False, [])


async def test_a_head_whose_proof_outlasts_its_key_is_not_signed_and_frames_nobody(world):
    node, registry = await world.node("alice", registry=NO_MIRROR), world.registry
    history = SimKeyHistory(registry)
    registry.grow(3)
    await node.run()
    registry.fork("stolen")
    stolen = registry.grow(2, branch="stolen")
    registry.show("stolen")
    asked, release = hang_proofs(registry)
    await node.ctx.part(watches)[registry.origin].poll()
    await asked.wait()
    registry.show("main")
    history.rotate()
    await follow(node)  # even the daemon's own pins have moved
    release.set()
    await node.ctx.workers.idle()
    registry.grow(2)
    await node.run()
    assert (await node.last() == stolen, await node.kinds()) == (False, [])


async def test_a_question_that_the_new_key_signs_again_counts_under_that_key(world):
    node, registry = await world.node("alice"), world.registry
    registry.grow(3)
    registry.fork("other")
    await node.run()
    await questions.hear(node.ctx, [registry.grow(3, branch="other")], "bob", newest=True)
    registry.key = PrivateKey()
    registry.history(branch="other").stamps.clear()
    registry.grow(6)
    await pin_by_hand(node)
    await questions.hear(node.ctx, [registry.stamp(branch="other")], "bob", newest=True)
    await hours_pass(world, node)
    assert await node.kinds() == ["split-view"]


async def test_two_rows_under_a_key_given_up_during_the_poll_raise_nothing(world, monkeypatch):
    node, registry = await world.node("alice", registry=NO_MIRROR), world.registry
    history = SimKeyHistory(registry)
    registry.grow(3)
    await node.run()
    registry.fork("stolen")
    smaller = registry.grow(50, branch="stolen")
    larger = registry.grow(2, branch="stolen")
    watch = node.ctx.part(watches)[registry.origin]
    read = watch._read

    async def read_then_follow(answer, known):
        answer.rows[:] = [head_row(smaller), head_row(larger)]
        reading = await read(answer, known)
        history.rotate()
        await follow_by_command(node)
        return reading

    with monkeypatch.context() as patch:
        patch.setattr(watch, "_read", read_then_follow)
        await node.run(Stage.POLL)
    registry.grow(2)
    await hours_pass(world, node)
    assert await node.kinds() == []
