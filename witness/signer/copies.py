"""Whether each of the two records is the very one that last signed, and what a store is once it is not."""

import secrets
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

from witness.core.custody import ChainMark, Provenance
from witness.core.ed25519 import PublicKey
from witness.core.head import Head
from witness.signer import chain, recovery
from witness.signer.journal import Journal, Scan
from witness.signer.journalfile import JournalFile, named
from witness.signer.marker import Named
from witness.store.logs import LogState
from witness.store.store import Tx

# Another node can join a database while this one is down, and then this one's journal never says so.
_LONGEST_ABSENCE = 2 * 3600.0


@dataclass(frozen=True, slots=True)
class StoreMarker:
    exists: bool
    named: Named | None


@dataclass(frozen=True, slots=True)
class Records:
    """What the folders show. Read it before the store, which is never behind it."""

    store_marker: StoreMarker | None  # PostgreSQL has none, and knows for itself
    scan: Scan
    is_very_journal: bool  # that was last written in this folder
    idle: float  # seconds since it was
    has_left_a_database: bool

    @classmethod
    def read(cls, file: JournalFile, keys: Collection[PublicKey]) -> Self:
        marker = file.store_marker
        beside = StoreMarker(marker.exists(), marker.read()) if marker else None
        return cls(beside, *file.scan(keys), file.marker.age(), file.has_left_a_database())

    def is_very_store(self, tx: Tx) -> bool:
        custody, marker, end = tx.custody.get(), self.store_marker, self.scan.end
        if custody.provenance is Provenance.COPY or tx.db.is_copy():
            return False
        if end and recovery.is_rolled_back(custody, end.position, brought=not self.is_very_journal):
            return False
        if self.has_other_batches(tx):
            return False
        # The first release left no marker and no journal, so its store is believed once, if there is neither.
        if custody.provenance is Provenance.UPGRADED and not (marker and marker.exists):
            return not self.scan.records
        if not marker:
            return self.is_very_journal or not tx.db.has_restarted()
        return bool(marker.named and Named(marker.named.position).vouches_for(Named(custody.position)))

    def has_other_batches(self, tx: Tx) -> bool:
        """Batches that never left a store have their numbers used again, if a backup of it goes on instead."""
        custody, end = tx.custody.get(), self.scan.end
        if not (end and end.position.run == custody.run):
            return False
        if not (journal := self.scan.between(custody.journaled, custody.batch)):
            return False
        return not all(_knows(tx, claim) for claim in journal.claims)

    def holds_all(self, journal: Journal | None) -> bool:
        """Whether the journal, as `scan` reads, has every signature that has left, short of what is pending."""
        if not (self.is_very_journal and journal and self.scan.end) or journal.shared:
            return False
        if not self.store_marker:
            return self.idle < _LONGEST_ABSENCE
        seen = self.store_marker.named  # it outlives its store, and may have seen a later journal
        same = not seen or seen.digest in ("", named(self.scan.end).digest)
        return same or bool(seen and seen.position.batch <= journal.position.batch)


def _knows(tx: Tx, claim: Head | ChainMark) -> bool:
    if isinstance(claim, Head):
        return tx.marks.stands_at(claim) or tx.heads.standing(claim).ours
    line = tx.lines.at(claim.origin, claim.seq)
    return claim in (tx.chains.get(claim.origin), line and chain.mark_of(line))


def new_run() -> str:
    return secrets.token_hex(8)


def note_copy(tx: Tx, found: Records) -> None:
    """Batches that no journal has shown are held back again, so that what did leave can take their place."""
    custody = tx.custody.get()
    if custody.provenance is not Provenance.COPY and not custody.stopped:
        journal = found.scan.end.position if found.scan.end and not found.has_other_batches(tx) else None
        journaled = recovery.surely_journaled(custody, journal)
        doubted = tx.marks.after(journaled)
        tx.marks.drop_after(journaled)
        for mark in doubted:  # without one, a record's head that we no longer keep would pass for news
            if oldest := tx.heads.oldest_kept(mark.head.log):
                tx.marks.set(LogState(oldest, None, mark.grown_at), journaled)
        chain.hold_after(tx, journaled)
        custody = replace(custody, journaled=min(journaled, custody.batch))
    tx.custody.set(recovery.as_copy(custody, new_run(), tx.revisions.current))
    tx.db.adopt()  # the row says so from now on


def confirm(tx: Tx) -> None:
    """For a node that has started on this store, and has seen none of its commits go missing since."""
    if tx.db.has_restarted() and not tx.db.is_copy():
        tx.db.adopt()
