"""Following a feed: comparing its heads like a peer's, and reporting what is wrong with the feed itself."""

import asyncio
from contextlib import suppress
from functools import partial
from hashlib import sha256

import msgspec
from msgspec.structs import replace

from gossip import lineage, roster
from gossip.feeds import MAX_HEADS, Reading, read_feed
from gossip.lineage import SKEW, Lineage
from gossip.roster import Feed, FeedRecord
from gossip.sightings import Refusal, Sightings
from witness.compare import liveness, questions, received_evidence, rotations
from witness.core.ed25519 import PublicKey
from witness.core.errors import Invalid, Outage
from witness.core.findings import Kind
from witness.core.head import Head, LogId
from witness.core.jsontext import dumps
from witness.evidence.file import open_evidence
from witness.evidence.pins import Pins
from witness.evidence.published import fetch_pages
from witness.runtime.context import Context
from witness.runtime.jobs import Job, Stage
from witness.store.store import Tx
from witness.system.clock import span

_BATCH = 64
_ROOM = 64  # open questions from a feed's past: each may cost us and every peer a request
_LOOK_FOR_EVIDENCE = 3600.0  # that often beside a feed that refuses nothing, and otherwise at each reading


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
        self._next_look = 0.0
        self._pages: set[bytes] = set()  # the digests of the evidence that we last took in

    async def read(self) -> None:
        ctx, section = self._ctx, self._feed.section
        while len(self._backlog) < MAX_HEADS:
            record, keys = await ctx.store.read(self._start)
            seen = Sightings(ctx.pins, keys)
            reading = await read_feed(ctx.http, section.url, record.cursor, seen, ctx.clock.now())
            if keys and await self._has_rotated(keys, seen.last_signer or record.other_key):
                continue  # the same lines again, under its new key
            record = await ctx.store.read(partial(self._after, record, reading, seen))
            if record.refusals or (not reading.problem and ctx.clock.monotonic() >= self._next_look):
                with suppress(Outage):
                    await self._take_evidence()
            if newest := self._newest(seen):
                await questions.hear(ctx, newest, self._feed.asker, newest=True)
            waiting = await self._place([head for head in seen.heads if head not in newest])
            self._backlog |= dict.fromkeys(waiting)
            self._ahead = record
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

    async def _take_evidence(self) -> None:
        """From the place that follows from the feed's URL, under our own pins. Raises `Outage`."""
        ctx, taken = self._ctx, set()
        async for pieces in fetch_pages(ctx.http, self._feed.section.url):
            taken.add(digest := sha256(ctx.pins.fingerprint().encode() + dumps(pieces)).digest())
            for piece in () if digest in self._pages else pieces:
                await self._take_piece(piece)
        self._pages, self._next_look = taken, ctx.clock.monotonic() + _LOOK_FOR_EVIDENCE

    async def _take_piece(self, piece: object) -> None:
        ctx = self._ctx
        try:
            evidence = open_evidence(piece, ctx.pins.with_former_keys())
        except Invalid:
            await asyncio.sleep(0)
        else:
            await ctx.store.write(lambda tx: received_evidence.take(ctx, tx, evidence, self._feed.asker))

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

    def _after(self, record: FeedRecord, reading: Reading, seen: Sightings, tx: Tx) -> FeedRecord:
        now = tx.now
        record = replace(record, refusals=self._refusals(record, seen, tx))
        record = replace(
            record, cursor=reading.cursor, lines=record.lines + seen.lines, unused=record.unused + seen.unused
        )
        if seen.heads:
            record = replace(record, heard_at=max(record.heard_at or 0, min(seen.newest or now, now)))
        if (signer := seen.last_signer) and seen.keys_held:
            record = replace(record, other_key=None if signer == seen.keys_held.key else str(signer))
        return replace(record, rewritten_at=now) if reading.rewritten else record

    def _refusals(self, record: FeedRecord, seen: Sightings, tx: Tx) -> dict[str, Refusal]:
        """Those that take back its witness's word: of a whole log, or of the last head that it signed."""
        standing, last = dict(record.refusals), {head.log: head for head in self._newest(seen)}
        for head, refusal in seen.refusals.items():
            view, name = tx.views.get(self._feed.asker, head.log), _name(head.log)
            if refusal.diverged or head in (last.get(head.log), view and view.head):
                standing[name] = max(refusal, standing.get(name, refusal))
        for log, moment in seen.countersigned_at.items():
            if _name(log) in standing and moment > standing[_name(log)].moment:
                del standing[_name(log)]
        # Dated no later than now, so that a wrong clock does not make one stand for good.
        return {
            name: each._replace(moment=(min(each.moment[0], tx.now + SKEW), each.moment[1]))
            for name, each in standing.items()
        }

    def _save(self, record: FeedRecord, tx: Tx) -> None:
        record = replace(record, trouble=roster.feed_record(tx, self._feed).trouble)
        tx.values.set(roster.FEED + self._feed.id, msgspec.to_builtins(record), public=True)

    def _report(self, record: FeedRecord, reading: Reading, behind: bool, tx: Tx) -> None:
        ctx, section = self._ctx, self._feed.section
        old = roster.feed_record(tx, self._feed)
        held_back = replace(record, cursor=old.cursor, lines=old.lines, unused=old.unused, pins=old.pins)
        self._save(held_back if behind else record, tx)

        silence = reading.problem
        if not silence and record.heard_at is None:
            silence = f"none of its {record.lines:,} lines holds a head that a pinned registry key signed"
        elif not silence and (quiet := (tx.now - (record.heard_at or 0)) / 1000) > section.max_silence:
            silence = None if reading.more else f"its newest line is {span(quiet)} old"
        keys = self._feed.lineage(tx)
        rekeyed = (
            record.other_key and f"it is now signed by {record.other_key}, but we pin {keys and keys.key}"
        )
        details = {Kind.PEER_SILENT: silence, Kind.PEER_KEY_CHANGED: rekeyed}
        # A rewrite is over at once, so its incident is held open long enough for the alert to leave.
        held = max(ctx.config.node.patience, 2 * ctx.config.node.outage_grace) * 1000
        if reading.rewritten or tx.now - (record.rewritten_at or 0) > held:
            details[Kind.FEED_REWRITTEN] = reading.rewritten
        refusals = {name: f"it refuses the heads of {name}" for name in record.refusals}
        unproved = (text for name, text in refusals.items() if not _has_evidence(tx, name))
        details[Kind.FEED_REFUSES] = next(
            (f"{text}, and shows no evidence that holds" for text in unproved), None
        )
        liveness.report_feed(ctx, tx, self._feed, details, next(iter(refusals.values()), None))


def _name(log: LogId) -> str:
    return f"{log.origin} {log.name}"


def _has_evidence(tx: Tx, name: str) -> bool:
    """Whether an incident of ours, open or resolved, explains why a witness refuses that log."""
    return any(_name(each.log) == name and not each.former_key for each in tx.incidents.diverged())
