import asyncio
import json
import runpy
import subprocess
import sys
import time
from contextlib import AsyncExitStack

import pytest
from aiohttp.test_utils import TestClient, TestServer
from cryptography.exceptions import InvalidSignature
from msgspec.structs import replace

from tests.ops.support import Receiver
from tests.support.outside import ROOT
from witness.runtime.jobs import Stage
from witness.sim.registry import SimRegistry
from witness.system.http import Response
from witness.web import subscriptions
from witness.web.app import application
from witness.web.site import Site

ROUTE = "/v1/countersignatures"
STREAM = {"Accept": "text/event-stream"}
SUBSCRIBER = '[[subscriber]]\nname = "registry"\nwebhook = "https://hook.example/s3cr3t"'
EXAMPLE = ROOT / "examples" / "subscriber.py"
example = runpy.run_path(str(EXAMPLE))


@pytest.fixture
async def client_of():
    async with AsyncExitStack() as stack:
        yield lambda node: stack.enter_async_context(
            TestClient(TestServer(application(Site(node.ctx, asyncio.Event()))))
        )


async def sign(world, node, times=1):
    for _ in range(times):
        world.clock.advance(1)
        world.registry.grow()
        await node.run()


async def next_event(stream):
    while not (text := (await stream.content.readuntil(b"\n\n")).decode()).startswith("id: "):
        assert text, "the stream ended"
    id, data = (field.partition(": ")[2] for field in text.strip().split("\n"))
    return id, json.loads(data)


async def test_pages_give_every_line_of_every_registry_once_and_in_order(world, client_of):
    other = SimRegistry("https://other.example:8443", clock=world.clock)
    world.hosts[other.origin] = other.handle
    node = await world.node(
        "alice", more=f'[[registry]]\norigin = "{other.origin}"\nkey = "{other.key.public_key}"'
    )
    for _ in range(3):
        other.grow()
        await sign(world, node)
    client, lines, page = await client_of(node), [], {"cursor": "0", "more": True}
    while page["more"]:
        page = await (await client.get(ROUTE, params={"after": page["cursor"], "limit": 2})).json()
        lines += page["lines"]
    assert [line["seq"] for line in lines] == [1, 1, 2, 2, 3, 3]
    assert [line for line in lines if line["registry"] == world.registry.origin] == node.lines()
    assert page["cursor"] == "other.example_8443:3,registry.example:3"
    assert await (await client.get(ROUTE, params={"after": page["cursor"]})).json() == page | {"lines": []}
    only = await (await client.get(ROUTE, params={"registry": "https://Registry.example/"})).json()
    assert only["lines"] == node.lines()


async def test_a_bad_request_is_refused_and_not_read_as_the_start(world, client_of):
    client = await client_of(await world.node("alice"))
    for query in ("after=x", "after=a:-1", "cursor=a:1", "limit=0", "limit=1001", "registry=nowhere"):
        assert (await client.get(f"{ROUTE}?{query}")).status == 400, query
    assert (await client.get(f"{ROUTE}?registry=https://other.example")).status == 404


async def test_a_stream_follows_new_lines_and_resumes_after_its_last_event(world, client_of):
    node = await world.node("alice")
    await sign(world, node)
    client = await client_of(node)
    async with client.get(ROUTE, headers=STREAM) as stream:
        assert (await next_event(stream))[1] == node.lines()[0]
        await sign(world, node)
        id, line = await next_event(stream)
        assert line == node.lines()[1]
    await sign(world, node, 2)
    async with client.get(f"{ROUTE}?after=0", headers=STREAM | {"Last-Event-ID": id}) as stream:
        assert [(await next_event(stream))[1] for _ in range(2)] == node.lines()[2:]


async def test_one_caller_holds_only_so_many_streams(world, client_of, monkeypatch):
    monkeypatch.setattr(subscriptions, "MAX_STREAMS_EACH", 1)
    node = await world.node("alice")
    client = await client_of(node)
    async with client.get(ROUTE, headers=STREAM):
        assert (await client.get(ROUTE, headers=STREAM)).status == 429
        assert (await client.get(ROUTE)).status == 200
    while (await client.get(ROUTE, headers=STREAM)).status == 429:
        await sign(world, node)


async def test_a_runner_shows_no_line_before_it_is_published(world, client_of):
    node = await world.node("alice", node="publish_first = true", more='[[publish]]\ncommand = "test -e up"')
    await sign(world, node)
    client = await client_of(node)
    assert (await (await client.get(ROUTE)).json())["lines"] == []
    (world.folder / "alice" / "up").touch()
    world.clock.advance(60)
    await node.run(Stage.PUBLISH)
    assert (await (await client.get(ROUTE)).json())["lines"] == node.lines() != []


async def test_a_webhook_that_was_down_gets_every_line_in_order_after_a_restart(world):
    hook = world.hosts["https://hook.example"] = Receiver()
    node = await world.node("alice", more=SUBSCRIBER)
    await sign(world, node)
    hook.status = 500
    await sign(world, node, 5)
    assert await node.kinds() == ["publish-failed"]
    assert hook.refused == 2  # and then it is left alone for a while
    assert "s3cr3t" not in (node.config.node.public_dir / "state.json").read_text()
    hook.status = 200
    await node.start()
    await node.run()
    assert hook.lines == node.lines()
    assert await node.kinds() == []


async def test_a_410_ends_deliveries_with_one_notice_until_the_webhook_is_changed(world):
    hook, pager = world.hosts["https://hook.example"], world.hosts["https://pager.example"] = (
        Receiver(),
        Receiver(),
    )
    more = f'[[alert]]\nwebhook = "https://pager.example"\n{SUBSCRIBER}'
    node = await world.node("alice", more=more)
    await sign(world, node)
    hook.status = 410
    await sign(world, node, 2)
    await node.start()
    world.clock.advance(600)
    await sign(world, node)
    assert pager.events == [("notice", "subscriber-gone")]
    assert (hook.refused, await node.kinds()) == (1, [])
    hook.status = 200
    node.config = replace(
        node.config, subscriber=(replace(node.config.subscriber[0], webhook="https://hook.example/new"),)
    )
    await node.start()
    await node.run()
    assert hook.lines == node.lines()


async def test_a_413_gets_smaller_pages_and_only_a_single_line_that_is_too_large_fails(world):
    hook, limit = Receiver(), 10

    async def limited(request):
        return Response(413) if len(request.body) > limit else await hook(request)

    node = await world.node("alice", more=SUBSCRIBER)
    await sign(world, node, 7)
    world.hosts["https://hook.example"], limit = limited, 4000
    await node.start()
    await node.run()
    assert hook.lines == node.lines() and 1 < len(hook.requests) < 7
    assert await node.kinds() == []
    limit = 10
    await sign(world, node)
    assert await node.kinds() == ["publish-failed"]


async def test_the_example_accepts_a_webhook_and_refuses_an_altered_one(world):
    world.clock.jump(time.time() - world.clock.now() / 1000)
    hook = world.hosts["https://hook.example"] = Receiver()
    node = await world.node("alice", more=SUBSCRIBER)
    await sign(world, node)
    (request,), key, registry = hook.requests, str(node.key.public_key), world.registry
    (line,) = example["check_webhook"](request.headers, request.body, key)
    example["check_line"](line, key, registry.origin, str(registry.key.public_key))
    with pytest.raises(InvalidSignature):
        example["check_webhook"](request.headers, request.body.replace(b"false", b"true"), key)
    with pytest.raises(InvalidSignature):
        example["check_line"](line | {"consistency": "verified from 1"}, key, registry.origin, key)
    with pytest.raises(InvalidSignature):
        example["check_line"](line, key, registry.origin, key)


async def test_the_example_follows_a_stream_from_a_cursor(world, client_of):
    node, registry = await world.node("alice"), world.registry
    await sign(world, node, 3)
    url = (await client_of(node)).make_url("/")
    words = (
        EXAMPLE,
        url,
        node.key.public_key,
        registry.origin,
        registry.key.public_key,
        "registry.example:1",
    )
    process = await asyncio.create_subprocess_exec(
        sys.executable, *map(str, words), stdout=subprocess.PIPE, env={"no_proxy": "*"}
    )
    try:
        for size in (2, 3):
            printed = json.loads(await process.stdout.readline())
            assert printed == [f"registry.example:{size}", "countersigned", "identity_events", size]
    finally:
        process.kill()
        await process.communicate()
