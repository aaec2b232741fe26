"""What the tables share: the revision counter, and how a head is laid out in a row."""

from witness.core.head import Head, LogId, Note, Stamp
from witness.store.driver import Connection, Row

HEAD = "origin, name, size, root, created_at, signed"
OF_LOG = "origin = ? AND name = ?"
OF_HEAD = f"{OF_LOG} AND size = ? AND root = ?"


class Revisions:
    """Hands out ever larger numbers.

    They follow the clock, so that a restored backup does not give out again the numbers that peers have passed.
    """

    def __init__(self, db: Connection, now: int) -> None:
        self._db = db
        self._floor = now * 1000
        self._current: int | None = None
        self._changed = False

    @property
    def current(self) -> int:
        if self._current is None:
            [(self._current,)] = self._db.rows("SELECT rev FROM revision")
        assert self._current is not None
        return self._current

    def next(self, above: int = 0) -> int:
        self._current, self._changed = max(self.current + 1, self._floor, above + 1), True
        return self._current

    def save(self) -> None:
        if self._changed:
            self._db.change("UPDATE revision SET rev = ?", (self._current,))


class Table:
    def __init__(self, db: Connection, revisions: Revisions, now: int) -> None:
        self._db = db
        self._revisions = revisions
        self._now = now


def head_values(head: Head) -> Row:
    """In the order of `HEAD`."""
    signed = head.signed
    form = (signed.created_at, signed.sig) if isinstance(signed, Stamp) else (None, signed.text)
    return (*head.log, head.size, head.root, *form)


def head_key(head: Head) -> Row:
    """For `OF_HEAD`."""
    return (*head.log, head.size, head.root)


def head_from(row: Row) -> Head:
    """From a row that begins with `HEAD`."""
    origin, name, size, root, created_at, signed = row[:6]
    return Head(
        LogId(origin, name), size, root, Note(signed) if created_at is None else Stamp(created_at, signed)
    )
