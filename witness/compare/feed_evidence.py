"""Taking in the evidence that a witness publishes beside its feed, in a worker of its own."""

import asyncio
from contextlib import suppress
from functools import partial
from hashlib import sha256

from msgspec.structs import replace

from gossip import roster
from gossip.roster import Feed
from witness.compare import received_evidence
from witness.core.errors import Invalid, Outage
from witness.core.jsontext import dumps
from witness.evidence.file import open_evidence
from witness.evidence.published import MAX_PAGES, fetch_pages
from witness.runtime.context import Context
from witness.store.store import Tx

_INTERVAL = 3600.0  # beside a feed that refuses nothing
_WAIT = 10.0  # for the evidence behind a refusal, before the refusal is reported without it


class FeedEvidence:
    """From the place that follows from the feed's URL, under our own pins."""

    def __init__(self, ctx: Context, feed: Feed) -> None:
        self._ctx = ctx
        self._feed = feed
        self._worker = f"evidence {feed.name}"
        self._next_look = 0.0
        self._taken: dict[int, bytes] = {}  # the digest of each page, as we last took it in

    def look_if_due(self) -> None:
        if self._ctx.clock.monotonic() >= self._next_look and self._worker not in self._ctx.workers.busy:
            self._ctx.workers.start(self._worker, self._look, side=True)

    async def look_now(self) -> None:
        workers = self._ctx.workers
        workers.start(self._worker, self._look, side=True)
        await workers.wait({self._worker}, _WAIT)

    async def _look(self) -> None:
        """The first page has the newest incident. After it, a look that was cut short goes on."""
        ctx, url = self._ctx, self._feed.section.url
        done = await ctx.store.read(lambda tx: roster.feed_record(tx, self._feed).evidence_page)
        numbers, kept = [1, *range(max(done, 1) + 1, MAX_PAGES + 1)], done
        with suppress(Outage):
            coming = iter(numbers)
            async for pieces in fetch_pages(ctx.http, url, numbers):
                await self._take_page(number := next(coming), pieces)
                if number > 1:
                    await ctx.store.write(partial(self._keep_place, kept := number))
            if kept:
                await ctx.store.write(partial(self._keep_place, 0))
            if not done:  # otherwise new evidence may have moved a piece into a page that was skipped
                self._next_look = ctx.clock.monotonic() + _INTERVAL

    async def _take_page(self, number: int, pieces: list[object]) -> None:
        digest = sha256(self._ctx.pins.fingerprint().encode() + dumps(pieces)).digest()
        for piece in () if digest == self._taken.get(number) else pieces:
            await self._take_piece(piece)
        self._taken[number] = digest

    async def _take_piece(self, piece: object) -> None:
        ctx = self._ctx
        try:
            evidence = open_evidence(piece, ctx.pins.with_former_keys())
        except Invalid:
            await asyncio.sleep(0)
        else:
            await ctx.store.write(lambda tx: received_evidence.take(ctx, tx, evidence, self._feed.asker))

    def _keep_place(self, page: int, tx: Tx) -> None:
        record = replace(roster.feed_record(tx, self._feed), evidence_page=page)
        roster.keep_feed_record(tx, self._feed, record)
