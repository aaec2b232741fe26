"""The HTTP/2 server's side of one connection to a bastion.

Many strangers share it, so whatever one of them can cause ends only that one's stream.
"""

import asyncio
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import cast

import h11
from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.errors import ErrorCodes
from h2.exceptions import ProtocolError
from h2.settings import SettingCodes, Settings
from hpack import Decoder, HeaderTuple

from witness.core.jsontext import dumps
from witness.system.clock import span
from witness.web.bastion.stream import LENGTH, Headers, Stream
from witness.web.bastion.tls import ALPN
from witness.web.connections import MAX_CONNECTIONS, MAX_HELD

# More than the server keeps, so that it makes room for a newcomer before the bastion would refuse one.
MAX_STREAMS = MAX_CONNECTIONS + 64
MAX_HEADERS = 64 << 10

_WINDOW = 2 * MAX_HELD  # the streams that the server has paused cannot use it up
_MALFORMED = dumps({"error": "the request's method, path or headers are malformed"})


class _Decoder(Decoder):
    """Keeps Content-Length from h2, which would end the whole connection for one body that is cut short."""

    def decode(self, data: bytes, raw: bool = False) -> Iterable[HeaderTuple]:
        return [
            HeaderTuple(LENGTH if name == b"content-length" else name, value)
            for name, value in super().decode(data, raw)
        ]


class Session(asyncio.Protocol):
    def __init__(self, connect: Callable[[], asyncio.Protocol]) -> None:
        self._connect = connect
        # h2 would end the whole connection for one bad header, so `Stream` checks them.
        self._h2 = H2Connection(H2Configuration(client_side=False, validate_inbound_headers=False))
        limits = {
            SettingCodes.MAX_CONCURRENT_STREAMS: MAX_STREAMS,
            SettingCodes.MAX_HEADER_LIST_SIZE: MAX_HEADERS,
        }
        self._h2.local_settings = Settings(client=False, initial_values=limits)
        self._h2.decoder = _Decoder(MAX_HEADERS)
        self._streams: dict[int, Stream] = {}
        self._writable, self._write_due = True, False
        self._heard_at = time.monotonic()
        # TLS 1.3 finishes before the bastion has judged our certificate. Its first frame is its consent.
        self.accepted = False
        self.ended: asyncio.Future[str] = asyncio.get_running_loop().create_future()  # with the reason

    async def watch(self, timeout: float) -> str:
        """Until it ends. The pings also keep a router from forgetting the connection."""
        while not (await asyncio.wait([self.ended], timeout=timeout / 3))[0]:
            if time.monotonic() - self._heard_at > timeout:
                self.end(f"it has not answered for {span(timeout)}")
            elif self.accepted and self._writable:
                self._h2.ping(bytes(8))
                self._write()
        return self.ended.result()

    def end(self, reason: str) -> None:
        if not self.ended.done():
            self.ended.set_result(reason)
            for stream in [*self._streams.values()]:
                stream.abort()
            self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._address: str = (transport.get_extra_info("peername") or ("",))[0]
        if transport.get_extra_info("ssl_object").selected_alpn_protocol() != ALPN:
            return self.end(f"it is no bastion: it does not offer {ALPN}")
        self._h2.initiate_connection()
        self._h2.increment_flow_control_window(_WINDOW)
        return self._write()

    def connection_lost(self, exc: Exception | None) -> None:
        refused = "it closed the connection before its first word, as a bastion does for a key that it does not know"
        self.end("it closed the connection" if self.accepted else refused)

    def pause_writing(self) -> None:
        """Most frames are owed an answer, so a bastion that does not read is not read either."""
        self._writable = False
        self._transport.pause_reading()

    def resume_writing(self) -> None:
        self._writable = True
        self._transport.resume_reading()
        asyncio.get_running_loop().call_soon(self._flush_streams)

    def data_received(self, data: bytes) -> None:
        self._heard_at = time.monotonic()
        try:
            happened = [] if self.ended.done() else self._h2.receive_data(data)
        except ProtocolError as error:
            self._write()
            return self.end(f"it does not keep to HTTP/2 ({type(error).__name__})")
        for event in happened:
            if not self.ended.done():
                self._act_on(event)
        if any(isinstance(event, events.WindowUpdated | events.RemoteSettingsChanged) for event in happened):
            self._flush_streams()
        return self._write()

    def _act_on(self, event: events.Event) -> None:
        match event:
            case events.RemoteSettingsChanged():
                self.accepted = True
            case events.RequestReceived():
                self._begin(event.stream_id, event.headers, has_body=not event.stream_ended)
            case events.DataReceived() if stream := self._streams.get(event.stream_id):
                stream.receive(event.data, event.flow_controlled_length)
            case events.DataReceived():
                self.acknowledge(event.stream_id, event.flow_controlled_length)
            case events.StreamEnded() if stream := self._streams.get(event.stream_id):
                stream.end_request()
            case events.StreamReset() if stream := self._streams.get(event.stream_id):
                stream.abort()
            case events.ConnectionTerminated():
                self.end("it ended the connection, as a bastion does when another node connects with our key")

    def _begin(self, id: int, headers: Headers, *, has_body: bool) -> None:
        try:
            stream = Stream(
                self, id, headers, has_body=has_body, bastion=self._address, connect=self._connect
            )
        except h11.LocalProtocolError:
            self.send_headers(id, [(b":status", b"400"), (b"content-type", b"application/json")])
            body = bytearray(_MALFORMED * (dict(headers).get(b":method") != b"HEAD"))
            return self.finish(id, whole=self.send_data(id, body) == len(body))
        self._streams[id] = stream
        return stream.open()

    def _flush_streams(self) -> None:
        """The shortest answers go first, so that a download holds up no cosignature."""
        waiting = [stream for stream in self._streams.values() if stream.get_write_buffer_size()]
        for stream in sorted(waiting, key=Stream.get_write_buffer_size):
            stream.flush()

    def _write(self) -> None:
        self._write_due = False
        if (data := self._h2.data_to_send()) and not self._transport.is_closing():
            self._transport.write(data)

    def _write_soon(self) -> None:
        if not self._write_due:
            self._write_due = True
            asyncio.get_running_loop().call_soon(self._write)

    # The `Wire`. h2 reads ahead of the events that we act on, so it may know a stream to be gone before we do.

    def send_headers(self, id: int, headers: Headers) -> None:
        with suppress(ProtocolError):
            self._h2.send_headers(id, headers)
        self._write_soon()

    def send_data(self, id: int, data: bytearray) -> int:
        sent, h2 = 0, self._h2
        with suppress(ProtocolError):
            while self._writable and sent < len(data) and (room := h2.local_flow_control_window(id)) > 0:
                piece = bytes(data[sent : sent + min(room, h2.max_outbound_frame_size)])
                h2.send_data(id, piece)
                sent += len(piece)
                self._write()
        return sent

    def acknowledge(self, id: int, size: int) -> None:
        if size:
            self._h2.acknowledge_received_data(size, id)
            self._write_soon()

    def finish(self, id: int, *, whole: bool) -> None:
        self._streams.pop(id, None)
        with suppress(ProtocolError):
            if whole:
                self._h2.end_stream(id)
            if id in self._h2.streams and not self._h2.streams[id].closed:  # we want no more of its request
                self._h2.reset_stream(id, ErrorCodes.NO_ERROR if whole else ErrorCodes.CANCEL)
        self._write_soon()
