"""What registries have signed for our countersignatures. Every node of a cluster writes its files from these."""

from typing import NamedTuple

from witness.store.table import Table


class KeptReceipt(NamedTuple):
    rev: int
    day: str
    text: bytes


class Receipts(Table):
    def add(self, origin: str, day: str, text: bytes) -> None:
        sql = "INSERT INTO receipts (origin, day, rev, text) VALUES (?, ?, ?, ?)"
        self._db.change(sql, (origin, day, self._revisions.next(), text))

    def after(self, origin: str, rev: int, limit: int) -> list[KeptReceipt]:
        sql = "SELECT rev, day, text FROM receipts WHERE origin = ? AND rev > ? ORDER BY rev LIMIT ?"
        return [KeptReceipt(*row) for row in self._db.rows(sql, (origin, rev, limit))]

    def last_before(self, origin: str, day: str) -> int:
        """The revision of the newest one of an earlier day."""
        sql = "SELECT rev FROM receipts WHERE origin = ? AND day < ? ORDER BY rev DESC LIMIT 1"
        return next((rev for (rev,) in self._db.rows(sql, (origin, day))), 0)
