"""Putting a simulated party on a real loopback socket."""

import asyncio
import socket
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager

from aiohttp import web

from witness.system.http import Request, Response

Handler = Callable[[Request], Awaitable[Response]]


@asynccontextmanager
async def serving(handler: Handler, port: int = 0) -> AsyncIterator[str]:
    """Serve on the running loop, and give the URL."""

    async def adapt(request: web.BaseRequest) -> web.Response:
        headers = {name.lower(): value for name, value in request.headers.items()}
        response = await handler(Request(str(request.url), request.method, await request.read(), headers))
        return web.Response(status=response.status, body=response.body, headers=response.headers)

    server = web.Server(adapt, access_log=None, handler_cancellation=True)
    runner = web.ServerRunner(server, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", port).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


@contextmanager
def serving_in_thread(handler: Handler, port: int = 0) -> Iterator[str]:
    """As `serving`, for callers that block."""
    loop, stack = asyncio.new_event_loop(), AsyncExitStack()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield asyncio.run_coroutine_threadsafe(
            stack.enter_async_context(serving(handler, port)), loop
        ).result()
    finally:
        asyncio.run_coroutine_threadsafe(stack.aclose(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


@contextmanager
def reserved_port() -> Iterator[int]:
    """A loopback port for a server that starts later, or restarts. Meanwhile it refuses connections.

    A port that is merely found free can go to the next outgoing connection. Linux keeps a bound one back,
    yet lets a server that also sets SO_REUSEADDR listen on it.
    """
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]
