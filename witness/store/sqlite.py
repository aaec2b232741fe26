"""The store in one SQLite file: WAL, and a full sync at every commit."""

import sqlite3
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from witness.core.errors import LocalError
from witness.store import schema
from witness.store.driver import Row

_APPLICATION_ID = 0x1F916
_MOVED_ID = 0x1F917  # in its place, once the witness has left this file
_BUSY_SECONDS = 30


class Corrupt(LocalError):
    """The file is damaged, or is no database."""


@dataclass(frozen=True, slots=True)
class Move:
    """What a file remembers of the witness's move out of it."""

    target: str
    token: str  # the target holds it too, once it has committed the copy
    done: bool


class SqliteConnection:
    """With `path` None, the store is in memory and lasts as long as this connection.

    A file that the witness has moved out of allows no transaction, except to the one who is `moving` it.
    """

    def __init__(self, path: Path | None, *, moving: bool = False) -> None:
        self._where = str(path or "in memory")
        self._moving = moving
        try:
            self._db = sqlite3.connect(
                path or ":memory:", timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
        except sqlite3.Error as error:
            raise self._explain(error) from None
        try:
            self._prepare()
        except BaseException:
            self.close()
            raise

    def _prepare(self) -> None:
        outdated = self._upgrade()  # first, so that a store which is refused is not touched
        self.rows("PRAGMA journal_mode = WAL")
        self.rows("PRAGMA synchronous = FULL")
        self.rows("PRAGMA fullfsync = ON")
        self.rows("PRAGMA wal_autocheckpoint = 4000")  # pages; a busy log rewrites the same few
        if outdated and not self.moved():
            self.begin(write=True)
            for statement in self._upgrade():  # again, now that no other process can be at it
                self.change(statement)
            self.change(f"PRAGMA application_id = {_APPLICATION_ID}")
            self.change(f"PRAGMA user_version = {schema.VERSION}")
            self.commit()

    def _upgrade(self) -> list[str]:
        [(application, version, tables)] = self.rows(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        )
        if tables and application not in (_APPLICATION_ID, _MOVED_ID):
            raise LocalError(f"{self._where} is another program's database. Move it, or change state_dir.")
        return schema.upgrade_from(version, self._where)

    def rows(self, sql: str, values: Sequence[object] = (), /) -> list[Row]:
        try:
            return self._db.execute(sql, values).fetchall()
        except sqlite3.Error as error:
            raise self._explain(error) from None

    def change(self, sql: str, values: Sequence[object] = (), /) -> int:
        try:
            return self._db.execute(sql, values).rowcount
        except sqlite3.Error as error:
            raise self._explain(error) from None

    def begin(self, *, write: bool) -> None:
        self.change("BEGIN IMMEDIATE" if write else "BEGIN")
        self._check(write)

    def begin_at_once(self) -> bool:
        self.rows("PRAGMA busy_timeout = 0")
        try:
            self._db.execute("BEGIN IMMEDIATE")
        except sqlite3.Error:
            return False
        finally:
            self.rows(f"PRAGMA busy_timeout = {_BUSY_SECONDS * 1000}")
        self._check(write=True)
        return True

    def _check(self, write: bool) -> None:
        """In each transaction, since another process may have moved or upgraded the store meanwhile."""
        if not self._moving and (move := self.moved()):
            raise LocalError(
                f"the witness has moved from {self._where} to {move.target}, and this store signs no more. "
                "Set `store` in [node] to the whole URL that `witness store migrate` was given, with its "
                "user and its options, and restart."
            )
        if write:
            schema.upgrade_from(self.rows("PRAGMA user_version")[0][0], self._where)

    def moved(self) -> Move | None:
        if self.rows("PRAGMA application_id") != [(_MOVED_ID,)]:
            return None
        [(target, token, done)] = self.rows("SELECT target, token, done FROM moved")
        return Move(target, token, bool(done))

    def record(self, move: Move) -> None:
        self.change("CREATE TABLE IF NOT EXISTS moved (target TEXT, token TEXT PRIMARY KEY, done INTEGER)")
        self.change("REPLACE INTO moved VALUES (?, ?, ?)", (move.target, move.token, move.done))
        self.change(f"PRAGMA application_id = {_MOVED_ID}")

    def commits(self) -> int | None:
        return None

    def is_copy(self) -> bool:
        return False  # nothing inside a file tells it from its copy

    def has_restarted(self) -> bool:
        return False

    def adopt(self) -> None:
        pass

    def commit(self) -> None:
        self.change("COMMIT")

    def rollback(self) -> None:
        with suppress(sqlite3.Error):
            self._db.rollback()

    def close(self) -> None:
        self._db.close()

    def _explain(self, error: sqlite3.Error) -> LocalError:
        match getattr(error, "sqlite_errorcode", 0) & 0xFF:
            case sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_NOTADB:
                remedy = "Move it and its -wal file aside; the node then goes on from its published files."
                return Corrupt(f"the store {self._where} failed: {error}. {remedy}")
            case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
                remedy = "Check the disk and free some space. Nothing is signed until it can be stored."
            case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_LOCKED:
                remedy = "Another program is holding it; close that program."
            case _:
                remedy = "Check that this user can write to the file and to its folder."
        return LocalError(f"the store {self._where} failed: {error}. {remedy}")
