"""Sharing one reading of the store among many callers, so that readers cannot crowd out the node's own work."""

import asyncio
import time
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from witness.runtime.context import Context
from witness.store.store import Tx

T = TypeVar("T")

_CHEAP = 0.02  # CPU seconds; a reading that costs less is always fresh
_REST = 10  # a dearer one is reused for this many times as long as it took
_REMEMBERED = 16


class Snapshots:
    def __init__(self) -> None:
        self._readings: dict[Hashable, tuple[asyncio.Task[Any], list[float]]] = {}

    async def get(self, key: Hashable, ctx: Context, read: Callable[[Tx], T], admit: Callable[[], None]) -> T:
        """`admit` is charged for a reading of a kind that nobody has asked for lately."""
        task, fresh_until = self._readings.get(key, (None, []))
        if task is None or (task.done() and ctx.clock.monotonic() >= fresh_until[0]):
            if task is None:
                admit()
            fresh_until = [0.0]
            task = asyncio.create_task(self._read(ctx, read, fresh_until))
            self._readings[key] = task, fresh_until
            if len(self._readings) > _REMEMBERED:
                del self._readings[next(iter(self._readings))]
        result: T = await asyncio.shield(task)
        return result

    @staticmethod
    async def _read(ctx: Context, read: Callable[[Tx], T], fresh_until: list[float]) -> T:
        def timed(tx: Tx) -> tuple[T, float]:
            began = time.thread_time()
            return read(tx), time.thread_time() - began

        result, cost = await ctx.store.read(timed)
        if cost > _CHEAP:
            fresh_until[0] = ctx.clock.monotonic() + min(cost * _REST, 10)
        return result
