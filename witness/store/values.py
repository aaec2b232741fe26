"""Small named JSON values: cursors, clocks and settings that need no table of their own."""

import json
from typing import Any

from witness.store.table import Table


class Values(Table):
    _absent: str | None = None  # a prefix that no name has, until one is set

    def any_under(self, prefix: str) -> bool:
        """Asked again in one transaction, a "no" costs nothing. `prefix` ends with a slash."""
        if prefix != self._absent:
            sql = "SELECT 1 FROM named_values WHERE name >= ? AND name < ? LIMIT 1"
            if self._db.rows(sql, (prefix, prefix[:-1] + "0")):
                return True
            self._absent = prefix
        return False

    def get(self, name: str, default: Any = None) -> Any:
        rows = self._db.rows("SELECT value FROM named_values WHERE name = ?", (name,))
        return json.loads(rows[0][0]) if rows else default

    def set(self, name: str, value: object, *, public: bool = False) -> None:
        """A `public` value goes into state.json, and so outlives the store. It must hold no secret."""
        if self._absent and name.startswith(self._absent):
            self._absent = None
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
