import asyncio
import json
from contextlib import asynccontextmanager

import msgspec
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from gossip import feeds, tail
from gossip.feeds import Cursor, read_feed
from gossip.sightings import Sightings
from tests.sim.world import SimNetwork, VirtualClock
from tests.support.feeds import FileHost, feed_line
from tests.support.outside import shared
from witness.core.ed25519 import PrivateKey, PublicKey
from witness.core.errors import Outage
from witness.evidence.pins import Pins
from witness.f916.heads import FOUNDING_KEY, FOUNDING_ORIGIN, RegistryPin
from witness.f916.lines import NO_LINE, countersignature, line_hash, seal_line
from witness.sim.registry import SimRegistry
from witness.system.client import Client
from witness.system.clock import day_of, iso
from witness.system.http import Http, Response, Stream

DAY = 86400
FEED = "/feed.jsonl"


class Follower:
    """A witness that publishes a feed, and somebody who follows it."""

    def __init__(self, path=FEED, **abilities):
        self.clock, self.key, self.host = VirtualClock(), PrivateKey(), FileHost(**abilities)
        self.registry = SimRegistry(clock=self.clock)
        self.pins = Pins([self.registry.pin])
        self.http = SimNetwork({"https://feed.example": self.host.handle})
        self.url = "https://feed.example" + path
        self.files, self.saved = self.host.files, b"{}"

    def lines(self, count=1):
        return b"".join(feed_line(self.registry.grow(), self.key, self.clock.now()) for _ in range(count))

    def add(self, data, path=FEED):
        self.files[path] = self.files.get(path, b"") + data

    async def read(self):
        """The sizes of the new heads. The cursor passes through JSON, as it does between runs."""
        self.seen = Sightings(self.pins, self.key.public_key)
        cursor = msgspec.json.decode(self.saved, type=Cursor)
        self.reading = await read_feed(self.http, self.url, cursor, self.seen, self.clock.now())
        self.saved = msgspec.json.encode(self.reading.cursor)
        return [head.size for head in self.seen.heads]

    async def read_well(self):
        sizes = await self.read()
        assert (self.reading.problem, self.reading.rewritten) == (None, None)
        return sizes


class Trickle(Http):
    """Delivers another network's answers in small chunks, and may fail after some."""

    def __init__(self, inner, size, chunks=None):
        self.inner, self.size, self.chunks = inner, size, chunks

    @asynccontextmanager
    async def stream(self, request):
        response = await self.inner.fetch(request)

        async def chunks():
            for count, start in enumerate(range(0, len(response.body), self.size)):
                if count == self.chunks:
                    raise Outage("the connection closed before the answer was whole")
                yield response.body[start : start + self.size]

        yield Stream(response.status, response.headers, chunks())


@pytest.fixture(
    params=[{}, {"ranges": False}, {"ranges": False, "etags": False}], ids=["range", "etag", "plain"]
)
def feed(request):
    return Follower(**request.param)


async def test_each_line_is_read_once_however_it_is_chunked(feed):
    feed.http = Trickle(feed.http, 37)
    feed.add(feed.lines(3))
    assert await feed.read_well() == [1, 2, 3]
    assert all(feed.seen.heads.values())
    assert await feed.read_well() == []
    feed.add(feed.lines(2))
    assert await feed.read_well() == [4, 5]
    feed.clock.advance(DAY)
    feed.add(feed.lines())
    assert await feed.read_well() == [6]


async def test_a_real_static_server_sends_only_what_is_new(tmp_path):
    feed, sent, file = Follower(), [], tmp_path / "feed.jsonl"

    async def note(request, response):
        sent.append((response.status, response.content_length))

    app = web.Application()
    app.router.add_static("/", tmp_path)
    app.on_response_prepare.append(note)
    async with TestServer(app) as server, Client() as feed.http:
        feed.url = str(server.make_url(FEED))
        file.write_bytes(feed.lines(50))
        assert len(await feed.read_well()) == 50
        assert await feed.read_well() == []
        file.write_bytes(file.read_bytes() + feed.lines())
        assert await feed.read_well() == [51]
    assert [status for status, _ in sent] == [200, 304, 206]
    assert sent[2][1] < 1000


async def test_a_torn_last_line_waits_for_its_end(feed):
    whole, last = feed.lines(), feed.lines()
    feed.add(whole + last[:100])
    assert await feed.read_well() == [1]
    assert feed.seen.unused == 0
    feed.add(last[100:-1])
    assert await feed.read_well() == [2]
    feed.add(b"\n" + feed.lines())
    assert await feed.read_well() == [2, 3]


async def test_a_bom_crlf_and_blank_lines_change_nothing(feed):
    feed.add(b"\xef\xbb\xbf" + feed.lines(2).replace(b"\n", b"\r\n\r\n"))
    assert await feed.read_well() == [1, 2]
    assert (feed.seen.lines, feed.seen.unused) == (2, 0)


async def test_bad_lines_are_counted_and_the_rest_is_used(feed):
    forged = feed_line(feed.registry.grow(), feed.key, feed.clock.now(), tree_size=9)
    junk = [b"x" * 200_000, b"[" * 500, b"\xff\xfe", b"5", b'{"checkpoints": [1, {"sig": []}], "at": 5}']
    feed.add(forged + b"\n".join(junk) + b"\n" + feed.lines())
    assert await feed.read_well() == [2]
    assert (feed.seen.lines, feed.seen.unused) == (7, 6)
    feed.add(feed.lines())
    assert await feed.read_well() == [3]


@pytest.mark.parametrize("keep", [0, 1, 3])
async def test_a_cut_that_lasts_is_reported_once(feed, keep):
    feed.add(feed.lines(4))
    await feed.read_well()
    feed.files[FEED] = b"".join(feed.files[FEED].splitlines(keepends=True)[:keep])
    await feed.read_well()
    feed.clock.advance(3601)
    await feed.read()
    assert "cut" in feed.reading.rewritten
    feed.add(feed.lines())
    assert await feed.read_well() == [5]


@pytest.mark.parametrize("keep", [0, 1, 3])
async def test_a_cache_that_serves_an_older_copy_is_no_rewrite(feed, keep):
    feed.add(whole := feed.lines(4))
    await feed.read_well()
    for _ in range(3):
        feed.files[FEED] = b"".join(whole.splitlines(keepends=True)[:keep])
        assert await feed.read_well() == []
        feed.clock.advance(3000)
        feed.files[FEED] = whole
        assert await feed.read_well() == []
    feed.add(feed.lines())
    assert await feed.read_well() == [5]


@pytest.mark.parametrize("refusals", [1, 2])
async def test_a_416_between_two_equal_answers_is_no_rewrite(refusals):
    feed, left = Follower(), [Response(416)] * refusals

    async def flapping(request):
        return left.pop() if left and "Range" in request.headers else await feed.host.handle(request)

    feed.http.hosts["https://feed.example"] = flapping
    feed.add(feed.lines(4))
    assert [await feed.read_well() for _ in range(3)] == [[1, 2, 3, 4], [], []]
    assert not left


@pytest.mark.parametrize("change", ["a line is dropped", "it goes on from an older copy", "it grows back"])
async def test_a_shorter_file_that_is_no_older_copy_is_a_rewrite_at_once(feed, change):
    feed.add(whole := feed.lines(4))
    await feed.read_well()
    first, _, *rest = whole.splitlines(keepends=True)
    feed.clock.advance(60)
    if change == "it grows back":
        feed.files[FEED] = first
        await feed.read_well()
    added = (
        b"".join(rest) if change == "a line is dropped" else feed.lines(4 if change == "it grows back" else 1)
    )
    feed.files[FEED] = first + added
    await feed.read()
    assert feed.reading.rewritten


async def test_yesterdays_latest_from_a_cache_is_no_rewrite():
    feed = Follower("/r/latest.jsonl")
    feed.files["/r/latest.jsonl"] = yesterday = feed.lines(3)
    await feed.read_well()
    feed.clock.advance(DAY)
    today = feed.lines()
    for copy, sizes in ((today, [4]), (yesterday, []), (today + feed.lines(), [5])):
        feed.files["/r/latest.jsonl"] = copy
        assert await feed.read_well() == sizes


async def test_days_missed_beside_latest_are_read_to_their_end_over_several_readings(monkeypatch):
    feed = Follower("/r/latest.jsonl")
    feed.files["/r/latest.jsonl"] = first = feed.lines()
    sizes = await feed.read_well()
    for earlier in (first, b""):
        feed.files[f"/r/{day_of(feed.clock.now())}.jsonl"] = earlier + feed.lines(4)
        feed.clock.advance(DAY)
    feed.files["/r/latest.jsonl"] = feed.lines()
    monkeypatch.setattr(feeds, "MAX_LINES", 3)
    for _ in range(4):
        sizes += await feed.read_well()
    assert (sorted(sizes), feed.reading.more) == (list(range(1, 11)), False)


async def test_a_line_put_in_the_middle_is_reported_and_used(feed):
    first, hidden, last = feed.lines(), feed.lines(), feed.lines()
    feed.add(first + last)
    await feed.read_well()
    feed.files[FEED] = first + hidden + last
    assert 2 in await feed.read()
    assert "rewritten" in feed.reading.rewritten


@pytest.mark.parametrize("grows", [False, True])
async def test_an_edit_that_keeps_the_length_is_found(grows):
    feed = Follower()
    feed.add(feed.lines(4))
    await feed.read_well()
    feed.files[FEED] = feed.files[FEED].replace(b"first observation", b"verified from 111", 1)
    for wait in (0, tail.RECHECK / 1000 if grows else 0):
        feed.clock.advance(wait)
        feed.add(feed.lines(grows))
        await feed.read()
    assert "rewritten" in feed.reading.rewritten


async def test_a_line_appended_with_an_old_date_is_a_backfill(feed):
    feed.add(feed.lines())
    await feed.read_well()
    feed.add(feed_line(feed.registry.grow(), feed.key, feed.clock.now() - 60_000))
    await feed.read_well()
    feed.add(feed_line(feed.registry.grow(), feed.key, feed.clock.now() - DAY * 1000))
    assert await feed.read() == [3]
    assert "backfilled" in feed.reading.rewritten


async def test_a_gap_in_chained_lines_shows_at_first_sight():
    feed, lines = Follower(), []
    for seq in range(1, 4):
        fields, prev = countersignature(feed.registry.grow(), None, feed.key), NO_LINE
        lines += [
            seal_line(fields, iso(feed.clock.now()), seq, line_hash(lines[-1]) if lines else prev, feed.key)
        ]
    feed.add(b"\n".join(lines) + b"\n")
    assert await feed.read_well() == [1, 2, 3]
    feed.files[FEED], feed.saved = lines[0] + b"\n" + lines[2] + b"\n", b"{}"
    await feed.read()
    assert "`prev`" in feed.reading.rewritten


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        (None, "HTTP 404"),
        (b"\n<!doctype html>\n" + b"<p>parked</p>\n" * 500, "web page"),
        (b"<html>moved</html>", "web page"),
        (b"404: Not Found", "other than lines of JSON"),
    ],
    ids=["404", "long page", "short page", "text"],
)
async def test_a_dead_url_is_an_outage_and_loses_no_place(feed, body, problem):
    feed.add(good := feed.lines(2))
    await feed.read_well()
    feed.files[FEED] = body
    assert await feed.read() == []
    assert problem in feed.reading.problem
    assert feed.reading.rewritten is None
    feed.files[FEED] = good + feed.lines()
    assert await feed.read_well() == [3]


async def test_a_broken_download_goes_on_where_it_stopped(feed):
    feed.add(feed.lines(6))
    network, feed.http = feed.http, Trickle(feed.http, 1000, chunks=2)
    before = await feed.read()
    assert before and "closed" in feed.reading.problem
    feed.http = network
    assert before + await feed.read_well() == [1, 2, 3, 4, 5, 6]


async def test_one_reading_is_bounded_and_lets_others_run(feed, monkeypatch):
    monkeypatch.setattr(feeds, "MAX_HEADS", 20)
    feed.add(feed.lines(30))
    reading, turns = asyncio.create_task(feed.read_well()), 0
    while not reading.done():
        turns += 1
        await asyncio.sleep(0)
    assert (len(reading.result()), feed.reading.more, turns >= 20) == (20, True, True)
    assert (len(await feed.read_well()), feed.reading.more) == (10, False)


async def test_an_endless_feed_is_refused(feed, monkeypatch):
    monkeypatch.setattr(tail, "MAX_FEED", 5000)
    feed.add(feed.lines() + b"x" * 5000)
    assert await feed.read() == [1]
    assert "limit of 5,000 bytes" in feed.reading.problem


async def test_dated_files_are_followed_across_midnight_and_days_off():
    feed = Follower("/{date}.jsonl")

    def today():
        return f"/{day_of(feed.clock.now())}.jsonl"

    await feed.read()
    assert "no file for today or yesterday" in feed.reading.problem
    feed.add(feed.lines(), yesterday := today())
    assert await feed.read_well() == [1]
    late = feed.lines()
    feed.clock.advance(DAY)
    feed.add(feed.lines(), today())
    assert await feed.read_well() == [3]
    feed.add(late, yesterday)
    assert await feed.read_well() == [2]
    for runs in (1, 0, 1, 1):
        feed.clock.advance(DAY)
        feed.files |= {today(): feed.lines()} if runs else {}
    assert await feed.read_well() == [4, 5, 6]
    assert len(feed.reading.cursor.files) == 2


@pytest.mark.parametrize("beside", [True, False])
async def test_latest_starts_anew_at_midnight_and_that_is_no_rewrite(beside):
    feed = Follower("/r/latest.jsonl")
    feed.files["/r/latest.jsonl"] = first = feed.lines(2)
    assert await feed.read_well() == [1, 2]
    if beside:
        feed.files[f"/r/{day_of(feed.clock.now())}.jsonl"] = first + feed.lines()
    feed.clock.advance(DAY)
    feed.files["/r/latest.jsonl"] = feed.lines()
    assert sorted(await feed.read_well()) == ([3, 4] if beside else [3])
    feed.files["/r/latest.jsonl"] = feed.lines()
    await feed.read()
    assert "rewritten" in feed.reading.rewritten


async def test_only_the_pinned_keys_signature_is_a_countersignature():
    feed, other = Follower(), PrivateKey()
    now, mine = feed.clock.now(), str(feed.key.public_key)
    feed.add(feed.lines() + feed_line(feed.registry.grow(), other, now, witness_public_key=mine))
    await feed.read_well()
    assert (list(feed.seen.heads.values()), feed.seen.last_signer) == ([True, False], feed.key.public_key)
    feed.add(feed_line(feed.registry.grow(), other, now))
    await feed.read_well()
    assert (list(feed.seen.heads.values()), feed.seen.last_signer) == ([False], other.public_key)


async def test_every_signed_head_in_the_real_files_is_used():
    feed, used = Follower(), {}
    feed.pins = Pins([RegistryPin(FOUNDING_ORIGIN, PublicKey.parse(FOUNDING_KEY))])
    for file in shared("data/1f916/witnesses").glob("*.jsonl"):
        feed.files[FEED], feed.saved = file.read_bytes(), b"{}"
        await feed.read_well()
        lines = [json.loads(text) for text in file.read_text().splitlines()]
        rows = [line for line in lines if "created_at" in line]
        rows += [
            row for line in lines if isinstance(line.get("checkpoints"), list) for row in line["checkpoints"]
        ]
        assert {head.root.hex() for head in feed.seen.heads} == {row["root"] for row in rows}, file.name
        used[file.stem] = feed.seen.lines - feed.seen.unused
    assert (used["week-of-one-witness"], used["no-created-at"], used["not-this-format"]) == (488, 0, 0)
