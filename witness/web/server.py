"""Listening, with no more connections than leave the node the file descriptors for its own work."""

import asyncio
import logging
import resource
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial

from aiohttp import web, web_fileresponse
from aiohttp.http_exceptions import HttpProcessingError

from witness.core.errors import LocalError
from witness.web.app import application
from witness.web.bastion.dialling import keep_connected
from witness.web.connections import MAX_CONNECTIONS, Connection, Connections, track
from witness.web.site import Site

_BACKLOG = 1024
_FILES_EACH = 4  # a connection's socket, a file that it is sent, and as many again for the node


@asynccontextmanager
async def listening(site: Site) -> AsyncIterator[str]:
    """Gives the URL. Callers who come by way of a bastion get the same routes, within the same bounds."""
    listen = site.ctx.config.node.listen
    # aiohttp logs a traceback for each malformed request, which anybody can send.
    logging.getLogger("aiohttp.server").addFilter(_is_our_fault)
    # sendfile bypasses the transport, so a reader that stalls could be neither seen nor cut off.
    web_fileresponse.NOSENDFILE = True  # type: ignore[misc]
    connections = Connections(_capacity(), site.ctx.config.node.timeout)
    app = application(site)
    app.middlewares.insert(0, track)
    runner = web.AppRunner(app, shutdown_timeout=1)
    async with AsyncExitStack() as stack:
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        assert runner.server
        connect = partial(
            Connection,
            connections,
            runner.server,
            access_log=None,
            auto_decompress=False,
            read_bufsize=64 << 10,
        )
        try:
            # asyncio accepts `backlog` callers before any of them is counted, so it is told a small one.
            server = await asyncio.get_running_loop().create_server(
                connect, *listen.address, backlog=max(1, connections.capacity // 32)
            )
        except OSError as error:
            raise LocalError(
                f"cannot listen on {listen}: {error.strerror}. Stop what is there, or change `listen` in [node]."
            ) from None
        stack.callback(server.close)
        for listener in server.sockets:
            with listener.dup() as same:
                same.listen(_BACKLOG)
        stack.callback(asyncio.create_task(connections.cut_overdue()).cancel)
        dialling = asyncio.create_task(keep_connected(site, connect))
        stack.push_async_callback(asyncio.wait, [dialling])
        stack.callback(dialling.cancel)
        yield f"http://{listen.rpartition(':')[0]}:{server.sockets[0].getsockname()[1]}"


def _capacity() -> int:
    wanted, (soft, hard) = MAX_CONNECTIONS * _FILES_EACH, resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or soft >= wanted:
        return MAX_CONNECTIONS
    with suppress(ValueError, OSError):
        allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
        soft = allowed
    return soft // _FILES_EACH


def _is_our_fault(record: logging.LogRecord) -> bool:
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError | ConnectionError))
