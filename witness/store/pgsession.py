"""One connection to a PostgreSQL server: bounded waits, and errors that never hold the password."""

import re
import time
from collections.abc import Sequence
from contextlib import closing
from functools import lru_cache
from hashlib import sha256
from itertools import count
from typing import Any, NamedTuple

from witness.core.encoding import printable
from witness.core.errors import LocalError
from witness.store.driver import Row
from witness.store.watchdog import Watchdog
from witness.system.clock import span

try:
    import psycopg
    from psycopg import errors
    from psycopg.conninfo import conninfo_to_dict
    from psycopg.pq import TransactionStatus
    from psycopg.types.numeric import IntLoader
except ImportError:
    raise LocalError(
        "a PostgreSQL store needs psycopg. In a copy of the source, run: pip install '.[postgres]'"
    ) from None

DEADLINE = 30.0  # for any one answer. The server gives up on a dead node after a third of it.

_OLDEST_SERVER = 14  # for idle_session_timeout
_DEFAULTS = {"connect_timeout": "5", "target_session_attrs": "read-write"}
# libpq would take part of a password that holds a bare @, / or NUL for the host, and name it in its errors.
_URL = re.compile(r"postgres(ql)?://([^@/?\0]*@)?[^@\0]*")
_URL_HELP = (
    'the store must be a URL like "postgresql://user:password@host:5432/database?sslmode=verify-full". '
    "In a name or a password, write @ as %40, / as %2F, ? as %3F, & as %26, % as %25 and a space as %20."
)


class Address:
    """A parsed URL. As text it is the host, the port and the database, and so is fit to show.

    That text lacks the user and the options, such as `sslmode`, so no message may offer it as the URL to use.
    """

    def __init__(self, url: str) -> None:
        try:
            given = conninfo_to_dict(url.strip()) if _URL.fullmatch(url.strip()) else None
        except (psycopg.Error, UnicodeError):  # its text may quote the password
            given = None
        if given is None or not re.fullmatch(r"[0-9,]*", port := str(given.get("port", ""))):
            raise LocalError(_URL_HELP)
        self.options: dict[str, Any] = _DEFAULTS | given
        host, database = given.get("host", ""), given.get("dbname", "")
        self._shown = printable(f"postgresql://{host}{':' * bool(port)}{port}/{database}")

    def __repr__(self) -> str:
        return self._shown

    @property
    def digest(self) -> str:
        """Of the place alone, with the options that can choose a schema."""
        return sha256(f"{self._shown} {self.options.get('options', '')}".encode()).hexdigest()


class _Link(NamedTuple):
    connection: psycopg.Connection[Row]
    cursor: psycopg.RawCursor[Row]
    # The server's timeouts do not help when it is the server that hangs, and nor do TCP's: its kernel answers.
    watchdog: Watchdog


@lru_cache(512)
def _numbered(sql: str) -> str:
    numbers = count(1)
    return re.sub(r"'[^']*'|\?", lambda found: f"${next(numbers)}" if found[0] == "?" else found[0], sql)


class Session:
    """It connects only in `start`, so no statement can land on another connection than its transaction's."""

    def __init__(self, address: Address, deadline: float = DEADLINE, name: str = "witness-node") -> None:
        self.address = address
        self.deadline = deadline
        self.warnings: list[str] = []  # the server's, since the last `start`
        self._name = name
        self._heard: set[str] = set()
        self._link: _Link | None = None
        self._refusal: tuple[float, str] = (0, "")

    @property
    def is_connected(self) -> bool:
        return self._link is not None

    @property
    def status(self) -> TransactionStatus:
        return self._link.connection.info.transaction_status if self._link else TransactionStatus.UNKNOWN

    def start(self, script: str) -> list[Row]:
        """Run statements that may be run twice, connecting anew if need be. Gives the last one's rows."""
        self.warnings.clear()
        if self._link:
            began = time.monotonic()
            try:
                return self._script(script)
            except LocalError:
                if self._link or time.monotonic() - began > self.deadline / 2:
                    raise
        self._connect()
        return self._script(script)

    def rows(self, sql: str, values: Sequence[object] = (), /) -> list[Row]:
        cursor = self._execute(sql, values)
        return cursor.fetchall() if cursor.rownumber is not None else []

    def change(self, sql: str, values: Sequence[object] = (), /) -> int:
        return self._execute(sql, values).rowcount

    def listen(self, channel: str) -> None:
        """For as long as this connection lasts."""
        self.change(f"LISTEN {channel}")
        assert self._link
        connection = self._link.connection
        us = connection.info.backend_pid
        connection.add_notify_handler(lambda said: None if said.pid == us else self._heard.add(said.payload))

    def heard(self) -> set[str]:
        """What others said on that channel since the last call. It arrives with the answers to statements."""
        words, self._heard = self._heard, set()
        return words

    def close(self) -> None:
        if link := self._link:
            self._link = None
            link.watchdog.close()
            link.connection.close()

    def _script(self, script: str) -> list[Row]:
        cursor = self._execute(script, ()).set_result(-1)
        return cursor.fetchall() if cursor.rownumber is not None else []

    def _execute(self, sql: str, values: Sequence[object]) -> psycopg.RawCursor[Row]:
        if not (link := self._link):
            raise LocalError(f"the store {self.address} failed: the connection was lost.")
        try:
            with link.watchdog:
                return link.cursor.execute(
                    _numbered(sql), tuple(values) or None, prepare=None if values else False
                )
        except psycopg.Error as error:
            if self.status in (TransactionStatus.UNKNOWN, TransactionStatus.ACTIVE):
                self.close()
            if link.watchdog.fired:
                silence = f"no answer within {span(self.deadline)}. Check the server and its standbys."
                raise LocalError(f"the store {self.address} failed: {silence}") from None
            raise self._explain(error) from None

    def _connect(self) -> None:
        began, (until, reason) = time.monotonic(), self._refusal
        if began < until:
            raise LocalError(reason)
        ours: dict[str, Any] = {"application_name": self._name, "client_encoding": "UTF8"}
        try:
            connection = psycopg.connect(autocommit=True, prepare_threshold=1, **self.address.options | ours)
        except (psycopg.Error, UnicodeError) as error:
            reason = (
                f"cannot connect to the store {self.address}: {_first_line(error)}. "
                "Check that the server is running, and the URL."
            )
            # Callers that queued up behind a slow failure share it, and do not each wait as long again.
            self._refusal = (time.monotonic() + min(time.monotonic() - began, 1), reason)
            raise LocalError(reason) from None
        connection.adapters.register_loader("numeric", IntLoader)  # what sum() gives
        connection.add_notice_handler(lambda notice: self.warnings.append(notice.message_primary or ""))
        try:
            watchdog = Watchdog(connection.fileno(), self.deadline)
        except (OSError, RuntimeError) as error:  # no descriptor or no thread is left
            connection.close()
            raise LocalError(f"cannot connect to the store {self.address}: {error}.") from None
        self._link = _Link(connection, psycopg.RawCursor(connection), watchdog)
        try:
            self._set_up(connection.info)
        except BaseException:
            self.close()
            raise

    def _set_up(self, server: psycopg.ConnectionInfo) -> None:
        encoding = server.parameter_status("server_encoding")
        if server.server_version < _OLDEST_SERVER * 10_000 or encoding not in ("UTF8", "SQL_ASCII"):
            raise LocalError(
                f"the store {self.address} is PostgreSQL {server.server_version // 10_000} in {encoding}. "
                f"Use version {_OLDEST_SERVER} or later, and a database made with ENCODING 'UTF8'."
            )
        third = round(self.deadline * 1000 / 3)
        self.change(
            f"""SET client_min_messages = warning; SET jit = off; SET lock_timeout = {2 * third};
                SET statement_timeout = {3 * third}; SET idle_in_transaction_session_timeout = {third}"""
        )

    def _explain(self, error: psycopg.Error) -> LocalError:
        match error:
            case errors.LockNotAvailable():
                remedy = "Another program is holding it; find that program in pg_stat_activity."
            case errors.DiskFull():
                remedy = "Free some space on the database's disk. Nothing is signed until it can be stored."
            case errors.InsufficientPrivilege() | errors.InvalidSchemaName():
                remedy = "Make this user the owner of the database."
            case errors.DuplicateTable():
                remedy = "It is another program's database. Use an empty one."
            case errors.UndefinedTable() | errors.DataCorrupted() | errors.IndexCorrupted():
                remedy = "Stop every node, and restore the database or give them an empty one."
            case _:
                remedy = "Check the server. Nothing is signed until it can be stored."
        return LocalError(f"the store {self.address} failed: {_first_line(error)}. {remedy}")


def ask(address: Address, sql: str) -> list[Row]:
    """One query, on a connection of its own."""
    with closing(Session(address)) as session:
        return session.start(sql)


def _first_line(error: Exception) -> str:
    return printable(str(error).partition("\n")[0].rstrip(". "), 300)
