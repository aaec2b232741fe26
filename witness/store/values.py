"""Small named JSON values: cursors, clocks and settings that need no table of their own."""

import json
import sys
from collections.abc import Sequence
from typing import Any

from witness.store.driver import Row
from witness.store.table import Table

_NAMES_AT_ONCE = 500


class Values(Table):
    _absent: str | None = None  # a prefix that no name has, until one is set

    def any_under(self, prefix: str) -> bool:
        """Asked again in one transaction, a "no" costs nothing."""
        if prefix != self._absent:
            sql = "SELECT 1 FROM named_values WHERE name >= ? AND name < ? LIMIT 1"
            if self._db.rows(sql, (prefix, _end_of(prefix))):
                return True
            self._absent = prefix
        return False

    def count_under(self, prefix: str) -> int:
        sql = "SELECT count(*) FROM named_values WHERE name >= ? AND name < ?"
        return int(self._db.rows(sql, (prefix, _end_of(prefix)))[0][0])

    def get(self, name: str, default: Any = None) -> Any:
        rows = self._db.rows("SELECT value FROM named_values WHERE name = ?", (name,))
        return json.loads(rows[0][0]) if rows else default

    def unset(self, names: Sequence[str]) -> frozenset[str]:
        """Those for which `get` gives None."""
        found: list[str] = []
        for start in range(0, len(names), _NAMES_AT_ONCE):
            part = names[start : start + _NAMES_AT_ONCE]
            sql = f"SELECT name FROM named_values WHERE value != 'null' AND name IN ({','.join('?' * len(part))})"
            found += {*part} - {name for (name,) in self._db.rows(sql, part)}
        return frozenset(found)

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

    def under(self, prefix: str, after: str | None = None, limit: int = 2**31) -> dict[str, Any]:
        """By the rest of their names, in order. With `after`, only those whose rest comes after it."""
        start = "name >= ?" if after is None else "name > ?"
        sql = f"SELECT name, value FROM named_values WHERE {start} AND name < ? ORDER BY name LIMIT ?"
        return _decoded(self._db.rows(sql, (prefix + (after or ""), _end_of(prefix), limit)), len(prefix))

    def public(self, after: str = "", limit: int = 2**31) -> dict[str, Any]:
        """In the order of their names."""
        sql = "SELECT name, value FROM named_values WHERE public = 1 AND name > ? ORDER BY name LIMIT ?"
        return _decoded(self._db.rows(sql, (after, limit)))


def _end_of(prefix: str) -> str:
    """The first name after all that begin with it."""
    return prefix[:-1] + chr(ord(prefix[-1]) + 1) if prefix else chr(sys.maxunicode)


def _decoded(rows: list[Row], prefix: int = 0) -> dict[str, Any]:
    values = json.loads(f"[{','.join([value for _, value in rows])}]")  # several times as fast as one by one
    return dict(zip([name[prefix:] for name, _ in rows], values, strict=True))
