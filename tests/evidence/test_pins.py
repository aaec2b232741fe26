"""Which key opens which head, and which pins cannot stand together."""

from dataclasses import replace
from hashlib import sha256

import pytest

from tests.evidence.samples import CT_KEY, vkey
from tests.signer.host import ELSEWHERE, KEY, LOG, ORIGIN, TLOG, noted, stamped
from tests.sim.nodes import key_of
from witness.c2sp.checkpoint import Checkpoint
from witness.c2sp.heads import LogPin
from witness.c2sp.keys import NoteSigner, VerifierKey
from witness.core.errors import BadSignature, Invalid, UnknownLog
from witness.core.head import LogId
from witness.evidence.pins import Pins, head_json
from witness.f916.heads import RegistryPin, RetiredKey

PLAIN = RegistryPin(ORIGIN, key_of("registry").public_key)
NOTING = replace(PLAIN, note_name="registry.example")
SECOND = RegistryPin(ELSEWHERE, key_of("other").public_key, "elsewhere.example")
TLOG_PIN = LogPin(TLOG.origin, vkey(TLOG.origin))


def opens(pins, head):
    return pins.open(head_json(head)) == head and pins.still_opens(head)


def test_each_head_is_opened_as_its_own_logs():
    pins, theirs = Pins([SECOND, NOTING], [TLOG_PIN]), LogId(ELSEWHERE, "events")
    for head in (
        stamped("a"),
        noted("a", LOG),
        noted("a"),
        stamped("a", theirs, "other"),
        noted("a", theirs, "other"),
    ):
        assert opens(pins, head)
    assert [pins.knows(log) for log in (LOG, TLOG, LogId(ORIGIN), LogId(TLOG.origin, "x"))] == [
        True,
        True,
        False,
        False,
    ]
    assert [pins.note_origin(log) for log in (LOG, TLOG, LogId("gone", "x"))] == [
        "registry.example/events",
        "log.example",
        None,
    ]
    assert Pins([PLAIN]).note_origin(LOG) is None


def test_registry_named_in_a_head_only_says_which_key_to_try_first():
    third = RegistryPin("https://third.example", KEY.public_key)
    misnamed = stamped("a", LogId(ELSEWHERE, "events"))
    for pins in (Pins([SECOND, PLAIN, third]), Pins([SECOND, third, PLAIN])):
        assert (pins.open(head_json(misnamed)), pins.still_opens(misnamed)) == (stamped("a"), False)
    assert opens(Pins([PLAIN, replace(PLAIN, origin=ELSEWHERE)]), misnamed)


def note(origin, size=1):
    return {
        "note": NoteSigner("registry.example", key_of("registry")).sign(
            Checkpoint(origin, size, bytes(32)).text
        )
    }


@pytest.mark.parametrize(
    ("value", "error"),
    [
        (head_json(stamped("a", key="other")), BadSignature),
        (note("registry.exampleX/events"), UnknownLog),
        (note("registry.example/a:b"), UnknownLog),
        (note("registry.example/events", 2**53), Invalid),
        ({"note": 7}, Invalid),
    ],
)
def test_head_that_no_pin_covers_is_refused(value, error):
    with pytest.raises(error):
        Pins([NOTING]).open(value)


def test_c2sp_log_may_be_of_any_size_and_opens_no_json_head():
    pins = Pins([], [LogPin("large", vkey("registry.example"))])
    assert pins.open(note("large", 2**53)).size == 2**53
    with pytest.raises(UnknownLog):
        pins.open(head_json(stamped("a")))


@pytest.mark.parametrize(
    ("registry", "origin", "key", "fits"),
    [
        (PLAIN, ORIGIN, "other", False),
        (PLAIN, f"{ORIGIN}/events", "other", False),
        (PLAIN, f"{ORIGIN}.org", "other", True),
        (PLAIN, "name/events", "registry", False),
        (PLAIN, "name/events", "other", True),
        (PLAIN, "names/events", "registry", True),
        (NOTING, "registry.example/events", "other", False),
        (NOTING, "name/events", "registry", True),
    ],
)
def test_log_of_a_registry_cannot_be_pinned_as_a_c2sp_log_too(registry, origin, key, fits):
    pins, pin = Pins([registry]), LogPin(origin, vkey("name", key))
    if fits:
        pins.add(pin)
    else:
        with pytest.raises(Invalid, match="one state"):
            pins.add(pin)
    assert pins.knows(pin.log) == fits


@pytest.mark.parametrize("names", [("a", "a/b"), ("a/b", "a")])
def test_note_names_must_not_overlap(names):
    with pytest.raises(Invalid, match="overlaps"):
        Pins([replace(PLAIN, note_name=names[0]), replace(SECOND, note_name=names[1])])
    assert Pins([PLAIN, replace(SECOND, note_name=None)]).knows(LOG)


def test_only_ct_logs_must_not_share_a_key():
    pins = Pins([], [TLOG_PIN, LogPin("another", TLOG_PIN.key), *[LogPin(CT_KEY.name, CT_KEY)] * 2])
    assert pins.logs[CT_KEY.name] == (CT_KEY,)
    with pytest.raises(Invalid, match="one key"):
        pins.add(LogPin("another.ct", VerifierKey.of("another.ct", CT_KEY.type, CT_KEY.raw)))


def test_former_key_opens_only_evidence():
    pins = Pins([NOTING, SECOND], [TLOG_PIN])
    assert pins.with_former_keys() is pins
    pins.repin(
        rotated := replace(NOTING, key=key_of("next").public_key, retired=(RetiredKey(NOTING.key, 0, ()),))
    )
    old, others = (
        [stamped("a"), noted("a", LOG)],
        [noted("a", LOG, "next"), noted("a"), noted("a", LogId(ELSEWHERE, "x"), "other")],
    )
    assert [pins.still_opens(head) for head in old + others] == [False] * 2 + [True] * 3
    assert all(opens(pins.with_former_keys(), head) for head in old + others)
    assert pins.fingerprint() == Pins([SECOND, rotated], [TLOG_PIN]).fingerprint()


def test_fingerprint_is_of_the_set_of_keys():
    def digest(name, key):
        return int.from_bytes(sha256(f"{name}\n".encode() + key).digest()[:16])

    pins = Pins([NOTING], [TLOG_PIN, TLOG_PIN])
    pins.add(LogPin("unnoticed", TLOG_PIN.key), fingerprinted=False)
    pins.expect("owner", b"key")
    expected = digest(f"{ORIGIN}\nregistry.example", PLAIN.key.raw) ^ digest("owner", b"key")
    assert pins.fingerprint() == f"{expected ^ digest(TLOG.origin, TLOG_PIN.key.id + PLAIN.key.raw):032x}"
