"""High-water marks: for each log and each chain of lines, the furthest that the key has vouched for."""

from functools import cached_property

from witness.core.custody import ChainMark
from witness.core.head import Head, LogId
from witness.store.logs import STATE, LogState, state_from, state_values
from witness.store.table import OF_HEAD, OF_LOG, Table, head_key

_SET = ", ".join(f"{column} = excluded.{column}" for column in [*STATE.split(", ")[2:], "batch"])
_UPSERT = f"""INSERT INTO marks ({STATE}, cosigned, batch) VALUES ({", ".join("?" * 11)})
              ON CONFLICT (origin, name) DO UPDATE SET {_SET}, cosigned = coalesce(excluded.cosigned, marks.cosigned)"""


def _same(table: str) -> str:
    return " AND ".join(f"{table}.{column} = logs.{column}" for column in ("origin", "name", "size", "root"))


class Marks(Table):
    @cached_property
    def moved(self) -> list[LogState]:
        """In this transaction."""
        return []

    def get(self, log: LogId) -> LogState | None:
        rows = self._db.rows(f"SELECT {STATE} FROM marks WHERE {OF_LOG}", log)
        return state_from(rows[0]) if rows else None

    def stands_at(self, head: Head) -> bool:
        return bool(self._db.rows(f"SELECT 1 FROM marks WHERE {OF_HEAD}", head_key(head)))

    def set(self, state: LogState, batch: int, cosigned: str | None = None) -> None:
        self._db.change(_UPSERT, (*state_values(state), cosigned, batch))
        self.moved.append(state)

    def after(self, batch: int) -> list[LogState]:
        return [*map(state_from, self._db.rows(f"SELECT {STATE} FROM marks WHERE batch > ?", (batch,)))]

    def unmarked(self) -> list[LogState]:
        """The logs that stand beyond their marks. A row that `heads` does not bear out is damaged."""
        sql = f"""SELECT {STATE} FROM logs WHERE NOT EXISTS (SELECT 1 FROM marks WHERE {_same("marks")})
                  AND EXISTS (SELECT 1 FROM heads WHERE {_same("heads")})"""
        return [*map(state_from, self._db.rows(sql))]

    def drop_after(self, batch: int) -> None:
        self._db.change("DELETE FROM marks WHERE batch > ?", (batch,))

    def cosigned(self, log: LogId) -> tuple[str, int] | None:
        """The newest C2SP note that we cosigned, with our cosignatures, and the batch of its mark."""
        rows = self._db.rows(
            f"SELECT cosigned, batch FROM marks WHERE {OF_LOG} AND cosigned IS NOT NULL", log
        )
        return (rows[0][0], rows[0][1]) if rows else None

    def set_cosigned(self, head: Head, note: str) -> None:
        """Only while that head is the mark."""
        self._db.change(f"UPDATE marks SET cosigned = ? WHERE {OF_HEAD}", (note, *head_key(head)))

    def any_cosigned(self) -> bool:
        return bool(self._db.rows("SELECT 1 FROM marks WHERE cosigned IS NOT NULL LIMIT 1"))


class Chains(Table):
    @cached_property
    def moved(self) -> list[ChainMark]:
        """In this transaction."""
        return []

    def get(self, origin: str) -> ChainMark | None:
        rows = self._db.rows("SELECT origin, seq, hash FROM chains WHERE origin = ?", (origin,))
        return ChainMark(*rows[0]) if rows else None

    def set(self, mark: ChainMark, batch: int) -> None:
        self._db.change(
            """INSERT INTO chains VALUES (?, ?, ?, 0, ?) ON CONFLICT (origin) DO UPDATE SET
               seq = excluded.seq, hash = excluded.hash, batch = excluded.batch""",
            (*mark, batch),
        )
        self.moved.append(mark)

    def after(self, batch: int) -> list[ChainMark]:
        rows = self._db.rows("SELECT origin, seq, hash FROM chains WHERE batch > ?", (batch,))
        return [ChainMark(*row) for row in rows]

    def drop(self, origin: str) -> None:
        self._db.change("DELETE FROM chains WHERE origin = ?", (origin,))

    def adopted(self, origin: str) -> int:
        """Where the chain stood when the store last became the original."""
        rows = self._db.rows("SELECT adopted FROM chains WHERE origin = ?", (origin,))
        return rows[0][0] if rows else 0

    def adopt(self) -> None:
        self._db.change("UPDATE chains SET adopted = seq")
