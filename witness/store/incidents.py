"""Incidents, open and closed, with their evidence."""

import msgspec

from witness.core.findings import Kind, Level
from witness.core.head import LogId
from witness.core.jsontext import Json, dumps, loads
from witness.store.driver import Row
from witness.store.table import OF_LOG, Table


class Incident(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    topic: Kind  # the kind that it began as
    kind: Kind
    log: LogId
    subject: str = ""
    detail: str
    opened_at: int  # the clock that `patience` runs against
    closed_at: int | None = None
    told: tuple[str, ...] = ()  # the channels that have an alert of it, sent or owed
    resolution: str | None = None  # the operator's words
    covers: int = 0  # of a fork: the largest size known, and once resolved, covered; of a chain: the bad leaf
    named: tuple[tuple[int, str], ...] | None = None  # the size and root of each larger head that is covered
    repeats: int = 0  # conflicting heads that turned up after the resolution
    former_key: bool = False  # its evidence rests on a key that was given up: closed from birth, by nobody
    rev: int = 0

    @property
    def level(self) -> Level:
        return self.kind.level


class Incidents(Table):
    _forked: set[str] | None = None  # the origins with a diverged incident, read once in a transaction

    def _select(self, where: str, values: Row = ()) -> list[Incident]:
        rows = self._db.rows(f"SELECT body FROM incidents WHERE {where}", values)
        return [msgspec.json.decode(body, type=Incident) for (body,) in rows]

    def get(self, id: str) -> Incident | None:
        return next(iter(self._select("id = ?", (id,))), None)

    def open(self, origin: str | None = None) -> list[Incident]:
        """Gravest first, and then oldest first."""
        where, values = ("", ()) if origin is None else (" AND origin = ?", (origin,))
        found = self._select(f"closed_at IS NULL{where}", values)
        return sorted(found, key=lambda incident: (-incident.level.rank, incident.opened_at, incident.id))

    def worst_level(self) -> Level:
        return next((incident.level for incident in self.open()), Level.OK)

    def open_of(self, log: LogId) -> list[Incident]:
        return self._select(f"closed_at IS NULL AND {OF_LOG} ORDER BY id", log)

    def diverged(self, origin: str | None = None) -> list[Incident]:
        """Resolved ones too."""
        if self._forked is None:
            rows = self._db.rows("SELECT DISTINCT origin FROM incidents WHERE level = 'diverged'")
            self._forked = {row[0] for row in rows}
        if origin is not None and origin not in self._forked:
            return []
        where, values = ("", ()) if origin is None else (" AND origin = ?", (origin,))
        return sorted(self._select(f"level = 'diverged'{where}", values), key=lambda found: found.opened_at)

    def closed(self, limit: int) -> list[Incident]:
        """Newest first."""
        return self._select("closed_at IS NOT NULL ORDER BY closed_at DESC, id LIMIT ?", (limit,))

    def save(self, incident: Incident) -> Incident:
        return self.restore(msgspec.structs.replace(incident, rev=self._revisions.next()))

    def restore(self, incident: Incident) -> Incident:
        """As `save`, keeping the revision that it has."""
        body, self._forked = msgspec.json.encode(incident).decode(), None
        self._db.change(
            """INSERT INTO incidents VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET
               level = excluded.level, closed_at = excluded.closed_at, rev = excluded.rev, body = excluded.body""",
            (incident.id, *incident.log, incident.level.value, incident.closed_at, incident.rev, body),
        )
        return incident

    def prune_outages(self, keep: int) -> None:
        """Forget the oldest outages that are over. Graver incidents stay for good."""
        over = "level = 'outage' AND closed_at IS NOT NULL"
        oldest = f"SELECT closed_at FROM incidents WHERE {over} ORDER BY closed_at DESC LIMIT 1 OFFSET ?"
        self._db.change(f"DELETE FROM incidents WHERE {over} AND closed_at <= ({oldest})", (keep,))

    def add_evidence(self, incident: str, document: Json) -> None:
        values = (self._revisions.next(), incident, dumps(document).decode())
        self._db.change("INSERT INTO evidence VALUES (?, ?, ?)", values)

    def evidence_of(self, incident: str) -> list[Json]:
        rows = self._db.rows("SELECT body FROM evidence WHERE incident = ? ORDER BY rev", (incident,))
        return [loads(body, "stored evidence") for (body,) in rows]

    def evidence_after(self, after: int, limit: int) -> list[tuple[int, Json]]:
        rows = self._db.rows(
            "SELECT rev, body FROM evidence WHERE rev > ? ORDER BY rev LIMIT ?", (after, limit)
        )
        return [(rev, loads(body, "stored evidence")) for rev, body in rows]

    def newest_evidence(self, limit: int) -> list[Json]:
        """Oldest first."""
        rows = self._db.rows("SELECT body FROM evidence ORDER BY rev DESC LIMIT ?", (limit,))
        return [loads(body, "stored evidence") for (body,) in reversed(rows)]
