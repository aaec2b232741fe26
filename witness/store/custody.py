"""The one row that says whose store this is, and how far it can be believed."""

from dataclasses import replace

from witness.core.custody import Custody, Position, Provenance, Reach
from witness.core.errors import LocalError
from witness.store.table import Table

_COLUMNS = "witness_key, provenance, stopped, run, since, batch, journaled, reach, shared, pending, remote, state_rev"
_SET = ", ".join(f"{column} = ?" for column in _COLUMNS.split(", "))


class CustodyRow(Table):
    _row: Custody | None = None
    _batch: int | None = None

    def find(self) -> Custody | None:
        """None: the store is empty, and is nobody's yet."""
        if self._row is None and (rows := self._db.rows(f"SELECT {_COLUMNS} FROM custody")):
            key, provenance, stopped, run, since, batch, journaled, reach, shared, pending, remote, rev = (
                rows[0]
            )
            try:
                numbers = since, batch, journaled, Reach(reach), bool(shared), bool(pending), remote, rev
                self._row = Custody(key, Provenance(provenance), stopped, run, *numbers)
            except ValueError as error:
                raise LocalError(f"the store is damaged ({error}). See docs/witness/runbook.md.") from None
        return self._row

    def get(self) -> Custody:
        if not (custody := self.find()):
            raise LocalError("the store has been emptied. Restart the node: it then looks for its records.")
        return custody

    def set(self, custody: Custody) -> None:
        if custody == (before := self.find()):
            return
        values = (
            *(custody.key, custody.provenance.value, custody.stopped, custody.run),
            *(custody.since, custody.batch, custody.journaled, custody.reach.value),
            *(int(custody.shared), int(custody.pending), custody.remote, custody.state_rev),
        )
        insert = f"INSERT INTO custody ({_COLUMNS}) VALUES ({', '.join('?' * len(values))})"
        self._db.change(f"UPDATE custody SET {_SET}" if before else insert, values)
        self._row = custody

    def batch(self, journaled: Position | None = None) -> int:
        """The number of this transaction's batch. `journaled` is how far the caller knows the journal to be."""
        if self._batch is None:
            custody = self.get()
            self._batch = custody.batch + 1
            known = journaled.batch if journaled and journaled.run == custody.run else 0
            self.set(replace(custody, batch=self._batch, journaled=max(known, custody.journaled)))
        return self._batch
