"""One HTTP/2 stream, which our server sees as a connection that carries one HTTP/1.1 request.

So the routes, and the bounds in `witness.web.connections`, are the very ones that a direct caller meets.
"""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from ipaddress import ip_address
from typing import Any, Protocol

import h11

Headers = Sequence[tuple[bytes, bytes]]

LENGTH = b"Content-Length"  # as the session spells it

# These are about one hop. The bastion's word for the caller becomes the connection's address instead.
_OF_A_HOP = {
    *(b"connection", b"keep-alive", b"proxy-connection", b"te", b"transfer-encoding", b"upgrade"),
    *(b"host", b"x-forwarded-for"),
}


class Wire(Protocol):
    """The HTTP/2 connection, as one of its streams needs it."""

    def send_headers(self, id: int, headers: Headers) -> None: ...

    def send_data(self, id: int, data: bytearray) -> int:
        """As much as may go now. Gives how much that was."""

    def acknowledge(self, id: int, size: int) -> None: ...

    def finish(self, id: int, *, whole: bool) -> None: ...


class Stream(asyncio.Transport):
    """Raises `h11.LocalProtocolError` for a request that HTTP/1.1 cannot carry as it is."""

    def __init__(
        self,
        wire: Wire,
        id: int,
        headers: Headers,
        *,
        has_body: bool,
        bastion: str,
        connect: Callable[[], asyncio.Protocol],
    ) -> None:
        super().__init__()
        self._wire, self._id = wire, id
        self._http = h11.Connection(h11.CLIENT)
        self._caller = _caller(headers) or bastion
        self._unread = bytearray(self._http.send(_request(headers, has_body)))
        self._cost = 0  # what that has taken of the flow-control window
        self._unsent = bytearray()
        self._reading, self._stalled, self._answered, self._closing, self._lost = (
            True,
            False,
            False,
            False,
            False,
        )
        self._server = connect()

    def open(self) -> None:
        self._server.connection_made(self)
        self._deliver()

    def receive(self, data: bytes, cost: int) -> None:
        self._cost += cost
        self._pass_on([h11.Data(data)] if data else [])

    def end_request(self) -> None:
        self._pass_on([h11.EndOfMessage()])

    def _pass_on(self, events: Sequence[h11.Data | h11.EndOfMessage]) -> None:
        try:
            self._unread += b"".join(map(self._http.send, events))
        except h11.LocalProtocolError:  # the body is not as long as it said
            return self.abort()
        return self._deliver()

    def _deliver(self) -> None:
        if self._reading and not self._lost and (data := self._take_unread()):
            self._server.data_received(data)

    def _take_unread(self) -> bytes:
        data, cost = bytes(self._unread), self._cost
        self._unread, self._cost = bytearray(), 0
        self._wire.acknowledge(self._id, cost)
        return data

    def flush(self) -> None:
        """The server waits, as for a socket, while any of its answer is left."""
        if self._unsent and not self._lost:
            del self._unsent[: self._wire.send_data(self._id, self._unsent)]
        if self._lost:
            return
        if not self._unsent and (self._answered or self._closing):
            self._end(whole=self._answered)
        elif self._stalled != bool(self._unsent):
            self._stalled = not self._stalled
            (self._server.pause_writing if self._stalled else self._server.resume_writing)()

    def _end(self, *, whole: bool) -> None:
        if not self._lost:
            self._lost = self._closing = True
            self._take_unread()
            self._unsent = bytearray()
            self._wire.finish(self._id, whole=whole)
            asyncio.get_running_loop().call_soon(self._disconnect)

    def _disconnect(self) -> None:
        self._server.connection_lost(None)
        del self._server  # or the two would keep each other, and the request, until the next collection

    # What follows is the transport that the server uses.

    def write(self, data: "bytes | bytearray | memoryview[Any]") -> None:
        if data and not self._closing:
            self._read_answer(bytes(data))

    def close(self) -> None:
        if not self._closing:
            self._closing = True
            self._read_answer(b"")

    def _read_answer(self, data: bytes) -> None:
        self._http.receive_data(data)
        try:
            while not self._answered and (event := self._http.next_event()) is not h11.NEED_DATA:
                if isinstance(event, h11.Response | h11.InformationalResponse):
                    fields = [(name, value) for name, value in event.headers if name not in _OF_A_HOP]
                    self._wire.send_headers(self._id, [(b":status", b"%d" % event.status_code), *fields])
                elif isinstance(event, h11.Data):
                    self._unsent += event.data
                else:
                    self._answered = True
        except h11.RemoteProtocolError:  # the server has broken off
            return self.abort()
        return self.flush()

    def abort(self) -> None:
        self._end(whole=False)

    def get_protocol(self) -> asyncio.BaseProtocol:
        return self._server

    def is_closing(self) -> bool:
        return self._closing

    def pause_reading(self) -> None:
        self._reading = False

    def resume_reading(self) -> None:
        self._reading = True
        asyncio.get_running_loop().call_soon(self._deliver)

    def set_write_buffer_limits(self, high: int | None = None, low: int | None = None) -> None:
        """They are always zero."""

    def get_write_buffer_size(self) -> int:
        return len(self._unsent)

    def get_extra_info(self, name: str, default: Any = None) -> Any:
        return (self._caller, 0) if name == "peername" else default


def _request(headers: Headers, has_body: bool) -> h11.Request:
    named = dict(headers)
    method, target = named.get(b":method", b""), named.get(b":path", b"")
    if method == b"CONNECT" or not target.startswith(b"/"):
        raise h11.LocalProtocolError("it names no path")
    fields = [(name, value) for name, value in headers if name[:1] != b":" and name.lower() not in _OF_A_HOP]
    if has_body and LENGTH not in named:
        fields.append((b"transfer-encoding", b"chunked"))
    return h11.Request(method=method, target=target, headers=[(b"host", b"bastion"), *fields])


def _caller(headers: Headers) -> str | None:
    """A bastion must replace X-Forwarded-For. If one appends to it instead, its own word is the last."""
    with suppress(ValueError):
        return str(
            ip_address(dict(headers).get(b"x-forwarded-for", b"").rpartition(b",")[2].strip().decode())
        )
    return None
