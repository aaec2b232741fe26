"""Sharing one reading of the store among many callers, so that readers cannot crowd out the node's own work."""

import asyncio
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from witness.node.context import Context
from witness.store.store import Tx

T = TypeVar("T")

_REST = 10  # a reading is reused for this many times as long as it took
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
        began = ctx.clock.monotonic()
        result = await ctx.store.read(read)
        fresh_until[0] = began + min((ctx.clock.monotonic() - began) * _REST, 10)
        return result
