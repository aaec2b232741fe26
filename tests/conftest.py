import os

import pytest
import uvloop

from tests.sim.nodes import World
from tests.support.witnesses import Witnesses
from witness.cli._logging import start_logging
from witness.sim.server import reserved_port


def pytest_asyncio_loop_factories(config, item):
    """The daemon's own event loop, which differs from asyncio's in how it starts programs."""
    return {"uvloop": uvloop.new_event_loop}


@pytest.fixture(autouse=True)
def _logs_on_stderr():
    start_logging()


@pytest.fixture(autouse=True, scope="session")
def _not_the_users_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state-home")))
        patch.setenv("WITNESS_TRAIL_KEYS", str(tmp_path_factory.mktemp("trail-keys")))
        for name in [
            name for name in os.environ if name.lower() in ("http_proxy", "https_proxy", "no_proxy")
        ]:
            patch.delenv(name)
        yield


@pytest.fixture(autouse=True)
def _own_state_home(tmp_path, monkeypatch):
    """Loopback ports are reused, and one test's 429 must not pause the next."""
    monkeypatch.setenv("XDG_STATE_HOME", f"{tmp_path}.state")
    monkeypatch.setenv("WITNESS_TRAIL_KEYS", f"{tmp_path}.keys")


@pytest.fixture
def world(tmp_path):
    """Nodes in this process, on a virtual clock and network."""
    made = World(tmp_path)
    yield made
    made.close()


@pytest.fixture
def witnesses(tmp_path):
    """Witnesses with real folders, processes and sockets, and a registry on loopback."""
    with Witnesses(tmp_path) as made:
        yield made


@pytest.fixture
def port():
    """On loopback. It is closed until the test listens on it."""
    with reserved_port() as reserved:
        yield reserved
