"""Open questions: signed heads that we have not yet linked to our own."""

from dataclasses import dataclass

from witness.core.head import Head, LogId
from witness.store.driver import Row
from witness.store.table import HEAD, OF_HEAD, OF_LOG, Table, head_from, head_key, head_values

REGISTRY = "registry"  # the asker of a head that the log itself showed us
STRANGER = "stranger"  # the asker of all hearsay

_PROGRESS = "tried_at, tried_size, failures, failing_since, unseen_since"
_COLUMNS = f"{HEAD}, asker, hearsay, asked_at, {_PROGRESS}"


@dataclass(frozen=True, slots=True)
class Question:
    """Each asker has a row of its own, so that none can withdraw another's question."""

    head: Head
    asker: str  # a peer's key, a feed's name, REGISTRY or STRANGER
    hearsay: bool  # it may yield evidence, but never another finding
    asked_at: int
    tried_at: int = 0
    tried_size: int | None = None  # our own size at that try
    failures: int = 0  # tries in a row that linked nothing
    failing_since: int | None = None
    unseen_since: int | None = None  # the first poll that showed us only something smaller

    def extends(self, last: Head) -> bool:
        """Whether its last try proved it to extend this head of ours."""
        return self.tried_size == last.size and not self.failures

    @property
    def progress(self) -> Row:
        return (self.tried_at, self.tried_size, self.failures, self.failing_since, self.unseen_since)


def _question(row: Row) -> Question:
    return Question(head_from(row), row[6], bool(row[7]), *row[8:])


class Questions(Table):
    def _select(self, where: str, values: Row = ()) -> list[Question]:
        sql = f"SELECT {_COLUMNS} FROM questions WHERE {where} ORDER BY origin, name, size, root, asker"
        return [*map(_question, self._db.rows(sql, values))]

    def of(self, origin: str) -> list[Question]:
        return self._select("origin = ?", (origin,))

    def of_log(self, log: LogId) -> list[Question]:
        return self._select(OF_LOG, log)

    def about(self, head: Head) -> list[Question]:
        return self._select(OF_HEAD, head_key(head))

    def firsthand(self) -> list[Question]:
        return self._select("hearsay = 0")

    def origins(self) -> list[str]:
        return [row[0] for row in self._db.rows("SELECT DISTINCT origin FROM questions ORDER BY origin")]

    def count(self, asker: str | None = None, origin: str | None = None) -> int:
        given = {name: value for name, value in (("asker", asker), ("origin", origin)) if value is not None}
        where = " AND ".join(f"{name} = ?" for name in given) or "1 = 1"
        return int(self._db.rows(f"SELECT count(*) FROM questions WHERE {where}", [*given.values()])[0][0])

    def add(self, question: Question, *, pass_on: bool = True) -> None:
        rev = self._revisions.next()
        values = (*head_values(question.head), question.asker, int(question.hearsay), question.asked_at)
        sql = f"INSERT INTO questions ({_COLUMNS}, rev) VALUES ({', '.join('?' * 15)}) ON CONFLICT DO NOTHING"
        self._db.change(sql, (*values, *question.progress, rev if pass_on else None))

    def save(self, question: Question) -> None:
        """In the place of that asker's, if it has asked already."""
        sql = f"DELETE FROM questions WHERE {OF_HEAD} AND asker = ?"
        self._db.change(sql, (*head_key(question.head), question.asker))
        self.add(question)

    def replace_signature(self, head: Head) -> None:
        """Peers get it again, since the signature that they have may no longer count."""
        sql = f"UPDATE questions SET created_at = ?, signed = ?, rev = ? WHERE {OF_HEAD}"
        self._db.change(sql, (*head_values(head)[4:], self._revisions.next(), *head_key(head)))

    def record_try(self, head: Head, size: int, *, linked: bool) -> None:
        self._revisions.next()
        if linked:
            outcome, values = "failures = 0, failing_since = NULL", list[int]()
        else:
            outcome, values = (
                "failures = failures + 1, failing_since = coalesce(failing_since, ?)",
                [self._now],
            )
        sql = f"UPDATE questions SET tried_at = ?, tried_size = ?, {outcome} WHERE {OF_HEAD}"
        self._db.change(sql, (self._now, size, *values, *head_key(head)))

    def set_unseen(self, head: Head, since: int | None) -> None:
        self._revisions.next()
        self._db.change(f"UPDATE questions SET unseen_since = ? WHERE {OF_HEAD}", (since, *head_key(head)))

    def close(self, head: Head) -> None:
        if self._db.change(f"DELETE FROM questions WHERE {OF_HEAD}", head_key(head)):
            self._revisions.next()

    def close_log(self, log: LogId) -> None:
        self._db.change(f"DELETE FROM questions WHERE {OF_LOG}", log)

    def supersede(self, asker: str, head: Head) -> None:
        """Make way for an asker's own newer head, by dropping the largest that it asked before."""
        mine = f"asker = ? AND {OF_LOG}"
        largest = f"SELECT max(size) FROM questions WHERE {mine}"
        sql = f"DELETE FROM questions WHERE {mine} AND size = ({largest})"
        self._db.change(sql, (asker, *head.log, asker, *head.log))

    def drop_smallest(self, asker: str, log: LogId) -> None:
        mine = f"asker = ? AND {OF_LOG}"
        sql = f"DELETE FROM questions WHERE {mine} AND size = (SELECT min(size) FROM questions WHERE {mine})"
        self._db.change(sql, (asker, *log, asker, *log))

    def clamp_clocks(self) -> None:
        """A time in the future was taken from a clock that has since been set back."""
        for column in ("asked_at", "failing_since", "unseen_since"):
            self._db.change(f"UPDATE questions SET {column} = ? WHERE {column} > ?", (self._now, self._now))

    def expire_hearsay(self, asked_before: int) -> None:
        self._db.change("DELETE FROM questions WHERE hearsay = 1 AND asked_at < ?", (asked_before,))

    def passed_on(self, after: int, limit: int) -> list[tuple[int, Head, bool]]:
        """Questions, and our answers to them: each with its revision, and whether it is hearsay."""
        sql = f"""SELECT {HEAD}, rev, hearsay FROM questions WHERE rev > ?
                  UNION ALL SELECT {HEAD}, rev, 0 FROM heads WHERE rev > ? ORDER BY 7 LIMIT ?"""
        return [(row[6], head_from(row), bool(row[7])) for row in self._db.rows(sql, (after, after, limit))]
