"""Parsing beside a node that signs: on the event loop, half a millisecond at a time, when nothing else wants it.

A thread would be worse. It keeps the interpreter's lock for 5 ms, and a signature needs that lock many times.
"""

import asyncio
from collections.abc import Callable, Iterable
from time import perf_counter
from typing import Protocol, TypeVar

from witness.store.store import Store
from witness.system.blocking import on_thread

A = TypeVar("A")
T = TypeVar("T")

LONGEST_ENTRY = 1 << 16  # that is parsed on the event loop

_SLICE = 0.0005
_IDLE = 0.0002  # a turn of the loop that takes longer has done something for others
_LONGEST_YIELD = 0.005  # a node that always signs must still read


class Mapper(Protocol):
    async def __call__(
        self, work: Callable[[A], T], items: Iterable[A], /, *, large: bool = False
    ) -> list[T]:
        """The result for each item. `large`: one of them alone may take long."""


async def at_once(work: Callable[[A], T], items: Iterable[A], /, *, large: bool = False) -> list[T]:
    """For a process that signs nothing meanwhile."""
    return [*map(work, items)]


class InSlices:
    """One serves all of a node's logs, so that eight of them take no more from a signature than one."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._turn = asyncio.Lock()

    async def __call__(
        self, work: Callable[[A], T], items: Iterable[A], /, *, large: bool = False
    ) -> list[T]:
        async with self._turn:
            if large:
                await self._give_way()
                return await on_thread(lambda: [*map(work, items)])
            results, until = [], 0.0
            for item in items:
                if perf_counter() >= until:
                    await self._give_way()
                    until = perf_counter() + _SLICE
                results.append(work(item))
            return results

    async def _give_way(self) -> None:
        until = perf_counter() + _LONGEST_YIELD
        while (began := perf_counter()) < until:
            await self._store.give_way(until - began)
            await asyncio.sleep(0)  # the loop now looks at its sockets
            await asyncio.sleep(0)  # and has served them
            if perf_counter() - began < _IDLE:
                return
