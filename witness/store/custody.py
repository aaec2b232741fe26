"""The one row that says whose store this is, and how far it can be believed."""

from dataclasses import astuple, replace

from witness.core.custody import Custody, Provenance, Reach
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
            numbers = since, batch, journaled, Reach(reach), bool(shared), bool(pending), remote, rev
            self._row = Custody(key, Provenance(provenance), stopped, run, *numbers)
        return self._row

    def get(self) -> Custody:
        if not (custody := self.find()):
            raise LocalError("the store has been emptied. Restart the node: it then looks for its records.")
        return custody

    def set(self, custody: Custody) -> None:
        if custody == (before := self.find()):
            return
        values = [int(value) if isinstance(value, int) else str(value) for value in astuple(custody)]
        insert = f"INSERT INTO custody ({_COLUMNS}) VALUES ({', '.join('?' * len(values))})"
        self._db.change(f"UPDATE custody SET {_SET}" if before else insert, values)
        self._row = custody

    def batch(self) -> int:
        """The number of this transaction's batch."""
        if self._batch is None:
            custody = self.get()
            self._batch = custody.batch + 1
            self.set(replace(custody, batch=self._batch))
        return self._batch
