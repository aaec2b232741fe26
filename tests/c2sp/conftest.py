import asyncio
from contextlib import AsyncExitStack

import pytest

from tests.sim.tlog import SimLog
from witness.system.client import Transport
from witness.system.http import Request
from witness.web.server import listening
from witness.web.site import Site


@pytest.fixture
def log(world):
    """A C2SP log whose tiles are at https://log.example."""
    made = SimLog()
    world.hosts["https://log.example"] = made.handle
    return made


@pytest.fixture
async def serve(world):
    """Makes a node of the simulated world whose real routes are on loopback, as `push` and `get`."""
    async with AsyncExitStack() as stack:
        client = await stack.enter_async_context(Transport())

        async def start(more="", name="alice", peers=(), node="", registry=""):
            node += '\nlisten = "127.0.0.1:0"'
            made = await world.node(name, peers, node=node, registry=registry, more=more)
            site = Site(made.ctx, asyncio.Event())
            site.ready.set()
            url = await stack.enter_async_context(listening(site))

            async def ask(route, body=None):
                site.ctx = made.ctx  # it may have been restarted
                return await client.fetch(Request(url + route, "GET" if body is None else "POST", body))

            made.get, made.push = ask, lambda request: ask("/add-checkpoint", bytes(request))
            made.served_at = url
            return made

        yield start
