"""How heads, evidence and latest lines travel between honest nodes."""

import dataclasses
import random
import shutil

import pytest
from msgspec.structs import replace

from gossip import messages, streams
from gossip.messages import Message
from tests.sim.nodes import World, key_of
from tests.support.gossip import chain, has_evidence, post, rounds, rows
from witness.core.ed25519 import PrivateKey
from witness.keys.sources import Keyring
from witness.runtime.jobs import Stage
from witness.sim.registry import CONSISTENCY, EVENTS, LEDGER, error
from witness.store.sqlite import SqliteConnection


def fork(registry, *viewers, main=3, other=6):
    """From here on the registry gives no proofs. Whoever is shown `held` stays before the fork."""
    registry.fork("other")
    registry.fork("held")
    registry.show("other", *viewers)
    registry.faults[CONSISTENCY] = lambda *_: error(404, "no checkpoint at that size")
    registry.grow(main)
    registry.grow(other, branch="other")


@pytest.mark.parametrize("between", [0, 1, 3])
async def test_branches_of_different_sizes_meet_across_nodes_held_before_the_fork(world, registry, between):
    held = [f"held{number}" for number in range(between)]
    nodes = await chain(world, "alice", *held, "bob")
    await rounds(world)
    fork(registry, "bob")
    registry.show("held", "nobody", *held)
    await rounds(world, 2 + between)
    assert [await has_evidence(node) for node in nodes] == [True] * len(nodes)


async def test_the_node_on_the_smaller_branch_proves_it_from_an_answer(world, registry):
    """Nobody can read the larger branch, but an earlier head of it is small enough for Bob's mirror."""
    alice = await world.node("alice", ["carol"], registry="mirror = false")
    carol, bob = await world.node("carol", ["alice", "bob"]), await world.node("bob", ["carol"])
    await rounds(world)
    registry.fork("other")
    registry.fork("held")
    registry.show("other", "bob")
    registry.show("held", "carol")
    for more in (2, 10):
        registry.grow(more)
        await alice.run(Stage.POLL)
    registry.grow(4, branch="other")
    await rounds(world, 4)
    assert [await has_evidence(node) for node in (alice, carol, bob)] == [True] * 3


async def test_a_registry_that_hides_both_branches_becomes_suspect(world, registry):
    nodes = await chain(world, "alice", "bob", registry="mirror = false")
    await rounds(world)
    registry.fork("other")
    registry.show("other", "bob")
    registry.grow(3)
    registry.grow(6, branch="other")
    await rounds(world, 3)
    assert [await node.kinds() for node in nodes] == [["unreconciled"]] * 2
    assert (await rows(nodes[0]))["bob"]["agreement"] == "not compared"
    await rounds(world, seconds=3600)
    assert all(["proof-withheld" in await node.kinds() for node in nodes])


@pytest.mark.parametrize("listed", [True, False], ids=["listed", "stranger"])
@pytest.mark.parametrize("other", [2, 6])
async def test_a_node_that_nobody_can_call_and_that_runs_once_takes_full_part(world, registry, listed, other):
    entry = f'[[peer]]\nkey = "{key_of("bob").public_key}"' if listed else ""
    alice, bob = await world.node("alice", more=entry), await world.node("bob", ["alice"])
    await rounds(world)
    fork(registry, "bob", other=other)
    for _ in range(2):
        await bob.start()
        del world.hosts[bob.url]
        await rounds(world)
    assert await has_evidence(alice) and await has_evidence(bob)


async def test_a_partition_heals_and_the_fork_made_during_it_is_proved(world, registry):
    nodes = _, bob, carol, _ = await chain(world, "alice", "bob", "carol", "dave")
    await rounds(world, 2)
    bob.network.cut, carol.network.cut = {carol.url}, {bob.url}
    fork(registry, "carol", "dave")
    await rounds(world, 4)
    assert [await node.kinds() for node in nodes] == [[], ["peer-silent"], ["peer-silent"], []]
    assert (await rows(bob))["carol"]["agreement"] == "not compared"
    bob.network.cut = carol.network.cut = set()
    await rounds(world, 2)
    assert [await node.kinds() for node in nodes] == [["split-view"]] * 4
    assert (await rows(bob))["carol"]["agreement"] == "differs"


@pytest.mark.parametrize(("seed", "forks"), [(0, True), (1, True), (2, False)])
async def test_a_random_network_proves_every_fork_and_accuses_no_honest_log(tmp_path, seed, forks):
    chance, world = random.Random(seed), World(tmp_path)
    registry, names = world.registry, [f"n{number}" for number in range(5)]
    registry.grow(chance.randint(1, 9))
    registry.fork("other")
    registry.fork("held")
    for number, name in enumerate(names):  # a tree whose links are each known to one end only
        await world.node(name, [chance.choice(names[:number])] if number else [])
    if forks:
        for name, branch in zip(chance.sample(names, 3), ("other", "held", "held"), strict=True):
            registry.show(branch, name)
        registry.faults[CONSISTENCY] = lambda *_: error(404, "no checkpoint at that size")
    for _ in range(6):
        registry.grow(chance.randint(1, 4))
        registry.grow(chance.randint(1, 4), branch="other")
        await rounds(world, nodes=chance.sample(world.nodes, 2))
    await rounds(world, 5)
    assert [await has_evidence(node) for node in world.nodes] == [forks] * 5
    assert forks or [await node.kinds() for node in world.nodes] == [[]] * 5
    world.close()


async def test_a_head_from_a_peer_is_compared_but_never_countersigned(world, registry):
    alice, _ = await chain(world, "alice", "bob")
    await rounds(world)
    registry.fork("held")
    registry.show("held", "alice")
    registry.grow(2)
    await rounds(world, 3)
    assert {line["tree_size"] for line in alice.lines()} == {5}
    await rounds(world, seconds=3600)
    assert await alice.kinds() == ["proof-withheld"]


async def test_lag_is_the_age_of_the_oldest_newer_head_and_a_quiet_log_has_none(world, registry):
    registry.grow(log=LEDGER)
    alice, _ = await chain(world, "alice", "bob")
    await rounds(world, 2, seconds=17 * 86400)
    assert (await rows(alice))["bob"].items() >= {"lag_seconds": 0, "agreement": "agrees"}.items()
    for _ in range(3):
        registry.grow()
        await rounds(world, nodes=[alice], seconds=100)
    assert [log["lag_seconds"] for log in (await rows(alice))["bob"]["logs"]] == [200, 0]


async def test_many_logs_are_paged_and_idle_ones_cost_nothing(world, registry, monkeypatch):
    monkeypatch.setitem(messages.MAX_ITEMS, "heads", 4)
    monkeypatch.setitem(messages.MAX_ITEMS, "lines", 4)
    for number in range(14):
        registry.grow(log=f"log{number}")
    alice, bob = await chain(world, "alice", "bob")
    await rounds(world, 2)
    assert {log["agreement"] for log in (await rows(alice))["bob"]["logs"]} == {"agrees"}
    serve, sizes = world.hosts[bob.url], []

    async def measure(request):
        answer = await serve(request)
        sizes.append(len(request.body) + len(answer.body))
        return answer

    world.hosts[bob.url] = measure
    await alice.run(Stage.GOSSIP)
    assert len(sizes) == 1 and sizes[0] < 800


async def test_large_evidence_travels_and_what_fits_no_message_stops_nothing(world, registry):
    alice, bob = await chain(world, "alice", "bob")
    for size in (2 << 20, 500 << 10):
        await alice.ctx.store.write(lambda tx, size=size: tx.incidents.add_evidence("x", {"row": "x" * size}))
    passed = await alice.ctx.store.read(lambda tx: streams.pages(tx, {}, lambda *_: [])["evidence"].upto)
    page = await alice.ctx.store.read(
        lambda tx: streams.pages(tx, {"evidence": passed}, lambda *_: [])["evidence"]
    )
    assert len(page.items[0]["row"]) == 500 << 10
    await rounds(world)
    fork(registry, "bob", main=6, other=3)
    await rounds(world, 2)
    assert await has_evidence(bob)


async def roll_back(node, backup):
    """Its store is as in `backup`, and its published files are gone."""
    node.db.close()
    node.db = SqliteConnection(None)
    node.db._db.deserialize(backup)
    shutil.rmtree(node.config.node.public_dir)
    await node.start()


async def test_a_peers_memory_of_our_tip_keeps_a_restored_backup_on_one_history(world, registry):
    alice, _ = await chain(world, "alice", "bob")
    await rounds(world)
    backup = alice.db._db.serialize()
    registry.fork("other")
    signed = registry.grow(3)
    await rounds(world)
    await roll_back(alice, backup)
    registry.show("other", "alice")
    registry.grow(6, branch="other")
    await rounds(world, nodes=[alice])
    assert await alice.last() == signed
    assert await has_evidence(alice)


async def test_a_peer_under_a_new_key_is_an_incident_until_pinned_and_keeps_its_latest_lines(world, registry):
    alice, bob = await chain(world, "alice", "bob")
    await rounds(world)
    new = PrivateKey()
    bob.ctx.identity._adopt(Keyring(new.public_key, {new.public_key: new}.get), ())
    await rounds(world, nodes=[alice])
    assert await alice.kinds() == ["peer-key-changed"]

    alice.config = replace(alice.config, peer=(replace(alice.config.peer[0], key=new.public_key),))
    await alice.start()
    await rounds(world, nodes=[alice])
    assert await alice.kinds() == []
    asking = Message(
        format=messages.FORMAT,
        to=str(alice.key.public_key),
        time=world.clock.now() + 5,
        have={},
        pages={},
        remind=True,
    )
    answer = messages.unpack((await post(alice, *messages.pack(asking, new))).body)
    assert answer.reminder == bob.day_file().read_text().splitlines()[-1:]


async def test_the_incident_of_a_peer_that_left_the_configuration_closes(world, registry):
    alice = await world.node("alice", ["gone"])
    await rounds(world)
    assert await alice.kinds() == ["peer-silent"]
    alice.config = replace(alice.config, peer=())
    await alice.start()
    await rounds(world)
    assert await alice.kinds() == []


async def test_a_node_is_not_its_own_peer(world, registry):
    alice = await world.node("alice", ["alice"])
    await rounds(world)
    assert (await rows(alice), await alice.kinds()) == ({}, [])


@pytest.mark.parametrize("proofs", ["never", "at first"])
async def test_a_head_that_is_neither_shown_nor_linked_is_one_suspicion(world, registry, proofs):
    alice = await world.node("alice", ["bob"], registry="mirror = false")
    await world.node("bob", ["alice"])
    await rounds(world)
    registry.fork("held")
    registry.show("held", "alice")
    registry.grow()
    registry.fork("later")
    registry.grow(2)
    if proofs == "at first":
        honest = registry.routes[f"GET {CONSISTENCY}"]
        whole = {EVENTS: registry.history()}
        registry.faults[CONSISTENCY] = lambda call, _: honest(dataclasses.replace(call, logs=whole))
        await rounds(world, 4, seconds=3600)
        assert await alice.kinds() == ["frozen"]
        del registry.faults[CONSISTENCY]
        registry.show("later", "alice")
    await rounds(world, 5, seconds=3600)
    suspect = [i["kind"] for i in (await alice.status())["incidents"] if i["level"] == "suspect"]
    assert suspect == ["frozen" if proofs == "at first" else "proof-withheld"]
