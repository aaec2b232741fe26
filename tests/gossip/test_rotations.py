"""Following a peer's or a feed's change of key."""

import json
import shutil

import pytest

from tests.gossip.test_following import FEED, KEY, NAME, Cron, discovering, stay_in_the_simulation, zone
from tests.ops.support import static
from tests.sim.nodes import key_of
from tests.support.dns import name_server
from tests.support.gossip import chain, rounds, rows
from witness.compare.peers import Peers
from witness.f916.witness_rotation import Rotation, record_text
from witness.keys.sources import Keyring
from witness.store.sqlite import SqliteConnection
from witness.system.clock import DAY
from witness.system.http import Response

NEW, THIEF = key_of("new"), key_of("thief")
RECORD = "/key-rotations.json"


def midnight(world):
    return (world.clock.now() // DAY + 1) * DAY


def hold(node, keys, *rotations):
    node.ctx.identity._adopt(
        Keyring(keys[0].public_key, {key.public_key: key for key in keys}.get), rotations
    )


def rotate(node, new=NEW):
    hold(node, [node.key, new], rotation := Rotation.make(node.key, new, midnight(node.world), ()))
    return rotation


def serve_record(node, *rotations):
    async def handle(request):
        if request.url == f"{node.url}/public{RECORD}":
            return Response(200, record_text(rotations))
        return await node._handle(request)

    node.world.hosts[node.url] = handle


async def standing(node, name):
    row = (await rows(node))[name]
    return await node.kinds(), row["key"], row["agreement"]


def follows(key):
    return [], str(key.public_key), "agrees"


@pytest.fixture
def alerts(world):
    sent = []

    async def hook(request):
        sent.append(json.loads(request.body))
        return Response(200)

    world.hosts["https://hook.example"] = hook
    return sent


ALERT = '[[alert]]\nwebhook = "https://hook.example/"\n'


@pytest.mark.parametrize("caller", ["alice", "bob"])
async def test_a_peers_rotation_is_followed_with_one_notice(world, registry, alerts, caller):
    entry = f'[[peer]]\nname = "bob"\nkey = "{key_of("bob").public_key}"\n'
    entry += 'url = "https://bob.example"\n' * (caller == "alice")
    alice = await world.node("alice", node='patience = "2d"', more=ALERT + entry)
    bob = await world.node("bob", ["alice"] * (caller == "bob"))
    rotate(bob)
    await rounds(world, 2)
    assert (await standing(alice, "bob"), alerts) == (follows(bob.key), [])
    await rounds(world, seconds=86400)
    await alice.start()
    await rounds(world, 2)
    assert await standing(alice, "bob") == follows(NEW)
    assert str(NEW.public_key) in (await rows(alice))["bob"]["notice"]
    assert [(a["event"], a["level"], a["kind"]) for a in alerts] == [("notice", "ok", "peer-key-rotated")]


async def test_two_peers_may_rotate_in_one_night(world, registry):
    alice, bob = await chain(world, "alice", "bob")
    rotate(alice, key_of("next"))
    rotate(bob)
    await rounds(world, 2, seconds=86400)
    assert await standing(alice, "bob") == follows(NEW)
    assert await standing(bob, "alice") == follows(key_of("next"))


async def test_a_peer_of_the_first_release_has_its_rotations_among_its_files(world, registry, monkeypatch):
    monkeypatch.setattr(Peers, "rotations", ())
    alice, bob = await chain(world, "alice", "bob")
    serve_record(bob, rotate(bob))
    await rounds(world, 2, seconds=86400)
    assert await standing(alice, "bob") == follows(NEW)


@pytest.mark.parametrize("trick", ["old key", "second successor", "way back"])
async def test_a_key_that_was_given_up_never_counts_again(world, registry, trick):
    alice, bob = await chain(world, "alice", "bob")
    rotate(bob)
    await rounds(world, 2, seconds=86400)
    match trick:
        case "old key":
            hold(bob, [bob.key])
        case "second successor":
            rotate(bob, THIEF)
        case "way back":
            hold(bob, [NEW, bob.key], Rotation.make(NEW, bob.key, midnight(world), ()))
    await rounds(world, nodes=[alice], seconds=86400)
    assert await standing(alice, "bob") == (["peer-key-changed"], str(NEW.public_key), "not compared")


async def test_a_runner_keeps_what_it_followed(world, registry):
    alice, bob = await chain(world, "alice", "bob")
    rotate(bob)
    await rounds(world, 2, seconds=86400)
    alice.db.close()
    alice.db = SqliteConnection(None)
    shutil.rmtree(alice.config.node.state_dir)
    await alice.start()
    assert (await rows(alice))["bob"]["key"] == str(NEW.public_key)


@pytest.mark.parametrize("late", [False, True])
async def test_a_feeds_rotation_is_followed_once_its_record_is_there(world, registry, late):
    cron, alice = Cron(world), await world.node("alice", more=FEED)
    cron.publish(registry.grow())
    await rounds(world)
    record = record_text([Rotation.make(KEY, NEW, midnight(world), ())])
    world.clock.advance(86400)
    cron.publish(head := registry.grow(), key=NEW)
    if late:
        await rounds(world)
        assert await alice.kinds() == ["peer-key-changed"]
    cron.files[RECORD] = record
    await rounds(world)
    assert await standing(alice, NAME) == follows(NEW)
    assert (await rows(alice))[NAME]["logs"][0]["tree_size"] == head.size

    cron.publish(registry.grow(), at="2020-01-01T00:00:00.000Z")  # by the old key's thief
    await rounds(world)
    assert "peer-key-changed" in await alice.kinds()
    assert (await rows(alice))[NAME]["logs"][0]["tree_size"] == head.size


@pytest.mark.parametrize("flaw", ["old_sig", "new_sig", "not yet", "two successors"])
async def test_a_rotation_needs_both_keys_its_time_and_no_rival(world, registry, flaw):
    cron, alice = Cron(world), await world.node("alice", more=FEED)
    rotations = [Rotation.make(KEY, NEW, world.clock.now() + DAY * (flaw == "not yet"), ())]
    rotations += [Rotation.make(KEY, THIEF, 0, ())] * (flaw == "two successors")
    record = json.loads(record_text(rotations))
    if flaw.endswith("sig"):
        fields = record["rotations"][0]
        fields[flaw] = fields["old_sig" if flaw == "new_sig" else "new_sig"]
    cron.files[RECORD] = json.dumps(record).encode()
    cron.publish(registry.grow(), key=NEW)
    await rounds(world)
    assert await standing(alice, NAME) == (["peer-key-changed"], str(KEY.public_key), "not compared")


@pytest.mark.parametrize("name", ["latest.jsonl", "{date}.jsonl"])
async def test_a_nodes_day_files_are_followed_across_its_rotation(world, registry, name):
    bob = await world.node("bob")
    world.hosts["https://files.example"] = static(public := bob.config.node.public_dir)
    url = f"https://files.example/registry.example/{name}"
    alice = await world.node(
        "alice", more=f'[[feed]]\nname = "bob"\nurl = "{url}"\nkey = "{bob.key.public_key}"'
    )
    await rounds(world)
    (public / RECORD[1:]).write_bytes(record_text([rotate(bob)]))
    for _ in range(2):
        for _ in range(2):  # so that lines under the old key are read after those under the new
            registry.grow()
            await rounds(world, nodes=[bob], seconds=12 * 3600)
        await rounds(world, nodes=[alice])
        assert await standing(alice, "bob") == follows(NEW)


@pytest.mark.parametrize("dns", ["early", "late", "with a new url"])
async def test_a_discovered_peer_is_followed_whenever_its_record_changes(world, registry, dns):
    with name_server() as server:
        bob, alice = await world.node("bob"), await world.node("alice", more=discovering(server))

        async def after(records, seconds=30):
            server.serve(records)
            await alice.start()
            stay_in_the_simulation(alice)
            await rounds(world, seconds=seconds)
            return await standing(alice, "bob.test")

        assert await after(old := zone(bob.url)) == follows(bob.key)
        serve_record(bob, rotation := rotate(bob))
        if dns == "with a new url":
            del world.hosts[bob.url]
            bob.url = "https://moved.example"
            serve_record(bob, rotation)
        new = zone(bob.url, "new")
        if dns == "early":
            assert await after(new) == follows(bob.key)
        assert await after(old if dns == "late" else new, 86400) == follows(NEW)
        assert await after(new) == follows(NEW)
