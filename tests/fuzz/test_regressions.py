"""Faults that fuzzing found, each with the input that showed it."""

import encodings.punycode
import json

import pytest

from tests.fuzz.keys import SEEDS, pem
from tests.fuzz.mutate import dump
from tests.fuzz.scene import BOB, DOSSIER, SCENE, reference_feed
from tests.fuzz.targets import TARGETS
from witness.core.errors import LocalError
from witness.system.keytext import key_text, parse_keys
from witness.system.process import Finished

LONG_HOST = "".join(map(chr, range(0x4E00, 0x4E00 + 2000))).encode()
INFINITY = float("inf")  # `dump` writes it as 1e999


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("url", b"https://" + LONG_HOST),
        ("domain", LONG_HOST),
        ("feed-lines", reference_feed().replace(b"registry.example", LONG_HOST)),
        ("web-query", b"/v1/countersignatures?registry=https://" + LONG_HOST),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_long_host_never_reaches_punycode_whose_time_is_quadratic(name, data, monkeypatch):
    encoded = []
    monkeypatch.setattr(encodings.punycode, "punycode_encode", lambda text: encoded.append(text) or b"")
    TARGETS[name].accepts(data)
    assert not encoded


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("json-text", [INFINITY]),
        ("seal-answer", DOSSIER | {"now": -INFINITY}),
        ("seal-answer", {"events": [SCENE.registry.history().rows[-1] | {"more": INFINITY}]}),
        ("trail-event", {"time": "", "actor": "a", "kind": "input", "payload": [INFINITY]}),
    ],
)
def test_a_number_that_no_double_holds_is_refused(name, value):
    assert not TARGETS[name].accepts(dump(value))


@pytest.mark.parametrize("text", [b"0001-01-01T00:00:00+23:59", b"9999-12-31T23:59:59-23:59"])
def test_a_time_that_cannot_be_written_back_is_refused(text):
    assert not TARGETS["instant"].accepts(text)


def test_a_key_in_a_variable_with_a_stray_byte_is_called_damaged():
    assert not TARGETS["private-key"].accepts(key_text(BOB, None).replace(b"MC4C", b"MC\xd5C"))


def test_a_bundle_whose_registry_is_no_url_stops_the_check():
    manifest = {"format": "witness-node.bundle.v1", "registry": "http://[", "handle": "ada"}
    assert not TARGETS["seal-bundle-manifest"].accepts(dump(manifest))


@pytest.mark.parametrize("name", ["private-key", "agent-key-file", "trail-key-file"])
def test_a_key_that_names_a_curve_of_another_length_is_called_damaged(name):
    assert not TARGETS[name].accepts(key_text(BOB, None).replace(b"K2Vw", b"K2Vv"))  # X448 for Ed25519


def test_retry_after_with_a_control_character_around_it_is_read():
    assert TARGETS["retry-after"].check(b"12\x1e") == 12


@pytest.mark.parametrize("cipher", ["ctr", "cbc", "gcm"])
def test_a_wrong_passphrase_is_called_that_with_every_cipher(cipher):
    text = pem("OPENSSH", (SEEDS / f"bob-openssh-{cipher}.bin").read_bytes())
    with pytest.raises(LocalError, match="the passphrase does not open"):
        parse_keys(text, "it", b"wrong")


def test_a_store_url_is_not_cut_short_at_a_nul():
    assert not TARGETS["store-password"].accepts(b"1234\0")


def test_a_file_name_from_git_may_hold_a_unicode_line_separator():
    script = json.loads(TARGETS["git-output"].seeds()[-1])
    script["diff"][1] = "a\u2028b/2027-01-15.jsonl\0"
    assert TARGETS["git-output"].check(dump(script)).changed == {"a\u2028b/2027-01-15.jsonl"}


@pytest.mark.parametrize("seq", [255, 2**63])
def test_a_damaged_seq_at_the_end_of_a_feed_does_not_stop_it(seq):
    *lines, last = TARGETS["node-appended-feed"].seeds()[0].splitlines()
    damaged = dump(json.loads(last) | {"seq": seq})
    assert TARGETS["node-appended-feed"].check(b"\n".join([*lines, damaged, b""]))


def test_a_url_that_follows_a_long_word_loses_its_password_too():
    said = Finished(1, "", "the_remote_repository_https://alice:hunter2@git.example/x").complaint()
    assert said == "exit status 1: the_remote_repository_https://git.example"
