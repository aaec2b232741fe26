"""The journal in `public_dir`, and the markers of both records. The caller holds the lock."""

import os
from collections.abc import AsyncIterator, Collection
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
from pathlib import Path

from witness.config.schema import Config
from witness.core.custody import Position
from witness.core.ed25519 import PublicKey, Signer
from witness.signer import journal
from witness.signer.journal import End, Journal, Scan
from witness.signer.marker import Marker, Named, Pair
from witness.store.connect import shared_address
from witness.system.blocking import exclusive
from witness.system.files import Mark, locked, mark_of, sweep_drafts, write_atomic


class JournalFile:
    def __init__(self, config: Config, witness: str = "") -> None:
        """`witness` is the first key."""
        self._state_dir, self._folder = config.node.state_dir, config.node.public_dir
        self.path = self._folder / journal.FILE
        database = shared_address(config)
        store = database.digest if database else str(self._state_dir.resolve())
        self.marker = Marker(self._folder, Pair(witness, store))
        self.store_marker = (
            None if database else Marker(self._state_dir, Pair(witness, str(self._folder.resolve())))
        )
        self.end: End | None = None  # where it may be appended to, as of `seen`
        self.seen: Mark | None = None
        self.written: Mark | None = None  # by this process

    @asynccontextmanager
    async def lock(self) -> AsyncIterator[None]:
        """That of the folder too, if there is one yet: a copy of the store may be writing to the same."""
        async with (
            exclusive(self._state_dir / "journal.lock"),
            exclusive(self._folder, folder=True) if self._folder.is_dir() else nullcontext(),
        ):
            yield

    def lock_now(self) -> AbstractContextManager[None]:
        """For a journal that is there. Raises `OSError` where it would have to wait."""
        return locked(self._folder, wait=False, folder=True)

    @property
    def has_changed(self) -> bool:
        """Since this process last read or wrote it."""
        return self.seen is None or mark_of(self.path) != self.seen

    def content(self) -> bytes:
        try:
            return self.path.read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return b""

    def scan(self, keys: Collection[PublicKey]) -> tuple[Scan, bool]:
        """Also whether it is the very journal that a node last wrote here."""
        self.seen = mark_of(self.path)
        name = self.marker.read()  # first, since the record is never behind it
        found = journal.scan(self.content(), keys)
        self.end = found.end if found.end and not found.torn and name == named(found.end) else None
        return found, bool(found.end and name and name.vouches_for(named(found.end)))

    def next_content(self, news: Journal, keys: Collection[PublicKey], signer: Signer) -> bytes:
        """The whole file as `extend` would leave it."""
        text, _, appended = self._extension(news, keys, signer)
        return self.content() + text if appended else text

    def extend(self, news: Journal, keys: Collection[PublicKey], signer: Signer) -> None:
        text, end, appended = self._extension(news, keys, signer)
        self._write(text, end, appended)

    def replace(self, whole: Journal, signer: Signer) -> None:
        self._write(*journal.seal(whole, None, signer), False)

    def _extension(
        self, news: Journal, keys: Collection[PublicKey], signer: Signer
    ) -> tuple[bytes, End, bool]:
        end = self.end
        if end and end.position.run == news.position.run and not end.is_long:
            return *journal.seal(news, end, signer), True
        return *journal.seal_record(self._snapshot(news, keys), news.position, None, signer), False

    def _snapshot(self, news: Journal, keys: Collection[PublicKey]) -> bytes:
        """It comes from the journal itself, so that no damage in the store can get into it."""
        found = journal.scan(self.content(), keys)
        if not (found.end and self.end and found.end.digest == self.end.digest):  # a spoilt end reads as torn
            self.end = self.seen = None
            raise OSError(0, "it was damaged while in use", str(self.path))
        return journal.snapshot(found, news)

    def _write(self, text: bytes, end: End, appended: bool) -> None:
        self.end = self.seen = None  # should this fail half way
        if appended:
            descriptor = os.open(self.path, os.O_WRONLY | os.O_APPEND)
            try:
                while text:
                    text = text[os.write(descriptor, text) :]
                os.fdatasync(descriptor)
            finally:
                os.close(descriptor)
        else:
            self._folder.mkdir(parents=True, exist_ok=True)
            sweep_drafts(self._folder, self.path.name)
            write_atomic(self.path, text)
        self.end = end
        self.seen = self.written = mark_of(self.path)

    def announce(self, run: str) -> None:
        """Before a run's first journal, so that the marker vouches for the file on either side of a crash."""
        if (name := self.marker.read()) and name.position.run != run:
            self.marker.move(Named(Position(run, 0), name.digest))

    def keep(self, end: End) -> None:
        """Take the file as it is, since it says all that the store does."""
        self.end = end

    def mark(self, store: Position) -> None:
        """The journal has all that the store had at that position."""
        assert self.end
        self.marker.move(name := named(self.end))
        if self.store_marker:
            self.store_marker.move(Named(store, name.digest))

    def unmark(self) -> None:
        self.marker.remove()
        if self.store_marker:
            self.store_marker.remove()

    def unmark_former_partners(self, *, adopted: bool = False) -> None:
        """A mere copy speaks for nobody until it is adopted."""
        for marker in filter(None, (self.marker, self.store_marker)):
            if adopted or marker.read():
                marker.unmark_former_partner()
        if not self.store_marker:  # that of a SQLite file which the witness has left
            Marker(self._state_dir).remove()

    def has_left_a_database(self) -> bool:
        """Unlike a folder, it cannot be unmarked from here."""
        former = self.marker.former_partner()
        return bool(former and not Path(former).is_absolute())


def named(end: End) -> Named:
    return Named(end.position, end.digest[:16])
