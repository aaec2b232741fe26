"""Running a coroutine that also computes and locks files, without holding up the caller's event loop."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


async def on_own_loop(work: Coroutine[Any, Any, T]) -> T:
    """Unlike `asyncio.to_thread`, cancelling ends the work, and a long wait takes no thread from a shared pool."""
    cancelled: Future[None] = Future()

    async def until_cancelled() -> T:
        task = asyncio.ensure_future(work)
        asyncio.wrap_future(cancelled).add_done_callback(lambda _: task.cancel())
        return await task

    thread = ThreadPoolExecutor(1)
    running = asyncio.wrap_future(thread.submit(asyncio.run, until_cancelled()))
    thread.shutdown(wait=False)
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        cancelled.set_result(None)
        await asyncio.gather(running, return_exceptions=True)
        raise
