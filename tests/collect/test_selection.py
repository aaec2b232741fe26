import asyncio
import json

import pytest
from aiohttp.test_utils import TestClient, TestServer

from witness.sim.registry import EVENTS, LEDGER
from witness.web.app import application
from witness.web.site import Site

ROUTE = "/v1/countersignatures"


@pytest.fixture
async def node(world):
    """It has signed a quiet log at size 1, and the other at sizes 1 to 5."""
    node = await world.node("alice")
    world.registry.grow(1, LEDGER)
    for _ in range(5):
        world.registry.grow()
        await node.run()
    async with TestClient(TestServer(application(Site(node.ctx, asyncio.Event())))) as node.client:
        yield node


async def ask(node, **query):
    page = await (await node.client.get(ROUTE, params=query)).json()
    return page, [(line["log"], line["tree_size"], line["status"][:7]) for line in page["lines"]]


async def test_the_latest_lines_come_with_a_cursor_to_go_on_from(world, node):
    page, lines = await ask(node, after="latest")
    assert lines == [(LEDGER, 1, "counter"), (EVENTS, 5, "counter")] and page["lines"][-1] == node.lines()[-1]
    world.registry.grow()
    await node.run()
    assert (await ask(node, after=page["cursor"]))[1] == [(EVENTS, 6, "counter")]


async def test_a_stream_can_begin_with_the_latest(world, node):
    stream = await node.client.get(ROUTE, params={"after": "latest"}, headers={"Accept": "text/event-stream"})
    world.registry.grow()
    await node.run()
    sizes = []
    while len(sizes) < 3:
        if (text := await stream.content.readline()).startswith(b"data: "):
            sizes.append(json.loads(text[6:])["tree_size"])
    assert sizes == [1, 5, 6]


async def test_one_head(node):
    assert (await ask(node, log=EVENTS, tree_size=3))[1] == [(EVENTS, 3, "counter")]
    assert (await ask(node, log=EVENTS, tree_size=9))[1] == []


async def test_neither_hides_that_the_witness_has_stopped(world, node):
    world.registry.fork("other", 2)
    world.registry.grow(3, branch="other")
    world.registry.show("other")
    await node.run()
    for query in ({"after": "latest"}, {"log": EVENTS, "tree_size": 1}):
        assert (EVENTS, 5, "refused") in (await ask(node, **query))[1]


@pytest.mark.parametrize(
    "query", ["log=a", "tree_size=1", "log=a&tree_size=x", "log=a:b&tree_size=1", "log=a&tree_size=1&after=0"]
)
async def test_half_a_head_is_refused(node, query):
    assert (await node.client.get(f"{ROUTE}?{query}")).status == 400
