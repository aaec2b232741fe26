"""The one way out for a signature, whether to a file, a caller, a peer, a subscriber or a registry.

`Releaser.release` asks the fence, brings the journal level with the store, and gives a `Released`, which
alone hands out signatures: those that the journal covers, and that still verify.
"""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from witness.core.custody import ChainMark, Custody, Position
from witness.core.ed25519 import PublicKey
from witness.core.errors import LocalError
from witness.f916.lines import line_hash
from witness.keys import Identity
from witness.signer import keys, merge
from witness.signer.fence import Setup, writes_records
from witness.signer.journal import End, Journal
from witness.signer.journalfile import JournalFile
from witness.signer.signedlines import damaged
from witness.store.lines import HELD, Day, Line
from witness.store.store import Store, Tx
from witness.system.blocking import Blocking
from witness.system.clock import day_of
from witness.system.files import cause

_RESTORED = "The database has been restored, or has failed over to a standby that may have been behind"


def custody_of(tx: Tx) -> Custody:
    """With what PostgreSQL can tell at any moment. The next start records it."""
    custody = tx.custody.get()
    return replace(custody, stopped=_RESTORED) if custody.is_original and tx.db.is_copy() else custody


@dataclass(frozen=True, slots=True)
class Unreleased:
    """A cosignature on its way out."""

    _text: str = field(repr=False)
    position: Position


class Damaged(LocalError):
    def __init__(self, origin: str, day: str) -> None:
        super().__init__(f"the store's lines of {origin} of {day} are damaged. Run `witness doctor`.")


@dataclass(frozen=True, slots=True)
class Released:
    position: Position
    is_level: bool  # the journal has all that the store had, so the other files may be written
    trouble: str | None  # why not, unless that is the fence
    _keys: Collection[PublicKey]
    _damage: set[tuple[str, str]]  # the origins and days that need repair

    def covers(self, position: Position) -> bool:
        return position.run == self.position.run and position.batch <= self.position.batch

    def text(self, unreleased: Unreleased) -> str | None:
        return unreleased._text if self.covers(unreleased.position) else None

    def lines(self, tx: Tx, origin: str, seq: int, limit: int) -> list[Line]:
        """In order, from after `seq`. They end before a damaged one, until that is repaired."""
        lines = tx.lines.after(origin, seq, limit, self.position.batch)
        bad = self._damaged(lines)
        return lines[: lines.index(bad[0])] if bad else lines

    def latest(self, tx: Tx, after: int = 0, limit: int = 2**31) -> list[tuple[int, Line]]:
        """Our furthest lines by revision, up to the first that must wait."""
        found = []
        for rev, batch, line in tx.latest_lines.ours(after, limit):
            if batch > self.position.batch:
                break
            found += [] if self._damaged([line]) else [(rev, line)]
        return found

    def days(self, tx: Tx, origin: str) -> list[Day]:
        return tx.lines.days_up_to(origin, self.position.batch)

    def day(self, tx: Tx, origin: str, day: Day) -> bytes:
        """The content of its file. SQLite notices neither a flipped bit nor a page that the disk dropped."""
        lines = tx.lines.of_day(origin, day.day, self.position.batch)
        if self._damaged(lines) or not len(lines) == len({line.seq for line in lines}) == day.lines:
            self._damage.add((origin, day.day))
            raise Damaged(origin, day.day)
        return b"".join(line.text + b"\n" for line in lines)

    def _damaged(self, lines: list[Line]) -> list[Line]:
        bad = damaged(lines, self._keys)
        self._damage.update((line.log.origin, day_of(line.at)) for line in bad)
        return bad


@dataclass(frozen=True, slots=True)
class Proposal:
    """What is held back, for the publishers that come first. Once they have it, it is a record like any."""

    journal: Journal
    content: bytes  # of the journal's file
    days: dict[str, list[Day]]  # of each origin with held lines, as they will be
    files: dict[tuple[str, str], bytes]  # by origin and day: each day file that changes


class Releaser:
    def __init__(
        self, store: Store, identity: Identity, setup: Setup, file: JournalFile, blocking: Blocking
    ) -> None:
        self._store = store
        self._identity = identity
        self._setup = setup
        self._file = file
        self._blocking = blocking
        self.damage: set[tuple[str, str]] = set()
        self.released = Released(Position("", 0), False, None, identity.public_keys, self.damage)
        # Where the store and the journal stood when they last said the same.
        self._level_at: tuple[Position, End | None] | None = None
        self._turn = asyncio.Lock()
        self._next: asyncio.Task[None] | None = None  # not begun, so it will see all that is committed now

    async def release(self, position: Position | None = None) -> Released:
        """All that has been committed and may leave; or at least up to that position, if it may."""
        if position is None or not self.released.covers(position):
            if self._next is None:  # callers who come together share one write
                self._next = asyncio.create_task(self._level_in_turn())
                self._next.add_done_callback(lambda task: task.cancelled() or task.exception())
            await asyncio.shield(self._next)
        return self.released

    def journal_with(self, tx: Tx) -> None:
        """Append this transaction's batch as part of its commit, which spares `release` a turn and a read."""
        tx.sequel = tx.sequel or partial(self._append_committed, tx)

    def _append_committed(self, tx: Tx) -> None:
        """Wherever this does nothing, or fails, `release` does the work and says why."""
        custody, file = custody_of(tx), self._file
        with suppress(OSError, LocalError), file.lock_now():
            follows = file.end and file.end.position == (custody.run, custody.batch - 1)
            if custody.is_original and follows and not file.has_changed:
                self._append(custody, Journal.of(custody, tx.marks.moved, tx.chains.moved), tx.now)
                self._settle(custody, True)

    def note_journaled(self, tx: Tx) -> None:
        custody = tx.custody.get()
        if custody.run == self.released.position.run and custody.journaled < self.released.position.batch:
            tx.custody.set(replace(custody, journaled=self.released.position.batch))

    async def idle(self) -> None:
        if self._next:
            await asyncio.wait([self._next])
        async with self._turn:
            pass

    async def _level_in_turn(self) -> None:
        async with self._turn:
            self._next = None
            try:
                async with self._file.lock():
                    await self._level()
            except OSError as error:
                self.released = replace(self.released, is_level=False, trouble=cause(error))

    def _settle(self, custody: Custody, is_level: bool, trouble: str | None = None) -> None:
        known = self.released.position.batch if self.released.position.run == custody.run else 0
        batch = custody.batch if is_level else max(custody.journaled, min(known, custody.batch))
        self.released = Released(
            Position(custody.run, batch), is_level, trouble, self._identity.public_keys, self.damage
        )

    async def _level(self) -> None:
        file = self._file
        if file.has_changed:
            ours = keys.counting(self._identity, await self._store.read(custody_of))
            self._level_at = None
            await self._blocking(partial(file.scan, ours))
        custody, news, now = await self._store.read(self._news)
        if not writes_records(custody, self._setup):
            if custody.stopped:
                with suppress(OSError):  # neither record is complete, so no loss or restore may end the stop
                    await self._blocking(file.unmark)
            return self._settle(custody, False)
        if news:
            await self._blocking(partial(self._append, custody, news, now))
        elif file.end and file.end.position == custody.position:
            if custody.is_original and self._level_at != (
                custody.position,
                file.end,
            ):  # a marker may be behind
                await self._blocking(partial(file.mark, custody.position))
        elif self._level_at != (custody.position, file.end):
            if not (rewritten := await self._rewrite()):
                return self._settle(custody, False, f"{file.path} holds what the store lacks")
            custody = rewritten
        self._level_at = custody.position, file.end
        return self._settle(custody, True)

    def _news(self, tx: Tx) -> tuple[Custody, Journal | None, int]:
        """What the journal lacks, where it is an earlier state of this very run."""
        custody, end = custody_of(tx), self._file.end
        if not (end and end.position.run == custody.run and end.position.batch < custody.batch):
            return custody, None, tx.now
        batch = end.position.batch
        return custody, Journal.of(custody, tx.marks.after(batch), tx.chains.after(batch)), tx.now

    def _append(self, custody: Custody, news: Journal, now: int) -> None:
        file, identity = self._file, self._identity
        file.extend(news, keys.counting(identity, custody), keys.for_records(identity, custody, now))
        if custody.is_original:
            file.mark(custody.position)

    async def _rewrite(self) -> Custody | None:
        """Compare it whole. None: it has news for recovery, and stays as it is until that has read it."""
        file, identity = self._file, self._identity
        ours = keys.counting(identity, await self._store.read(custody_of))
        scan, _ = await self._blocking(partial(file.scan, ours))
        found = await self._blocking(scan.read)

        def compare(tx: Tx) -> tuple[Custody, Journal, bool, int] | None:
            custody = custody_of(tx)
            if not writes_records(custody, self._setup) or (found and merge.has_news(tx, identity, found)):
                return None
            whole = Journal.of(custody, tx.marks.after(-1), tx.chains.after(-1))
            same = found and _says(found) == _says(whole) and not tx.is_outdated(found.position.batch)
            return custody, whole, bool(same) and not custody.pending, tx.now  # a push is known by its run

        if not (compared := await self._store.read(compare)):
            return None
        custody, whole, same, now = compared

        def write() -> None:
            # A runner that has signed nothing changes no file. On PostgreSQL, only its run shows whose it is.
            if file.store_marker and scan.end and not scan.torn and same:
                file.keep(scan.end)
            else:
                if custody.is_original:
                    file.announce(custody.run)
                file.replace(whole, keys.for_records(identity, custody, now))
            if custody.is_original:
                file.mark(custody.position)

        await self._blocking(write)
        return custody

    async def propose(self) -> Proposal | None:
        """Call it once what the publishers hold has been taken in. None: there is nothing to propose."""
        if not await self._store.write(self._note_pending):
            return None
        async with self._turn, self._file.lock():
            await self._level()
            if not self.released.is_level or not (held := await self._store.read(self._held)):
                return None
            custody, news, proposal, now = held
            ours, signer = (
                keys.counting(self._identity, custody),
                keys.for_records(self._identity, custody, now),
            )
            content = await self._blocking(partial(self._file.next_content, news, ours, signer))
        return replace(proposal, content=content)

    def _note_pending(self, tx: Tx) -> bool:
        """A push can land although we never hear so. Both records must say that first."""
        if not writes_records(custody_of(tx), self._setup):
            return False
        if (pending := holds_back(tx)) != tx.custody.get().pending:
            tx.custody.batch()
            tx.custody.set(replace(tx.custody.get(), pending=pending))
        return pending

    def _held(self, tx: Tx) -> tuple[Custody, Journal, Proposal, int] | None:
        custody, marks = custody_of(tx), tx.marks.unmarked()
        held = {origin: lines for origin in tx.lines.origins() if (lines := tx.lines.held(origin))}
        if not (marks or held) or not writes_records(custody, self._setup):
            return None
        everything = replace(self.released, position=Position(custody.run, HELD))
        days = {origin: tx.lines.days(origin) for origin in held}
        files = {
            (origin, day.day): everything.day(tx, origin, day)
            for origin, lines in held.items()
            for day in days[origin]
            if day.last_seq >= lines[0].seq
        }
        # With what other processes have committed since the journal was brought level.
        level = self.released.position.batch
        chains = [
            ChainMark(origin, lines[-1].seq, line_hash(lines[-1].text)) for origin, lines in held.items()
        ]
        reach = max(custody.reach, self._setup.reach) if held else custody.reach
        after = replace(custody, batch=custody.batch + 1, reach=reach, pending=False)
        news = Journal.of(after, [*tx.marks.after(level), *marks], [*tx.chains.after(level), *chains])
        return custody, news, Proposal(news, b"", days, files), tx.now


def holds_back(tx: Tx) -> bool:
    return any(map(tx.lines.held, tx.lines.origins())) or bool(tx.marks.unmarked())


def _says(journal: Journal) -> tuple[object, ...]:
    return journal.terms, set(journal.claims)
