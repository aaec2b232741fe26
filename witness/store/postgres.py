"""The store in PostgreSQL, shared by several nodes.

Invariants:
- A writer begins by updating the one row of `witness_store`. So writers take turns on all machines, each
  sees all that came before it, and every commit waits for the disk and for any synchronous standby.
- That update counts the commits, for `Watermark`.
- Each write notes where it happened. A database that finds itself elsewhere is a copy, until it is adopted.
  Files of the server that are put back look like a restart, so after one a node has to confirm it.
"""

import re
from collections.abc import Sequence
from contextlib import suppress

import structlog

from witness.core.errors import LocalError
from witness.store import schema
from witness.store.driver import Row
from witness.store.pgsession import DEADLINE, Address, Session, ask

logger = structlog.get_logger()

LOCKS = 0x1F916  # the first half of our advisory locks' keys

# Text sorts by its bytes and every integer has 64 bits, as in SQLite.
_TYPES = {"TEXT": 'TEXT COLLATE "C"', "BLOB": "BYTEA", "INTEGER": "BIGINT"}
_MARKER = (
    "CREATE TABLE witness_store (version INTEGER NOT NULL, commits BIGINT NOT NULL, moved_in TEXT)",
    "INSERT INTO witness_store VALUES (0, 0, NULL)",
)
_HAS_MARKER = "SELECT 1 FROM pg_class WHERE relname = 'witness_store' AND pg_table_is_visible(oid)"
_HAS_PLACE = "SELECT 1 FROM pg_attribute WHERE attrelid = 'witness_store'::regclass AND attname = 'place'"
_ADD_PLACE = """ALTER TABLE witness_store ADD place TEXT, ADD timeline TEXT, ADD written_at TIMESTAMPTZ,
    ADD synchronous BOOLEAN NOT NULL DEFAULT false, ADD is_copy BOOLEAN NOT NULL DEFAULT false,
    ADD restarted BOOLEAN NOT NULL DEFAULT false"""

# Any user may call all of these.
_PLACE = """concat_ws('/', (pg_control_system()).system_identifier,
    (SELECT oid FROM pg_database WHERE datname = current_database()), tableoid)"""
_TIMELINE = "CASE WHEN NOT pg_is_in_recovery() THEN left(pg_walfile_name(pg_current_wal_lsn()), 8) END"
# Whether a commit waits for every standby that is listed or connected. `sync_state` is hidden from a plain
# user, so this reads the setting: `a, b`, `2 (a, b)`, `FIRST 2 (a, b)` or `ANY 2 (*)`.
_SYNCHRONOUS = """(
    SELECT setting <> '' AND awaited >= greatest(1, cardinality(listed), cardinality(connected))
        AND ('*' = ANY (listed) OR connected <@ listed)
    FROM lower(current_setting('synchronous_standby_names')) AS setting,
        coalesce(substring(setting FROM '^[^"(0-9]*([0-9]+)[[:space:]]*[(]')::int, 1) AS awaited,
        string_to_array(regexp_replace(setting, '^[^"(]*[(]|[")[:space:]]', '', 'g'), ',') AS listed,
        (SELECT array(SELECT lower(application_name) FROM pg_stat_replication)) AS standbys (connected)
    )"""
_AWAITS_STANDBYS = "current_setting('synchronous_standby_names') <> ''"
# A synchronous standby that was promoted has every commit. A point-in-time recovery of the same rows may not,
# and it was started after the last write.
_IS_COPY = f"""is_copy OR place IS NOT NULL AND (place <> {_PLACE} OR timeline IS DISTINCT FROM {_TIMELINE}
    AND NOT (synchronous AND pg_postmaster_start_time() < written_at))"""
_RESTARTED = "restarted OR coalesce(pg_postmaster_start_time() > written_at, false)"
_WRITTEN_HERE = f"place = {_PLACE}, timeline = {_TIMELINE}, written_at = clock_timestamp()"

_BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL synchronous_commit = on"
# By whether the server awaited standbys when last asked: planning `_SYNCHRONOUS` takes longer than all the rest.
_BEGIN_WRITE = {
    awaits: f"""{_BEGIN}; UPDATE witness_store SET commits = commits + 1, is_copy = {_IS_COPY}, {_WRITTEN_HERE},
        restarted = {_RESTARTED}, synchronous = {_SYNCHRONOUS if awaits else "false"}
        RETURNING version, commits - 1, is_copy, restarted, {_AWAITS_STANDBYS}"""
    for awaits in (False, True)
}
_BEGIN_READ = f"""BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
    SELECT version, commits, {_IS_COPY}, {_RESTARTED}, {_AWAITS_STANDBYS} FROM witness_store"""


def has_tables(address: Address) -> bool:
    return bool(ask(address, _HAS_MARKER))


def warn_if_not_durable(address: Address) -> None:
    """No connection can set this for itself."""
    if ask(address, "SHOW fsync") == [("off",)]:
        logger.warning("fsync is off, so a power cut could lose heads that were signed", store=str(address))


class PostgresConnection:
    """It connects again by itself, between transactions."""

    def __init__(self, address: Address, deadline: float = DEADLINE) -> None:
        self._where = str(address)
        self._session = Session(address, deadline)
        self._writing = False
        self._commits = 0
        self._is_copy = self._restarted = False
        self._awaits_standbys = False
        try:
            self._prepare()
        except BaseException:
            self.close()
            raise

    def _prepare(self) -> None:
        self._session.start(f"{_BEGIN}; SELECT pg_advisory_xact_lock({LOCKS}, 0)")
        if not self.rows(_HAS_MARKER):
            for statement in _MARKER:
                self.change(statement)
        [(version, self._awaits_standbys)] = self.rows(
            f"SELECT version, {_AWAITS_STANDBYS} FROM witness_store"
        )
        if statements := schema.upgrade_from(version, self._where):
            self.change("UPDATE witness_store SET version = ?", (schema.VERSION,))  # waits for any writer
            for statement in statements:
                self.change(re.sub(rf"\b({'|'.join(_TYPES)})\b", lambda word: _TYPES[word[0]], statement))
        if not self.rows(_HAS_PLACE):
            self.change(_ADD_PLACE)
            self.change(f"UPDATE witness_store SET {_WRITTEN_HERE}")
        self.commit()

    def rows(self, sql: str, values: Sequence[object] = (), /) -> list[Row]:
        return self._session.rows(sql, values)

    def change(self, sql: str, values: Sequence[object] = (), /) -> int:
        return self._session.change(sql, values)

    def begin(self, *, write: bool) -> None:
        self._writing = write
        script = _BEGIN_WRITE[self._awaits_standbys] if write else _BEGIN_READ
        [row] = self._session.start(script)
        version, self._commits, self._is_copy, self._restarted, self._awaits_standbys = row
        schema.upgrade_from(version, self._where)  # another node may have been upgraded meanwhile

    def begin_at_once(self) -> bool:
        return False  # every statement waits for the server

    def commits(self) -> int | None:
        return self._commits

    def is_copy(self) -> bool:
        return self._is_copy

    def has_restarted(self) -> bool:
        return self._restarted

    def adopt(self) -> None:
        self.change("UPDATE witness_store SET is_copy = false, restarted = false")
        self._is_copy = self._restarted = False

    def commit(self) -> None:
        # COMMIT reports success after a failed statement, and only warns if it gave up on a standby.
        if self._session.status.name == "INERROR":
            raise LocalError(f"the store {self._where} failed: a statement in the transaction was refused.")
        self._session.warnings.clear()
        self.change("COMMIT")
        if self._session.warnings:
            raise LocalError(
                f"the store {self._where} did not confirm a commit: {self._session.warnings[0]}."
            )
        self._commits += self._writing

    def rollback(self) -> None:
        if self._session.status.name in ("INTRANS", "INERROR"):
            with suppress(LocalError):
                # For a reader the two are the same, but psycopg drops its prepared statements at a ROLLBACK.
                self.change("ROLLBACK" if self._writing else "COMMIT")

    def close(self) -> None:
        self._session.close()
