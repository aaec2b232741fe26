import pytest

from tests.trail.parties import Cosigning, record_run
from witness.sim.server import serving_in_thread
from witness.trail import Trail


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run"


@pytest.fixture
def trail(path):
    """Ten events, 0 to 9, of which none is anchored."""
    made = Trail.create(path)
    record_run(made, 10)
    return made


@pytest.fixture
def cosigning():
    """Starts a witness on loopback at each call."""
    running = []

    def start(name="witness.test", **options):
        party = Cosigning(name, **options)
        running.append(server := serving_in_thread(party.handle))
        party.url = server.__enter__()
        return party

    yield start
    for server in running:
        server.__exit__(None, None, None)


@pytest.fixture
def notary(cosigning):
    return cosigning()


@pytest.fixture
def anchored(path, notary):
    """Ten events, anchored at sizes 4 and 10."""
    made = Trail.create(path, witnesses=[notary.witness])
    for count in (4, 6):
        record_run(made, count)
        assert made.anchor().cosigned
    return made


@pytest.fixture(params=["encrypted", "clear"])
def either(path, request):
    """As `trail`, with each form of line."""
    made = Trail.create(path, encrypted=request.param == "encrypted")
    record_run(made, 10)
    return made


@pytest.fixture
def stranger(monkeypatch, tmp_path):
    """Call it to go on as somebody who has none of the keys."""
    return lambda: monkeypatch.setenv("WITNESS_TRAIL_KEYS", str(tmp_path / "no-keys"))
