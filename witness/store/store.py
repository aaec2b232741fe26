"""Transactions, with many callers' writes in one durable commit, and no waiting on the event loop.

Invariants:
- `write` gives its result only after the commit. So a signature made inside it cannot leave early.
- Writers take turns, across processes too, and nothing is cached: a failed commit that landed after all
  is simply what the next transaction reads.
- Work may be run again after a rollback, so it changes nothing but the transaction. Other effects go
  through `Tx.after_commit`.
"""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Self, TypeVar

from witness.store.custody import CustodyRow
from witness.store.driver import Connection
from witness.store.explanations import Explanations
from witness.store.heads import Heads
from witness.store.incidents import Incidents
from witness.store.lines import LatestLines, Lines
from witness.store.logs import Logs
from witness.store.marks import Chains, Marks
from witness.store.outbox import Outbox
from witness.store.questions import Questions
from witness.store.receipts import Receipts
from witness.store.table import Revisions
from witness.store.values import Values
from witness.store.views import Views
from witness.store.watches import Floods, Matches, Scans
from witness.store.watermark import Seen, Watermark
from witness.system.clock import Clock

T = TypeVar("T")

Effect = Callable[[], object]

_MAX_BATCH = 256
_OUTDATED = "outdated-before"


class Tx:
    def __init__(self, db: Connection, now: int) -> None:
        self.db = db
        self.now = now
        self.revisions = Revisions(db, now)
        self.effects: list[Effect] = []
        self.sequel: Effect | None = (
            None  # run right after the commit, on its thread, before any result is given
        )
        shared = (db, self.revisions, now)
        self.logs = Logs(*shared)
        self.heads = Heads(*shared)
        self.questions = Questions(*shared)
        self.views = Views(*shared)
        self.lines = Lines(*shared)
        self.latest_lines = LatestLines(*shared)
        self.custody = CustodyRow(*shared)
        self.marks = Marks(*shared)
        self.chains = Chains(*shared)
        self.incidents = Incidents(*shared)
        self.explanations = Explanations(*shared)
        self.outbox = Outbox(*shared)
        self.receipts = Receipts(*shared)
        self.values = Values(*shared)
        self.scans = Scans(*shared)
        self.matches = Matches(*shared)
        self.floods = Floods(*shared)

    def after_commit(self, effect: Effect) -> None:
        """Run this on the event loop once the transaction is durable."""
        self.effects.append(effect)

    def outdate_copies(self) -> None:
        """For a decision or for evidence. They move no mark, yet a journal from before them must be seen to be old."""
        self.values.set(_OUTDATED, self.custody.batch())

    def is_outdated(self, batch: int) -> bool:
        return bool(batch < self.values.get(_OUTDATED, 0))


Work = Callable[[Tx], Any]
_Waiting = tuple[Work, bool, asyncio.Future[Any]]  # with whether it is brief


class Store:
    """With no `reader`, all work runs on the caller's thread, in order: for tests and the simulation."""

    def __init__(self, clock: Clock, writer: Connection, reader: Connection | None = None) -> None:
        self._clock = clock
        self._writer = writer
        self._reader = reader
        self._write_thread = ThreadPoolExecutor(1, "store-write")
        self._read_thread = ThreadPoolExecutor(1, "store-read")
        self._waiting: list[_Waiting] = []
        self._draining: asyncio.Task[None] | None = None
        self._watermark = Watermark()

    async def read(self, work: Callable[[Tx], T]) -> T:
        if self._reader is None:
            return self._snapshot(self._writer, work)
        return await asyncio.wrap_future(self._read_thread.submit(self._snapshot, self._reader, work))

    async def write(self, work: Callable[[Tx], T], *, brief: bool = False) -> T:
        """`brief` work waits for nothing and touches a few rows, so with SQLite it runs on the event loop."""
        result: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._waiting.append((work, brief, result))
        if self._reader is None:
            await self._drain()
        elif self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        return await result

    async def give_way(self, seconds: float) -> None:
        """Wait until nothing is being written, but no longer than this."""
        if self._draining and not self._draining.done():
            await asyncio.wait([self._draining], timeout=seconds)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        if self._draining:
            await self._draining
        for thread, db in ((self._read_thread, self._reader), (self._write_thread, self._writer)):
            thread.shutdown()
            if db:
                db.close()

    async def _drain(self) -> None:
        while batch := self._waiting[:_MAX_BATCH]:
            del self._waiting[:_MAX_BATCH]
            await self._settle(batch)

    async def _settle(self, batch: list[_Waiting]) -> None:
        works = [work for work, _, _ in batch]
        try:
            if self._reader is None:
                values, effects = self._commit(works)
            elif all(brief for _, brief, _ in batch) and (tx := self._begin_at_once()):
                # On a thread, each statement would win the interpreter's lock back from the event loop.
                values = self._run(tx, works)
                effects = await self._on_thread(self._end, tx)
            else:
                values, effects = await self._on_thread(self._commit, works)
        except _WorkFailed as failure:  # one caller's error is its own; the others are run again
            _, _, result = batch.pop(failure.index)
            if not result.done():
                result.set_exception(failure.error)
            self._waiting[:0] = batch
        except Exception as error:
            for _, _, result in batch:
                if not result.done():
                    result.set_exception(error)
        else:
            for (_, _, result), value in zip(batch, values, strict=True):
                if not result.done():
                    result.set_result(value)
            for effect in effects:
                effect()

    def _on_thread(self, step: Callable[..., T], *arguments: object) -> asyncio.Future[T]:
        return asyncio.wrap_future(self._write_thread.submit(step, *arguments))

    def _commit(self, works: list[Work]) -> tuple[list[Any], list[Effect]]:
        tx = self._begin()
        return self._run(tx, works), self._end(tx)

    def _begin(self) -> Tx:
        with self._rolling_back():
            self._writer.begin(write=True)
            return self._begun(self._writer, self._watermark.seen)

    def _begin_at_once(self) -> Tx | None:
        with self._rolling_back():
            begun = self._writer.begin_at_once()
            return self._begun(self._writer, self._watermark.seen) if begun else None

    def _run(self, tx: Tx, works: list[Work]) -> list[Any]:
        values: list[Any] = []
        with self._rolling_back():
            try:
                for work in works:
                    values.append(work(tx))
            except Exception as error:
                raise _WorkFailed(len(values), error) from error
        return values

    def _end(self, tx: Tx) -> list[Effect]:
        with self._rolling_back():
            tx.revisions.save()
            self._writer.commit()
        self._watermark.committed(self._writer, tx.revisions.current)
        if tx.sequel:
            tx.sequel()
        return tx.effects

    @contextmanager
    def _rolling_back(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self._writer.rollback()
            raise

    def _snapshot(self, db: Connection, work: Callable[[Tx], T]) -> T:
        try:
            seen = self._watermark.seen
            db.begin(write=False)
            return work(self._begun(db, seen))
        finally:
            db.rollback()

    def _begun(self, db: Connection, seen: Seen) -> Tx:
        """Reads are refused too, or the published files would be rewritten from the older store."""
        tx = Tx(db, self._clock.now())
        self._watermark.check(db, tx.revisions.current, seen)
        return tx


class _WorkFailed(Exception):
    def __init__(self, index: int, error: Exception) -> None:
        self.index = index
        self.error = error
