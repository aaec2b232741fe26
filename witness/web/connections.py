"""Bounds on what callers can hold: connections, memory and time.

A newcomer is never refused, since then idle callers could keep peers and logs out. Room is made by closing
the connection whose request, or silence, began longest ago. Whoever holds more than a share pays first.
"""

import asyncio
import gc
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable
from typing import cast

import structlog
from aiohttp import StreamReader, web
from aiohttp.typedefs import Handler

from witness.web.strangers import Strangers

logger = structlog.get_logger()

MAX_CONNECTIONS = 1024
MAX_HELD = 16 << 20  # bytes of unfinished requests and unread answers, of all connections together
KEEP_ALIVE = 30.0

_SHARES = 16
_WARN_EVERY = 600.0


class Connections:
    def __init__(self, capacity: int, timeout: float) -> None:
        self.capacity = capacity
        self.timeout = timeout
        self.held = 0
        self._open: OrderedDict[Connection, None] = OrderedDict()  # oldest first
        self._by_address: dict[str, OrderedDict[Connection, None]] = {}
        self._dropped = 0
        self._warn_at = 0.0

    def add(self, connection: "Connection") -> None:
        if len(self._open) >= self.capacity:
            self._evict(next(iter(self._first_to_go())))
        self._open[connection] = None
        self._by_address.setdefault(connection.address, OrderedDict())[connection] = None

    def renew(self, connection: "Connection") -> None:
        if connection in self._open:
            self._open.move_to_end(connection)
            self._by_address[connection.address].move_to_end(connection)

    def remove(self, connection: "Connection") -> None:
        if connection in self._open:
            self.held -= connection.held
            del self._open[connection], self._by_address[connection.address][connection]
            if not self._by_address[connection.address]:
                del self._by_address[connection.address]
            # A broken-off request stays in reference cycles, which Python collects by count and not by size.
            self._dropped += connection.held
            if self._dropped > MAX_HELD:
                self._dropped = 0
                asyncio.get_running_loop().call_soon(gc.collect)

    def charge(self, connection: "Connection", size: int) -> None:
        if connection not in self._open:
            return
        connection.held += size
        self.held += size
        while self.held > MAX_HELD:
            self._evict(next(other for other in self._open if other.held >= MAX_HELD // MAX_CONNECTIONS))

    def _first_to_go(self) -> Iterable["Connection"]:
        most = max(self._by_address.values(), key=len)
        return most if len(most) > self.capacity // _SHARES else self._open

    def _evict(self, connection: "Connection") -> None:
        if (now := time.monotonic()) >= self._warn_at:
            self._warn_at = now + _WARN_EVERY
            event = "callers hold all the connections or memory that they may; closing the oldest"
            logger.warning(event, connections=len(self._open), bytes=self.held, address=connection.address)
        connection.cut()

    async def cut_overdue(self) -> None:
        """Until cancelled."""
        while True:
            await asyncio.sleep(min(self.timeout / 2, 1))
            now = time.monotonic()
            for connection in [connection for connection in self._open if connection.is_overdue(now)]:
                connection.cut()


class Connection(asyncio.Protocol):
    """Stands between a transport and the protocol that speaks HTTP on it.

    The caller has `timeout` for a request's headers, and for taking each piece of an answer.
    """

    def __init__(self, connections: Connections, speak_http: Callable[[], asyncio.Protocol]) -> None:
        self._http = speak_http()
        self.address = ""
        self.held = 0
        self._all = connections
        self._due = time.monotonic() + connections.timeout
        self._answering = False  # then it is we who take time, and `body_of` has a deadline of its own
        self._stalled = False
        self._refused: StreamReader | None = None  # a body that is read only to be dropped

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._http.connection_made(transport)
        self._wire = cast(asyncio.Transport, transport)
        self._wire.set_write_buffer_limits(0)
        self.address = Strangers.address((transport.get_extra_info("peername") or ("",))[0], "", ())
        self._all.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._all.remove(self)
        self._http.connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if data and (self._stalled or self._refused is None or self._refused.is_eof()):
            self._due = min(self._due, time.monotonic() + self._all.timeout)
            self._all.charge(self, len(data))
        self._http.data_received(data)

    def eof_received(self) -> bool | None:
        return self._http.eof_received()

    def pause_writing(self) -> None:
        self._http.pause_writing()
        self._stalled, self._due = True, time.monotonic() + self._all.timeout
        self._all.charge(self, self._wire.get_write_buffer_size())

    def resume_writing(self) -> None:
        self._http.resume_writing()
        self._stalled = False
        self._rest()

    def begin(self) -> None:
        self._answering = True
        self._all.renew(self)

    def end(self, body: StreamReader) -> None:
        self._answering, self._refused = False, None if body.is_eof() else body
        if not self._stalled:
            self._rest()

    def _rest(self) -> None:
        self._due = time.monotonic() + max(KEEP_ALIVE, self._all.timeout)
        self._all.charge(self, -self.held)

    def is_overdue(self, now: float) -> bool:
        return now > self._due and (self._stalled or not self._answering)

    def cut(self) -> None:
        self._all.remove(self)
        self._wire.abort()


@web.middleware
async def track(request: web.Request, handler: Handler) -> web.StreamResponse:
    connection = request.transport and request.transport.get_protocol()
    if not isinstance(connection, Connection):  # the caller has left
        return await handler(request)
    connection.begin()
    try:
        return await handler(request)
    finally:
        connection.end(request.content)
