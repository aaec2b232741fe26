"""Listening, with bounds on how many connections callers may hold, and for how long."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from witness.core.errors import LocalError
from witness.web.app import application
from witness.web.site import Site


@asynccontextmanager
async def listening(site: Site) -> AsyncIterator[str]:
    """Gives the URL."""
    listen = site.ctx.config.node.listen
    # aiohttp logs a traceback for each malformed request, which anybody can send.
    logging.getLogger("aiohttp.server").addFilter(_is_our_fault)
    runner = web.AppRunner(
        application(site), access_log=None, shutdown_timeout=1, keepalive_timeout=30, auto_decompress=False
    )
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, *listen.address, backlog=1024).start()
        except OSError as error:
            raise LocalError(
                f"cannot listen on {listen}: {error.strerror}. Stop what is there, or change `listen` in [node]."
            ) from None
        yield f"http://{listen.rpartition(':')[0]}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


def _is_our_fault(record: logging.LogRecord) -> bool:
    from aiohttp.http_exceptions import HttpProcessingError

    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError | ConnectionError))
