"""The HTTP client against raw sockets, and the pace that it keeps."""

import asyncio
import gzip
from contextlib import asynccontextmanager
from email.utils import formatdate

import pytest

from tests.sim.world import VirtualClock
from witness.core.errors import Invalid, Outage
from witness.system.client import USER_AGENT, Client
from witness.system.http import MAX_BODY, Request, Response
from witness.system.pace import Pace, Rate
from witness.system.urls import read_contact

OK = b"HTTP/1.1 200 OK\r\n"


@asynccontextmanager
async def server(behave):
    async def serve(reader, writer):
        try:
            await behave(await reader.readuntil(b"\r\n\r\n"), writer)
            await writer.drain()
        except ConnectionError:
            pass
        finally:
            writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as listening, Client() as client:
        yield client, f"http://127.0.0.1:{listening.sockets[0].getsockname()[1]}/secret-path"


async def test_it_names_itself():
    async def echo(request, writer):
        writer.write(OK + b"\r\n" + request)

    async with server(echo) as (client, url):
        assert b"User-Agent: witness-node/" in (await client.fetch(Request(url))).body


async def test_a_dripped_body_meets_the_deadline_of_the_whole_request():
    async def drip(request, writer):
        writer.write(OK + b"Content-Length: 100000\r\n\r\n")
        while not writer.is_closing():
            writer.write(b" ")
            await asyncio.sleep(0.01)

    async with server(drip) as (client, url):
        with pytest.raises(Outage, match="within 200ms"):
            await client.fetch(Request(url, deadline=0.2))


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        (
            lambda: OK + b"Content-Encoding: gzip\r\n\r\n" + gzip.compress(bytes(MAX_BODY + 1), 1),
            "larger than",
        ),
        (lambda: OK + b"Content-Length: 99\r\n\r\nshort", "cut off"),
        (lambda: b"SSH-2.0\r\n\r\n", "not valid HTTP"),
        (lambda: b"", "closed"),
        (lambda: b"HTTP/1.1 302 Found\r\nConnection: close\r\nLocation: /again\r\n\r\n", "more than 3"),
    ],
)
async def test_a_broken_answer_is_an_outage_that_does_not_quote_the_url(raw, cause):
    async def send(request, writer):
        writer.write(raw())

    async with server(send) as (client, url):
        with pytest.raises(Outage, match=cause) as outage:
            await client.fetch(Request(url))
    assert "secret-path" not in str(outage.value)


async def test_no_ten_seconds_hold_more_requests_than_the_rate():
    clock, sent = VirtualClock(), []
    pace = Pace(clock, Rate.parse("8/10s"))
    for number in range(50):
        await pace.turn(spare=number % 3 == 0)
        sent.append(clock.monotonic())
    assert min(later - earlier for earlier, later in zip(sent, sent[8:], strict=False)) >= 10


async def test_spare_requests_leave_room_for_a_whole_poll():
    clock = VirtualClock()
    pace = Pace(clock, Rate.parse("8/10s"))
    for _ in range(25):
        await pace.turn(spare=True)
    before = clock.monotonic()
    for _ in range(3):
        await pace.turn()
    assert clock.monotonic() == before


@pytest.mark.parametrize(
    ("status", "header", "pause"),
    [(429, "7", 7), (429, "", 10), (429, "soon", 10), (503, "date", 90), (429, "9" * 20, 3600), (500, "", 0)],
)
def test_retry_after_is_read_in_each_form(status, header, pause):
    clock = VirtualClock()
    pace = Pace(clock)
    date = formatdate(clock.now() / 1000 + 90, usegmt=True)
    pace.heed(Response(status, b"", {"retry-after": date if header == "date" else header}))
    assert pace.pause == pause


@pytest.mark.parametrize(
    "contact", ["", "ops", "a@b\r\nX: y", "(a@b)", "é@b.example", "https://u:p@a.example"]
)
def test_a_contact_that_cannot_stand_in_a_header_is_refused(contact):
    with pytest.raises(Invalid, match="contact must be"):
        read_contact(contact)


def test_a_node_gives_its_contact_and_a_second_run_leaves_a_feed_alone_that_asked_for_that(witnesses):
    agents = []

    async def feed(request):
        agents.append(request.headers["user-agent"])
        return Response(429, b"", {"retry-after": "3600"})

    witnesses.registry.grow()
    node = witnesses.add(more=f'[[feed]]\nurl = "{witnesses.serve(feed)}/feed.jsonl"')
    node.config.write_text(
        node.config.read_text().replace("[node]", '[node]\ncontact = "mailto:ops@a.example"')
    )
    for _ in range(2):
        node.in_process_of_its_own("once")
    assert agents == [f"{USER_AGENT} (ops@a.example)"]
    assert node.lines()
