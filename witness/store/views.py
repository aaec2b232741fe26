"""What each peer and feed holds: its newest head of each log."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from witness.core.head import Head, LogId
from witness.store.questions import REGISTRY
from witness.store.table import HEAD, OF_LOG, Table, head_from, head_values


class Agreement(StrEnum):
    AGREES = "agrees"
    DIFFERS = "differs"
    NOT_COMPARED = "not compared"

    @classmethod
    def overall(cls, found: Iterable["Agreement"]) -> "Agreement":
        """Agreement needs something to have been compared, and nothing to have been left out."""
        if cls.DIFFERS in (distinct := set(found)):
            return cls.DIFFERS
        return cls.AGREES if distinct == {cls.AGREES} else cls.NOT_COMPARED


@dataclass(frozen=True, slots=True)
class View:
    head: Head
    seen_at: int
    agreement: Agreement


_SAME_HEAD = "{0}.origin = v.origin AND {0}.name = v.name AND {0}.size = v.size AND {0}.root = v.root"
# A head agrees when it is on our history, or is proved to extend the head at which we now stand.
# It differs when it contradicts that history, or a head that the registry showed us and we did not sign.
_AGREEMENT = f"""coalesce(
    (SELECT CASE h.standing WHEN 'conflicts' THEN 'differs' ELSE 'agrees' END
     FROM heads h WHERE {_SAME_HEAD.format("h")}),
    (SELECT 'differs' FROM questions q WHERE q.origin = v.origin AND q.name = v.name AND q.size = v.size
     AND q.root != v.root AND q.asker = '{REGISTRY}' LIMIT 1),
    (SELECT 'agrees' FROM questions q JOIN logs l ON l.origin = q.origin AND l.name = q.name
     WHERE {_SAME_HEAD.format("q")} AND q.tried_size = l.size AND q.failures = 0 LIMIT 1),
    'not compared')"""
# Of a C2SP log in use, and the very head at which we stand. There may be tens of thousands of these.
_LEVEL = (
    f"""v.name = '' AND EXISTS (SELECT 1 FROM logs l WHERE {_SAME_HEAD.format("l")} AND retirement % 2 = 0)"""
)


class Views(Table):
    def set(self, peer: str, head: Head) -> None:
        """Keeps the larger head, so that a replayed or backfilled one changes nothing."""
        self._db.change(
            f"""INSERT INTO views ({HEAD}, peer, seen_at) VALUES (?, ?, ?, ?, ?, ?, ?, ?)
                ON CONFLICT (peer, origin, name) DO UPDATE SET size = excluded.size, root = excluded.root,
                created_at = excluded.created_at, signed = excluded.signed, seen_at = excluded.seen_at
                WHERE excluded.size >= views.size AND excluded.root != views.root""",
            (*head_values(head), peer, self._now),
        )

    def get(self, peer: str, log: LogId) -> View | None:
        sql = f"SELECT {HEAD}, seen_at, {_AGREEMENT} FROM views v WHERE peer = ? AND {OF_LOG}"
        rows = self._db.rows(sql, (peer, *log))
        return View(head_from(rows[0]), rows[0][6], Agreement(rows[0][7])) if rows else None

    def level(self, peer: str) -> list[str]:
        """The origins of the C2SP logs of which the peer holds our own last head."""
        return [
            row[0]
            for row in self._db.rows(f"SELECT origin FROM views v WHERE peer = ? AND {_LEVEL}", (peer,))
        ]

    def of(self, peer: str) -> list[tuple[LogId, int, Agreement]]:
        """Each log that is not `level`, with the size that the peer holds."""
        sql = f"""SELECT origin, name, size, {_AGREEMENT} FROM views v WHERE peer = ? AND NOT ({_LEVEL})
                  ORDER BY origin, name"""
        return [(LogId(row[0], row[1]), row[2], Agreement(row[3])) for row in self._db.rows(sql, (peer,))]
