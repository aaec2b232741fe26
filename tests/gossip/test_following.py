"""Feeds and discovered peers, in a node."""

from contextlib import nullcontext

import pytest
from msgspec.structs import replace

from gossip.discovery import Record
from tests.sim.nodes import key_of
from tests.support.dns import name_server
from tests.support.feeds import FileHost, feed_line
from tests.support.gossip import has_evidence, rounds, rows
from witness.compare import feeds
from witness.compare.peers import Peers
from witness.config.peers import PeerSection
from witness.sim.registry import CONSISTENCY, error
from witness.sim.server import serving

KEY = key_of("cron")
FEED = f'[[feed]]\nurl = "https://cron.example/feed?token=hush"\nkey = "{KEY.public_key}"'
NAME = "https://cron.example/feed"


class Cron(FileHost):
    def __init__(self, world):
        super().__init__()
        self.clock, self.files["/feed"] = world.clock, b""
        world.hosts["https://cron.example"] = self.handle

    def publish(self, *heads, key=KEY, **changes):
        self.files["/feed"] += b"".join(feed_line(head, key, self.clock.now(), **changes) for head in heads)


@pytest.fixture
def cron(world, registry):
    return Cron(world)


@pytest.mark.parametrize("size", [3, 6], ids=["smaller", "equal"])
@pytest.mark.parametrize("status", ["countersigned", "refused-regression"])
async def test_a_fork_seen_only_in_a_feed_is_proved_and_reaches_peers(world, registry, cron, size, status):
    alice, bob = await world.node("alice", more=FEED), await world.node("bob", ["alice"])
    await rounds(world)
    registry.fork("other")
    registry.faults[CONSISTENCY] = lambda *_: error(404, "no checkpoint at that size")
    registry.grow(6)
    cron.publish(registry.grow(size, branch="other"), status=status)
    await rounds(world)
    assert await has_evidence(alice) and await has_evidence(bob)
    assert (await rows(alice))[NAME]["agreement"] == "differs"


async def test_a_feed_on_a_larger_branch_is_proved_once_our_log_has_grown_past_it(world, registry, cron):
    alice = await world.node("alice", more=FEED)
    registry.fork("other")
    registry.grow(2)
    cron.publish(registry.grow(6, branch="other"))
    await rounds(world, 2)
    assert await alice.kinds() == ["unreconciled"]
    registry.grow(7)
    await rounds(world)
    assert await has_evidence(alice)


@pytest.mark.parametrize("mirror", ["true", "false"])
async def test_a_fork_deep_in_a_feeds_past_is_not_lost_to_the_quota(
    world, registry, cron, mirror, monkeypatch
):
    monkeypatch.setattr(feeds, "_ROOM", 4)
    alice = await world.node("alice", registry=f"mirror = {mirror}", more=FEED)
    registry.fork("other")
    cron.publish(registry.grow(1, branch="other"))
    registry.grow(1)
    cron.publish(*(registry.grow() for _ in range(12)))
    for _ in range(1 if mirror == "true" else 4):
        await alice.start()
        await rounds(world)
        assert (await alice.status())["open_questions"] <= 5
    assert await has_evidence(alice)


async def test_an_honest_feed_agrees_and_lags_by_what_it_has_not_signed(world, registry, cron):
    alice = await world.node("alice", more=FEED)
    cron.publish(registry.history().head)
    await rounds(world)
    cron.publish(registry.grow(), witness_sig=None, status="refused-consistency-failure")
    cron.files["/feed"] += b'{"status": "fetch_failed"}\n'
    await rounds(world, 3)
    expected = {"kind": "feed", "agreement": "agrees", "lag_seconds": 60, "lines": 3, "unused_lines": 1}
    assert (await rows(alice))[NAME].items() >= expected.items()
    assert await alice.kinds() == []
    assert "hush" not in (alice.config.node.public_dir / "state.json").read_text() + str(await rows(alice))


@pytest.mark.parametrize("fault", [None, b"<html>", b'{"kind": "reading"}\n', "stale"])
async def test_a_dead_or_stale_feed_is_silent_and_never_agrees(world, registry, cron, fault):
    alice = await world.node("alice", more=FEED)
    cron.publish(registry.history().head)
    if fault != "stale":
        cron.files["/feed"] = fault
    await rounds(world, seconds=2 * 86400)
    assert (await alice.kinds(), (await rows(alice))[NAME]["agreement"]) == (["peer-silent"], "not compared")


async def test_a_cut_feed_is_held_against_the_feed_for_long_enough_to_alert(world, registry, cron):
    alice = await world.node("alice", more=FEED)
    cron.publish(registry.grow(), registry.grow())
    await rounds(world)
    cron.files["/feed"] = cron.files["/feed"].splitlines(keepends=True)[0]
    await rounds(world)
    assert (await alice.kinds(), "older copy" in (await rows(alice))[NAME]["notice"]) == ([], True)
    await rounds(world, seconds=3601)
    await rounds(world, seconds=900)
    [incident] = (await alice.status())["incidents"]
    assert (incident["kind"], incident["subject"], incident["registry"]) == ("feed-rewritten", NAME, None)
    assert {line["status"] for line in alice.lines()} == {"countersigned"}
    await rounds(world, seconds=3600)
    assert await alice.kinds() == []


async def test_a_feed_under_another_key_is_an_incident(world, registry, cron):
    alice = await world.node("alice", more=FEED)
    cron.publish(registry.grow())
    cron.publish(registry.grow(), key=key_of("new"))
    await rounds(world, 2)
    assert await alice.kinds() == ["peer-key-changed"]


async def test_our_own_latest_file_serves_as_a_feed_across_midnight(world, registry):
    host, bob = FileHost(), await world.node("bob")
    world.hosts["https://bob-files.example"] = host.handle
    entry = f'[[feed]]\nname = "bob"\nurl = "https://bob-files.example/latest.jsonl"\nkey = "{bob.key.public_key}"'
    alice = await world.node("alice", more=entry)
    for _ in range(5):
        registry.grow()
        await rounds(world, nodes=[bob], seconds=10 * 3600)
        host.files = {f"/{path.name}": path.read_bytes() for path in bob.day_file().parent.iterdir()}
        await rounds(world, nodes=[alice])
        assert (await alice.kinds(), (await rows(alice))["bob"]["agreement"]) == ([], "agrees")


def discovering(server):
    return f'[gossip]\ndiscover = ["Bob.test"]\nresolver = "127.0.0.1:{server.address[1]}"'


def zone(url, name="bob"):
    return {"_witness.bob.test": str(Record(url, key_of(name).public_key))}


def stay_in_the_simulation(node):
    node.ctx.part(Peers).guarded_http = lambda: nullcontext(node.network)


async def test_a_discovered_key_is_pinned_and_changes_only_on_the_operators_word(world, registry):
    with name_server() as server:
        bob, carol = await world.node("bob"), await world.node("carol")
        alice = await world.node("alice", more=discovering(server))

        async def after(records):
            server.serve(records)
            await alice.start()
            stay_in_the_simulation(alice)
            await rounds(world)
            row = (await rows(alice))["bob.test"]
            return await alice.kinds(), row["url"], row["agreement"]

        assert await after({}) == (["peer-silent"], None, "not compared")
        assert await after(zone(bob.url)) == ([], bob.url, "agrees")
        assert await after({}) == ([], bob.url, "agrees")
        changed = (["peer-key-changed"], bob.url, "not compared")
        assert await after(zone(carol.url, "carol")) == changed
        assert await after({}) == changed
        alice.config = replace(alice.config, peer=(PeerSection(key=carol.key.public_key, name="bob.test"),))
        assert await after(zone(carol.url, "carol")) == ([], carol.url, "agrees")


async def test_a_discovered_url_that_leads_to_a_private_address_is_not_called(world, registry):
    async def handle(_):
        return error(404, "no such route")

    async with serving(handle) as url:  # all that a broken guard could reach
        records = zone(url.replace("http://127.0.0.1", "https://bob.test"))
        with name_server(records, {"bob.test": "127.0.0.1"}) as server:
            alice = await world.node("alice", more=discovering(server))
            await rounds(world)
    assert "127.0.0.1 is not a public address" in (await rows(alice))["bob.test"]["trouble"]
