import pytest

from tests.sim.world import VirtualClock
from tests.support.postgres import server
from witness.store.sqlite import SqliteConnection
from witness.store.store import Store


@pytest.fixture
def postgres():
    return server()


class Database:
    """One store, to which a test opens as many connections as there would be processes."""

    def __init__(self, kind, folder):
        self.path = folder / "witness.db"
        self.url = server().empty() if kind == "postgres" else None
        self.clock = VirtualClock()
        self.opened = []

    def connect(self, **limits):
        if self.url:
            from witness.store.pgsession import Address
            from witness.store.postgres import PostgresConnection

            self.opened.append(PostgresConnection(Address(self.url), **limits))
        else:
            self.opened.append(SqliteConnection(self.path))
        return self.opened[-1]

    def store(self, writer=None):
        return Store(self.clock, writer or self.connect(), self.connect())

    def close(self):
        for db in self.opened:
            db.close()


def _database(kind, folder):
    made = Database(kind, folder)
    yield made
    made.close()


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    yield from _database(request.param, tmp_path)


@pytest.fixture
def local(tmp_path):
    yield from _database("sqlite", tmp_path)


@pytest.fixture
def shared(tmp_path):
    yield from _database("postgres", tmp_path)
