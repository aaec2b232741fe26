"""Alerts that are still owed. Each is written in the transaction that gives cause for it."""

import msgspec

from witness.core.jsontext import Json, dumps, loads
from witness.store.driver import Row
from witness.store.table import Table


class Owed(msgspec.Struct, frozen=True):
    id: int
    channel: str
    incident: str
    alert: Json
    due_at: int
    attempts: int = 0
    error: str | None = None


class Outbox(Table):
    def _select(self, where: str, values: Row = ()) -> list[Owed]:
        sql = f"SELECT id, channel, incident, body, due_at, attempts, error FROM outbox WHERE {where} ORDER BY id"
        rows = self._db.rows(sql, values)
        return [Owed(row[0], row[1], row[2], loads(row[3], "a stored alert"), *row[4:]) for row in rows]

    def all(self) -> list[Owed]:
        return self._select("1 = 1")

    def of_channel(self, channel: str) -> list[Owed]:
        return self._select("channel = ?", (channel,))

    def of_incident(self, incident: str) -> list[Owed]:
        return self._select("incident = ?", (incident,))

    def counts(self) -> dict[str, int]:
        """By channel. A ping, which belongs to no incident, is not counted."""
        sql = "SELECT channel, count(*) FROM outbox WHERE incident != '' GROUP BY channel"
        return {channel: int(count) for channel, count in self._db.rows(sql)}

    def add(self, channel: str, incident: str, alert: Json, due_at: int) -> None:
        self.restore(Owed(self._revisions.next(), channel, incident, alert, due_at))

    def restore(self, owed: Owed) -> None:
        values = (
            owed.id,
            owed.channel,
            owed.incident,
            dumps(owed.alert).decode(),
            owed.due_at,
            owed.attempts,
        )
        self._db.change("INSERT INTO outbox VALUES (?, ?, ?, ?, ?, ?, NULL) ON CONFLICT DO NOTHING", values)

    def claim(self, owed: Owed, retry_at: int) -> bool:
        """Count an attempt before making it. False if it was withdrawn, or another process got there first."""
        sql = "UPDATE outbox SET attempts = attempts + 1, due_at = ? WHERE id = ? AND attempts = ?"
        if not owed.attempts:
            self._revisions.next()  # that it was tried at all is published
        return self._db.change(sql, (retry_at, owed.id, owed.attempts)) == 1

    def failed(self, owed: Owed, error: str) -> None:
        self._db.change("UPDATE outbox SET error = ? WHERE id = ?", (error, owed.id))

    def remove(self, owed: Owed) -> None:
        self._revisions.next()
        self._db.change("DELETE FROM outbox WHERE id = ?", (owed.id,))
