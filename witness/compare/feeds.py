"""Following a feed: comparing its heads like a peer's, and reporting what is wrong with the feed itself."""

from functools import partial

import msgspec
from msgspec.structs import replace

from gossip import roster
from gossip.feeds import MAX_HEADS, Reading, read_feed
from gossip.roster import Feed, FeedRecord
from gossip.sightings import Sightings
from witness import incidents
from witness.compare import questions
from witness.core.findings import Kind
from witness.core.head import Head, LogId
from witness.evidence.pins import Pins
from witness.runtime.context import Context
from witness.runtime.jobs import Job, Stage
from witness.store.store import Tx
from witness.system.clock import span

_BATCH = 64
_ROOM = 64  # open questions from a feed's past: each may cost us and every peer a request


def jobs(ctx: Context) -> list[Job]:
    found = []
    for feed in roster.feeds(ctx.config):
        if feed.section.is_monitoring_route:
            continue
        follower, interval = Follower(ctx, feed), feed.section.poll or ctx.config.gossip.interval
        found.append(Job(f"feed {feed.name}", Stage.FEEDS, interval, follower.read))
        found.append(Job(f"backlog {feed.name}", Stage.COMPARE, interval, follower.catch_up))
    return found


class Follower:
    """The stored cursor passes a head only once that is placed. Until then the head waits in memory."""

    def __init__(self, ctx: Context, feed: Feed) -> None:
        self._ctx = ctx
        self._feed = feed
        self._backlog: dict[Head, None] = {}
        self._ahead: FeedRecord | None = None  # what to store once the backlog is gone

    async def read(self) -> None:
        ctx, section = self._ctx, self._feed.section
        while len(self._backlog) < MAX_HEADS:
            record = self._ahead or await ctx.store.read(partial(roster.feed_record, feed=self._feed))
            if record.pins != (pins := Pins(ctx.pins.registries.values()).fingerprint()):
                record = FeedRecord(heard_at=record.heard_at, rewritten_at=record.rewritten_at, pins=pins)
            seen = Sightings(ctx.pins, section.key)
            reading = await read_feed(ctx.http, section.url, record.cursor, seen, ctx.clock.now())
            if newest := self._newest(seen):
                await questions.hear(ctx, newest, self._feed.asker, newest=True)
            waiting = await self._place([head for head in seen.heads if head not in newest])
            self._backlog |= dict.fromkeys(waiting)
            self._ahead = record = self._after(record, reading, seen)
            await ctx.store.write(partial(self._report, record, reading, bool(self._backlog)))
            self._ahead = record if self._backlog else None
            if not reading.more or reading.rewritten:
                return

    async def catch_up(self) -> None:
        """Try the waiting heads again. Once the mirror has caught up, it settles them all."""
        if heads := list(self._backlog):
            for head in set(heads) - set(await self._place(heads)):
                del self._backlog[head]
            if not self._backlog and (record := self._ahead):
                await self._ctx.store.write(partial(self._save, record))

    def _newest(self, seen: Sightings) -> list[Head]:
        """Of each log, the largest head that the feed's witness stands behind."""
        newest: dict[LogId, Head] = {}
        for head, countersigned in sorted(seen.heads.items(), key=lambda item: item[0].size):
            if countersigned if self._feed.section.key else head not in seen.refused:
                newest[head.log] = head
        return list(newest.values())

    async def _place(self, heads: list[Head]) -> list[Head]:
        """Gives those for which there is no room. The latest go first, since a fork shows in them."""
        heads, waiting = heads[::-1], list[Head]()
        for start in range(0, len(heads), _BATCH):
            batch = heads[start : start + _BATCH]
            standings = await questions.hear(self._ctx, batch, self._feed.asker, room=_ROOM)
            waiting += [head for head, standing in zip(batch, standings, strict=True) if standing is None]
        return waiting[::-1]

    def _after(self, record: FeedRecord, reading: Reading, seen: Sightings) -> FeedRecord:
        now = self._ctx.clock.now()
        record = replace(
            record, cursor=reading.cursor, lines=record.lines + seen.lines, unused=record.unused + seen.unused
        )
        if seen.heads:
            record = replace(record, heard_at=max(record.heard_at or 0, min(seen.newest or now, now)))
        if signer := seen.last_signer:
            record = replace(record, other_key=None if signer == self._feed.section.key else str(signer))
        return replace(record, rewritten_at=now) if reading.rewritten else record

    def _save(self, record: FeedRecord, tx: Tx) -> None:
        tx.values.set(roster.FEED + self._feed.id, msgspec.to_builtins(record), public=True)

    def _report(self, record: FeedRecord, reading: Reading, behind: bool, tx: Tx) -> None:
        ctx, name, section = self._ctx, self._feed.name, self._feed.section
        old = roster.feed_record(tx, self._feed)
        held_back = replace(record, cursor=old.cursor, lines=old.lines, unused=old.unused, pins=old.pins)
        self._save(held_back if behind else record, tx)

        silence = reading.problem
        if not silence and record.heard_at is None:
            silence = f"none of its {record.lines:,} lines holds a head that a pinned registry key signed"
        elif not silence and (quiet := (tx.now - (record.heard_at or 0)) / 1000) > section.max_silence:
            silence = None if reading.more else f"its newest line is {span(quiet)} old"
        rekeyed = record.other_key and f"it is now signed by {record.other_key}, but we pin {section.key}"
        details = {Kind.PEER_SILENT: silence, Kind.PEER_KEY_CHANGED: rekeyed}
        # A rewrite is over at once, so its incident is held open long enough for the alert to leave.
        held = max(ctx.config.node.patience, 2 * ctx.config.node.outage_grace) * 1000
        if reading.rewritten or tx.now - (record.rewritten_at or 0) > held:
            details[Kind.FEED_REWRITTEN] = reading.rewritten
        for kind, detail in details.items():
            incidents.report(ctx, tx, kind, detail, subject=name)
