"""Moving a witness from SQLite to PostgreSQL.

At no moment can both stores sign. With both locked, the rows are copied and compared. Then the file
commits its retirement, and only then does the database commit the copy. A move that is cut short between
the two is finished by running it again, and only to the same database.
"""

import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from hashlib import sha256
from itertools import chain
from pathlib import Path

from witness.core.errors import LocalError
from witness.store.driver import Connection, Row
from witness.store.pgsession import Address
from witness.store.postgres import PostgresConnection, warn_if_not_durable
from witness.store.sqlite import Move, SqliteConnection

_PAGE = 500


def migrate(path: Path, address: Address, prepare: Callable[[Connection], None]) -> dict[str, int]:
    """The number of rows in each table. `prepare` may change the file, in the transaction that copies it."""
    if not path.exists():
        raise LocalError(f"there is no store at {path}, so there is nothing to move.")
    with closing(SqliteConnection(path, moving=True)) as source:
        _earlier_move(source, path, address)
        _check_source(source, path)
        warn_if_not_durable(address)
        with closing(PostgresConnection(address)) as target:
            source.begin(write=True)
            move = _earlier_move(source, path, address) or Move(str(address), secrets.token_hex(16), False)
            counts = {table: source.rows(f"SELECT count(*) FROM {table}")[0][0] for table in _tables(source)}
            target.begin(write=True)
            if target.rows("SELECT moved_in FROM witness_store") != [(move.token,)]:
                prepare(source)
                _copy(source, target, address)
                target.change("UPDATE witness_store SET moved_in = ?", (move.token,))
            source.record(move)
            source.commit()
            try:
                target.commit()
            except LocalError as error:
                raise LocalError(f"{error} The move is not finished; run this command again.") from None
        source.begin(write=True)
        source.record(replace(move, done=True))
        source.commit()
    return counts


def _check_source(source: SqliteConnection, path: Path) -> None:
    if source.rows("PRAGMA integrity_check") != [("ok",)]:
        raise LocalError(f"{path} is damaged, and was not moved. Restore it from a backup.")
    if not source.rows("SELECT 1 FROM custody"):
        raise LocalError(f"{path} holds no witness, so there is nothing to move.")


def _earlier_move(source: SqliteConnection, path: Path, address: Address) -> Move | None:
    move = source.moved()
    if move and move.done:
        raise LocalError(f"the witness has already moved to {move.target}; {path} is out of date.")
    if move and move.target != str(address):
        raise LocalError(
            f"a move to {move.target} was cut short, and it may hold the witness. Finish that move, with "
            "the whole URL that was given then."
        )
    return move


def _tables(source: Connection) -> list[str]:
    sql = (
        "SELECT name FROM sqlite_master WHERE type = 'table' AND name != 'moved' AND name NOT LIKE 'sqlite%'"
    )
    return sorted(name for (name,) in source.rows(sql))


def _copy(source: Connection, target: Connection, address: Address) -> None:
    tables = _tables(source)
    if any(target.rows(f"SELECT 1 FROM {table} LIMIT 1") for table in tables if table != "revision"):
        raise LocalError(f"{address} already holds a witness, and nothing was moved. Use an empty database.")
    target.change("DELETE FROM revision")
    for table in tables:
        sent = _fingerprint(_insert(target, table, page) for page in _source_pages(source, table))
        if sent != _fingerprint(_target_pages(target, table)):
            raise LocalError(
                f"the copy of `{table}` in {address} differs from the original. Nothing was moved."
            )
        target.change(f"ANALYZE {table}")


def _insert(target: Connection, table: str, page: list[Row]) -> list[Row]:
    row = f"({', '.join('?' * len(page[0]))})"
    target.change(f"INSERT INTO {table} VALUES {', '.join([row] * len(page))}", [*chain(*page)])
    return page


def _source_pages(source: Connection, table: str) -> Iterator[list[Row]]:
    sql, after = f"SELECT rowid, * FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT {_PAGE}", 0
    while page := source.rows(sql, (after,)):
        after = page[-1][0]
        yield [row[1:] for row in page]


def _target_pages(target: Connection, table: str) -> Iterator[list[Row]]:
    target.change(f"DECLARE copied CURSOR FOR SELECT * FROM {table}")
    while page := target.rows(f"FETCH {_PAGE} FROM copied"):
        yield page
    target.change("CLOSE copied")


def _fingerprint(pages: Iterable[list[Row]]) -> int:
    """Of every value and its type, whatever the order of the rows."""
    return sum(int.from_bytes(sha256(repr(row).encode()).digest()) for page in pages for row in page)
