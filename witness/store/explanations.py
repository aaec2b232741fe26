"""What has been read of the two branches of each fork. The log may never serve one of them again."""

from typing import NamedTuple

from witness.core.jsontext import Json, dumps, loads
from witness.store.table import Table


class Attempt(NamedTuple):
    at: int
    inputs: str  # a digest of the heads and the mirror that it had
    complete: bool


class Explanations(Table):
    def keep(self, incident: str, attempt: Attempt, brief: Json, branches: bytes) -> None:
        self._db.change(
            """INSERT INTO explanations VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (incident) DO UPDATE SET
               tried_at = excluded.tried_at, inputs = excluded.inputs, complete = excluded.complete,
               brief = excluded.brief, branches = excluded.branches""",
            (incident, attempt.at, attempt.inputs, int(attempt.complete), dumps(brief).decode(), branches),
        )

    def attempt(self, incident: str) -> Attempt | None:
        sql = "SELECT tried_at, inputs, complete FROM explanations WHERE incident = ?"
        return next(
            (Attempt(at, inputs, bool(done)) for at, inputs, done in self._db.rows(sql, (incident,))), None
        )

    def brief(self, incident: str) -> Json | None:
        """As alerts and the page show it."""
        rows = self._db.rows("SELECT brief FROM explanations WHERE incident = ?", (incident,))
        return next((loads(text, "a stored explanation") for (text,) in rows), None)

    def branches(self, incident: str) -> bytes | None:
        rows = self._db.rows("SELECT branches FROM explanations WHERE incident = ?", (incident,))
        return next((bytes(data) for (data,) in rows), None)
