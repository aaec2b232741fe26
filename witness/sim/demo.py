"""The demo's stage: a simulated registry, a webhook, and three ordinary nodes on loopback."""

import asyncio
import signal
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from witness.admin import init
from witness.config.load import load
from witness.core.errors import LocalError, Outage
from witness.core.jsontext import Json, load_object
from witness.sim.registry import LEDGER, SimRegistry
from witness.sim.server import reserved_port, serving
from witness.system.client import Client
from witness.system.http import Http, Request, Response
from witness.web.daemon import Daemon

# Alice and carol never talk to each other, so the evidence has to travel.
PEERS = {"alice": ("bob",), "bob": ("alice", "carol"), "carol": ("bob",)}

_PATIENCE = 60

_CONFIGURATION = """\
[node]
name = "{name}"
listen = "127.0.0.1:{port}"

[[registry]]
origin = "{registry.origin}"
key = "{registry.key.public_key}"
url = "{registry_url}/for/{name}"
poll = "250ms"

[gossip]
interval = "1s"

[[alert]]
webhook = "{webhook}"
"""


@dataclass
class Stage:
    registry: SimRegistry
    http: Http
    urls: dict[str, str] = field(default_factory=dict)
    alerts: list[Json] = field(default_factory=list)  # as the webhook got them
    daemons: list[asyncio.Task[None]] = field(default_factory=list)

    async def get(self, name: str, route: str) -> Json:
        return load_object((await self.http.fetch(Request(self.urls[name] + route))).body, route)

    async def until(self, what: str, holds: Callable[[Json], object]) -> dict[str, Json]:
        """Wait until it holds for every node's status, and give those."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE):
                while True:
                    for daemon in self.daemons:
                        if daemon.done():
                            daemon.result()
                    with suppress(Outage):
                        statuses = {name: await self.get(name, "/v1/status") for name in self.urls}
                        if all(map(holds, statuses.values())):
                            return statuses
                    await asyncio.sleep(0.05)
        raise LocalError(f"the demo gave up waiting until {what}. See nodes.log in its folder.")

    async def take_alert(self, request: Request) -> Response:
        self.alerts.append(load_object(request.body or b"", "an alert"))
        return Response(204)


@asynccontextmanager
async def staged(folder: Path, entries: int) -> AsyncIterator[Stage]:
    async with AsyncExitStack() as stack:
        stage = Stage(SimRegistry(), await stack.enter_async_context(Client()))
        stage.registry.grow(entries)
        stage.registry.grow(2, LEDGER)
        common = {
            "registry": stage.registry,
            "registry_url": await stack.enter_async_context(serving(stage.registry.handle)),
            "webhook": await stack.enter_async_context(serving(stage.take_alert)),
        }
        paths, keys = {name: folder / name / "witness.toml" for name in PEERS}, {}
        for name in PEERS:
            port = stack.enter_context(reserved_port())
            paths[name].parent.mkdir()
            paths[name].write_text(_CONFIGURATION.format(name=name, port=port, **common))
            keys[name] = await init.found(load(paths[name]))
            stage.urls[name] = f"http://127.0.0.1:{port}"
        for name, peers in PEERS.items():
            with paths[name].open("a") as file:
                for peer in peers:
                    file.write(
                        f'\n[[peer]]\nname = "{peer}"\nurl = "{stage.urls[peer]}"\nkey = "{keys[peer]}"\n'
                    )
            daemon = Daemon(partial(load, paths[name]))
            stage.daemons.append(asyncio.create_task(daemon.run()))
            stack.push_async_callback(_stop, daemon, stage.daemons[-1])
        yield stage


async def _stop(daemon: Daemon, running: asyncio.Task[None]) -> None:
    daemon.order(signal.SIGTERM)
    await asyncio.wait([running])
