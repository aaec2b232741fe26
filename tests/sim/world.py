"""A clock and a network that exist only in this process."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from witness.core.errors import Outage
from witness.sim.server import Handler
from witness.system.clock import Clock
from witness.system.http import Http, Request, Stream
from witness.system.urls import origin_of


class VirtualClock(Clock):
    """Time passes only when somebody sleeps or advances it."""

    def __init__(self, start: int = 1_800_000_000_000) -> None:
        self._start = start
        self._elapsed = 0.0

    def now(self) -> int:
        return self._start + round(self._elapsed * 1000)

    def monotonic(self) -> float:
        return self._elapsed

    async def sleep(self, seconds: float) -> None:
        self.advance(max(seconds, 0.001))
        await asyncio.sleep(0)

    def advance(self, seconds: float) -> None:
        self._elapsed += seconds

    def jump(self, seconds: float) -> None:
        """Set the wall clock forward or back, with no time passing."""
        self._start += round(seconds * 1000)


class SimNetwork(Http):
    """Hands each request to the handler of its origin."""

    def __init__(self, hosts: dict[str, Handler] | None = None) -> None:
        self.hosts = {} if hosts is None else hosts
        self.cut: set[str] = set()  # origins that cannot be reached from here

    @asynccontextmanager
    async def stream(self, request: Request) -> AsyncIterator[Stream]:
        origin = origin_of(request.url)
        if origin not in self.hosts or origin in self.cut:
            raise Outage("cannot connect: Connection refused")
        response = await self.hosts[origin](request)

        async def chunks() -> AsyncIterator[bytes]:
            yield response.body

        yield Stream(response.status, response.headers, chunks())
