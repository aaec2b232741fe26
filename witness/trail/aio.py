"""`Trail` for a program with an event loop, which never waits for the disk or a witness."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from itertools import islice
from typing import Concatenate, ParamSpec, TypeVar

from witness.system.blocking import on_thread
from witness.trail.api import Entry, Snapshot, Trail
from witness.trail.chain import Broken
from witness.trail.event import Event
from witness.trail.kinds import Payload

P = ParamSpec("P")
T = TypeVar("T")
_AT_ONCE = 32  # events read in one turn of a thread


def _awaited(
    method: Callable[Concatenate[Trail, P], T],
) -> Callable[Concatenate["AsyncTrail", P], Awaitable[T]]:
    async def awaited(self: "AsyncTrail", /, *arguments: P.args, **options: P.kwargs) -> T:
        return await on_thread(lambda: method(self.trail, *arguments, **options))

    awaited.__doc__ = method.__doc__
    return awaited


def _opened(make: Callable[P, Trail]) -> Callable[P, Awaitable["AsyncTrail"]]:
    async def opened(*arguments: P.args, **options: P.kwargs) -> "AsyncTrail":
        return AsyncTrail(await on_thread(lambda: make(*arguments, **options)))

    return opened


class AsyncTrail:
    """Each method is that of `Trail`. One that is cancelled first ends what it began, so no event is torn."""

    create = staticmethod(_opened(Trail.create))
    open = staticmethod(_opened(Trail))
    anchor = _awaited(Trail.anchor)
    close = _awaited(Trail.close)
    verify = _awaited(Trail.verify)
    redact = _awaited(Trail.redact)
    rerun = _awaited(Trail.rerun)
    keyed = _awaited(Trail.keyed)

    def __init__(self, trail: Trail) -> None:
        self.trail = trail
        self.vkey = trail.vkey

    async def record(self, payload: Payload, *, actor: str, parents: Sequence[int] = ()) -> int:
        return (await self.record_many([Entry(payload, actor, parents)]))[0]

    async def record_many(self, entries: Iterable[Entry]) -> range:
        snapshots = [Snapshot.of(entry) for entry in entries]  # before another task can change a value
        return await on_thread(lambda: self.trail._append(snapshots))

    async def events(self) -> AsyncIterator[Event]:
        events = self.trail.events()
        batch: list[Event] = []
        while True:
            try:
                await on_thread(lambda: batch.extend(islice(events, _AT_ONCE)))
            except Broken:
                for event in batch:  # those before the fault
                    yield event
                raise
            if not batch:
                return
            while batch:
                yield batch.pop(0)

    @asynccontextmanager
    async def anchoring(self, every: float) -> AsyncIterator[None]:
        timer = await on_thread(lambda: self.trail.anchoring(every))
        timer.__enter__()
        try:
            yield
        finally:
            await on_thread(lambda: timer.__exit__(None, None, None))
