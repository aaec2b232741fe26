"""Following log lists. A list can only add a log: the first key that it names for an origin stays."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from functools import partial
from hashlib import sha256

import structlog

from witness import incidents
from witness.c2sp.heads import LogPin
from witness.c2sp.keys import VerifierKey
from witness.c2sp.lists import ListedLog, LogList
from witness.compare.owners import Owners
from witness.config.logs import LogListSection
from witness.core.encoding import printable
from witness.core.errors import Invalid, Outage
from witness.core.findings import Kind
from witness.evidence.pins import Pins
from witness.intake.pushes import Pushes
from witness.runtime.context import Context
from witness.runtime.jobs import Job, Stage
from witness.store.store import Tx
from witness.system.files import decode_text
from witness.system.http import Request, Response
from witness.system.urls import origin_of

logger = structlog.get_logger()

MAX_LIST = 32 << 20
MAX_LOGS = 100_000
SUBJECT = "log list "

_LISTED = "listed/"  # and an origin: its vkey and its qpd
_ADDITIONS = "listed"  # how many there are, by which another node on this store notices new ones
_RETRY = 60.0
_AT_ONCE = 500


def jobs(ctx: Context) -> list[Job]:
    if not ctx.config.log_list:
        return []
    interval = min([_RETRY, *(section.refresh for section in ctx.config.log_list)])
    return [Job("lists", Stage.PREPARE, interval, ctx.part(LogLists).follow, side=True)]


def subject_of(section: LogListSection) -> str:
    """The URL's path may hold a secret, so a digest stands for it."""
    return f"{SUBJECT}{origin_of(section.url)} ({sha256(section.url.encode()).hexdigest()[:6]})"


class LogLists:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._loaded = 0
        self._starting = True
        self._due: dict[str, float] = {}  # by URL
        self._digests: dict[str, bytes] = {}  # of each list as we last took it in

    async def follow(self) -> None:
        await self.load()
        starting, self._starting = self._starting, False
        if starting and self._loaded and self._ctx.daemon:
            return  # a daemon runs this again at once; a slow list must not keep the known logs waiting
        ctx, now = self._ctx, self._ctx.clock.monotonic()
        due = [section for section in ctx.config.log_list if now >= self._due.get(section.url, 0)]
        # Fetched together, so that lists which hang cannot use up the budget of those after them.
        answers = [asyncio.ensure_future(ctx.http.fetch(Request(each.url), MAX_LIST)) for each in due]
        try:
            for section, answer in zip(due, answers, strict=True):
                await self._refresh(section, answer, now)
        finally:
            for answer in answers:
                answer.cancel()
            await asyncio.gather(*answers, return_exceptions=True)

    async def load(self) -> None:
        """Pin what the store holds. Nothing is pinned that is not durable."""
        ctx = self._ctx
        if (count := await ctx.store.read(lambda tx: tx.values.get(_ADDITIONS, 0))) == self._loaded:
            return
        stored = await ctx.store.read(lambda tx: tx.values.under(_LISTED))
        for number, (origin, (vkey, qpd)) in enumerate(stored.items(), 1):
            if origin not in ctx.pins.logs:
                with suppress(Invalid):  # a registry has taken this log over
                    self._pin(ListedLog(LogPin(origin, VerifierKey.parse(vkey)), qpd))
            if number % _AT_ONCE == 0:
                await asyncio.sleep(0)
        self._loaded = count

    def _pin(self, log: ListedLog) -> None:
        self._admit(log.pin)
        self._ctx.pins.add(log.pin)
        self._ctx.part(Pushes).qpd[log.pin.origin] = log.qpd

    def _admit(self, pin: LogPin) -> None:
        self._ctx.pins.check(pin)
        if self._ctx.config.node.name in (pin.origin, pin.key.name):
            raise Invalid(f"the log {printable(pin.origin)} has this witness's own name")

    async def _refresh(self, section: LogListSection, fetching: Awaitable[Response], started: float) -> None:
        ctx, subject = self._ctx, subject_of(section)
        try:
            answer = await fetching
            if answer.status != 200:
                raise Outage(f"it answered HTTP {answer.status}")
            if (digest := sha256(answer.body).digest()) != self._digests.get(section.url):
                found = await ctx.blocking(lambda: LogList.parse(decode_text(answer.body, "the list")))
                await self._take(found, subject)
                self._digests[section.url] = digest
            self._due[section.url] = started + section.refresh * 0.9  # the schedule's jitter is early
            trouble = None
        except (Outage, Invalid) as error:
            trouble = str(error)
        await ctx.store.write(
            lambda tx: incidents.report(ctx, tx, Kind.UNREACHABLE, trouble, subject=subject)
        )

    async def _take(self, found: LogList, subject: str) -> None:
        ctx, left_out, before = self._ctx, found.unusable, len(self._ctx.pins.logs)
        for start in range(0, len(found.logs), _AT_ONCE):
            new: dict[str, ListedLog] = {}
            together = Pins()  # they must also stand beside each other
            for log in found.logs[start : start + _AT_ONCE]:
                try:
                    if self._is_new(log.pin, room=MAX_LOGS - len(ctx.pins.logs) - len(new)):
                        together.add(log.pin)
                        new.setdefault(log.pin.origin, log)
                except Invalid as error:
                    left_out.append(str(error))
            for log in await ctx.store.write(partial(_store, list(new.values()))):
                self._pin(log)
                self._loaded += 1
        await self.load()
        if added := len(ctx.pins.logs) - before:
            logger.info("added logs", source=subject, logs=added)
        if left_out:
            logger.warning("left out listed logs", source=subject, logs=len(left_out), first=left_out[0])

    def _is_new(self, pin: LogPin, room: int) -> bool:
        if keys := self._ctx.pins.logs.get(pin.origin):
            if pin.key not in keys:
                raise Invalid(f"it names another key for {printable(pin.origin)}; ours stays")
            return False
        if self._ctx.part(Owners).is_owned(pin.origin):
            raise Invalid(f"{printable(pin.origin)} is under the name of a [[trail_owner]]")
        if room <= 0:
            raise Invalid(f"lists may add logs only up to {MAX_LOGS:,}")
        self._admit(pin)
        return True


def _store(logs: list[ListedLog], tx: Tx) -> list[ListedLog]:
    """Gives those that no other node has stored meanwhile."""
    new = [log for log in logs if not tx.values.get(_LISTED + log.pin.origin)]
    for log in new:
        tx.values.set(_LISTED + log.pin.origin, [str(log.pin.key), log.qpd], public=True)
    tx.values.set(_ADDITIONS, tx.values.get(_ADDITIONS, 0) + len(new), public=True)
    return new
