"""The lines of our day files, and the newest lines of our peers'."""

from dataclasses import dataclass

from witness.core.head import Head, LogId
from witness.core.jsontext import Json, load_object
from witness.store.driver import Row
from witness.store.table import OF_LOG, Table
from witness.system.clock import day_of

OURSELVES = ""  # as the owner of tips

_COLUMNS = "origin, name, seq, at, status, size, root, text"


@dataclass(frozen=True, slots=True)
class Line:
    log: LogId
    seq: int
    at: int
    status: str
    size: int | None  # with `root`, the head that it names at the top level
    root: bytes | None
    text: bytes  # without its newline

    @property
    def fields(self) -> Json:
        return load_object(self.text, "a stored line")


@dataclass(frozen=True, slots=True)
class Day:
    day: str
    witness_key: str
    lines: int
    bytes: int
    first_seq: int
    last_seq: int


def _line(row: Row) -> Line:
    return Line(LogId(row[0], row[1]), *row[2:])


class Lines(Table):
    def add(self, line: Line, witness_key: str) -> bool:
        """False if that place in the chain is taken."""
        day = day_of(line.at)
        values = (*line.log, line.seq, line.at, line.status, line.size, line.root, line.text)
        sql = (
            f"INSERT INTO lines ({_COLUMNS}, day, rev) VALUES ({', '.join('?' * 10)}) ON CONFLICT DO NOTHING"
        )
        if not self._db.change(sql, (*values, day, self._revisions.next())):
            return False
        self._db.change(
            """INSERT INTO days VALUES (?, ?, ?, 1, ?, ?, ?) ON CONFLICT (origin, day) DO UPDATE SET
               lines = days.lines + 1, bytes = days.bytes + excluded.bytes,
               first_seq = CASE WHEN excluded.first_seq < days.first_seq THEN excluded.first_seq
                           ELSE days.first_seq END,
               last_seq = CASE WHEN excluded.last_seq > days.last_seq THEN excluded.last_seq
                          ELSE days.last_seq END""",
            (line.log.origin, day, witness_key, len(line.text) + 1, line.seq, line.seq),
        )
        return True

    def tip(self, origin: str) -> Line | None:
        rows = self._db.rows(
            f"SELECT {_COLUMNS} FROM lines WHERE origin = ? ORDER BY seq DESC LIMIT 1", (origin,)
        )
        return _line(rows[0]) if rows else None

    def after(self, origin: str, seq: int, limit: int, released: int | None = None) -> list[Line]:
        """In order. With `released`, only those written up to that revision."""
        sql = f"SELECT {_COLUMNS} FROM lines WHERE origin = ? AND seq > ? AND rev <= ? ORDER BY seq LIMIT ?"
        return [
            *map(_line, self._db.rows(sql, (origin, seq, 2**62 if released is None else released, limit)))
        ]

    def texts(self, origin: str, day: str) -> list[bytes]:
        sql = "SELECT seq, text FROM lines WHERE origin = ? AND day = ?"
        return [text for _, text in sorted(self._db.rows(sql, (origin, day)))]

    def naming(self, log: LogId, day: str, status: str) -> list[Line]:
        """That day's lines of one status that name a head of the log."""
        sql = f"SELECT {_COLUMNS} FROM lines WHERE {OF_LOG} AND day = ? AND status = ? AND size IS NOT NULL"
        return sorted(map(_line, self._db.rows(sql, (*log, day, status))), key=lambda line: line.seq)

    def names(self, head: Head, day: str, status: str) -> bool:
        sql = (
            f"SELECT 1 FROM lines WHERE {OF_LOG} AND day = ? AND size = ? AND root = ? AND status = ? LIMIT 1"
        )
        return bool(self._db.rows(sql, (*head.log, day, head.size, head.root, status)))

    def origins(self) -> list[str]:
        return [row[0] for row in self._db.rows("SELECT DISTINCT origin FROM days ORDER BY origin")]

    def days(self, origin: str, since: str = "") -> list[Day]:
        columns = "day, witness_key, lines, bytes, first_seq, last_seq"
        sql = f"SELECT {columns} FROM days WHERE origin = ? AND day >= ? ORDER BY day"
        return [Day(*row) for row in self._db.rows(sql, (origin, since))]


class Tips(Table):
    """For us and each peer: the furthest countersignature of each log, and the last line of each chain."""

    def offer(self, peer: str, line: Line, *, countersigned: bool) -> None:
        """Keeps whichever is further, so that a witness which was rolled back cannot erase its own past."""
        slots = [("", 0), *([(line.log.name, line.size)] if countersigned else [])]
        for name, size in slots:
            self._db.change(
                """INSERT INTO tips (peer, origin, name, size, seq, at, text, rev) VALUES (?, ?, ?, ?, ?, ?, ?, ?)
                   ON CONFLICT (peer, origin, name) DO UPDATE SET size = excluded.size, seq = excluded.seq,
                   at = excluded.at, text = excluded.text, rev = excluded.rev
                   WHERE (excluded.size, excluded.seq) > (tips.size, tips.seq)""",
                (peer, line.log.origin, name, size, line.seq, line.at, line.text, self._revisions.next()),
            )

    def countersigned(self, peer: str, log: LogId) -> tuple[int, int] | None:
        """The size and time of the furthest countersignature."""
        rows = self._db.rows(f"SELECT size, at FROM tips WHERE peer = ? AND {OF_LOG}", (peer, *log))
        return (rows[0][0], rows[0][1]) if rows else None

    def changed(self, peer: str, after: int, limit: int) -> list[tuple[int, bytes]]:
        sql = "SELECT rev, text FROM tips WHERE peer = ? AND rev > ? ORDER BY rev LIMIT ?"
        return [(rev, text) for rev, text in self._db.rows(sql, (peer, after, limit))]
