"""Between code that blocks and an event loop, both ways."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from typing import Any, Protocol, TypeVar

from witness.system.files import locked

T = TypeVar("T")


class Blocking(Protocol):
    async def __call__(self, work: Callable[[], T], /) -> T: ...


async def on_thread(work: Callable[[], T]) -> T:
    """Run file work off the event loop. If cancelled, it still ends first, so that locks cover it."""
    running = asyncio.get_running_loop().run_in_executor(None, work)
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        await asyncio.gather(running, return_exceptions=True)
        raise


async def in_place(work: Callable[[], T]) -> T:
    """For a simulation, which keeps to one thread."""
    return work()


@asynccontextmanager
async def exclusive(path: Path, *, folder: bool = False) -> AsyncIterator[None]:
    """Hold a file's lock, against other processes and other tasks, without holding up the event loop."""
    with ExitStack() as stack:
        while True:
            try:
                stack.enter_context(locked(path, wait=False, folder=folder))
                break
            except BlockingIOError:
                await asyncio.sleep(0.01)
        yield


def run_to_end(work: Coroutine[Any, Any, T]) -> T:
    """As `asyncio.run`, even if this thread has an event loop of its own."""
    if not _in_event_loop():
        return asyncio.run(work)
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, work).result()


def _in_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
