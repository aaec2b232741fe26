"""When a store counts as the original: at a start, once a complete record has settled it, or on adoption."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from witness.core.custody import Custody, Provenance, Reach
from witness.core.ed25519 import PublicKey
from witness.core.errors import LocalError
from witness.keys import Identity
from witness.signer import chain, keys, recovery
from witness.signer.fence import Open, Provisional, Setup, fence
from witness.signer.journal import Journal, Scan
from witness.signer.journalfile import JournalFile
from witness.signer.marker import Marker, Named
from witness.store.lines import HELD
from witness.store.store import Store, Tx
from witness.system.blocking import Blocking, exclusive
from witness.system.files import Mark


@dataclass(frozen=True, slots=True)
class Start:
    journal: Journal | None  # in `public_dir`, unless the store is known to have all of it
    complete: bool  # the store is not the very one that last signed, but that journal is


def new_run() -> str:
    return secrets.token_hex(8)


@dataclass(frozen=True, slots=True)
class StoreMarker:
    """What stands beside a SQLite store. Read it before the store, which is never behind it."""

    exists: bool
    named: Named | None

    @classmethod
    def read(cls, marker: Marker) -> "StoreMarker":
        return cls(marker.exists(), marker.read())


def is_very_store(tx: Tx, marker: StoreMarker | None, scan: Scan) -> bool:
    """Whether it is the very one that last signed. PostgreSQL has no marker, and says so itself."""
    custody = tx.custody.get()
    if custody.provenance is Provenance.COPY or tx.db.is_copy():
        return False
    if scan.end and recovery.is_rolled_back(custody.position, scan.end.position):
        return False
    # The first release left no marker and no journal, so its store is believed once, if there is neither.
    if custody.provenance is Provenance.UPGRADED and not (marker and marker.exists):
        return not scan.records
    return not marker or bool(marker.named and marker.named.vouches_for(Named(custody.position)))


def note_copy(tx: Tx) -> None:
    tx.custody.set(recovery.as_copy(tx.custody.get(), new_run(), tx.revisions.current))
    tx.db.adopt()  # the row says so from now on


class Custodian:
    def __init__(
        self,
        store: Store,
        identity: Identity,
        setup: Setup,
        file: JournalFile,
        blocking: Blocking,
        *,
        shared: bool,
    ) -> None:
        self._store = store
        self._identity = identity
        self._setup = setup
        self._file = file
        self._blocking = blocking
        self._marker = None if shared else file.store_marker
        self._read: Mark | None = None  # the journal, when recovery last got it

    async def start(self) -> Start:
        """Find out what the two records are. The caller takes the files in, and then calls `started`."""
        async with exclusive(self._file.lock):
            custody = await self._store.read(lambda tx: tx.custody.find())
            self._check_owner(custody)
            scan, very = await self._blocking(
                partial(self._file.scan, keys.counting(self._identity, custody))
            )
            self._read = self._file.seen
            return await self._store.write(partial(self._start, scan, very))

    def _check_owner(self, custody: Custody | None) -> None:
        identity = self._identity
        if custody and PublicKey.parse(custody.key) not in identity.public_keys:
            raise LocalError(
                f"the store belongs to the witness key {custody.key}, but {identity.where} holds "
                f"{keys.in_order(identity)[-1]}. Put the right key back, or start the other witness in folders "
                "of its own."
            )

    def _start(self, scan: Scan, very: bool, tx: Tx) -> Start:
        before, end = tx.custody.find(), scan.end
        if before is None:
            tx.custody.set(Custody(str(self._identity.key_at(0)), Provenance.COPY))
        elif not before.run:
            self._upgrade(tx)
        custody = tx.custody.get()
        if not is_very_store(tx, StoreMarker.read(self._marker) if self._marker else None, scan):
            note_copy(tx)
        elif self._marker is None and custody.is_original and not (very or custody.shared):
            tx.custody.batch()  # another node's folders, as far as anybody can tell
            tx.custody.set(replace(tx.custody.get(), shared=True))
        if tx.custody.get().provenance is not Provenance.COPY:
            level = self._file.end and self._file.end.position.run == custody.run
            return Start(None if level else scan.read(), False)
        journal = scan.read()
        complete = bool(very and journal and not journal.is_partial)
        if complete and end and not recovery.is_ancestor(custody.position, end.position):
            _drop_unjournaled(tx)
        return Start(journal, complete)

    def _upgrade(self, tx: Tx) -> None:
        """What version 2 of the store needs, and SQL cannot work out."""
        used = {*tx.values.under("has-cosigned/")}
        for origin in tx.lines.origins():
            used |= {day.witness_key for day in tx.lines.days_up_to(origin, HELD - 1) if day.lines}
            if last := tx.lines.last(origin, HELD - 1):
                tx.chains.set(chain.mark_of(last), 0)
        reach = Reach.DIRECT if used or tx.marks.any_cosigned() else Reach.NONE
        tx.custody.set(replace(tx.custody.get(), run=new_run(), reach=reach, state_rev=tx.revisions.current))
        for key in keys.in_order(self._identity):
            if str(key) in used:
                keys.note_use(tx, self._identity, key)
                tx.values.delete(f"has-cosigned/{key}")

    async def started(self, complete: Journal | None) -> None:
        """`complete` is the journal of `Start`, if it is that and the files beside it are whole."""
        custody = await self._store.read(lambda tx: tx.custody.get())

        def settles(tx: Tx) -> bool:
            provenance = tx.custody.get().provenance
            return provenance is Provenance.UPGRADED or bool(complete and _is_complete(tx, complete))

        if custody.provenance is Provenance.ORIGINAL:
            await self._store.write(self._resume)
        elif custody.provenance is Provenance.UPGRADED or complete:
            await self._become_original(settles)

    async def unread_journal(self) -> Journal | None:
        """The journal in `public_dir`, if somebody else has put it there since it was last asked for."""
        file = self._file
        if not file.has_changed and file.seen in (self._read, file.written):
            return None
        async with exclusive(file.lock):
            custody = await self._store.read(lambda tx: tx.custody.get())
            scan, _ = await self._blocking(partial(file.scan, keys.counting(self._identity, custody)))
        self._read = file.seen
        ours = file.end and file.end.position.run == custody.run and file.end.position.batch <= custody.batch
        return None if ours else await self._blocking(scan.read)

    def awaits_remote(self, tx: Tx) -> bool:
        custody = tx.custody.get()
        return custody.provenance is Provenance.COPY and fence(custody, self._setup) == Provisional()

    async def settle(self, remote: Journal | None, name: str) -> None:
        """The journal of the git remote that comes first, once all of its files have been taken in."""

        def settles(tx: Tx) -> bool:
            if not self.awaits_remote(tx):
                return False
            if remote and _is_complete(tx, remote):
                return True
            lacks = "lacks signatures that it holds" if remote else "holds no record of this key"
            why = f"The store is missing or is a copy, and the publisher {name} {lacks}"
            tx.custody.set(replace(tx.custody.get(), stopped=why))
            return False

        if await self._store.read(self.awaits_remote):
            await self._become_original(settles)

    async def adopt(self, also: Callable[[Tx], None]) -> None:
        """On the operator's word, all that the key has signed is in the store, once `also` has run."""

        def adopts(tx: Tx) -> bool:
            if tx.db.is_copy():
                note_copy(tx)
            also(tx)
            tx.custody.set(replace(tx.custody.get(), stopped=""))
            return True

        await self._become_original(adopts)

    async def _become_original(self, condition: Callable[[Tx], bool]) -> None:
        def commit(tx: Tx) -> None:
            if condition(tx):
                tx.custody.set(replace(tx.custody.get(), provenance=Provenance.ORIGINAL))
                tx.chains.adopt()
                self._resume(tx)

        async with exclusive(self._file.lock):
            # The marker comes first: by itself it makes no original, and a crash then costs nothing.
            if marker := self._marker:
                custody = await self._store.read(lambda tx: tx.custody.get())
                await self._blocking(partial(marker.renew, Named(custody.position)))
            await self._store.write(commit)

    def _resume(self, tx: Tx) -> None:
        """The configuration may have changed since the last start."""
        custody, setup = tx.custody.get(), self._setup
        if not custody.is_original:
            return
        if fence(custody, setup) == Open():
            for state in tx.marks.unmarked():
                tx.marks.set(state, tx.custody.batch())
            for origin in tx.lines.origins():
                chain.vouch(tx, self._identity, origin)
            if custody.pending:
                tx.custody.batch()
                tx.custody.set(replace(tx.custody.get(), pending=False))
        has_signed = custody.reach is not Reach.NONE or setup.cosigns or tx.chains.after(-1)
        if setup.signs and has_signed and custody.reach is not setup.reach:
            tx.custody.batch()
            tx.custody.set(replace(tx.custody.get(), reach=setup.reach))


def _is_complete(tx: Tx, journal: Journal) -> bool:
    ours = Journal.of(tx.custody.get(), tx.marks.after(-1), tx.chains.after(-1))
    return recovery.is_complete(journal.claims, ours.claims)


def _drop_unjournaled(tx: Tx) -> None:
    """A store's last batches may have been lost with it, unreleased. Those that did leave are in the files."""
    journaled = tx.custody.get().journaled
    tx.marks.drop_after(journaled)
    for origin in {*tx.lines.origins(), *(mark.origin for mark in tx.chains.after(journaled))}:
        for line in tx.lines.beyond(origin, journaled):
            chain.drop(tx, origin, line.seq, line.seq)
    for mark in tx.chains.after(journaled):
        tx.chains.drop(mark.origin)
        if last := tx.lines.last(mark.origin):
            tx.chains.set(chain.mark_of(last), journaled)
