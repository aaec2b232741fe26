"""Reading a range of a log once, under the head that the node accepted. It changes nothing in the node."""

from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass

from witness.compare import pinned
from witness.config.logs import LogSection
from witness.config.schema import Config
from witness.config.watches import Target
from witness.core.errors import Outage
from witness.core.head import LogId
from witness.core.wording import counted
from witness.mirror import Progress
from witness.store.store import Store
from witness.system.clock import Clock
from witness.system.http import Http
from witness.watch.matching import UNPARSABLE, Found
from witness.watch.progress import head_in_doubt
from witness.watch.reader import Reader
from witness.watch.slices import at_once
from witness.watch.source import NotYet

_RUN_FIRST = "run `witness once` first"


@dataclass(frozen=True, slots=True)
class Range:
    first: int = 0
    last: int | None = None  # included
    newest: int | None = None  # a count, in the place of `first`

    def within(self, size: int) -> tuple[int, int]:
        end = size if self.last is None else min(size, self.last + 1)
        return self.first if self.newest is None else max(0, end - self.newest), end


@dataclass(slots=True)
class Searched:
    log: LogId
    start: int = 0
    end: int = 0  # up to which it was read
    matches: int = 0
    unparsable: int = 0
    trouble: str | None = None


@dataclass(frozen=True, slots=True)
class Search:
    config: Config
    store: Store
    http: Http
    wanted: Range
    on_found: Callable[[LogId, Found], None]
    on_progress: Progress

    async def of(self, target: Target) -> Searched | None:
        """None for a log that the registry does not keep."""
        searched, log = Searched(target.log), target.log
        if target.may_be_absent and not await self.store.read(lambda tx: tx.logs.get(log)):
            return None
        try:
            await self._read(target, searched)
        except Outage as outage:
            searched.trouble = f"{outage}; {_RUN_FIRST}" if isinstance(outage, NotYet) else str(outage)
        finally:
            self.on_progress(log, 0, 0)
        return searched

    async def _read(self, target: Target, searched: Searched) -> None:
        log, section = target.log, target.source
        if not (state := await self.store.read(lambda tx: tx.logs.get(log))):
            raise NotYet("the node has no head of this log")
        size, (start, end) = state.head.size, self.wanted.within(state.head.size)
        searched.start = searched.end = start
        reader = Reader(target, self.config.node.state_dir, self.http, Clock(), at_once)
        if not isinstance(section, LogSection):
            pin = await self.store.read(lambda tx: pinned.pin_of(tx, section))
            for handle in sorted(reader.citizens.unknown):
                await reader.look_up(pin, handle)
        async with aclosing(reader.steps(reader.matcher(target.watches), state.head, start, end)) as steps:
            async for step in steps:
                for found in step.sifted.found:
                    searched.unparsable += found.kind == UNPARSABLE
                    searched.matches += found.kind != UNPARSABLE
                    self.on_found(log, found)
                searched.end = step.end
                self.on_progress(log, step.end - start, end - start)
        if reader.nobody:
            raise Outage(reader.nobody)
        if (start and start >= size) or (self.wanted.last is not None and self.wanted.last >= size):
            raise Outage(
                f"the range goes past the node's newest head, which has {counted(size, 'entry', 'entries')}"
            )
        if self.wanted.last is None and (doubt := await self.store.read(lambda tx: head_in_doubt(tx, log))):
            raise Outage(doubt)
