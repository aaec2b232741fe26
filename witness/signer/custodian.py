"""When a store counts as the original: at a start, once a complete record has settled it, or on adoption."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial

from witness.core.custody import ChainMark, Custody, Provenance, Reach
from witness.core.errors import LocalError
from witness.core.head import Head
from witness.keys import Identity
from witness.signer import chain, keys, recovery
from witness.signer.copies import Records, confirm, new_run, note_copy
from witness.signer.fence import Open, Provisional, Setup, fence
from witness.signer.journal import Journal
from witness.signer.journalfile import JournalFile
from witness.signer.marker import Named
from witness.store.lines import HELD
from witness.store.store import Store, Tx
from witness.system.blocking import Blocking
from witness.system.files import Mark

_LEFT_DATABASE = (
    "This node has left a PostgreSQL database, from which a restored configuration would still go on. "
    "Drop that database"
)


@dataclass(frozen=True, slots=True)
class Start:
    journal: Journal | None  # in `public_dir`, unless the store is known to have all of it
    complete: bool  # the store is not the very one that last signed, but that journal is


class Custodian:
    def __init__(
        self,
        store: Store,
        identity: Identity,
        setup: Setup,
        file: JournalFile,
        blocking: Blocking,
    ) -> None:
        self._store = store
        self._identity = identity
        self._setup = setup
        self._file = file
        self._blocking = blocking
        self._marker = file.store_marker
        self._read: Mark | None = None  # the journal, when recovery last got it
        self._run = ""  # the store's, at that time

    async def start(self) -> Start:
        """Find out what the two records are. The caller takes the files in, and then calls `started`."""
        async with self._file.lock():
            custody = await self._store.read(lambda tx: tx.custody.find())
            found = await self._blocking(
                partial(Records.read, self._file, keys.counting(self._identity, custody))
            )
            self._read = self._file.seen
            start = await self._store.write(partial(self._start, found))
            self._run = await self._store.read(lambda tx: tx.custody.get().run)
            await self._blocking(self._file.unmark_former_partners)
            return start

    def _start(self, found: Records, tx: Tx) -> Start:
        if not (before := tx.custody.find()):
            tx.custody.set(Custody(str(self._identity.key_at(0)), Provenance.COPY))
        elif not before.run:
            self._upgrade(tx)
        custody, end = tx.custody.get(), found.scan.end
        is_own = found.is_very_journal and end and end.position.run == custody.run
        if is_very_store := found.is_very_store(tx):
            confirm(tx)
        else:
            note_copy(tx, found)
            if found.has_left_a_database and not custody.stopped:
                tx.custody.set(replace(tx.custody.get(), stopped=_LEFT_DATABASE))
        if before and before.run and found.store_marker is None and not is_own:  # another node's folders
            _change(tx, replace(tx.custody.get(), shared=True))
        if not is_very_store:
            return Start(journal := found.scan.read(), found.holds_all(journal))
        level = self._file.end and self._file.end.position.run == custody.run
        return Start(None if level else found.scan.read(), False)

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
            return
        await self._store.write(partial(self._await_remote, complete))
        if custody.provenance is Provenance.UPGRADED or (complete and not complete.pending):
            await self._become_original(settles)

    def _await_remote(self, complete: Journal | None, tx: Tx) -> None:
        """A copy that was already waiting may have taken in the push that its journal does not show."""
        if (custody := tx.custody.get()).provenance is Provenance.COPY:
            lacks_one_push = complete and complete.pending and (custody.pending or _is_complete(tx, complete))
            needs_it = (
                self._setup.git and fence(replace(custody, pending=False), self._setup) != Provisional()
            )
            tx.custody.set(replace(custody, pending=bool(lacks_one_push and needs_it)))

    async def unread_journal(self) -> Journal | None:
        """The journal in `public_dir`, if it or the store has been replaced since it was last asked for."""
        file, run = self._file, await self._store.read(lambda tx: tx.custody.get().run)
        if not file.has_changed and file.seen in (self._read, file.written) and run == self._run:
            return None
        async with file.lock():
            custody = await self._store.read(lambda tx: tx.custody.get())
            scan, _ = await self._blocking(partial(file.scan, keys.counting(self._identity, custody)))
        self._read, self._run = file.seen, custody.run
        ours = file.end and file.end.position.run == custody.run and file.end.position.batch <= custody.batch
        return None if ours else await self._blocking(scan.read)

    def awaits_remote(self, tx: Tx) -> bool:
        custody = tx.custody.get()
        return custody.provenance is Provenance.COPY and fence(custody, self._setup) == Provisional()

    async def consulted(
        self, journal: Journal | None, remote: str, is_default: Callable[[], Awaitable[bool]] | None
    ) -> None:
        """The git remote that comes first holds that journal, and all of its files have been taken in."""

        def settles(default: bool, very: Journal | None, tx: Tx) -> bool:
            if not self.awaits_remote(tx):
                return False
            if not journal:
                flaw = "holds no record of this key"
            elif not recovery.is_its_branch(journal.remote, remote, default):
                flaw = (
                    "is not the repository, branch and folder that this key publishes to"
                    if journal.remote
                    else "has records of this key on other branches too. If this is the one, set `branch`"
                )
            elif not (flaw := _shortfall(tx, journal, very)):
                tx.custody.set(replace(tx.custody.get(), remote=journal.remote and remote))
                return True
            why = f"The store is missing or is a copy, and the git remote {remote.split()[0]} {flaw}"
            tx.custody.set(replace(tx.custody.get(), stopped=why))
            return False

        if await self._store.read(self.awaits_remote):
            default = bool(journal and not journal.remote and is_default and await is_default())
            await self._become_original(partial(settles, default, await self._pending_journal()))
        await self._store.write(partial(self._note_remote, remote))

    async def _pending_journal(self) -> Journal | None:
        """The very journal, if the copy rests on that."""
        if not (custody := await self._store.read(lambda tx: tx.custody.get())).pending:
            return None
        async with self._file.lock():
            scan, is_very = await self._blocking(
                partial(self._file.scan, keys.counting(self._identity, custody))
            )
        return await self._blocking(scan.read) if is_very else None

    def _note_remote(self, remote: str, tx: Tx) -> None:
        if (custody := tx.custody.get()).is_original:
            _change(tx, recovery.with_remote(custody, remote, self._setup.reach))

    def sent(self, reach: Reach, tx: Tx) -> None:
        """The git remote that comes first has taken a journal of that reach."""
        if reach is Reach.DIRECT and (custody := tx.custody.get()).is_original:
            _change(tx, replace(custody, remote=""))

    async def adopt(self, also: Callable[[Tx], None], *, leaves_remote: bool = False) -> None:
        """On the operator's word, all that the key has signed is in the store, once `also` has run.

        With `leaves_remote`, their word is also that the remote on record can settle no copy any more.
        """

        def adopts(tx: Tx) -> bool:
            if tx.db.is_copy():
                raise LocalError("the database has been replaced meanwhile. Run this again.")
            also(tx)
            custody = tx.custody.get()
            tx.custody.set(replace(custody, stopped="", remote="" if leaves_remote else custody.remote))
            return True

        await self._blocking(partial(self._file.unmark_former_partners, adopted=True))
        await self._become_original(adopts)

    async def _become_original(self, condition: Callable[[Tx], bool]) -> None:
        def commit(tx: Tx) -> None:
            if condition(tx):
                tx.custody.set(replace(tx.custody.get(), provenance=Provenance.ORIGINAL))
                tx.chains.adopt()
                self._resume(tx)

        async with self._file.lock():
            # The marker comes first: by itself it makes no original, and a crash then costs nothing.
            if marker := self._marker:
                custody = await self._store.read(lambda tx: tx.custody.get())
                await self._blocking(partial(marker.renew, Named(custody.position)))
            await self._store.write(commit)

    def _resume(self, tx: Tx) -> None:
        """The configuration may have changed since the last start."""
        setup = self._setup
        if not (custody := tx.custody.get()).is_original:
            return
        if fence(custody, setup) == Open() and not custody.remote:
            for state in tx.marks.unmarked():
                tx.marks.set(state, tx.custody.batch())
            for origin in tx.lines.origins():
                chain.vouch(tx, self._identity, origin)
            _change(tx, replace(tx.custody.get(), pending=False))
        if setup.signs and (custody.reach is not Reach.NONE or setup.cosigns or tx.chains.after(-1)):
            _change(tx, replace(tx.custody.get(), reach=setup.reach))


def _change(tx: Tx, custody: Custody) -> None:
    """Of something that the journal says too."""
    if custody != tx.custody.get():
        tx.custody.set(custody)
        tx.custody.batch()


def _shortfall(tx: Tx, remote: Journal, very: Journal | None) -> str:
    """Why a remote's journal cannot settle a copy, if it cannot."""
    if not tx.custody.get().pending:
        return "" if _is_complete(tx, remote) else "lacks signatures that this key has released"
    if very and recovery.lacks_only_its_push(very, remote, _claims(tx)):
        return ""
    return "does not see every signature of this key, which may have signed elsewhere"


def _claims(tx: Tx) -> list[Head | ChainMark]:
    return Journal.of(tx.custody.get(), tx.marks.after(-1), tx.chains.after(-1)).claims


def _is_complete(tx: Tx, journal: Journal) -> bool:
    return recovery.is_complete(journal.claims, _claims(tx))
