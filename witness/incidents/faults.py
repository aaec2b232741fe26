"""The node's own faults: work that fails is one incident, and is alerted even where the store is what fails."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from witness.core.errors import LocalError, WitnessError
from witness.core.findings import NO_LOG, Kind
from witness.incidents import lifecycle
from witness.incidents.unstored import Unstored
from witness.runtime.context import Context
from witness.runtime.jobs import kinds_of
from witness.store.store import Tx
from witness.system.files import cause


class Faults:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._unstored = Unstored(ctx.config, ctx.channels, ctx.clock)
        self._recorded: list[str] = []  # the kinds of work that our open incident names
        self._looked = False  # whether an earlier process left one open
        self._unrecorded_since: tuple[int, float] | None = None  # by the wall clock, and by the steady one
        self._turn = asyncio.Lock()

    @property
    def failing(self) -> list[str]:
        """The kinds of work that fail, or whose incident has not been closed yet."""
        return self._ctx.workers.failing or self._recorded

    async def review(self, *, settled: bool = True, leads: bool = True) -> None:
        """Only a `settled` node, which has tried all of its work, can say that nothing fails.

        A node that follows another records nothing, since its faults are its machine's and not the witness's.
        """
        ctx = self._ctx
        async with self._turn:
            faults, owing = dict(ctx.workers.faults), dict(ctx.uncommitted_alerts)
            trouble = _cause(faults) if faults else None
            if not leads:
                self._recorded, self._looked = [], False
                if owing:
                    with suppress(LocalError):
                        await ctx.store.write(lambda tx: None)
            elif faults or owing or (settled and await self._is_unfinished()):
                try:
                    await ctx.store.write(partial(self._record, faults, settled))
                    self._recorded = kinds_of(faults)
                    self._looked, trouble = settled and not faults, None
                except LocalError as error:
                    trouble = f"the store cannot hold this alert: {error}"
            # Our write came after theirs. So those that are still here were rolled back.
            for key, alert in owing.items():
                if ctx.uncommitted_alerts.get(key) is alert:
                    del ctx.uncommitted_alerts[key]
                    self._unstored.owe(key[0], alert)
            await self._tell_directly(trouble, over=settled and not faults)

    async def _is_unfinished(self) -> bool:
        if self._recorded or self._unrecorded_since or not self._unstored.is_idle:
            return True
        try:
            self._looked = self._looked or not await self._ctx.store.read(_is_open)
        except LocalError:
            return True
        return not self._looked

    def _record(self, faults: Mapping[str, Exception], settled: bool, tx: Tx) -> None:
        if faults:
            detail = f"this work fails: {', '.join(kinds_of(faults))}"
            lifecycle.report_privately(self._ctx, tx, Kind.JOB_FAILING, detail, _cause(faults))
        elif settled:
            lifecycle.clear(self._ctx, tx, [Kind.JOB_FAILING])

    async def _tell_directly(self, trouble: str | None, *, over: bool) -> None:
        ctx = self._ctx
        if trouble:
            since, began = self._unrecorded_since or (ctx.clock.now(), ctx.clock.monotonic())
            self._unrecorded_since = since, began
            # A single round cannot remember how long it has lasted.
            if not ctx.daemon or ctx.clock.monotonic() - began >= ctx.config.node.outage_grace:
                self._unstored.owe_fault(trouble, since)
        elif over:
            self._unrecorded_since = None
        if not self._unstored.is_idle:
            await self._unstored.deliver()
            if over and not trouble:
                await self._unstored.end()


def _is_open(tx: Tx) -> bool:
    return any(incident.kind is Kind.JOB_FAILING for incident in tx.incidents.open_of(NO_LOG))


def _cause(faults: Mapping[str, Exception]) -> str:
    """The text of an unexpected error may hold anything, so only the log has it."""
    causes = {
        cause(error) if isinstance(error, WitnessError | OSError) else f"a bug ({type(error).__name__})"
        for error in faults.values()
    }
    return "; ".join(sorted(causes))
