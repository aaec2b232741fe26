"""Following a feed: comparing its heads like a peer's, and reporting what is wrong with the feed itself."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from gossip import lineage, roster
from gossip.feeds import MAX_HEADS, Limits, Reading, read_feed, read_newest
from gossip.lineage import SKEW, Lineage
from gossip.roster import CatchingUp, Feed, FeedRecord
from gossip.sightings import Refusal, Sightings
from gossip.tail import Timeouts
from witness.compare import liveness, past_heads, questions, rotations
from witness.compare.feed_evidence import FeedEvidence
from witness.core.ed25519 import PublicKey
from witness.core.errors import Outage
from witness.core.findings import Kind
from witness.core.head import Head, LogId
from witness.core.wording import counted
from witness.evidence.pins import Pins
from witness.runtime.context import Context
from witness.runtime.jobs import Job, Stage
from witness.store.store import Tx
from witness.system.clock import span

_ROOM = 64  # open questions from a feed's past: each may cost us and every peer a request
_READING = 1 / 3  # of the budget, in each round. The rest is for one request that hangs, and for storing


def jobs(ctx: Context) -> list[Job]:
    found = []
    for feed in roster.feeds(ctx.config):
        if feed.section.is_monitoring_route:
            continue
        follower, interval = Follower(ctx, feed), feed.section.poll or ctx.config.gossip.interval
        found.append(Job(f"feed {feed.name}", Stage.FEEDS, interval, follower.read, side=True))
        found.append(Job(f"backlog {feed.name}", Stage.COMPARE, interval, follower.catch_up, side=True))
    return found


class _Newest(NamedTuple):
    """What the last lines of a feed say, while we have not come to them in turn."""

    record: FeedRecord
    size: int | None


class Follower:
    """The stored cursor passes a head only once that is placed. Until then the head waits in memory."""

    def __init__(self, ctx: Context, feed: Feed) -> None:
        self._ctx = ctx
        self._feed = feed
        self._evidence = FeedEvidence(ctx, feed)
        self._timeouts = Timeouts(ctx.config.node.timeout, ctx.workers.budget * (1 - _READING))
        self._backlog: dict[Head, None] = {}
        self._ahead: FeedRecord | None = None  # what to store once the backlog is gone
        self._end: _Newest | None = None  # as read in this round
        self._time_left = 0.0  # in this round
        self._turn = asyncio.Lock()

    async def read(self) -> None:
        """Begin a round."""
        async with self._turn:
            self._end, self._time_left = None, self._ctx.workers.budget * _READING
            with self._spending() as until:
                record, _ = await self._ctx.store.read(self._start)
                behind = record.catching_up or len(self._backlog) >= MAX_HEADS
                if not behind or await self._read_end():
                    await self._read_on(until)

    async def catch_up(self) -> None:
        """Try the waiting heads again. Once the mirror has caught up it settles them all, and reading goes on."""
        if not self._backlog and not self._end:
            return
        async with self._turn:
            with self._spending() as until:
                self._backlog = dict.fromkeys(await self._place(list(self._backlog)))
                if not self._backlog and (record := self._ahead):
                    await self._ctx.store.write(partial(self._save, record))
                    self._ahead = None
                    if record.catching_up and self._end and self._ctx.clock.monotonic() < until:
                        await self._read_on(until)

    @contextmanager
    def _spending(self) -> Iterator[float]:
        """Gives the moment at which this round's time is up."""
        until = self._ctx.clock.monotonic() + self._time_left
        try:
            yield until
        finally:
            self._time_left = until - self._ctx.clock.monotonic()

    async def _read_on(self, until: float) -> None:
        """From our place. As soon as the rest turns out to be long, the feed's end is read first."""
        ctx, url = self._ctx, self._feed.section.url

        def time_is_up() -> bool:
            return not self._end or ctx.clock.monotonic() >= until

        limits = Limits(self._timeouts, ctx.config.node.patience, time_is_up)
        while len(self._backlog) < MAX_HEADS:
            record, keys = await ctx.store.read(self._start)
            seen = Sightings(ctx.pins, keys)
            reading = await read_feed(ctx.http, url, record.cursor, seen, ctx.clock.now(), limits)
            if reading.more and not self._end and not await self._read_end():
                return
            if keys and await self._has_rotated(keys, seen.last_signer or record.other_key):
                continue  # the same lines again, under its new key
            record = await ctx.store.read(partial(self._after, record, seen))
            record = replace(record, cursor=reading.cursor)
            self._backlog |= dict.fromkeys(await self._compare(seen))
            if record.refusals and not reading.more:
                await self._evidence.look_now()
            elif not reading.problem:
                self._evidence.look_if_due()
            await self._conclude(record, reading)
            if not reading.more or reading.rewritten or reading.problem or time_is_up():
                return

    async def _read_end(self) -> bool:
        """Compare the newest lines, which a reading will take again in their turn. False if that fails."""
        ctx, url = self._ctx, self._feed.section.url
        while True:
            record, keys = await ctx.store.read(self._start)
            seen = Sightings(ctx.pins, keys)
            try:
                size = await read_newest(ctx.http, url, seen, ctx.clock.now(), self._timeouts)
            except Outage as outage:
                await self._conclude(record, Reading(record.cursor, str(outage), None, more=True))
                return False
            if not (keys and await self._has_rotated(keys, seen.last_signer)):
                break
        end = await ctx.store.read(partial(self._after, FeedRecord(), seen))
        # Stored before the heads are, so that at no moment do these alone make the feed agree.
        self._end = _Newest(replace(end, refusals={}), size)
        await self._conclude(record, unfinished := Reading(record.cursor, None, None, more=True))
        await self._compare(seen)
        if end.refusals:
            await self._evidence.look_now()
            self._end = _Newest(end, size)
            await self._conclude(record, unfinished)
        else:
            self._evidence.look_if_due()
        return True

    async def _compare(self, seen: Sightings) -> list[Head]:
        """Gives the heads for which there is no room."""
        if newest := self._newest(seen):
            await questions.hear(self._ctx, newest, self._feed.asker, newest=True)
        others = dict.fromkeys([*seen.earlier, *seen.heads])
        for head in newest:
            del others[head]
        return await self._place(list(others))

    async def _place(self, heads: list[Head]) -> list[Head]:
        return await past_heads.place(self._ctx, heads, self._feed.asker, _ROOM)

    async def _conclude(self, record: FeedRecord, reading: Reading) -> None:
        if reading.more:
            record = self._with_progress(record)
        elif not reading.problem:
            record = replace(record, catching_up=None)
        if reading.rewritten:
            record = replace(record, rewritten_at=self._ctx.clock.now())
        await self._ctx.store.write(partial(self._report, record, reading, bool(self._backlog)))
        self._ahead = record if self._backlog else None

    def _with_progress(self, record: FeedRecord) -> FeedRecord:
        end, size = self._end or (FeedRecord(), None)
        read = sum(file.offset for file in record.cursor.files.values())
        progress = CatchingUp(record.lines, min(99, 100 * read // size) if size else None)
        heard_at = max(record.heard_at or 0, end.heard_at or 0) or None
        return replace(record, catching_up=progress, heard_at=heard_at)

    def _start(self, tx: Tx) -> tuple[FeedRecord, Lineage | None]:
        """From its first line, if lines that we have read count otherwise now."""
        record, keys = self._ahead or roster.feed_record(tx, self._feed), self._feed.lineage(tx)
        pins = Pins(self._ctx.pins.registries.values()).fingerprint()
        if record.pins != pins or (keys and record.other_key == str(keys.key)):
            record = FeedRecord(heard_at=record.heard_at, rewritten_at=record.rewritten_at, pins=pins)
        return record, keys

    async def _has_rotated(self, keys: Lineage, signer: PublicKey | str | None) -> bool:
        if not signer or (in_use := PublicKey.parse(str(signer))) in keys:
            return False
        ctx, feed = self._ctx, self._feed
        offered = await lineage.of_feed(ctx.http, feed.section.url)
        return (await rotations.follow(ctx, feed.name, keys.key, offered, in_use)).key != keys.key

    def _newest(self, seen: Sightings) -> list[Head]:
        """Of each log, the largest head that the feed's witness stands behind."""
        newest: dict[LogId, Head] = {}
        for head, countersigned in sorted(seen.heads.items(), key=lambda item: item[0].size):
            if countersigned if self._feed.section.key else head not in seen.refused:
                newest[head.log] = head
        return list(newest.values())

    def _after(self, record: FeedRecord, seen: Sightings, tx: Tx) -> FeedRecord:
        now = tx.now
        record = replace(record, refusals=self._refusals(record, seen, tx))
        record = replace(record, lines=record.lines + seen.lines, unused=record.unused + seen.unused)
        if seen.heads:
            record = replace(record, heard_at=max(record.heard_at or 0, min(seen.newest or now, now)))
        if (signer := seen.last_signer) and seen.keys_held:
            record = replace(record, other_key=None if signer == seen.keys_held.key else str(signer))
        return record

    def _refusals(self, record: FeedRecord, seen: Sightings, tx: Tx) -> dict[str, Refusal]:
        """Those that take back its witness's word: of a whole log, or of the last head that it signed."""
        standing = dict(record.refusals)
        last = {*self._newest(seen), *(each.head for each in seen.furthest.values())}

        def held(log: LogId) -> Head | None:
            return view.head if (view := tx.views.get(self._feed.asker, log)) else None

        def is_ended(log: LogId, refusal: Refusal) -> bool:
            return seen.ends(log, refusal, head.size if (head := held(log)) else 0, tx.now)

        for log in seen.furthest:
            if _name(log) in standing and is_ended(log, standing[_name(log)]):
                del standing[_name(log)]
        for head, refusal in seen.refusals.items():
            takes_back = refusal.diverged or head in last or head == held(head.log)
            if takes_back and not is_ended(head.log, refusal):
                standing[_name(head.log)] = refusal.joined(standing.get(_name(head.log), refusal))
        # Dated no later than now, so that a wrong clock does not make one stand for good.
        return {
            name: each._replace(moment=(min(each.moment[0], tx.now + SKEW), each.moment[1]))
            for name, each in standing.items()
        }

    def _save(self, record: FeedRecord, tx: Tx) -> None:
        stored = roster.feed_record(tx, self._feed)
        record = replace(record, trouble=stored.trouble, evidence_page=stored.evidence_page)
        roster.keep_feed_record(tx, self._feed, record)

    def _report(self, record: FeedRecord, reading: Reading, behind: bool, tx: Tx) -> None:
        ctx, section = self._ctx, self._feed.section
        old = roster.feed_record(tx, self._feed)
        held_back = replace(record, cursor=old.cursor, lines=old.lines, unused=old.unused, pins=old.pins)
        self._save(held_back if behind else record, tx)

        # Lines of its past say nothing of how its witness stands now.
        present = (self._end.record if self._end else FeedRecord()) if record.catching_up else record
        known = not record.catching_up or present.heard_at is not None
        silence, quiet = reading.problem, (tx.now - (record.heard_at or 0)) / 1000
        if known and not silence and record.heard_at is None:
            lines = counted(record.lines, "line")
            silence = f"it has {lines}, and none holds a head that a pinned registry key signed"
        elif known and not silence and quiet > section.max_silence:
            silence = f"its newest line is {span(quiet)} old"
        details, keys = {Kind.PEER_SILENT: silence}, self._feed.lineage(tx)
        if known:
            details[Kind.PEER_KEY_CHANGED] = (
                present.other_key
                and f"it is now signed by {present.other_key}, but we pin {keys and keys.key}"
            )
        # A rewrite is over at once, so its incident is held open long enough for the alert to leave.
        held = max(ctx.config.node.patience, 2 * ctx.config.node.outage_grace) * 1000
        if reading.rewritten or tx.now - (record.rewritten_at or 0) > held:
            details[Kind.FEED_REWRITTEN] = reading.rewritten
        refusals = {name: f"it refuses the heads of {name}" for name in present.refusals}
        unproved = (text for name, text in refusals.items() if not _has_evidence(tx, name))
        if refusals or not record.catching_up:
            details[Kind.FEED_REFUSES] = next(
                (f"{text}, and shows no evidence that holds" for text in unproved), None
            )
        liveness.report_feed(ctx, tx, self._feed, details, next(iter(refusals.values()), None))


def _name(log: LogId) -> str:
    return f"{log.origin} {log.name}"


def _has_evidence(tx: Tx, name: str) -> bool:
    """Whether an incident of ours, open or resolved, explains why a witness refuses that log."""
    return any(_name(each.log) == name and not each.former_key for each in tx.incidents.diverged())
