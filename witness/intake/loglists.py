"""Following log lists. A list can only add a log: the first key that it names for an origin stays."""

import asyncio
from collections.abc import Awaitable, Iterator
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
from witness.core.jsontext import Json
from witness.evidence.pins import Pins
from witness.runtime.context import Context
from witness.runtime.jobs import RECOVER, Job, Stage
from witness.signer.fence import writes_records
from witness.signer.release import custody_of
from witness.store.store import Tx
from witness.system.files import decode_text
from witness.system.http import Request, Response
from witness.system.urls import origin_of

logger = structlog.get_logger()

MAX_LIST = 100 << 20
MAX_LOGS = 500_000
SUBJECT = "log list "

_LISTED = "listed/"  # and an origin: its vkey and its qpd. None is ever removed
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
        self.qpd: dict[str, int] = {}  # by origin
        self._quotas: dict[int, int] = {}  # so that equal ones are one object
        self._loaded = 0
        self._starting = True
        self._due: dict[str, float] = {}  # by URL
        self._digests: dict[str, bytes] = {}  # of each list as we last took it in

    async def follow(self) -> None:
        await self.load()
        starting, self._starting = self._starting, False
        if starting and self._loaded and self._ctx.daemon:
            return  # a daemon runs this again at once; a slow list must not keep the known logs waiting
        if not await self._knows_what_it_has_pinned():
            return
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

    async def _knows_what_it_has_pinned(self) -> bool:
        """A copy may yet learn of an earlier key for an origin."""
        ctx = self._ctx
        if await ctx.store.read(ctx.signer.custodian.awaits_remote):
            await ctx.workers.wait([RECOVER])
        return await ctx.store.read(lambda tx: writes_records(custody_of(tx), ctx.signer.setup))

    async def load(self) -> None:
        """Pin what the store holds. Nothing is pinned that is not durable."""
        ctx = self._ctx
        if (count := await ctx.store.read(lambda tx: tx.values.count_under(_LISTED))) == self._loaded:
            return
        after = None
        while stored := await ctx.store.read(partial(_stored_after, after)):
            for origin, (vkey, qpd) in stored.items():
                try:
                    if origin not in ctx.pins.logs:
                        self._pin(LogPin(origin, VerifierKey.stored(vkey)), qpd)
                except Invalid:  # a registry has taken this log over
                    continue
            after = next(reversed(stored))
        self._loaded = count

    def _pin(self, pin: LogPin, qpd: int) -> None:
        self._refuse_own_name(pin)
        self._ctx.pins.add(pin)
        self.qpd[pin.origin] = self._quotas.setdefault(qpd, qpd)

    def _refuse_own_name(self, pin: LogPin) -> None:
        if self._ctx.config.node.name in (pin.origin, pin.key.name):
            raise Invalid(f"the log {printable(pin.origin)} has this witness's own name")

    async def _refresh(self, section: LogListSection, fetching: Awaitable[Response], started: float) -> None:
        ctx, subject = self._ctx, subject_of(section)
        try:
            answer = await fetching
            if answer.status != 200:
                raise Outage(f"it answered HTTP {answer.status}")
            digest = await ctx.blocking(lambda: sha256(answer.body).digest())
            if digest != self._digests.get(section.url):
                await self._take(LogList.parts(decode_text(answer.body, "the list"), _AT_ONCE), subject)
                self._digests[section.url] = digest
            self._due[section.url] = started + section.refresh * 0.9  # the schedule's jitter is early
            trouble = None
        except (Outage, Invalid) as error:
            trouble = str(error)
        await ctx.store.write(
            lambda tx: incidents.report(ctx, tx, Kind.UNREACHABLE, trouble, subject=subject)
        )

    async def _take(self, parts: Iterator[LogList], subject: str) -> None:
        ctx, before, left_out, first = self._ctx, len(self._ctx.pins.logs), 0, None
        while part := await ctx.blocking(partial(next, parts, None)):
            new: dict[str, ListedLog] = {}
            together, refusals = Pins(), part.unusable  # they must also stand beside each other
            for log in part.logs:
                try:
                    if self._is_new(log.pin, room=MAX_LOGS - len(ctx.pins.logs) - len(new)):
                        together.add(log.pin)
                        new.setdefault(log.pin.origin, log)
                except Invalid as error:
                    refusals.append(str(error))
            left_out, first = left_out + len(refusals), first or next(iter(refusals), None)
            for log in await ctx.store.write(partial(_store, [*new.values()])) if new else ():
                self._pin(log.pin, log.qpd)
                self._loaded += 1
        await self.load()
        if added := len(ctx.pins.logs) - before:
            logger.info("added logs", source=subject, logs=added)
        if left_out:
            logger.warning("left out listed logs", source=subject, logs=left_out, first=first)

    def _is_new(self, pin: LogPin, room: int) -> bool:
        if keys := self._ctx.pins.logs.get(pin.origin):
            if pin.key not in keys:
                raise Invalid(f"it names another key for {printable(pin.origin)}; ours stays")
            return False
        if self._ctx.part(Owners).is_owned(pin.origin):
            raise Invalid(f"{printable(pin.origin)} is under the name of a [[trail_owner]]")
        if room <= 0:
            raise Invalid(f"lists may add logs only up to {MAX_LOGS:,}")
        self._ctx.pins.check(pin)
        self._refuse_own_name(pin)
        return True


def _stored_after(origin: str | None, tx: Tx) -> Json:
    return tx.values.under(_LISTED, origin, _AT_ONCE)


def _store(logs: list[ListedLog], tx: Tx) -> list[ListedLog]:
    """Gives those that were not stored yet. `load` pins the others, as they are stored."""
    new = [log for log in logs if not tx.values.get(_LISTED + log.pin.origin)]
    for log in new:
        tx.values.set(_LISTED + log.pin.origin, [str(log.pin.key), log.qpd], public=True)
    return new
