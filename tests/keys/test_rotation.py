import json
import shutil

import pytest

from tests.support.outside import shared
from witness.core.ed25519 import PrivateKey
from witness.core.errors import Invalid, LocalError
from witness.f916.witness_rotation import Rotation, Statement, chain_through
from witness.keys import create_key, load_identity
from witness.keys.history import write_rotations
from witness.keys.rotate import rotate
from witness.system.clock import read_iso
from witness.system.keytext import key_text, read_key_file

DAY = 86_400_000
NOON = read_iso("2027-03-01T12:00:00Z", "noon")
MIDNIGHT = NOON + DAY // 2
A, B, C = (PrivateKey() for _ in range(3))


@pytest.fixture
def vector():
    return json.loads(shared("data/1f916/witness-rotate-v1.json").read_text())


@pytest.fixture
def rotated(home):
    create_key(home.config, A)
    return rotate(home.config, NOON)


def test_statement_is_that_of_the_protocols_vector(vector):
    old, new = (PrivateKey.from_seed(bytes.fromhex(seed)) for seed in vector["seeds"].values())
    made = Statement.make(None, 1, 1, old, new)
    for name in ("payload", "old_sig", "new_sig"):
        assert made.to_json()[name] == vector[name]
    assert Statement.open(vector) == made


def test_statement_is_refused_where_the_vector_says_so(vector):
    for change in (
        {"old_sig": None},
        {"new_sig": None},
        {"new_sig": vector["old_sig"]},
        {"witness_id": 2},
        {"new_epoch": 2},
        {"old_public_key": str(A.public_key)},
        {"new_public_key": str(A.public_key)},
    ):
        with pytest.raises(Invalid):
            Statement.open(vector | change)


def test_new_key_starts_at_utc_midnight_and_a_running_node_notices(home):
    create_key(home.config, A)
    running = load_identity(home.config)
    new = rotate(home.config, NOON).new
    running.refresh()
    assert [running.signer(now).public_key for now in (MIDNIGHT - 1, MIDNIGHT)] == [A.public_key, new]
    assert running.public_keys == {A.public_key, new}
    assert running.signer_of(A.public_key).sign(b"x") == A.sign(b"x")
    assert running.cosigners(NOON)[0].vkey != running.cosigners(MIDNIGHT)[0].vkey


def test_second_rotation_waits_for_the_first_and_counts_epochs_by_row(home, rotated):
    with pytest.raises(LocalError, match="already waits"):
        rotate(home.config, NOON + 1)
    home.configure(f'[[registry]]\norigin = "https://r.example"\nkey = "{C.public_key}"\nwitness_id = 6')
    later = [rotate(home.config, NOON + days * DAY) for days in (1, 2)]
    rows = [(each.witness_id, each.epoch) for rotation in (rotated, *later) for each in rotation.statements]
    assert rows == [(0, 1), (6, 1), (6, 2)]


def test_runner_with_only_the_new_key_knows_its_history(home, rotated, new_home, monkeypatch):
    runner = new_home("runner")
    shutil.copytree(home.public, runner.public)
    monkeypatch.setenv("WITNESS_KEY", key_text(read_key_file(home.key_file), None).decode())
    identity = load_identity(runner.config)
    assert identity.public_keys == {A.public_key, rotated.new}
    assert identity.signer(MIDNIGHT).public_key == rotated.new
    assert identity.signer_of(A.public_key) is None
    with pytest.raises(LocalError, match="Keep the old key"):
        identity.signer(NOON)


def test_retired_key_does_not_go_on_signing(home, rotated, monkeypatch):
    monkeypatch.setenv("WITNESS_KEY", key_text(A, None).decode())
    with pytest.raises(LocalError, match=f"{rotated.new} is in force"):
        load_identity(home.config).signer(MIDNIGHT)


def test_key_in_a_variable_rotates_only_into_a_named_file(home, monkeypatch):
    monkeypatch.setenv("WITNESS_KEY", key_text(A, None).decode())
    assert "--out" in home("key", "rotate").err
    assert "inside public_dir" in home("key", "rotate", "--out", home.public / "keys").err
    assert "never overwritten" in home("key", "rotate", "--out", home.path).err
    assert not home.public.exists()
    new = home("key", "rotate", "--out", home.folder / "keys", "--json").json["new_public_key"]
    monkeypatch.setenv("WITNESS_KEY", (home.folder / "keys").read_text())
    identity = load_identity(home.config)
    assert {str(identity.signer(now).public_key) for now in (0, 2**50)} == {str(A.public_key), new}


def test_rotation_within_ssh_agent(home, agent):
    first = agent.add("first")
    home.configure(f'[key]\nssh_agent = "{first}"\nssh_agent_socket = "{agent.socket}"')
    assert "--to" in home("key", "rotate").err
    assert "Name a new one" in home("key", "rotate", "--to", first).err
    assert "ssh-add" in home("key", "rotate", "--to", B.public_key).err
    assert home("key", "rotate", "--to", agent.add("second")).code == 0
    agent.ssh_add("-d", agent.folder / "first")
    signer = load_identity(home.config).signer(2**50)
    assert signer.sign(b"x") == read_key_file(agent.folder / "second").sign(b"x")


def test_crash_before_the_statement_leaves_the_old_key_in_force(home, rotated):
    for folder in (home.state, home.public):
        (folder / "key-rotations.json").unlink()
    identity = load_identity(home.config)
    assert identity.public_keys == {A.public_key}
    assert identity.signer_of(rotated.new) is None


def test_damaged_record_is_mended_from_its_copy_and_refused_without_one(home, rotated):
    record = home.public / "key-rotations.json"
    good = record.read_text()
    moved = good.replace("2027-03-02", "2027-03-09")
    record.write_text(moved)
    load_identity(home.config).publish()
    assert record.read_text() == good
    record.write_text(moved)
    (home.state / record.name).unlink()
    with pytest.raises(LocalError, match="does not verify"):
        load_identity(home.config)


def test_publishing_does_not_undo_a_rotation_made_meanwhile(home, rotated):
    running = load_identity(home.config)
    second = rotate(home.config, NOON + DAY)
    running.publish()
    assert load_identity(home.config).rotations == (rotated, second)


def test_running_node_keeps_its_keys_when_the_files_go_bad(home, rotated):
    running = load_identity(home.config)
    home.key_file.write_text("")
    running.refresh()
    assert running.signer(MIDNIGHT).public_key == rotated.new


def test_other_witnesses_rotations_do_not_become_ours(home):
    create_key(home.config, A)
    write_rotations(home.config, [Rotation.make(B, C, MIDNIGHT, ())])
    assert load_identity(home.config).public_keys == {A.public_key}


@pytest.mark.parametrize("pairs", [[(A, B), (A, C)], [(A, B), (B, A)], [(A, B), (C, B)]])
def test_rotations_that_branch_or_loop_are_refused(pairs):
    rotations = [Rotation.make(old, new, MIDNIGHT, ()) for old, new in pairs]
    with pytest.raises(Invalid, match="contradict"):
        chain_through(A.public_key, rotations)
