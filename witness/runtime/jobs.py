"""Running the node's work side by side, so that nothing slow holds up anything else.

Side work is all that others can make long, and that a signature does not need: feeds, gossip, lists, the mirror.
Each run of it has a budget. It keeps its place in the store or on the disk, so its next run goes on from there.
"""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable
from dataclasses import dataclass
from enum import Enum, auto

import structlog

from witness.core.errors import WitnessError

logger = structlog.get_logger()

BUDGET = 60.0
RECOVER = "recover"  # the job in which a git remote settles a copy

Work = Callable[[], Awaitable[object]]


class Stage(Enum):
    """Where a job stands in one whole round. See `witness.node.round`."""

    PREPARE = auto()  # learn which logs and peers there are
    GOSSIP = auto()
    FEEDS = auto()
    POLL = auto()
    MIRROR = auto()
    COMPARE = auto()
    UPKEEP = auto()
    PUBLISH = auto()
    DELIVER = auto()
    EXPLAIN = auto()  # read a fork's branches, once its first alert has left
    WATCH = auto()  # read the entries under the heads that were accepted


class Cue(Enum):
    """Something that was just committed, and that jobs should not wait an interval to act on."""

    LINES = auto()
    RELEASED = auto()  # lines may leave the process
    WRITTEN = auto()  # public_dir changed
    INCIDENTS = auto()
    NEWS = auto()  # evidence, or a question or an answer that peers need
    QUESTIONS = auto()


@dataclass(frozen=True, slots=True)
class Job:
    name: str
    stage: Stage
    interval: float
    work: Work
    cues: tuple[Cue, ...] = ()
    local: bool = False  # it keeps this process's own memory or files current
    side: bool = False

    @property
    def on_every_node(self) -> bool:
        """Of several nodes that share a store, only the leader runs the others."""
        return self.local or self.stage is Stage.PREPARE


def kinds_of(workers: Iterable[str]) -> list[str]:
    """Unlike the workers' names, these are fit for anybody."""
    return sorted({name.partition(" ")[0] for name in workers})


class Workers:
    """Work of one name never overlaps itself. Started while it runs, it runs once more afterwards."""

    def __init__(self, budget: float = BUDGET) -> None:
        self.budget = budget  # seconds, for one run of side work
        self.faults: dict[str, Exception] = {}  # how each worker's last run failed, if it did
        self.tried: set[str] = set()  # those that have ended a run
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._next: dict[str, Work] = {}
        self._side: set[str] = set()
        self._stopped = False

    @property
    def failing(self) -> list[str]:
        return kinds_of(self.faults)

    def start(self, name: str, work: Work, *, side: bool = False) -> bool:
        """False if it has to wait for the run before."""
        if side:
            self._side.add(name)
        self._next[name] = work
        if name in self._tasks or self._stopped:
            return False
        self._tasks[name] = asyncio.create_task(self._run(name), name=name)
        return True

    async def _run(self, name: str) -> None:
        try:
            while work := self._next.pop(name, None):
                try:
                    await (self._within_budget(name, work) if name in self._side else work())
                    self.faults.pop(name, None)
                except Exception as error:
                    if str(error) != str(self.faults.get(name)):
                        expected = isinstance(error, WitnessError)
                        logger.error("job failed", job=name, cause=str(error), exc_info=not expected)
                    self.faults[name] = error
                self.tried.add(name)
        finally:
            del self._tasks[name]

    async def _within_budget(self, name: str, work: Work) -> None:
        try:
            async with asyncio.timeout(self.budget) as budget:
                await work()
        except TimeoutError:
            if not budget.expired():
                raise
            logger.info("side work has used its budget, and goes on in the next round", job=name)

    @property
    def busy(self) -> set[str]:
        return set(self._tasks)

    @property
    def side_work(self) -> set[str]:
        """The workers that are busy with it."""
        return self._side & self._tasks.keys()

    def run_no_more(self, names: Collection[str]) -> None:
        """Let these end the run that they are in, without one more afterwards."""
        for name in names:
            self._next.pop(name, None)

    async def wait(self, names: Collection[str], seconds: float | None = None) -> None:
        """For these workers, but no longer than that."""
        if tasks := [self._tasks[name] for name in names if name in self._tasks]:
            await asyncio.wait(tasks, timeout=seconds)

    async def idle(self, apart_from: Collection[str] = ()) -> None:
        while tasks := [task for name, task in self._tasks.items() if name not in apart_from]:
            await asyncio.wait(tasks)

    async def stop(self) -> None:
        self._stopped = True
        await self.cancel()

    async def cancel(self, names: Collection[str] | None = None) -> None:
        """End these, or all that runs or waits to."""
        self.run_no_more([*self._next] if names is None else names)
        tasks = {name: task for name, task in self._tasks.items() if names is None or name in names}
        for task in tasks.values():
            task.cancel()
        await asyncio.gather(*tasks.values(), return_exceptions=True)
        for name, task in tasks.items():
            if self._tasks.get(name) is task:  # it was cancelled before it began
                del self._tasks[name]
