"""The signing state: for each log, the one head that the next must extend."""

from collections.abc import Iterator
from dataclasses import dataclass

from witness.core.head import Head, LogId
from witness.store.driver import Row
from witness.store.table import HEAD, OF_HEAD, OF_LOG, Table, head_from, head_key, head_values

_COLUMNS = f"{HEAD}, from_size, from_root, grown_at, retired"


@dataclass(frozen=True, slots=True)
class LogState:
    head: Head
    proved_from: tuple[int, bytes] | None  # the size and root that it was proved to extend
    grown_at: int
    retired: bool = False


def _state(row: Row) -> LogState:
    from_size, from_root, grown_at, retired = row[6:10]
    return LogState(head_from(row), (from_size, from_root) if from_size else None, grown_at, bool(retired))


class Logs(Table):
    """A log's row is never deleted: starting it afresh would allow a second history."""

    def get(self, log: LogId) -> LogState | None:
        rows = self._db.rows(f"SELECT {_COLUMNS} FROM logs WHERE {OF_LOG}", log)
        return _state(rows[0]) if rows else None

    def of(self, origin: str) -> list[LogState]:
        return [*map(_state, self._db.rows(f"SELECT {_COLUMNS} FROM logs WHERE origin = ?", (origin,)))]

    def all(self, limit: int = 2**31, offset: int = 0) -> list[LogState]:
        """The registries' logs first."""
        sql = f"SELECT {_COLUMNS} FROM logs ORDER BY name = '', origin, name LIMIT ? OFFSET ?"
        return [*map(_state, self._db.rows(sql, (limit, offset)))]

    def each(self) -> Iterator[LogState]:
        """Every log, by origin and name, without holding them all in memory."""
        sql = f"SELECT {_COLUMNS} FROM logs WHERE (origin, name) > (?, ?) ORDER BY origin, name LIMIT 500"
        after: Row = ("", "")
        while rows := self._db.rows(sql, after):
            yield from map(_state, rows)
            after = rows[-1][:2]

    def under(self, prefix: str) -> list[LogState]:
        """The C2SP logs whose origin begins with `prefix`."""
        sql = f"SELECT {_COLUMNS} FROM logs WHERE name = '' AND substr(origin, 1, length(?)) = ?"
        return [*map(_state, self._db.rows(sql, (prefix, prefix)))]

    def grown_at(self) -> dict[str, int]:
        """When each C2SP log last grew, by origin."""
        return dict(self._db.rows("SELECT origin, grown_at FROM logs WHERE name = ''"))

    def count(self) -> int:
        return int(self._db.rows("SELECT count(*) FROM logs")[0][0])

    def changed(self, after: int, limit: int) -> list[tuple[int, Head]]:
        sql = f"SELECT {HEAD}, rev FROM logs WHERE rev > ? ORDER BY rev LIMIT ?"
        return [(row[6], head_from(row)) for row in self._db.rows(sql, (after, limit))]

    def advance(self, last: Head | None, new: LogState, *, in_use: bool = False) -> bool:
        """The compare-and-swap. It moves the log to `new` only if it still stands at `last`.

        With `in_use`, it also fails if the log has been retired.
        """
        values = (*head_values(new.head), *(new.proved_from or (None, None)), new.grown_at, int(new.retired))
        if last is None:
            sql = f"INSERT INTO logs ({_COLUMNS}, rev) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
            return self._db.change(f"{sql} ON CONFLICT DO NOTHING", (*values, self._revisions.next())) == 1
        sql = f"""UPDATE logs SET size = ?, root = ?, created_at = ?, signed = ?, from_size = ?, from_root = ?,
                  grown_at = ?, rev = ? WHERE {OF_HEAD} {"AND retired = 0" if in_use else ""}"""
        return self._db.change(sql, (*values[2:-1], self._revisions.next(), *head_key(last))) == 1

    def stands_at(self, head: Head) -> bool:
        """The compare of `advance`, for a head that is signed again. A retired log stands nowhere."""
        return bool(self._db.rows(f"SELECT 1 FROM logs WHERE {OF_HEAD} AND retired = 0", head_key(head)))

    def set_retired(self, log: LogId, retired: bool) -> None:
        sql = f"UPDATE logs SET retired = ?, rev = ? WHERE {OF_LOG}"
        self._db.change(sql, (int(retired), self._revisions.next(), *log))

    def cosigned(self, log: LogId) -> str | None:
        """The newest C2SP note that we cosigned, with our cosignatures."""
        rows = self._db.rows(f"SELECT cosigned FROM logs WHERE {OF_LOG}", log)
        return rows[0][0] if rows else None

    def set_cosigned(self, log: LogId, note: str) -> None:
        self._db.change(f"UPDATE logs SET cosigned = ? WHERE {OF_LOG}", (note, *log))
