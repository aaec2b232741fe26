"""A machine's store, on real SQLite in memory, and the fuse that ends its process."""

import marshal
import sqlite3
from collections import defaultdict
from contextlib import closing
from functools import cache

from witness.store.sqlite import SqliteConnection


class Crash(Exception):
    pass


class Fuse:
    """The process dies when it has burnt down: beside a commit, a sync or a push. Nothing follows that."""

    def __init__(self):
        self.left = None

    def burn(self, length=1):
        if self.left is not None:
            self.left -= length
            if self.left <= 0:
                raise Crash


class Disk(SqliteConnection):
    """It is written to its file whenever somebody copies the folder."""

    def __init__(self, path, fuse):
        self._path, self._fuse = path, Fuse()
        super().__init__(None)
        self._fuse = fuse

    def _prepare(self):
        if self._path.exists():
            self._db.deserialize(self._path.read_bytes())
        super()._prepare()

    def save(self):
        self._path.write_bytes(self._db.serialize())

    @property
    def changes(self):
        return self._db.total_changes

    def begin(self, *, write):
        self._fuse.burn(0)
        self.change("BEGIN")

    def commit(self):
        self._fuse.burn()
        super().commit()
        self._fuse.burn()


class QuickDisk(Disk):
    """It gives the same answers as `Disk`, and SQLite works out each of them, but only once.

    An answer stands until one of its tables changes. A transaction begins at its first change. Connections are
    used again, with their tables and prepared statements, so the file holds only the rows.
    """

    _spare = []  # noqa: RUF012 (all share it)

    def __init__(self, path, fuse):
        self._path, self._fuse, self._where = path, fuse, "in memory"
        self._db = self._spare.pop() if self._spare else _connect()
        self._answers, self._asked = {}, defaultdict(list)  # by question; the questions, by table
        self._begun = False
        for table, rows in (marshal.loads(path.read_bytes()) if path.exists() else _new_store()).items():
            self._db.execute(f"DELETE FROM {table}")
            if rows:
                self._db.executemany(f"INSERT INTO {table} VALUES ({','.join('?' * len(rows[0]))})", rows)

    def save(self):
        self._path.write_bytes(marshal.dumps(_rows_in(self._db, _new_store())))

    def rows(self, sql, values=(), /):
        if (answer := self._answers.get(question := (sql, *values))) is None:
            read, written = _tables_of(sql, len(values))
            assert not written, sql
            answer = self._answers[question] = super().rows(sql, values)
            for table in read:
                self._asked[table].append(question)
        return answer[:]

    def change(self, sql, values=(), /):
        if self._begun and not self._db.in_transaction:
            super().change("BEGIN")
        before, count = self._db.total_changes, super().change(sql, values)
        if self._db.total_changes != before:
            for table in _tables_of(sql, len(values))[1]:
                for question in self._asked.pop(table, ()):
                    self._answers.pop(question, None)
        return count

    def begin(self, *, write):
        self._fuse.burn(0)
        assert not self._begun, "a transaction within a transaction"
        self._begun = True

    def commit(self):
        self._fuse.burn()
        assert self._begun, "a commit outside a transaction"
        self._db.commit()
        self._begun = False
        self._fuse.burn()

    def rollback(self):
        self._begun = False
        if self._db.in_transaction:
            self._db.rollback()
            self._answers.clear()

    def close(self):
        self.rollback()
        self._spare.append(self._db)
        self.__class__, self._db = (
            Disk,
            sqlite3.connect(":memory:"),
        )  # to fail from now on as a closed one does
        self.close()


def _connect():
    db = sqlite3.connect(":memory:", isolation_level=None, cached_statements=1000)
    with closing(SqliteConnection(None)) as new:
        new._db.backup(db)
    return db


def _rows_in(db, tables):
    return {table: db.execute(f"SELECT * FROM {table} ORDER BY rowid").fetchall() for table in tables}


@cache
def _new_store():
    with closing(_connect()) as db:
        return _rows_in(
            db, [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        )


@cache
def _explainer():
    return _connect()


_WRITES = {sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE}
_NEITHER = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}


@cache
def _tables_of(sql, parameters):
    """Those that a statement reads, and those that it writes, as SQLite itself says. It may do nothing else."""
    read, written = set(), set()

    def note(action, table, *_):
        if action == sqlite3.SQLITE_READ:
            read.add(table)
        elif action in _WRITES:
            written.add(table)
        elif action not in _NEITHER:
            return sqlite3.SQLITE_DENY
        return sqlite3.SQLITE_OK

    _explainer().set_authorizer(note)
    _explainer().execute(f"EXPLAIN {sql}", [None] * parameters).close()
    return read, written
