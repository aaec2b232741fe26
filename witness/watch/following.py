"""The node's jobs that keep each watch up with the heads that it accepts.

Invariant: a scan moves past an entry only in the transaction that records what was found in it.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from witness import incidents
from witness.config.watches import Target
from witness.core.errors import Outage
from witness.core.findings import Kind
from witness.core.head import Head
from witness.intake import registry_poll
from witness.runtime.context import Context
from witness.runtime.jobs import Job, Stage
from witness.store.store import Tx
from witness.store.watches import LIVE, Scan
from witness.system.pace import Backoff
from witness.watch import alerts, plan, progress
from witness.watch.matching import Matcher
from witness.watch.slices import InSlices, Mapper, at_once
from witness.watch.source import NotYet

if TYPE_CHECKING:  # a node without watches does not load the readers
    from witness.watch.reader import Reader, Step

_COMMIT_EVERY = 2.0  # while nothing is found. A signature may have to wait for a commit
_LONGEST_TICK = 5.0  # a tick reads only the store
_CITIZENS = "citizens/"  # and an origin: the value that gives the watched handles' numbers


def jobs(ctx: Context) -> list[Job]:
    watching = ctx.part(Watching)
    followers = [Follower(ctx, target) for target in watching.targets]
    return [
        Job("watches", Stage.UPKEEP, 60, watching.keep_up),
        *(Job(f"watch {each.log}", Stage.WATCH, each.interval, each.tick) for each in followers),
    ]


class Watching:
    """What the followers share."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self.targets = ctx.config.targets
        self._planned = False
        self.mapper: Mapper = InSlices(ctx.store) if ctx.threads else at_once
        self._matchers: dict[object, Matcher] = {}

    def matcher(self, reader: "Reader", part: str) -> Matcher:
        """C2SP logs with the same watches share one, which may hold many names."""
        target, watches = reader.target, plan.watches_of(reader.target, part)
        key = (target.log if target.log.name else target.format, *(watch.name for watch in watches))
        if key not in self._matchers:
            self._matchers[key] = reader.matcher(watches)
        return self._matchers[key]

    async def keep_up(self) -> None:
        await self.plan()
        if self.targets:
            await self._ctx.store.write(lambda tx: tx.matches.prune(alerts.KEPT))

    async def plan(self, *, again: bool = False) -> None:
        if again or not self._planned:
            stored = await self._ctx.store.read(lambda tx: tx.scans.all())
            if self.targets or any(scan.watches for scan in stored):
                await self._ctx.store.write(self._plan)
            self._planned = True

    def _plan(self, tx: Tx) -> None:
        ctx, watched = self._ctx, {target.log for target in self.targets}
        for scan in plan.update(tx, self.targets):
            alerts.sum_up(ctx, tx, scan.log)
            if scan.log not in watched and (left := progress.unread(tx, scan)):
                alerts.tell_unread(ctx, tx, scan.log, scan.next or 0, left)
            for incident in tx.incidents.open_of(scan.log):
                if incident.topic is Kind.WATCH_BEHIND and incident.subject == _subject(scan):
                    incidents.abandon(ctx, tx, incident)


class Follower:
    def __init__(self, ctx: Context, target: Target) -> None:
        from witness.watch.reader import Reader

        self._ctx = ctx
        self._target = target
        self.log = target.log
        self.interval = min(target.source.poll / 2, _LONGEST_TICK)
        self._poller = ctx.part(registry_poll.watches)[self.log.origin] if self.log.name else None
        client = self._poller.client if self._poller else None
        mapper = ctx.part(Watching).mapper
        self._reader = Reader(target, ctx.config.node.state_dir, ctx.http, ctx.clock, mapper, client)
        self._matchers: dict[str, Matcher] = {}
        self._backoffs: dict[str, Backoff] = {}
        self._asking = Backoff(ctx.clock, 60)  # after citizens that the registry does not know

    async def tick(self) -> None:
        """Readings have workers of their own, so that a long one is reported while it lasts."""
        ctx, watching = self._ctx, self._ctx.part(Watching)
        await watching.plan()
        live = await ctx.store.read(lambda tx: tx.scans.get(self.log, LIVE))
        if not live or live.watches != self._target.digest:  # another node has led meanwhile
            await watching.plan(again=True)
        if not live or live.next is None:
            await self._anchor()
        for scan in await ctx.store.read(lambda tx: tx.scans.of(self.log)):
            if (name := f"watch {self.log} {scan.part}") not in ctx.workers.busy:
                ctx.workers.start(name, partial(self._serve, scan.part))
        if ctx.daemon:
            await self._review()

    async def _anchor(self) -> None:
        poller = self._poller
        absent = self._target.may_be_absent and poller and poller.reachable and self.log not in poller.shown
        state = await self._ctx.store.read(lambda tx: tx.logs.get(self.log))
        if state or absent:
            await self._ctx.store.write(
                lambda tx: plan.anchor(tx, self._target, state.head.size if state else 0)
            )

    async def _serve(self, part: str) -> None:
        ctx = self._ctx
        backoff = self._backoffs.setdefault(part, Backoff(ctx.clock, self._target.source.poll))
        if backoff.due:
            with suppress(TimeoutError):
                async with asyncio.timeout(None if ctx.daemon else ctx.workers.budget):
                    backoff.record(worked=await self._attempt(part))
        if not ctx.daemon:
            await self._review(part)

    async def _attempt(self, part: str) -> bool:
        trouble = None
        try:
            await self._read(part)
        except NotYet:
            return True
        except Outage as outage:
            trouble = str(outage)
        await self._amend(part, trouble=trouble or self._nobody(part))
        return trouble is None

    def _nobody(self, part: str) -> str | None:
        return self._reader.nobody if part == LIVE else None

    async def _read(self, part: str) -> None:
        ctx = self._ctx
        scan, state = await ctx.store.read(lambda tx: (tx.scans.get(self.log, part), tx.logs.get(self.log)))
        if not scan or scan.next is None or not state:
            raise NotYet("there is no head")
        await self._find_citizens()
        watches, head = plan.watches_of(self._target, part), state.head
        if part not in self._matchers:
            self._matchers[part] = await ctx.blocking(partial(ctx.part(Watching).matcher, self._reader, part))
        start = max(scan.next, min(head.size, *(watch.first_index for watch in watches)))
        end = head.size if part == LIVE else min(scan.end or 0, head.size)
        if start > scan.next:
            await self._amend(part, next=start)
        if part == LIVE and start >= end > 0 and not scan.readable:
            await self._try_out(head)
        async with aclosing(self._reader.steps(self._matchers[part], head, start, end)) as steps:
            await self._record(scan, steps)
        await self._keep_citizens()

    async def _record(self, scan: Scan, steps: AsyncIterator["Step"]) -> None:
        """What is found is committed at once. After a crash, the entries since the last commit are read again."""
        from witness.watch.reader import joined

        ctx, due = self._ctx, 0.0
        read: list[Step] = []

        async def commit() -> bool:
            step = joined(read)
            read.clear()
            return await ctx.store.write(partial(self._advance, scan, step))

        try:
            async for step in steps:
                read.append(step)
                if step.sifted.found or ctx.clock.monotonic() >= due:
                    if not await commit():
                        raise NotYet("another process has read these entries")
                    due = ctx.clock.monotonic() + _COMMIT_EVERY
        finally:
            if read:
                await commit()

    async def _try_out(self, head: Head) -> None:
        """A log that serves no entries, or those of another format, must not pass for a quiet one."""
        start, unparsable = max(0, head.size - progress.BLIND_AFTER), 0
        async for step in self._reader.steps(self._matchers[LIVE], head, start, head.size):
            unparsable += step.sifted.unparsable
        blind = unparsable == head.size - start
        await self._amend(LIVE, readable=True, unparsable=progress.BLIND_AFTER * blind)

    def _advance(self, began: Scan, step: "Step", tx: Tx) -> bool:
        scan = tx.scans.get(self.log, began.part)
        if not scan or (scan.next, scan.watches) != (step.start, began.watches):
            return False
        settled = scan.settled if tx.matches.is_untold(self.log) else step.start
        alerts.record(self._ctx, tx, self.log, step.sifted.found)
        unparsable = step.sifted.unparsable
        unparsable += scan.unparsable if unparsable == step.end - step.start else 0
        scan = replace(scan, next=step.end, settled=settled, readable=True, unparsable=unparsable)
        tx.scans.save(replace(scan, trouble=self._nobody(scan.part)))
        return True

    async def _amend(self, part: str, **fields: object) -> None:
        def amended(tx: Tx) -> Scan | None:
            scan = tx.scans.get(self.log, part)
            return new if scan and (new := replace(scan, **fields)) != scan else None

        def save(tx: Tx) -> None:
            if scan := amended(tx):
                tx.scans.save(scan)

        if await self._ctx.store.read(amended):
            await self._ctx.store.write(save)

    async def _find_citizens(self) -> None:
        """Raises `Outage` rather than read on without knowing whose the rows are."""
        citizens, origin = self._reader.citizens, self.log.origin
        if not citizens.unknown:
            return
        stored = await self._ctx.store.read(lambda tx: tx.values.get(_CITIZENS + origin, {}))
        for handle, number in stored.items():
            citizens.learn(handle, number)
        if self._asking.due:
            for handle in sorted(citizens.unknown):
                await self._reader.look_up(self._ctx.pins.registries[origin], handle)
                await self._keep_citizens()
            self._asking.record(worked=not citizens.unknown)

    async def _keep_citizens(self) -> None:
        numbers = {handle: number for number, handle in self._reader.citizens.handles.items()}
        name, store = _CITIZENS + self.log.origin, self._ctx.store
        if numbers and numbers != await store.read(lambda tx: tx.values.get(name)):
            await store.write(lambda tx: tx.values.set(name, numbers))

    async def _review(self, part: str | None = None) -> None:
        """With a `part`, its reading has ended for this process, and nothing can wait for later."""
        ctx = self._ctx

        def trouble_of(tx: Tx, scan: Scan) -> str | None:
            short = progress.shortfall(tx, scan)
            return short.detail if short and (part or short.is_outage(ctx.config, tx.now)) else None

        def troubles(tx: Tx) -> dict[str, str | None]:
            scans = (scan for scan in tx.scans.of(self.log) if part in (None, scan.part))
            return {_subject(scan): trouble_of(tx, scan) for scan in scans}

        def summary_due(tx: Tx) -> bool:
            return (
                bool(tx.floods.of(self.log)) if part else alerts.is_summary_due(ctx.config.node, tx, self.log)
            )

        def is_news(tx: Tx) -> bool:
            told = {
                i.subject: i.detail for i in tx.incidents.open_of(self.log) if i.topic is Kind.WATCH_BEHIND
            }
            return summary_due(tx) or any(told.get(subject) != now for subject, now in troubles(tx).items())

        def report(tx: Tx) -> None:
            if summary_due(tx):
                alerts.sum_up(ctx, tx, self.log)
            for subject, trouble in troubles(tx).items():
                incidents.report(ctx, tx, Kind.WATCH_BEHIND, trouble, self.log, subject)

        if await ctx.store.read(is_news):
            await ctx.store.write(report)


def _subject(scan: Scan) -> str:
    return "" if scan.part == LIVE else f"{scan.log}, backlog {scan.part}"
