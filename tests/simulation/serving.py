"""The node's real web application, spoken to in HTTP over a transport in memory."""

import asyncio

from aiohttp import web

from witness.system.http import Response
from witness.web.app import application
from witness.web.site import Site


class _Connection(asyncio.Transport):
    def __init__(self):
        super().__init__({"peername": ("192.0.2.1", 49152)})
        self.answer, self.closed = bytearray(), asyncio.Event()

    def write(self, data):
        self.answer += data

    def is_closing(self):
        return self.closed.is_set()

    def close(self):
        self.closed.set()

    def pause_reading(self):
        pass

    resume_reading = pause_reading


class Server:
    def __init__(self):
        self._site = self._runner = None

    async def ask(self, ctx, path, body=None):
        """A GET, or with a body a POST, to the node that runs as `ctx`."""
        if self._runner is None:
            self._site = Site(ctx, asyncio.Event())
            self._site.ready.set()
            self._runner = web.AppRunner(application(self._site), access_log=None)
            await self._runner.setup()
        self._site.ctx = ctx
        protocol, connection = self._runner.server(), _Connection()
        protocol.connection_made(connection)
        start = f"{'POST' if body else 'GET'} {path} HTTP/1.0\r\nContent-Length: {len(body or b'')}\r\n\r\n"
        protocol.data_received(start.encode() + (body or b""))
        await connection.closed.wait()
        protocol.connection_lost(None)
        head, _, content = bytes(connection.answer).partition(b"\r\n\r\n")
        return Response(int(head.split()[1]), content)
