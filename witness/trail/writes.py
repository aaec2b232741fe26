"""A trail's memory writes, kept on disk while one command looks things up in them."""

import hashlib
import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from witness.core.errors import LocalError

_SCHEMA = """
CREATE TABLE writes (digest BLOB, seq INTEGER, PRIMARY KEY (digest, seq)) WITHOUT ROWID;
CREATE TABLE paths (path BLOB PRIMARY KEY, matched INTEGER, replaced INTEGER) WITHOUT ROWID;
"""

Match = tuple[int, int | None]  # a write of the bytes in question, and a later one of others to its path


class Writes:
    """Paths and digests reach the disk only under a key that ends with the command."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._run = database.execute
        self._key = secrets.token_bytes(16)

    def add(self, seq: int, path: str, digest: str, matches: bool) -> None:
        self._run("INSERT INTO writes VALUES (?, ?)", (self._keyed(digest), seq))
        if matches:
            self._run("REPLACE INTO paths VALUES (?, ?, NULL)", (self._keyed(path), seq))
        elif path:
            self._run("UPDATE paths SET replaced = ? WHERE path = ?", (seq, self._keyed(path)))

    def last_of(self, digest: str, before: int) -> int | None:
        query = "SELECT max(seq) FROM writes WHERE digest = ? AND seq < ?"
        seq: int | None = self._run(query, (self._keyed(digest), before)).fetchone()[0]
        return seq

    def match_at(self, path: str) -> Match | None:
        query = "SELECT matched, replaced FROM paths WHERE path = ?"
        match: Match | None = self._run(query, (self._keyed(path),)).fetchone()
        return match

    def best_match(self) -> Match | None:
        """The latest that still stands, or else the latest."""
        query = "SELECT matched, replaced FROM paths ORDER BY replaced IS NULL DESC, matched DESC LIMIT 1"
        match: Match | None = self._run(query).fetchone()
        return match

    def _keyed(self, text: str) -> bytes:
        return hashlib.blake2b(text.encode(errors="surrogatepass"), key=self._key, digest_size=20).digest()


@contextmanager
def temporary_writes() -> Iterator[Writes]:
    try:
        with closing(sqlite3.connect("")) as database:  # a small cache, and a file that has no name
            database.executescript(_SCHEMA)
            yield Writes(database)
    except sqlite3.OperationalError as error:
        raise LocalError(f"cannot keep an index in the temporary folder ($TMPDIR): {error}") from None
