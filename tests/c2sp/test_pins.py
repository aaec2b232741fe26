from dataclasses import replace

import pytest

from tests.sim.tlog import SimLog
from witness.c2sp.checkpoint import Checkpoint
from witness.c2sp.heads import LogPin
from witness.c2sp.keys import KeyType, VerifierKey
from witness.core.errors import BadSignature, Invalid, UnknownLog
from witness.core.head import LogId
from witness.evidence.pins import Pins, head_json
from witness.sim.registry import EVENTS, SimRegistry

REGISTRY = SimRegistry()
NOTED = replace(REGISTRY.pin, note_name="reg")
NOTES = SimLog(f"reg/{EVENTS}", REGISTRY.key, name="reg")


def test_registrys_note_and_json_head_are_one_head():
    head, pins = REGISTRY.grow(3), Pins([NOTED])
    opened = pins.open({"note": NOTES.sign(Checkpoint(NOTES.origin, head.size, head.root))})
    assert opened == head == pins.open(head_json(opened))
    assert pins.note_origin(head.log) == NOTES.origin


def test_registrys_notes_are_unknown_without_note_name():
    with pytest.raises(UnknownLog):
        Pins([REGISTRY.pin]).open({"note": NOTES.note()})


@pytest.mark.parametrize(
    "checkpoint",
    [
        Checkpoint("reg/", 1, bytes(32)),
        Checkpoint("reg/a:b", 1, bytes(32)),
        Checkpoint("reg/" + "é" * 128, 1, bytes(32)),
        Checkpoint("reg/log", 2**53, bytes(32)),
        Checkpoint("reg/log", 0, bytes(32)),
    ],
)
def test_note_that_no_json_head_could_say_never_opens(checkpoint):
    with pytest.raises(Invalid):
        Pins([NOTED]).open({"note": NOTES.sign(checkpoint)})


def test_key_signs_only_for_its_own_origin():
    first, second = SimLog("first"), SimLog("second")
    with pytest.raises(BadSignature):
        Pins(logs=[first.pin, second.pin]).open({"note": first.sign(second.checkpoint())})


def test_log_may_have_several_keys():
    old, new = SimLog(), SimLog()
    pins = Pins(logs=[old.pin, new.pin])
    assert pins.open({"note": old.note()}) == pins.open({"note": new.note()})


@pytest.mark.parametrize(
    ("registries", "logs"),
    [
        ([NOTED], [SimLog("reg/ledger").pin]),
        ([REGISTRY.pin], [NOTES.pin]),
        ([REGISTRY.pin], [SimLog(REGISTRY.origin).pin]),
        ([NOTED, replace(SimRegistry("https://other.example").pin, note_name="reg/sub")], []),
        ([], [LogPin(name, VerifierKey.of(name, KeyType.RFC6962, b"one key")) for name in "ab"]),
    ],
)
def test_pins_that_confuse_two_logs_are_refused(registries, logs):
    with pytest.raises(Invalid):
        Pins(registries, logs)


def test_fingerprint_follows_the_set_of_keys():
    first, second = SimLog("first").pin, SimLog("second").pin
    pins = Pins([NOTED], [first])
    before = pins.fingerprint()
    assert not pins.knows(second.log)
    pins.add(second)
    pins.add(second)
    assert pins.knows(second.log) and pins.knows(LogId(NOTED.origin, "any"))
    assert before != pins.fingerprint() == Pins([NOTED], [second, first]).fingerprint()
