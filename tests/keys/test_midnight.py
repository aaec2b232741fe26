"""Our own rotation, through real commands whose wall clock the test sets."""

import json
import shutil

import pytest

from tests.sim.directory import SimDirectory
from witness.sim.registry import EVENTS
from witness.system.clock import Clock, read_iso
from witness.system.keytext import key_text, read_key_file


@pytest.fixture
def set_clock(monkeypatch):
    def to(time):
        monkeypatch.setattr(Clock, "now", lambda self: read_iso(f"2027-03-{time}:00Z", "the time"))

    to("01T12:00")
    return to


def keys_by_day(node):
    days = {}
    for line in node.lines():
        days.setdefault(line["at"][8:10], set()).add(line["witness_public_key"])
    return days


def grow_and_sign(witnesses, node, code=0):
    witnesses.registry.grow()
    result = node("once")
    assert result.code == code, result.out + result.err


def test_history_goes_on_under_the_new_key_and_no_day_file_holds_two(witnesses, set_clock, tmp_path):
    directory = SimDirectory(witnesses.registry)
    alice = witnesses.add(registry="witness_id = 1\nmirror = false")
    directory.add(read_key_file(alice.state / "witness-key.pem").public_key)
    grow_and_sign(witnesses, alice)
    new = alice("key", "rotate", "--json").json["new_public_key"]
    set_clock("01T23:59")
    grow_and_sign(witnesses, alice)
    set_clock("02T00:00")
    grow_and_sign(witnesses, alice, code=3)  # the registry still lists the old key
    assert "witness register" in alice("doctor").out
    (tmp_path / "secret").write_text(directory.secret)
    assert alice("register", "--secret-file", tmp_path / "secret").code == 0
    set_clock("01T23:58")  # the clock falls back
    grow_and_sign(witnesses, alice)

    assert keys_by_day(alice) == {"01": {alice.key}, "02": {new}}
    assert [line["consistency"] for line in alice.lines()[1:]] == [f"verified from {n}" for n in (1, 2, 3)]
    assert directory.rows[1]["countersigned"][EVENTS]["tree_size"] == 4


def test_runner_with_only_the_new_key_stays_on_the_old_keys_history(witnesses, set_clock, monkeypatch):
    alice = witnesses.add(registry="mirror = false")
    monkeypatch.setenv("WITNESS_KEY", (alice.state / "witness-key.pem").read_text())
    witnesses.registry.grow(2)
    grow_and_sign(witnesses, alice)
    shutil.rmtree(alice.state)
    assert alice("key", "rotate", "--out", alice.folder / "keys").code == 0
    new = read_key_file(alice.folder / "keys")
    monkeypatch.setenv("WITNESS_KEY", key_text(new, None).decode())

    shutil.rmtree(alice.state)
    early = alice("once")
    assert (early.code, "Keep the old key" in early.err) == (2, True)
    shutil.rmtree(alice.state)
    set_clock("02T00:01")
    grow_and_sign(witnesses, alice)
    assert keys_by_day(alice) == {"01": {alice.key}, "02": {str(new.public_key)}}
    assert alice.lines()[-1]["consistency"] == "verified from 3"
    assert json.loads((alice.public / "state.json").read_text())["witness_public_key"] == str(new.public_key)


def test_key_that_never_arrived_stops_signing_and_doctor_warns_before(witnesses, set_clock):
    alice = witnesses.add(registry="mirror = false")
    grow_and_sign(witnesses, alice)
    alice("key", "rotate", "--out", alice.folder / "keys")
    assert "signing will stop" in alice("doctor").out
    set_clock("02T00:01")
    grow_and_sign(witnesses, alice, code=2)
    assert keys_by_day(alice) == {"01": {alice.key}}
