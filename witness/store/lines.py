"""The lines of our day files, and the newest lines of our peers'."""

from dataclasses import dataclass

from witness.core.head import Head, LogId
from witness.core.jsontext import Json, load_object
from witness.f916.lines import COUNTERSIGNED
from witness.store.driver import Row
from witness.store.table import OF_LOG, Table
from witness.system.clock import day_of

OURSELVES = ""  # as the owner of latest lines
HELD = 2**62  # the batch of a line that waits for a publisher

_COLUMNS = "origin, name, seq, at, status, size, root, text"
_DAY = "day, witness_key, lines, bytes, first_seq, last_seq"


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
    """A line's text holds a signature, so it leaves only by way of `witness.signer.release`."""

    def _select(self, where: str, values: Row) -> list[Line]:
        return [*map(_line, self._db.rows(f"SELECT {_COLUMNS} FROM lines WHERE {where}", values))]

    def add(self, line: Line, witness_key: str, batch: int) -> bool:
        """False if that place in the chain is taken."""
        day = day_of(line.at)
        values = (*line.log, line.seq, line.at, line.status, line.size, line.root, line.text)
        sql = f"INSERT INTO lines ({_COLUMNS}, day, batch) VALUES ({', '.join('?' * 10)})"
        if not self._db.change(f"{sql} ON CONFLICT DO NOTHING", (*values, day, batch)):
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

    def drop(self, origin: str, first: int, last: int = HELD) -> None:
        """Take out the lines from seq `first` to `last`."""
        where, values = "origin = ? AND seq BETWEEN ? AND ?", (origin, first, last)
        days = self._db.rows(f"SELECT DISTINCT day FROM lines WHERE {where}", values)
        self._db.change(f"DELETE FROM lines WHERE {where}", values)
        for (day,) in days:
            if (counts := self._count(origin, day, HELD))[0]:
                sql = "UPDATE days SET lines = ?, bytes = ?, first_seq = ?, last_seq = ?"
                self._db.change(f"{sql} WHERE origin = ? AND day = ?", (*counts, origin, day))
            else:
                self._db.change("DELETE FROM days WHERE origin = ? AND day = ?", (origin, day))

    def _count(self, origin: str, day: str, batch: int) -> Row:
        sql = """SELECT count(*), coalesce(sum(length(text) + 1), 0), coalesce(min(seq), 0), coalesce(max(seq), 0)
                 FROM lines WHERE origin = ? AND day = ? AND batch <= ?"""
        return self._db.rows(sql, (origin, day, batch))[0]

    def set_batch(self, origin: str, through: int, batch: int) -> None:
        """Of the held lines up to that seq."""
        sql = "UPDATE lines SET batch = ? WHERE origin = ? AND batch = ? AND seq + 0 <= ?"  # + 0: by batch
        self._db.change(sql, (batch, origin, HELD, through))

    def hold(self, origin: str, first: int) -> None:
        self._db.change("UPDATE lines SET batch = ? WHERE origin = ? AND seq >= ?", (HELD, origin, first))

    def last(self, origin: str, batch: int = HELD) -> Line | None:
        found = self._select("origin = ? AND batch + 0 <= ? ORDER BY seq DESC LIMIT 1", (origin, batch))
        return found[0] if found else None

    def at(self, origin: str, seq: int) -> Line | None:
        return next(iter(self._select("origin = ? AND seq = ?", (origin, seq))), None)

    def after(self, origin: str, seq: int, limit: int, batch: int = HELD) -> list[Line]:
        """In order, up to that batch."""
        where = "origin = ? AND seq > ? AND batch + 0 <= ? ORDER BY seq LIMIT ?"  # + 0: not by that index
        return self._select(where, (origin, seq, batch, limit))

    def beyond(self, origin: str, batch: int) -> list[Line]:
        return sorted(self._select("origin = ? AND batch > ?", (origin, batch)), key=lambda line: line.seq)

    def held(self, origin: str) -> list[Line]:
        return self.beyond(origin, HELD - 1)

    def of_day(self, origin: str, day: str, batch: int = HELD) -> list[Line]:
        found = self._select("origin = ? AND day = ? AND batch + 0 <= ?", (origin, day, batch))
        return sorted(found, key=lambda line: line.seq)

    def gaps(self, origin: str) -> list[Line]:
        return sorted(self._select("origin = ? AND status = 'gap'", (origin,)), key=lambda line: line.seq)

    def holes(self, origin: str) -> list[tuple[int, int]]:
        """The first and last seq of each stretch that is missing between two lines."""
        days = self.days(origin)
        if not days or sum(d.lines for d in days) > max(d.last_seq for d in days) - min(
            d.first_seq for d in days
        ):
            return []
        pairs = "SELECT seq, lead(seq) OVER (ORDER BY seq) AS later FROM lines WHERE origin = ?"
        sql = f"SELECT seq + 1, later - 1 FROM ({pairs}) AS pairs WHERE later > seq + 1 ORDER BY seq"
        return [(first, last) for first, last in self._db.rows(sql, (origin,))]

    def newest_countersignatures(self, origin: str) -> list[Line]:
        """Of each log, short of the held lines."""
        newest = "SELECT max(seq) FROM lines WHERE origin = ? AND status = ? AND batch < ? GROUP BY name"
        return self._select(f"origin = ? AND seq IN ({newest})", (origin, origin, COUNTERSIGNED, HELD))

    def naming(self, log: LogId, day: str, status: str) -> list[Line]:
        """That day's lines of one status that name a head of the log."""
        found = self._select(f"{OF_LOG} AND day = ? AND status = ? AND size IS NOT NULL", (*log, day, status))
        return sorted(found, key=lambda line: line.seq)

    def naming_size(self, log: LogId, size: int, day: str, status: str) -> list[Line]:
        """As `naming`, for one size."""
        found = self._select(f"{OF_LOG} AND day = ? AND size = ? AND status = ?", (*log, day, size, status))
        return sorted(found, key=lambda line: line.seq)

    def last_naming(self, head: Head, day: str, status: str) -> int | None:
        """When that day's last line of one status that names the head is dated."""
        where = f"{OF_LOG} AND day = ? AND size = ? AND root = ? AND status = ?"
        rows = self._db.rows(
            f"SELECT seq, at FROM lines WHERE {where}", (*head.log, day, head.size, head.root, status)
        )
        return max(rows)[1] if rows else None

    def last_seqs(self, log: LogId, size: int, batch: int) -> list[int]:
        """Of the lines that name a head of that size, the last of each root and status."""
        days = "day IN (SELECT day FROM days WHERE origin = ?)"  # so that the index leads to them
        where = f"{OF_LOG} AND {days} AND size = ? AND batch + 0 <= ?"
        sql = f"SELECT max(seq) FROM lines WHERE {where} GROUP BY root, status"
        return [row[0] for row in self._db.rows(sql, (*log, log.origin, size, batch))]

    def recent_seqs(self, origin: str, batch: int) -> list[int]:
        """On the last two days that have lines: the last line of each log and status, and of each refused head."""
        days = "day IN (SELECT day FROM days WHERE origin = ? ORDER BY last_seq DESC LIMIT 2)"
        sql = f"""SELECT max(seq) FROM lines WHERE origin = ? AND {days} AND batch + 0 <= ?
                  GROUP BY name, status, CASE WHEN status = '{COUNTERSIGNED}' THEN NULL ELSE size END"""
        return [row[0] for row in self._db.rows(sql, (origin, origin, batch))]

    def origins(self) -> list[str]:
        return [row[0] for row in self._db.rows("SELECT DISTINCT origin FROM days ORDER BY origin")]

    def days(self, origin: str, since: str = "") -> list[Day]:
        sql = f"SELECT {_DAY} FROM days WHERE origin = ? AND day >= ? ORDER BY day"
        return [Day(*row) for row in self._db.rows(sql, (origin, since))]

    def day_up_to(self, origin: str, day: str) -> Day | None:
        """That day, or the last one before it that has lines."""
        sql = f"SELECT {_DAY} FROM days WHERE origin = ? AND day <= ? ORDER BY day DESC LIMIT 1"
        return next((Day(*row) for row in self._db.rows(sql, (origin, day))), None)

    def days_up_to(self, origin: str, batch: int) -> list[Day]:
        """As `days`, counting no later batch. A day may then have no lines."""
        later = {day_of(line.at) for line in self.beyond(origin, batch)}
        return [
            Day(day.day, day.witness_key, *self._count(origin, day.day, batch)) if day.day in later else day
            for day in self.days(origin)
        ]


class LatestLines(Table):
    """For us and each peer: the furthest countersignature of each log, and the last line of each chain."""

    def offer(self, peer: str, line: Line, *, countersigned: bool) -> None:
        """Keeps whichever is further, so that a witness which was rolled back cannot erase its own past."""
        slots = [("", 0), *([(line.log.name, line.size)] if countersigned else [])]
        for name, size in slots:
            self._db.change(
                """INSERT INTO latest_lines (peer, origin, name, size, seq, at, text, rev)
                   VALUES (?, ?, ?, ?, ?, ?, ?, ?)
                   ON CONFLICT (peer, origin, name) DO UPDATE SET size = excluded.size, seq = excluded.seq,
                   at = excluded.at, text = excluded.text, rev = excluded.rev
                   WHERE (excluded.size, excluded.seq) > (latest_lines.size, latest_lines.seq)""",
                (peer, line.log.origin, name, size, line.seq, line.at, line.text, self._revisions.next()),
            )

    def countersigned(self, peer: str, log: LogId) -> tuple[int, int] | None:
        """The size and time of the furthest countersignature."""
        rows = self._db.rows(f"SELECT size, at FROM latest_lines WHERE peer = ? AND {OF_LOG}", (peer, *log))
        return (rows[0][0], rows[0][1]) if rows else None

    def changed(self, peer: str, after: int, limit: int) -> list[tuple[int, bytes]]:
        sql = "SELECT rev, text FROM latest_lines WHERE peer = ? AND rev > ? ORDER BY rev LIMIT ?"
        return [(rev, text) for rev, text in self._db.rows(sql, (peer, after, limit))]

    def ours(self, after: int, limit: int) -> list[tuple[int, int, Line]]:
        """As `changed`, for our own: the revision, the batch and the line."""
        columns = ", ".join(f"lines.{column}" for column in _COLUMNS.split(", "))
        sql = f"""SELECT rev, batch, {columns} FROM latest_lines JOIN lines USING (origin, seq)
                  WHERE peer = ? AND rev > ? ORDER BY rev LIMIT ?"""
        return [(row[0], row[1], _line(row[2:])) for row in self._db.rows(sql, (OURSELVES, after, limit))]

    def forget_ours(self, origin: str, first: int, last: int) -> bool:
        """Those from seq `first` to `last`. True if there were any."""
        sql = "DELETE FROM latest_lines WHERE peer = ? AND origin = ? AND seq BETWEEN ? AND ?"
        return bool(self._db.change(sql, (OURSELVES, origin, first, last)))
