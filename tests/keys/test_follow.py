"""A registry changes its key, or ends a log."""

import pytest

from tests.sim.directory import SimKeyHistory
from tests.support.command import wait_for
from witness.compare import own_records
from witness.core.ed25519 import PrivateKey
from witness.core.errors import BadSignature, LocalError, Outage
from witness.evidence.pins import head_json
from witness.f916.lines import REFUSED_FORK
from witness.intake import registry_keys
from witness.intake.registry_poll import watches
from witness.signer.merge import Record
from witness.sim.registry import CONSISTENCY, EVENTS, LEDGER, MAIN, SimRegistry, error
from witness.store.logs import LogState
from witness.store.sqlite import SqliteConnection


@pytest.fixture
async def alice(world):
    world.history = SimKeyHistory(world.registry)
    world.registry.grow(5)
    world.registry.grow(3, LEDGER)
    made = await world.node("alice", registry="mirror = false")
    await made.run()
    return made


async def follow(node, key=None):
    [watch] = node.ctx.part(watches).values()
    key = key or node.world.registry.key.public_key
    return await registry_keys.follow(node.ctx, watch.section, watch.client, key)


async def detail(node):
    [incident] = (await node.status())["incidents"]
    assert incident["kind"] == "key-changed"
    return incident["detail"]


async def test_rotation_is_reported_and_followed_only_on_command(world, alice):
    world.registry.grow(2)
    world.history.rotate()
    world.registry.grow(4)
    for _ in range(2):
        await alice.run()
        world.clock.advance(86_400)
    assert f"follow --registry {world.registry.origin} --key {world.registry.key.public_key}" in await detail(
        alice
    )
    assert (await alice.last()).size == 5

    await follow(alice)
    await alice.run()
    assert await alice.kinds() == []
    assert {(line["log"], line["tree_size"], line["consistency"]) for line in alice.lines()} == {
        (EVENTS, 11, "verified from 5"),
        (LEDGER, 3, "first observation"),  # the quiet log's head is still the old key's
    }


async def test_followed_key_outlives_the_store_and_the_retired_one_frames_nobody(world, alice):
    thief = SimRegistry(key=world.history.rotate())
    await follow(alice)
    await alice.run()
    alice.db.close()
    alice.db = SqliteConnection(None)
    await alice.start()
    with pytest.raises(BadSignature, match="retired key"):
        alice.ctx.pins.open(head_json(thief.sign(EVENTS, 5, bytes(32), 1)))
    grown = world.registry.grow()
    await alice.run()
    assert (await alice.last(), await alice.kinds()) == (grown, [])
    assert (await alice.status())["registries"][0]["key"] == str(world.registry.key.public_key)


async def test_witness_that_pins_the_new_key_accepts_the_quiet_logs_old_head(world, alice):
    world.history.rotate()
    bob = await world.node("bob")
    await bob.run()
    assert ((await bob.last(LEDGER)).size, await bob.kinds()) == (3, [])


async def test_impostor_with_a_history_of_its_own_is_not_followed(world, alice):
    world.registry.key = PrivateKey()
    SimKeyHistory(world.registry).rotate()
    await alice.run()
    assert "shows no rotation from that key" in await detail(alice)
    with pytest.raises(LocalError, match="no rotation from the pinned key"):
        await follow(alice)


async def test_only_the_key_that_the_operator_names_is_followed(world, alice):
    world.history.rotate()
    confirmed = world.registry.key.public_key
    world.history.rotate()
    with pytest.raises(LocalError, match=f"not to {confirmed}"):
        await follow(alice, confirmed)
    assert len(await follow(alice)) == 2


@pytest.mark.parametrize("size", [4, 5, 7], ids=["smaller", "equal", "larger"])
async def test_rotation_cannot_end_the_old_key_on_another_branch(world, alice, size):
    registry, pinned = world.registry, world.registry.key.public_key
    registry.fork("other", at=3)
    for _ in range(size - 3):
        registry.grow(branch="other")
    registry.show("other")
    world.history.rotate(branch="other")
    with pytest.raises(LocalError, match="not followed"):
        await follow(alice)
    assert alice.ctx.pins.registries[registry.origin].key == pinned


async def test_rotation_that_drops_a_log_is_refused(world, alice):
    del world.registry.branches[MAIN][LEDGER]
    world.history.rotate()
    with pytest.raises(LocalError, match="no final head for ledger"):
        await follow(alice)


async def test_final_head_that_cannot_be_proved_is_an_outage(world, alice):
    world.registry.grow()
    world.history.rotate()
    world.registry.faults[CONSISTENCY] = lambda call, honest: error(500, "later")
    with pytest.raises(Outage, match="cannot check the final head"):
        await follow(alice)


async def test_rotation_is_not_followed_if_our_head_moves_while_it_is_checked(world, alice):
    registry = world.registry
    registry.fork("other")
    theirs = registry.grow(3, branch="other")
    registry.grow(2)
    world.history.rotate()

    async def sign_meanwhile(call, response):
        await alice.ctx.store.write(
            lambda tx: own_records.take(
                alice.ctx, Record("", heads=[LogState(theirs, None, tx.now)], expected=True), tx
            )
        )
        return response

    registry.faults[CONSISTENCY] = sign_meanwhile
    with pytest.raises(LocalError, match="changed meanwhile"):
        await follow(alice)


async def test_fork_across_a_rotation_is_proved(world, alice):
    world.history.rotate()
    await follow(alice)
    world.registry.fork("other", at=3)
    world.registry.grow(2, branch="other")
    world.registry.show("other")
    await alice.run()
    assert await alice.kinds() == ["split-view"]


async def test_rotation_does_not_end_the_refusals_of_a_fork(world, alice):
    world.registry.fork("other", at=3)
    forked = world.registry.grow(2, branch="other")
    world.registry.show("other")
    await alice.run()
    world.registry.show(MAIN)
    world.history.rotate()
    await follow(alice)
    world.clock.advance(86_400)
    await alice.run()
    assert (REFUSED_FORK, forked.root.hex()) in {(line["status"], line.get("root")) for line in alice.lines()}


def test_running_daemon_follows_on_the_command(witnesses):
    registry, history = witnesses.registry, SimKeyHistory(witnesses.registry)
    registry.grow(5)
    alice = witnesses.add().start()
    wait_for(lambda: alice.sizes() == {EVENTS: 5})
    history.rotate()
    registry.grow(2)
    wait_for(lambda: alice.get("/v1/status")["level"] == "suspect")
    result = alice("registry", "follow", "--key", registry.key.public_key)
    assert (result.code, "identity_events at size 5" in result.out) == (0, True), result.err
    wait_for(lambda: alice.sizes() == {EVENTS: 7} and alice.get("/v1/status")["level"] == "ok")
    assert "already" in alice("registry", "follow", "--key", registry.key.public_key).out


def test_retired_log_keeps_its_state_even_on_a_runner(witnesses):
    registry = witnesses.registry
    registry.grow(2)
    registry.grow(3, LEDGER)
    alice = witnesses.add(registry="mirror = false")
    assert alice("once").code == 0
    ledger = registry.branches[MAIN].pop(LEDGER)
    assert alice("once").code == 3
    assert "seen no log 'legder'" in alice("registry", "retire", "legder").err
    assert alice("registry", "retire", LEDGER, "--json").json["tree_size"] == 3
    for path in alice.state.glob("witness.db*"):
        path.unlink()
    assert alice("once").code == 0

    registry.branches[MAIN][LEDGER] = ledger
    registry.grow(1, LEDGER)
    result = alice("once", "--json")
    assert (result.code, "--undo" in result.json["incidents"][0]["detail"]) == (4, True)
    assert not [line for line in alice.lines() if line.get("tree_size") == 4]
    assert alice("registry", "retire", LEDGER, "--undo").code == 0
    assert alice("once").code == 0
    assert (alice.lines()[-1]["tree_size"], alice.lines()[-1]["consistency"]) == (4, "verified from 3")


def test_retired_log_that_is_rewritten_is_still_a_fork(witnesses):
    registry = witnesses.registry
    registry.grow(3)
    alice = witnesses.add(registry="mirror = false")
    assert (alice("once").code, alice("registry", "retire", EVENTS).code) == (0, 0)
    registry.fork("other", at=1)
    registry.grow(2, branch="other")
    registry.show("other")
    assert alice("once").code == 1
