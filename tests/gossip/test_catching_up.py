"""Long feeds: the newest lines first, a part in each round, and no agreement until all is read."""

import asyncio
import gzip
import time
from functools import partial

import pytest

from gossip import feeds, tail
from gossip.feeds import Cursor, Limits, read_feed
from gossip.sightings import Sightings
from tests.gossip.test_feeds import FEED as PATH
from tests.gossip.test_feeds import Follower
from tests.gossip.test_following import FEED, KEY, NAME, Cron
from tests.sim.nodes import key_of
from tests.support.feeds import FileHost, feed_line
from tests.support.gossip import has_evidence, rounds, rows
from witness.sim.server import serving
from witness.system.client import Client
from witness.system.http import Response


class SlowCron(Cron):
    """Each request for its feed takes more than the time that a round has for reading it."""

    async def handle(self, request):
        self.clock.advance(21 if "/feed" in request.url else 0)
        return await super().handle(request)


@pytest.fixture(params=[True, False], ids=["range", "plain"])
def cron(request, world, registry, monkeypatch):
    monkeypatch.setattr(feeds, "LEAST_LINES", 10)
    made = SlowCron(world)
    made.ranges = request.param
    return made


async def rounds_until_read(world, node):
    """Its row after each round. Each is a new process, so only the store keeps the place."""
    found = []
    while not found or found[-1]["catching_up"]:
        assert len(found) < 10
        await node.start()
        await rounds(world)
        found.append((await rows(node))[NAME])
    return found


async def test_a_long_feed_shows_its_progress_and_agrees_only_once_it_is_read(world, registry, cron):
    alice = await world.node("alice", more=FEED)
    cron.publish(*(registry.grow() for _ in range(35)))
    *behind, last = await rounds_until_read(world, alice)
    assert [row["catching_up"]["lines"] for row in behind] == [10, 20, 30]
    assert behind[0]["why_not"] == "we are catching up with it: 10 lines read (28%)"
    assert {(row["agreement"], row["trouble"]) for row in behind} == {("not compared", None)}
    assert (last["agreement"], last["lines"], last["why_not"]) == ("agrees", 35, None)
    assert await alice.ctx.store.read(lambda tx: tx.incidents.open() + tx.incidents.closed(1)) == []


async def test_a_fork_in_a_long_feeds_last_line_is_found_before_we_sign(world, registry, cron):
    alice = await world.node("alice", more=FEED)
    await rounds(world)
    cron.publish(*(registry.grow() for _ in range(200)))
    registry.fork("other")
    cron.publish(registry.grow(branch="other"))
    shown = registry.grow()
    await rounds(world)
    assert await has_evidence(alice)
    assert shown.root.hex() not in [line["root"] for line in alice.lines() if "witness_sig" in line]


async def test_a_fork_in_the_middle_of_a_long_feed_is_found_in_its_turn(world, registry, cron):
    alice = await world.node("alice", more=FEED)
    cron.publish(*(registry.grow() for _ in range(14)))
    registry.fork("other")
    cron.publish(registry.grow(branch="other"))
    registry.grow()
    cron.publish(*(registry.grow() for _ in range(20)))
    await rounds_until_read(world, alice)
    assert await has_evidence(alice)


async def test_a_former_key_and_an_old_refusal_in_a_long_feed_open_no_incident(world, registry, cron):
    alice = await world.node("alice", more=FEED)
    cron.publish(*(registry.grow() for _ in range(9)), key=key_of("former"))
    cron.publish(registry.grow(), status="refused-consistency-failure", level="diverged", witness_sig=None)
    world.clock.advance(2 * 86400)
    cron.publish(*(registry.grow() for _ in range(15)))
    assert (await rounds_until_read(world, alice))[-1]["agreement"] == "agrees"
    assert await alice.ctx.store.read(lambda tx: tx.incidents.open() + tx.incidents.closed(1)) == []


@pytest.mark.parametrize("fault", ["peer-silent", "peer-key-changed", "feed-refuses"])
async def test_what_a_long_feeds_end_says_is_reported_in_the_first_round(world, registry, cron, fault):
    alice = await world.node("alice", more=FEED)
    cron.publish(*(registry.grow() for _ in range(30)))
    world.clock.advance(2 * 86400 if fault == "peer-silent" else 1)
    if fault == "peer-key-changed":
        cron.publish(registry.grow(), key=key_of("new"))
    elif fault == "feed-refuses":
        cron.publish(
            registry.grow(), status="refused-consistency-failure", level="diverged", witness_sig=None
        )
    await rounds(world)
    assert (await alice.kinds(), bool((await rows(alice))[NAME]["catching_up"])) == ([fault], True)


async def test_a_fork_in_an_older_copy_still_counts(world, registry):
    cron, alice = Cron(world), await world.node("alice", more=FEED)
    registry.fork("other")
    hidden = feed_line(registry.grow(branch="other"), KEY, world.clock.now())
    cron.publish(registry.grow(), registry.grow())
    await rounds(world)
    cron.files["/feed"] = hidden
    await rounds(world)
    assert await has_evidence(alice)


async def read_over_http(feed, handler, silence):
    async with serving(handler) as url, Client(silence) as http:
        limits = Limits(tail.Timeouts(silence, 60))
        return await read_feed(http, url + PATH, Cursor(), feed.seen, feed.clock.now(), limits)


async def test_our_own_checking_does_not_count_against_the_timeout():
    class Slow(Sightings):
        def take(self, text):
            time.sleep(0.01)
            return super().take(text)

    feed = Follower()
    feed.add(feed.lines(300))
    feed.seen = Slow(feed.pins)
    reading = await read_over_http(feed, feed.host.handle, silence=2)
    assert (reading.problem, len(feed.seen.heads)) == (None, 300)


async def test_a_server_that_hangs_is_still_silent():
    feed = Follower()
    feed.seen = Sightings(feed.pins)
    reading = await read_over_http(feed, lambda _: asyncio.Event().wait(), silence=0.1)
    assert reading.problem == "no whole answer within 100ms"


@pytest.mark.parametrize("filler", [b"\n", b"{}\n"])
async def test_gzip_that_expands_to_tiny_lines_is_refused_after_a_few(filler):
    feed = Follower()
    feed.seen = Sightings(feed.pins)
    body = gzip.compress(feed.lines() + filler * (4 << 20))
    answer = partial(asyncio.sleep, 0, Response(200, body, {"content-encoding": "gzip"}))
    reading = await read_over_http(feed, lambda _: answer(), silence=30)
    assert "too short to hold a head" in reading.problem
    assert (len(feed.seen.heads), reading.more, reading.cursor.files[""].offset < 40_000) == (1, False, True)


def test_the_commands_and_the_page_say_how_far_we_have_come(witnesses):
    host, head = FileHost(), witnesses.registry.grow()
    lines = [feed_line(head, KEY, head.signed.created_at)] * 2500
    host.files["/feed"] = b"".join(lines)

    async def slowly(request):
        await asyncio.sleep(2.1 if request.headers.get("range", "").startswith("bytes=-") else 0)
        return await host.handle(request)

    entry = f'[[feed]]\nname = "cron"\nurl = "{witnesses.serve(slowly)}/feed"'
    alice = witnesses.add(node='timeout = "3s"\nbudget = "6s"', more=entry)
    progress = "we are catching up with it: 1,000 lines read (40%)"
    assert f"not compared: {progress}" in alice("once").out
    assert f"cron: {progress}" in alice("peers").out
    assert progress in (alice.public / "index.html").read_text()
