"""Serving an application, with no more connections than leave the process descriptors for its own work."""

import asyncio
import logging
import resource
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial

from aiohttp import web
from aiohttp.http import HttpProcessingError

from witness.config.values import Listen
from witness.core.errors import LocalError
from witness.web.connections import MAX_CONNECTIONS, Connection, Connections, track

_BACKLOG = 1024
_FILES_EACH = 4  # a connection's socket, a file that it is sent, and as many again for the process


@dataclass(frozen=True, slots=True)
class Listener:
    url: str
    connect: Callable[[], asyncio.Protocol]  # for a caller who comes another way, within the same bounds


@asynccontextmanager
async def serve(
    app: web.Application, listen: Listen, timeout: float, setting: str
) -> AsyncIterator[Listener]:
    """`setting` names where `listen` came from, for the error.

    An application that sends files needs uvloop. asyncio's own loop would use sendfile, which bypasses the
    transport, so a reader that stalls could be neither seen nor cut off.
    """
    # aiohttp logs a traceback for each malformed request, which anybody can send.
    logging.getLogger("aiohttp.server").addFilter(_is_our_fault)
    app.middlewares.insert(0, track)
    runner = web.AppRunner(
        app, shutdown_timeout=1, access_log=None, auto_decompress=False, read_bufsize=64 << 10
    )
    async with AsyncExitStack() as stack:
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        assert runner.server
        connections = Connections(_capacity(), timeout)
        connect = partial(Connection, connections, runner.server)
        try:
            # The loop accepts `backlog` callers before any of them is counted, so it is told a small one.
            server = await asyncio.get_running_loop().create_server(
                connect, *listen.address, backlog=max(1, connections.capacity // 32)
            )
        except OSError as error:
            raise LocalError(
                f"cannot listen on {listen}: {error.strerror}. Stop what is there, or change {setting}."
            ) from None
        stack.callback(server.close)
        for socket in server.sockets:
            with socket.dup() as same:
                same.listen(_BACKLOG)
        stack.callback(asyncio.create_task(connections.cut_overdue()).cancel)
        yield Listener(f"http://{listen.rpartition(':')[0]}:{server.sockets[0].getsockname()[1]}", connect)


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
