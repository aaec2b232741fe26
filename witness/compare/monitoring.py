"""Reading another C2SP witness's monitoring route as a feed: the checkpoints that it last cosigned.

Only the log's signature is believed, and whatever is wrong with the answer is the feed's fault.
"""

from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from gossip import lineage, roster
from witness.c2sp.checkpoint import origin_hash
from witness.c2sp.fields import read_utf8
from witness.c2sp.keys import KeyType, VerifierKey
from witness.c2sp.note import MAX_NOTE, SignedNote
from witness.compare import liveness, questions, rotations
from witness.core.ed25519 import PublicKey
from witness.core.errors import BadSignature, Invalid, Outage
from witness.core.findings import Kind
from witness.core.head import Head
from witness.runtime.context import Context
from witness.runtime.jobs import Job, Stage
from witness.store.store import Tx
from witness.system.http import Request
from witness.system.pace import Pace

EVERY_LOG = "{origin_hash}"
MAX_REQUESTS = 100  # of one reading; the next goes on with the following logs
_NOT_COSIGNED = "its checkpoint lacks a valid cosignature of the key that we pin"


def jobs(ctx: Context) -> list[Job]:
    interval = ctx.config.gossip.interval
    return [
        Job(
            f"feed {feed.name}",
            Stage.FEEDS,
            feed.section.poll or interval,
            Monitor(ctx, feed).read,
            side=True,
        )
        for feed in roster.feeds(ctx.config)
        if feed.section.is_monitoring_route
    ]


@dataclass
class _Reading:
    key: PublicKey | None  # in force, where the pinned one can be rotated
    asked: int = 0
    whole: bool = True  # it asked about every log
    heads: list[Head] = field(default_factory=list)
    not_cosigned: list[Head] = field(default_factory=list)  # by the key that we pin for the feed
    problem: str | None = None


class Monitor:
    def __init__(self, ctx: Context, feed: roster.Feed) -> None:
        self._ctx = ctx
        self._feed = feed
        self._pace = Pace(ctx.clock)

    async def read(self) -> None:
        ctx, feed = self._ctx, self._feed
        keys = await ctx.store.read(feed.lineage)
        reading = await self._read_all(keys.key if keys else None)
        if keys and reading.not_cosigned:
            offered = await lineage.of_node(ctx.http, feed.section.url.rsplit("/", 2)[0])
            if (key := (await rotations.follow(ctx, feed.name, keys.key, offered)).key) != keys.key:
                reading = await self._read_all(key)
        await ctx.store.write(partial(self._report, reading))

    async def _read_all(self, key: PublicKey | None) -> _Reading:
        ctx, reading = self._ctx, _Reading(key)
        urls, reading.whole = await ctx.store.read(self._urls)
        until = ctx.clock.monotonic() + ctx.workers.budget / 4  # leaves time for a request that hangs
        try:
            for url in urls:
                if ctx.clock.monotonic() > until:
                    reading.whole = False
                    break
                await self._read_one(url, reading)
                reading.asked += 1
        except Outage as outage:
            reading.problem = str(outage)
            reading.asked += 1  # so that one log that always fails does not hide those after it
        await questions.hear(ctx, reading.heads, self._feed.asker, newest=True)
        await questions.hear(ctx, reading.not_cosigned, self._feed.asker)
        return reading

    def _urls(self, tx: Tx) -> tuple[list[str], bool]:
        pins, url = self._ctx.pins, self._feed.section.url
        if EVERY_LOG not in url:
            return [url], True
        noted = [pins.note_origin(state.head.log) for name in pins.registries for state in tx.logs.of(name)]
        origins = [*pins.logs.origins(), *filter(None, noted)]
        start = roster.feed_record(tx, self._feed).lines % max(1, len(origins))
        turn = (origins[start:] + origins[:start])[:MAX_REQUESTS]
        return [url.replace(EVERY_LOG, origin_hash(origin)) for origin in turn], len(turn) == len(origins)

    async def _read_one(self, url: str, reading: _Reading) -> None:
        await self._pace.turn()
        answer = await self._ctx.http.fetch(Request(url), MAX_NOTE)
        self._pace.heed(answer)
        if answer.status == 404:  # it has never cosigned that log
            return
        if answer.status != 200:
            raise Outage(f"it answered HTTP {answer.status}")
        try:
            note = SignedNote.parse(read_utf8(answer.body, "it"))
            head = self._ctx.pins.open_note(note)
        except Invalid as error:
            reading.problem = f"it serves no checkpoint that we can use: {error}"
        else:
            (reading.heads if self._is_cosigned(note, reading.key) else reading.not_cosigned).append(head)

    def _is_cosigned(self, note: SignedNote, key: PublicKey | None) -> bool:
        vkey = self._feed.section.vkey
        if key:
            names = {vkey.key.name} if vkey else {line.name for line in note.signatures}
            keys = [VerifierKey.of(name, KeyType.ED25519_COSIGNATURE, key.raw) for name in names]
        elif vkey:
            keys = [vkey.key]
        else:
            return True
        try:
            return bool(note.verify(keys))
        except BadSignature:
            return False

    def _report(self, reading: _Reading, tx: Tx) -> None:
        ctx, feed, used = self._ctx, self._feed, len(reading.heads)
        record = roster.feed_record(tx, feed)
        record = replace(
            record,
            lines=record.lines + reading.asked,
            unused=record.unused + reading.asked - used,
            heard_at=tx.now if used else record.heard_at,
        )
        roster.keep_feed_record(tx, feed, record)
        lately = not reading.whole and tx.now - (record.heard_at or 0) < feed.section.max_silence * 1000
        silence = reading.problem
        if not (silence or used or reading.not_cosigned or lately):
            silence = "it has no checkpoint of any log that we asked about (HTTP 404)"
        rekeyed = _NOT_COSIGNED if reading.not_cosigned else None
        liveness.report_feed(ctx, tx, feed, {Kind.PEER_SILENT: silence, Kind.PEER_KEY_CHANGED: rekeyed})
