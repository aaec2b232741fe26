import json

import pytest

from tests.sim.directory import SimDirectory
from witness.core.ed25519 import PrivateKey
from witness.keys import create_key
from witness.keys.rotate import rotate
from witness.sim.registry import SimRegistry, error
from witness.sim.server import serving_in_thread
from witness.system.clock import Clock

KEY = PrivateKey()
DAY = 86_400_000


@pytest.fixture
def directory(home):
    registry = SimRegistry()
    directory = SimDirectory(registry)
    (home.folder / "secret").write_text(directory.secret + "\r\n", "utf-8-sig")
    with serving_in_thread(registry.handle) as url:
        home.configure(
            f'public_url = "https://w.example"\n[[registry]]\norigin = "{registry.origin}"\n'
            f'key = "{registry.key.public_key}"\nurl = "{url}"'
        )
        create_key(home.config, KEY)
        yield directory


def register(home, *arguments):
    return home("register", "--secret-file", home.folder / "secret", *arguments)


def set_witness_id(home, number):
    home.path.write_text(f"{home.path.read_text()}witness_id = {number}\n")


def test_registering_twice_makes_one_row(home, directory):
    directory.add(KEY.public_key, url="https://impostor.example/")
    assert "witness_id = 2" in register(home).out
    assert register(home, "--json").json["action"] == "unchanged"
    assert len(directory.rows) == 2
    assert directory.rows[2]["url"] == "https://w.example/public/registry.example/latest.jsonl"
    assert directory.rows[2]["public_key"] == str(KEY.public_key)


def test_secret_that_the_registry_quotes_is_not_shown(home, directory):
    directory.registry.faults["/api/witness"] = lambda call, _: error(401, f"{'no ' * 25}{directory.secret}")
    result = register(home)
    assert result.code == 2
    assert "Check the bearer secret" in result.err
    assert directory.secret[9:20] not in result.err


def test_secret_given_in_place_of_its_file_is_not_shown(home, directory):
    result = home("register", "--secret-file", directory.secret)
    assert result.code == 2
    assert directory.secret[9:20] not in result.err


def test_registry_that_is_down_is_an_outage(home, directory):
    directory.registry.faults["/api/witnesses"] = lambda call, _: error(503, "later")
    assert register(home).code == 3


def test_url_must_be_https(home, directory):
    assert "only an https URL" in register(home, "--url", "http://w.example/feed").err
    assert not directory.rows


def test_somebody_elses_row_is_left_alone(home, directory):
    set_witness_id(home, directory.add(PrivateKey().public_key))
    assert "lists no key of ours" in register(home).err


def test_registry_learns_each_rotation_once_it_is_in_force(home, directory):
    for _ in range(100):  # the list of witnesses ends before our row
        directory.add(PrivateKey().public_key)
    set_witness_id(home, directory.add(KEY.public_key, url="https://w.example/feed"))
    now = Clock().now()
    rotations = [rotate(home.config, now + days * DAY) for days in (-3, -2, 1)]
    assert register(home, "--json").json["action"] == "rotated"
    assert (directory.rows[101]["public_key"], directory.rows[101]["epoch"]) == (str(rotations[1].new), 2)
    assert "Run this again after" in register(home).err


def test_statement_for_an_unforeseen_epoch_is_made_and_published(home, directory):
    register(home)
    directory.rows[1]["epoch"] = 4
    new = rotate(home.config, Clock().now() - 2 * DAY).new
    assert register(home).code == 0
    assert directory.rows[1]["public_key"] == str(new)
    published = json.loads((home.public / "key-rotations.json").read_text())["rotations"][0]["statements"]
    assert published[-1]["payload"] == f"1f916.witness-rotate.v1:1:5:{KEY.public_key}:{new}"
