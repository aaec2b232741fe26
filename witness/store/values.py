"""Small named JSON values: cursors, clocks and settings that need no table of their own."""

import json
from typing import Any

from witness.store.table import Table


class Values(Table):
    def get(self, name: str, default: Any = None) -> Any:
        rows = self._db.rows("SELECT value FROM named_values WHERE name = ?", (name,))
        return json.loads(rows[0][0]) if rows else default

    def set(self, name: str, value: object, *, public: bool = False) -> None:
        """A `public` value goes into state.json, and so outlives the store. It must hold no secret."""
        changed = self._db.change(
            """INSERT INTO named_values VALUES (?, ?, ?) ON CONFLICT (name) DO UPDATE
               SET value = excluded.value, public = excluded.public WHERE named_values.value != excluded.value""",
            (name, json.dumps(value, sort_keys=True), int(public)),
        )
        if changed and public:
            self._revisions.next()

    def delete(self, name: str) -> None:
        if self._db.change("DELETE FROM named_values WHERE name = ?", (name,)):
            self._revisions.next()

    def under(self, prefix: str) -> dict[str, Any]:
        """By the rest of their names."""
        sql = "SELECT name, value FROM named_values WHERE substr(name, 1, length(?)) = ? ORDER BY name"
        rows = self._db.rows(sql, (prefix, prefix))
        return {name.removeprefix(prefix): json.loads(value) for name, value in rows}

    def public(self) -> dict[str, Any]:
        rows = self._db.rows("SELECT name, value FROM named_values WHERE public = 1 ORDER BY name")
        return {name: json.loads(value) for name, value in rows}
