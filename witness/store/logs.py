"""For each log, the last head that we accepted: the one that the next must extend."""

from dataclasses import dataclass

from witness.core.head import Head, LogId
from witness.store.driver import Row
from witness.store.table import HEAD, OF_HEAD, OF_LOG, Table, head_from, head_key, head_values

STATE = f"{HEAD}, from_size, from_root, grown_at"

# `retirement` is the operator's last decision: twice its revision, and one more to retire. The larger is the later.
_COLUMNS = f"{STATE}, retirement"
_IN_USE = "retirement % 2 = 0"


@dataclass(frozen=True, slots=True)
class LogState:
    head: Head
    proved_from: tuple[int, bytes] | None  # the size and root that it was proved to extend
    grown_at: int
    retired: bool = False


def state_from(row: Row) -> LogState:
    """From a row of `STATE`, and perhaps `retirement`."""
    from_size, from_root, grown_at = row[6:9]
    retired = len(row) > 9 and row[9] % 2 == 1
    return LogState(head_from(row), (from_size, from_root) if from_size else None, grown_at, retired)


def state_values(state: LogState) -> Row:
    """In the order of `STATE`."""
    return (*head_values(state.head), *(state.proved_from or (None, None)), state.grown_at)


class Logs(Table):
    """The row of a log that we have signed is never deleted: starting it afresh would allow a second history."""

    def get(self, log: LogId) -> LogState | None:
        rows = self._db.rows(f"SELECT {_COLUMNS} FROM logs WHERE {OF_LOG}", log)
        return state_from(rows[0]) if rows else None

    def of(self, origin: str) -> list[LogState]:
        return [*map(state_from, self._db.rows(f"SELECT {_COLUMNS} FROM logs WHERE origin = ?", (origin,)))]

    def all(self, limit: int = 2**31, offset: int = 0) -> list[LogState]:
        """The registries' logs first."""
        sql = f"SELECT {_COLUMNS} FROM logs ORDER BY name = '', origin, name LIMIT ? OFFSET ?"
        return [*map(state_from, self._db.rows(sql, (limit, offset)))]

    def named(self, name: str) -> list[LogState]:
        """The logs of that name, in any registry."""
        sql = f"SELECT {_COLUMNS} FROM logs WHERE name = ? AND name != '' ORDER BY origin"
        return [*map(state_from, self._db.rows(sql, (name,)))]

    def under(self, prefix: str) -> list[LogState]:
        """The C2SP logs whose origin begins with `prefix`."""
        sql = f"SELECT {_COLUMNS} FROM logs WHERE name = '' AND substr(origin, 1, length(?)) = ?"
        return [*map(state_from, self._db.rows(sql, (prefix, prefix)))]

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
        values, rev = state_values(new), self._revisions.next()
        if last is None:
            sql = f"INSERT INTO logs ({_COLUMNS}, rev) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
            return self._db.change(f"{sql} ON CONFLICT DO NOTHING", (*values, int(new.retired), rev)) == 1
        sql = f"""UPDATE logs SET size = ?, root = ?, created_at = ?, signed = ?, from_size = ?, from_root = ?,
                  grown_at = ?, rev = ? WHERE {OF_HEAD} {f"AND {_IN_USE}" if in_use else ""}"""
        return self._db.change(sql, (*values[2:], rev, *head_key(last))) == 1

    def forget(self, log: LogId) -> None:
        """Only for a log without a mark. One that the operator has decided on stays."""
        self._db.change(f"DELETE FROM logs WHERE {OF_LOG} AND retirement = 0", log)

    def stands_at(self, head: Head) -> bool:
        """The compare of `advance`, for a head that is signed again. A retired log stands nowhere."""
        return bool(self._db.rows(f"SELECT 1 FROM logs WHERE {OF_HEAD} AND {_IN_USE}", head_key(head)))

    def set_retired(self, log: LogId, retired: bool) -> None:
        before = self._db.rows(f"SELECT retirement FROM logs WHERE {OF_LOG}", log)
        rev = self._revisions.next(above=before[0][0] // 2 if before else 0)
        self._db.change(
            f"UPDATE logs SET retirement = ?, rev = ? WHERE {OF_LOG}", (2 * rev + retired, rev, *log)
        )

    def retirements(self) -> list[tuple[LogId, int]]:
        sql = "SELECT origin, name, retirement FROM logs WHERE retirement > 0 ORDER BY origin, name"
        return [(LogId(origin, name), decision) for origin, name, decision in self._db.rows(sql)]

    def merge_retirement(self, log: LogId, decision: int) -> None:
        sql = f"UPDATE logs SET retirement = ? WHERE {OF_LOG} AND retirement < ?"
        if self._db.change(sql, (decision, *log, decision)):
            self._revisions.next()
