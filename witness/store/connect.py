"""Finding and opening the store that a configuration names. psycopg is imported only for a shared one."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from witness.config.schema import Config
from witness.core.errors import LocalError
from witness.store.driver import Connection
from witness.store.sqlite import SqliteConnection
from witness.store.store import Store
from witness.system.clock import Clock

if TYPE_CHECKING:
    from witness.store.pgsession import Address


def sqlite_path(config: Config) -> Path:
    return config.node.state_dir / "witness.db"


def shared_address(config: Config) -> "Address | None":
    if config.node.store is None:
        return None
    from witness.store.pgsession import Address

    if config.node.publish_first:
        raise LocalError(
            "publish_first is for a runner that keeps no store. Remove it, or `store`, from [node]."
        )
    return Address(config.node.store)


def store_name(config: Config) -> str:
    """Fit to show."""
    return str(shared_address(config) or sqlite_path(config))


def store_exists(config: Config) -> bool:
    if address := shared_address(config):
        from witness.store.postgres import has_tables

        _refuse_second_store(config, address)
        return has_tables(address)
    return sqlite_path(config).exists()


def open_store(config: Config, clock: Clock) -> Store:
    """Makes the tables if they are missing. Whether a store so made may be used is the node's to say."""
    config.node.state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    if address := shared_address(config):
        from witness.store.postgres import PostgresConnection, warn_if_not_durable

        _refuse_second_store(config, address)
        warn_if_not_durable(address)
        connect: Callable[[], Connection] = partial(PostgresConnection, address)
    else:
        connect = partial(SqliteConnection, sqlite_path(config))
    with ExitStack() as undo:
        store = Store(clock, undo.enter_context(closing(connect())), connect())
        undo.pop_all()
    return store


def _refuse_second_store(config: Config, address: "Address") -> None:
    """Each of two stores could sign a history of its own."""
    if (path := sqlite_path(config)).exists():
        with closing(SqliteConnection(path)) as old:
            in_use = not move.done if (move := old.moved()) else old.rows("SELECT 1 FROM custody")
        if in_use:
            raise LocalError(
                f"`store` names {address}, but the witness is still in {path}. Run `witness store migrate`; "
                "if another machine has done that already, remove this copy of the file."
            )
