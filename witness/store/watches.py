"""How far each watched log has been read, what was found in it, and the floods not yet summed up."""

from collections.abc import Sequence

import msgspec

from witness.core.head import LogId
from witness.core.jsontext import Json, dumps, loads
from witness.store.driver import Row
from witness.store.table import OF_LOG, Table

LIVE = "live"  # the part of a log that is added while it is watched


class Scan(msgspec.Struct, frozen=True, kw_only=True):
    """One pass through a log. Any `part` but `LIVE` is a backlog, which ends where the live one began."""

    log: LogId
    part: str
    watches: str  # their digest. It is empty once no watch is left
    since: int  # when it was planned
    next: int | None = None  # the first entry not read; None until there is a head to start from
    end: int | None = None
    settled: int = 0  # no alert was owed when it stood here
    readable: bool = False  # whether the log has ever given it entries
    unparsable: int = 0  # the newest entries, in a row
    trouble: str | None = None  # why its last reading stopped


class Match(msgspec.Struct, frozen=True, kw_only=True):
    """One entry that the operator has to hear of, or the summary of many."""

    id: str
    kind: str
    log: LogId
    index: int
    topic: str  # the watch and its term
    detail: str
    found_at: int
    proof: Json | None = None
    count: int = 1
    alerted: bool = True  # or else it is counted in a summary


class Flood(msgspec.Struct, frozen=True, kw_only=True):
    log: LogId
    kind: str
    topic: str
    since: int
    first: int
    last: int
    count: int


def _text(value: msgspec.Struct) -> str:
    return dumps(msgspec.to_builtins(value)).decode()


class Scans(Table):
    def _select(self, where: str, values: Row = ()) -> list[Scan]:
        rows = self._db.rows(f"SELECT body FROM scans WHERE {where} ORDER BY origin, name, part", values)
        return [msgspec.json.decode(body, type=Scan) for (body,) in rows]

    def all(self) -> list[Scan]:
        return self._select("1 = 1")

    def of(self, log: LogId) -> list[Scan]:
        return self._select(OF_LOG, log)

    def get(self, log: LogId, part: str) -> Scan | None:
        return next(iter(self._select(f"{OF_LOG} AND part = ?", (*log, part))), None)

    def save(self, scan: Scan) -> None:
        self._revisions.next()
        self._db.change(
            """INSERT INTO scans VALUES (?, ?, ?, ?)
               ON CONFLICT (origin, name, part) DO UPDATE SET body = excluded.body""",
            (*scan.log, scan.part, _text(scan)),
        )

    def forget(self, scan: Scan) -> None:
        self._revisions.next()
        self._db.change(f"DELETE FROM scans WHERE {OF_LOG} AND part = ?", (*scan.log, scan.part))


class Matches(Table):
    def _select(self, where: str, values: Row = ()) -> list[Match]:
        rows = self._db.rows(f"SELECT body FROM matches WHERE {where}", values)
        return [msgspec.convert(loads(body, "a stored match"), Match) for (body,) in rows]

    def get(self, id: str) -> Match | None:
        return next(iter(self._select("id = ?", (id,))), None)

    def known(self, ids: Sequence[str]) -> set[str]:
        sql = f"SELECT id FROM matches WHERE id IN ({', '.join('?' * len(ids))})"
        return {id for (id,) in self._db.rows(sql, ids)}

    def newest(self, limit: int) -> list[Match]:
        return self._select("1 = 1 ORDER BY rev DESC LIMIT ?", (limit,))

    def alerted_since(self, when: int) -> dict[str, int]:
        """By topic."""
        sql = "SELECT topic, count(*) FROM matches WHERE alerted = 1 AND found_at > ? GROUP BY topic"
        return {topic: int(count) for topic, count in self._db.rows(sql, (when,))}

    def add(self, match: Match) -> None:
        values = (match.id, *match.log, match.topic, int(match.alerted), match.found_at)
        self._db.change(
            "INSERT INTO matches VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
            (*values, self._revisions.next(), _text(match)),
        )

    def prune(self, keep: int) -> None:
        """As many of those with an alert as of those without, so that no flood pushes out the former."""
        oldest = "SELECT rev FROM matches WHERE alerted = ? ORDER BY rev DESC LIMIT 1 OFFSET ?"
        for alerted in (0, 1):
            self._db.change(
                f"""DELETE FROM matches WHERE alerted = ? AND rev <= ({oldest})
                    AND id NOT IN (SELECT incident FROM outbox)""",
                (alerted, alerted, keep),
            )

    def owed(self) -> set[str]:
        """The ids of those with an alert in the outbox."""
        return {
            id for (id,) in self._db.rows("SELECT m.id FROM outbox o JOIN matches m ON m.id = o.incident")
        }

    def is_untold(self, log: LogId) -> bool:
        """Whether anything that was found in the log has yet to reach a channel."""
        owed = f"SELECT 1 FROM outbox o JOIN matches m ON m.id = o.incident WHERE {OF_LOG} LIMIT 1"
        summed = f"SELECT 1 FROM floods WHERE {OF_LOG} LIMIT 1"
        return bool(self._db.rows(owed, log) or self._db.rows(summed, log))


class Floods(Table):
    def _select(self, where: str, values: Row) -> list[Flood]:
        rows = self._db.rows(f"SELECT body FROM floods WHERE {where} ORDER BY kind, topic", values)
        return [msgspec.json.decode(body, type=Flood) for (body,) in rows]

    def of(self, log: LogId) -> list[Flood]:
        return self._select(OF_LOG, log)

    def get(self, log: LogId, kind: str, topic: str) -> Flood | None:
        return next(iter(self._select(f"{OF_LOG} AND kind = ? AND topic = ?", (*log, kind, topic))), None)

    def save(self, flood: Flood) -> None:
        self._db.change(
            """INSERT INTO floods VALUES (?, ?, ?, ?, ?)
               ON CONFLICT (origin, name, kind, topic) DO UPDATE SET body = excluded.body""",
            (*flood.log, flood.kind, flood.topic, _text(flood)),
        )

    def forget(self, log: LogId) -> None:
        self._db.change(f"DELETE FROM floods WHERE {OF_LOG}", log)
