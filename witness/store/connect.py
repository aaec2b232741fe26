"""Finding and opening the store that a configuration names."""

from pathlib import Path

from witness.config.schema import Config
from witness.store.sqlite import SqliteConnection
from witness.store.store import Store
from witness.system.clock import Clock


def sqlite_path(config: Config) -> Path:
    return config.node.state_dir / "witness.db"


def store_exists(config: Config) -> bool:
    return sqlite_path(config).exists()


def open_store(config: Config, clock: Clock) -> Store:
    """Makes the tables if they are missing. Whether a store so made may be used is the node's to say."""
    path = sqlite_path(config)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    return Store(clock, SqliteConnection(path), SqliteConnection(path))
