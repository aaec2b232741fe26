"""Every head whose place we know: on our history, or against it."""

from collections.abc import Sequence
from enum import StrEnum

from witness.core.head import Head, LogId
from witness.store.table import HEAD, OF_HEAD, OF_LOG, Table, head_from, head_key, head_values

FEWEST_KEPT = 16  # of one log, when its old heads are dropped

_ANY = 2**63 - 1  # no stored number is larger


class Standing(StrEnum):
    SIGNED = "signed"  # it was our own last head once
    SETTLED = "settled"  # proved to be a prefix of one of those
    CONFLICTS = "conflicts"  # proved not to be
    OPEN = "open"  # a question: not linked to ours either way

    @property
    def ours(self) -> bool:
        return self in (Standing.SIGNED, Standing.SETTLED)


class Heads(Table):
    def add(self, head: Head, standing: Standing) -> None:
        sql = f"INSERT INTO heads ({HEAD}, standing, seen_at) VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
        self._db.change(f"{sql} ON CONFLICT DO NOTHING", (*head_values(head), standing.value, self._now))

    def add_all(self, heads: Sequence[Head], standing: Standing) -> None:
        """Up to a few hundred, in one statement."""
        if heads:
            rows = ", ".join(["(?, ?, ?, ?, ?, ?, ?, ?)"] * len(heads))
            sql = f"INSERT INTO heads ({HEAD}, standing, seen_at) VALUES {rows} ON CONFLICT DO NOTHING"
            self._db.change(
                sql, [v for head in heads for v in (*head_values(head), standing.value, self._now)]
            )

    def known_at(self, log: LogId, sizes: Sequence[int]) -> dict[int, dict[bytes, bool]]:
        """By size, the roots that the log is known to have signed. False for an open question's."""
        where = f"WHERE {OF_LOG} AND size IN ({', '.join('?' * len(sizes))})"
        known: dict[int, dict[bytes, bool]] = {}
        for table in ("questions", "heads"):
            for size, root in self._db.rows(f"SELECT size, root FROM {table} {where}", (*log, *sizes)):
                known.setdefault(size, {})[bytes(root)] = table == "heads"
        return known

    def replace_signature(self, head: Head) -> None:
        sql = f"UPDATE heads SET created_at = ?, signed = ? WHERE {OF_HEAD}"
        self._db.change(sql, (*head_values(head)[4:], *head_key(head)))

    def forget(self, head: Head) -> None:
        self._db.change(f"DELETE FROM heads WHERE {OF_HEAD}", head_key(head))

    def forget_above(self, log: LogId, size: int) -> None:
        self._db.change(f"DELETE FROM heads WHERE {OF_LOG} AND size > ?", (*log, size))

    def standing(self, head: Head) -> Standing:
        return self.standing_at(head.log, head.size, head.root)

    def standing_at(self, log: LogId, size: int, root: bytes) -> Standing:
        rows = self._db.rows(f"SELECT standing FROM heads WHERE {OF_HEAD}", (*log, size, root))
        return Standing(rows[0][0]) if rows else Standing.OPEN

    def at_size(self, log: LogId, size: int) -> list[Head]:
        """All that the log is known to have signed at this size, open questions included."""
        where = f"WHERE {OF_LOG} AND size = ?"
        sql = f"SELECT {HEAD} FROM heads {where} UNION ALL SELECT {HEAD} FROM questions {where}"
        return [*map(head_from, self._db.rows(sql, (*log, size, *log, size)))]

    def ours_up_to(self, log: LogId, size: int) -> Head | None:
        """The newest head of our history at or below `size`."""
        sql = f"""SELECT {HEAD} FROM heads WHERE {OF_LOG} AND size <= ? AND size > 0 AND standing != 'conflicts'
                  ORDER BY size DESC LIMIT 1"""
        rows = self._db.rows(sql, (*log, size))
        return head_from(rows[0]) if rows else None

    def oldest_kept(self, log: LogId) -> Head | None:
        """The first head of our history that is left, if there are so many that earlier ones may have been dropped."""
        sql = f"SELECT {HEAD} FROM heads WHERE {OF_LOG} AND standing != 'conflicts' ORDER BY size LIMIT ?"
        rows = self._db.rows(sql, (*log, FEWEST_KEPT))
        return head_from(rows[0]) if len(rows) == FEWEST_KEPT else None

    def first_seen_above(self, log: LogId, size: int) -> int | None:
        """When we first held a head of our history that is larger than `size`."""
        sql = f"""SELECT seen_at FROM heads WHERE {OF_LOG} AND size > ? AND standing = 'signed'
                  ORDER BY size LIMIT 1"""
        rows = self._db.rows(sql, (*log, size))
        return rows[0][0] if rows else None

    def largest(self, log: LogId, up_to: int = _ANY) -> int:
        """The largest size that the log is known to have signed, on any branch."""
        values = (*log, min(up_to, _ANY))
        sizes = [
            self._db.rows(f"SELECT max(size) FROM {table} WHERE {OF_LOG} AND size <= ?", values)[0][0]
            for table in ("heads", "questions")
        ]
        return max(size or 0 for size in sizes)

    def signed_by(self, log: LogId, when: int) -> int | None:
        """The size of our last head at that time."""
        sql = f"SELECT max(size) FROM heads WHERE {OF_LOG} AND standing = 'signed' AND seen_at <= ?"
        size: int | None = self._db.rows(sql, (*log, when))[0][0]
        return size

    def conflicts_above(self, log: LogId, size: int, seen_by: int | None, limit: int) -> list[Head]:
        """Those seen last come first."""
        sql = f"""SELECT {HEAD} FROM heads WHERE {OF_LOG} AND size > ? AND standing = 'conflicts'
                  AND seen_at <= ? ORDER BY seen_at DESC, size, root LIMIT ?"""
        return [*map(head_from, self._db.rows(sql, (*log, size, seen_by or _ANY, limit)))]

    def pass_on(self, head: Head) -> bool:
        """Offer one of these heads to peers, as the answer to a question. True if that is news."""
        if not self._db.rows(f"SELECT 1 FROM heads WHERE {OF_HEAD} AND rev IS NULL", head_key(head)):
            return False
        self._db.change(
            f"UPDATE heads SET rev = ? WHERE {OF_HEAD}", (self._revisions.next(), *head_key(head))
        )
        return True

    def withdraw_answers(self) -> None:
        """Stop offering the answers of logs that have no open question left."""
        self._db.change(
            """UPDATE heads SET rev = NULL WHERE rev IS NOT NULL AND standing != 'conflicts' AND NOT EXISTS
               (SELECT 1 FROM questions q WHERE q.origin = heads.origin AND q.name = heads.name)"""
        )

    def keep_newest(self, log: LogId, count: int) -> None:
        """Forget older heads of our history, for a log whose heads are too many to keep."""
        ours = f"{OF_LOG} AND standing != 'conflicts'"
        floor = f"SELECT size FROM heads WHERE {ours} ORDER BY size DESC LIMIT 1 OFFSET ?"
        sql = f"DELETE FROM heads WHERE {ours} AND rev IS NULL AND size <= ({floor})"
        self._db.change(sql, (*log, *log, count))

    def more_than(self, count: int) -> list[LogId]:
        """The C2SP logs of which more heads are kept."""
        sql = "SELECT origin FROM heads WHERE name = '' GROUP BY origin HAVING count(*) > ?"
        return [LogId(origin) for (origin,) in self._db.rows(sql, (count,))]
