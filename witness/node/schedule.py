"""Running a node's jobs for good: on their intervals, with jitter, and at once on their cues."""

import asyncio
from contextlib import suppress
from datetime import UTC

import structlog
from apscheduler.schedulers.asyncio import AsyncIOScheduler

from witness.incidents.faults import Faults
from witness.node.cluster import Cluster, Role, following
from witness.node.node import Node
from witness.runtime.jobs import Cue, Job, Stage

logger = structlog.get_logger()

_JITTER = 0.1  # of an interval, and only ever early
_HEAD_START = 10.0  # for peers and the git remote to say what they hold, before the first signature
_RETRY = 10.0  # for a failed job that would otherwise leave the node unhealthy for its long interval
_REVIEW = "faults"  # the worker that reports on the others


class Schedule:
    def __init__(self, node: Node) -> None:
        self._node = node
        self.ctx = node.ctx
        self._workers = node.ctx.workers
        self._clock = node.ctx.clock
        self._cluster = node.ctx.part(Cluster)
        self._leading = {job.name: job for job in node.jobs}
        self._following = {job.name: job for job in following(node)}
        self._duties: dict[str, Job] = {}  # one of those two
        self._role: Role | None = None
        self._started: dict[str, float] = {}
        self._late: set[str] = set()
        self._failed_at: dict[str, tuple[Exception, float]] = {}
        self.ready = asyncio.Event()  # set once the node may sign

    async def run(self) -> None:
        """Until cancelled."""
        ctx = self.ctx
        ctx.daemon = True
        scheduler = AsyncIOScheduler(
            timezone=UTC, job_defaults={"coalesce": True, "misfire_grace_time": None}
        )
        try:
            await self._head_start(Stage.PREPARE)
            await self._head_start(Stage.GOSSIP)
            self.ready.set()
            ctx.listeners.append(self._on_cue)
            for job in (self._leading | self._following).values():
                seconds, jitter = job.interval * (1 - _JITTER), job.interval * _JITTER
                scheduler.add_job(
                    self._tick, "interval", (job,), seconds=seconds, jitter=jitter, name=job.name
                )
            scheduler.start()
            async with self._cluster.seated():
                await self._guard()
        finally:
            if scheduler.running:
                scheduler.shutdown(wait=False)
            await self._workers.stop()

    async def _head_start(self, stage: Stage) -> None:
        """Each stage has its own time, so that a slow log list or resolver takes none from the peers."""
        overdue = self._workers.busy
        self._node.start(stage)
        with suppress(TimeoutError):
            async with asyncio.timeout(_HEAD_START):
                await self._workers.idle(apart_from=overdue)

    async def _take_role(self) -> None:
        if self._role is self._cluster.role:
            return
        if self._role is Role.LEADING:
            self._duties = {}
            await self._workers.cancel()
        self._workers.faults.clear()  # no job of the new role would clear those of the old
        self._role = self._cluster.role
        self._duties = self._leading if self._cluster.leads else self._following
        for job in self._duties.values():
            self._start(job)

    def _start(self, job: Job) -> bool:
        self._started[job.name] = self._clock.monotonic()
        return self._workers.start(job.name, job.work, side=job.side)

    def _on_cue(self, cue: Cue) -> None:
        for job in self._duties.values():
            if cue in job.cues:
                self._start(job)

    async def _tick(self, job: Job) -> None:
        if job.name not in self._duties:
            return
        overran = self._clock.monotonic() - self._started[job.name] > job.interval / 2
        if self._start(job):
            self._late.discard(job.name)
        elif overran and not job.side and job.name not in self._late:
            self._late.add(job.name)
            logger.warning(
                "a job is taking longer than its interval; it runs again when it ends", job=job.name
            )

    async def _review(self) -> None:
        settled = self._duties.keys() <= self._workers.tried
        await self.ctx.part(Faults).review(settled=settled, leads=self._cluster.leads)

    def _forget_spent_faults(self) -> None:
        """Work that a job started, and that no job has started again, is no longer wanted."""
        faults, now = self._workers.faults, self._clock.monotonic()
        longest = max([_RETRY, *(j.interval for j in self._duties.values() if j.stage is not Stage.PREPARE)])
        seen, self._failed_at = self._failed_at, {}
        for name in faults.keys() - self._duties.keys() - self._workers.busy:
            error, since = seen.get(name, (None, now))
            self._failed_at[name] = faults[name], since if error is faults[name] else now
            if now - self._failed_at[name][1] > 2 * longest:
                del faults[name]

    async def _guard(self) -> None:
        """APScheduler goes by the wall clock, so it would sit out a jump backwards. This does not."""
        while True:
            await self._take_role()
            await self._cluster.role_changed(1)
            self._forget_spent_faults()
            self._workers.start(_REVIEW, self._review)
            for job in self._duties.values():
                failed = job.stage is Stage.PREPARE and job.name in self._workers.faults
                if self._clock.monotonic() - self._started[job.name] > (
                    _RETRY if failed else job.interval + 1
                ):
                    await self._tick(job)
