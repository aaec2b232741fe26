"""Running a collector: once, or until it is stopped."""

import asyncio
import glob
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from witness.c2sp.note import SignedNote
from witness.collect.alerts import Alerts, channels_of
from witness.collect.gatherer import Gatherer
from witness.collect.registry import RegistryGatherer
from witness.collect.state import load_memory, memory_text
from witness.collect.status import Kind, Status, Trouble
from witness.collect.terms import Registry, Tlog
from witness.collect.tlog import TlogGatherer
from witness.core.errors import Invalid, LocalError
from witness.incidents.channels import Channel
from witness.system.blocking import on_thread, run_to_end
from witness.system.client import Client
from witness.system.clock import Clock
from witness.system.files import StrPath, cause, locked, read_text, sweep_drafts, write_atomic
from witness.system.http import Http
from witness.system.urls import origin_of
from witness.verify.collected import read_collected

INTERVAL, PATIENCE = 30.0, 900.0

_GATHER = 0.2  # for the lines of one head, which come close together
_FIRST_LOOK = 5.0  # how long one party that hangs may hold up the first file
_PING = 60.0


class Collector:
    """Use it with `async with`, which locks its state. Raises `WitnessError` or `OSError` for a local fault.

    Durations are seconds. `alerts` are webhooks or Apprise URLs, and `alert_config` is a file of `[[alert]]`.
    """

    def __init__(
        self,
        terms: Registry | Tlog,
        out: StrPath,
        *,
        state: StrPath | None = None,
        interval: float = INTERVAL,
        patience: float = PATIENCE,
        alerts: Sequence[str] = (),
        alert_config: StrPath | None = None,
        http: Http | None = None,
        clock: Clock | None = None,
    ) -> None:
        if not (interval > 0 and patience > 0):
            raise LocalError("the interval and the patience must be longer than zero")
        if isinstance(alerts, str):
            raise LocalError("alerts must be a list, even of one")
        self.out = Path(out)
        self.status: Status | None = None  # the last
        self.text: bytes | None = None  # of the file
        self._terms, self._interval, self._patience = terms, interval, patience
        self._state = Path(state) if state else self.out.parent / f".{self.out.name}.state"
        self._alert_urls, self._alert_config = alerts, Path(alert_config) if alert_config else None
        self._http, self._clock = http, clock or Clock()
        self._news = asyncio.Condition()
        self._problems: tuple[str, ...] = ()
        self._saved = b""

    async def __aenter__(self) -> Self:
        terms, clock = self._terms, self._clock
        self._check_paths()
        async with AsyncExitStack() as stack:
            try:
                stack.enter_context(locked(self._state.with_name(f"{self._state.name}.lock"), wait=False))
            except BlockingIOError:
                raise LocalError(f"another collector is using {self._state}") from None
            for path in (self.out, self._state):
                sweep_drafts(path.parent, glob.escape(path.name))
            http = self._http or await stack.enter_async_context(Client())
            self._memory = memory = load_memory(self._state, clock.now())
            self._gatherer = self._start(http)
            origin = terms.log if isinstance(terms, Tlog) else terms.trust.origin or origin_of(terms.registry)
            channels = channels_of(self._alert_urls, self._alert_config, http)
            self._alerts = Alerts(memory, channels, origin, is_registry=isinstance(terms, Registry))
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    def _check_paths(self) -> None:
        for path in (self.out, self._state):
            if path.is_dir() or not path.parent.is_dir():
                raise LocalError(f"{path} must be a file in a folder that exists")
        if self.out.resolve() == self._state.resolve():
            raise LocalError("the file and the state must be two files")
        if (
            isinstance(self._terms, Tlog)
            and f"{self._terms.location}/checkpoint" == self.out.absolute().as_uri()
        ):
            raise LocalError(
                f"{self.out} is the log's own checkpoint: write the cosigned one to another file"
            )

    def _start(self, http: Http) -> Gatherer:
        """The last file may be all that is left of an earlier run. Any other file is not ours to replace."""
        terms, timing = self._terms, (self._clock, self._interval, self._patience)
        earlier = self.out.exists() and self.out.stat().st_size > 0
        foreign = LocalError(f"{self.out} exists, and is not a collector's file: name another, or remove it")
        if isinstance(terms, Tlog):
            tlog = TlogGatherer(terms, self._memory, http, *timing)
            try:
                if earlier:
                    tlog.remember(str(SignedNote.parse(read_text(self.out))))
            except Invalid:
                raise foreign from None
            return tlog
        registry = RegistryGatherer(terms, self._memory, http, *timing)
        if earlier:
            if not (collected := read_collected(self.out)).has_header:
                raise foreign
            registry.recall(collected)
        return registry

    def text_for(self, witness: str) -> bytes | None:
        """A registry's file, with the witness of this name or key as its lead. None if there is no such."""
        return self._gatherer.text_for(witness)

    async def once(self) -> Status:
        """Ask everybody, write the file, and send the alerts that are due."""
        await self._gatherer.look()
        fault = await self._settle()
        await self._alerts.deliver()
        if fault:
            raise fault
        await self._save()
        assert self.status
        self.status = replace(self.status, problems=(*self._problems, *self._alerts.problems))
        return self.status

    async def run(self, on_status: Callable[[Status], object] = lambda status: None) -> None:
        """Until cancelled. `on_status` is called each time that the witnesses have been weighed anew."""
        changed, clock = asyncio.Event(), self._clock
        loops = [*self._gatherer.loops(changed.set), *map(self._deliver, self._alerts.channels)]

        async def settle() -> None:
            began = clock.monotonic()
            while not self._gatherer.ready and clock.monotonic() - began < _FIRST_LOOK:
                await clock.sleep(_GATHER)
            while True:
                changed.clear()
                await self._settle()
                assert self.status
                on_status(self.status)
                async with self._news:
                    self._news.notify_all()
                with suppress(TimeoutError):
                    await asyncio.wait_for(changed.wait(), self._interval)
                await clock.sleep(_GATHER)

        tasks = [asyncio.create_task(each) for each in (*loops, settle())]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            with suppress(OSError):  # or the alerts that have just been sent would be sent again
                await self._save()

    async def _deliver(self, channel: Channel) -> None:
        while True:
            async with self._news:
                await self._news.wait()
            if not await self._alerts.deliver_to(channel) or channel.is_ping:
                await self._clock.sleep(_PING if channel.is_ping else self._interval)

    async def _settle(self) -> OSError | None:
        """The file comes before the state, so that nothing keeps a refusal from its readers."""
        ready, fault = self._gatherer.ready, None
        status, troubles, text = await self._gatherer.outcome()
        self.text, self._problems = text or self.text, status.problems
        try:
            if text is not None and not (self.out.exists() and self.out.read_bytes() == text):
                await on_thread(lambda: write_atomic(self.out, text))
            self._alerts.update(troubles, self._clock.now(), may_end=False)
            await self._save()
        except OSError as error:
            fault, why = error, f"cannot write: {error.strerror}"
            troubles.append(Trouble(Kind.CANNOT_WRITE, None, None, cause(error)))
            self._problems += (why,)
        self._alerts.update(troubles, self._clock.now(), may_end=ready)
        self.status = replace(status, problems=(*self._problems, *self._alerts.problems))
        return fault

    async def _save(self) -> None:
        if (text := memory_text(self._memory)) != self._saved:
            await on_thread(lambda: write_atomic(self._state, text, mode=0o600))
            self._saved = text


def once(terms: Registry | Tlog, out: StrPath, **options: Any) -> Status:
    """`Collector.once`, for code that has no event loop. The options are those of `Collector`."""

    async def work() -> Status:
        async with Collector(terms, out, **options) as collector:
            return await collector.once()

    return run_to_end(work())
