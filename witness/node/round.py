"""One whole round, for `witness once`: the order of its stages, and how long side work may hold up each."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from witness.incidents.faults import Faults
from witness.runtime.context import Context
from witness.runtime.jobs import Cue, Stage

# The next stage begins after this many seconds, and side work goes on beside it. Peers and feeds come before the
# poll, since a peer may know of a twin, and either may show that the head which we would sign is on a fork.
HEAD_STARTS = {
    Stage.PREPARE: 5.0,
    Stage.GOSSIP: 10.0,
    Stage.FEEDS: 5.0,
    Stage.MIRROR: 10.0,
    Stage.COMPARE: 10.0,
}
_PUBLISH_AFTER = 2.0


class Round:
    def __init__(self, ctx: Context, start: Callable[[Stage], None]) -> None:
        self._workers = ctx.workers
        self._review = ctx.part(Faults).review
        self._listeners = ctx.listeners
        self._start = start
        self._has_watches = bool(ctx.config.watch)
        self._faults: list[Exception] = []

    async def run(self) -> None:
        """A local fault is raised at the end, so that all that can be published is.

        Publishing comes before anything else leaves, and again at the end, to record what was learned and delivered.
        """
        workers = self._workers
        await self._stages(Stage.PREPARE, Stage.GOSSIP, Stage.FEEDS, Stage.POLL)
        # What is signed does not wait even for the mirror's head start.
        delay = 0 if workers.side_work else _PUBLISH_AFTER
        early = asyncio.get_running_loop().call_later(delay, self._start, Stage.PUBLISH)
        try:
            await self._stages(Stage.MIRROR, Stage.COMPARE)
        finally:
            early.cancel()
        late = workers.side_work
        await self._stages(Stage.UPKEEP, Stage.PUBLISH)
        if late:  # alerts and news do not wait for it either
            await self._stages(Stage.GOSSIP, Stage.DELIVER)
            await workers.wait(workers.side_work, workers.budget)
            await self._stages(Stage.COMPARE, Stage.PUBLISH)
        await self._stages(Stage.GOSSIP, Stage.COMPARE)
        await workers.cancel(workers.side_work)
        await self._stages(Stage.DELIVER, Stage.PUBLISH)
        if self._has_watches:  # last, so that no signature waits for entries
            await self._stages(Stage.WATCH, Stage.DELIVER, Stage.PUBLISH)
        if await self._has_news(Stage.EXPLAIN):
            await self._stages(Stage.DELIVER, Stage.PUBLISH)
        await self._review()
        if self._faults:
            raise self._faults[0]

    async def _has_news(self, stage: Stage) -> bool:
        """Run a stage to its end, which the budget bounds. Whether it has anything to alert or to publish."""
        cues: list[Cue] = []
        self._listeners.append(cues.append)
        try:
            self._start(stage)
            await self._workers.idle()
        finally:
            self._listeners.remove(cues.append)
        self._faults += self._workers.faults.values()
        return Cue.INCIDENTS in cues

    async def _stages(self, *stages: Stage) -> None:
        workers = self._workers
        for stage in stages:
            if stage in (Stage.PUBLISH, Stage.DELIVER):
                await self._review(settled=stage is Stage.DELIVER and not workers.side_work)
            overdue = workers.side_work
            self._start(stage)
            with suppress(TimeoutError):
                async with asyncio.timeout(HEAD_STARTS.get(stage, 0)):
                    await workers.idle(apart_from=overdue)
            while needed := workers.busy - workers.side_work:
                await workers.wait(needed)
            workers.run_no_more(overdue & workers.side_work)  # a peer that hangs is waited for once
            self._faults += workers.faults.values()
