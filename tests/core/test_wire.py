"""JSON, keys and URLs, as they are read at the edge."""

import json
from hashlib import sha512

import pytest
import rfc8785
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.outside import shared
from witness.core import jsontext
from witness.core.ed25519 import PrivateKey, PublicKey
from witness.core.encoding import printable
from witness.core.errors import BadSignature, Invalid
from witness.f916.heads import FOUNDING_KEY, FOUNDING_ORIGIN, RegistryPin
from witness.system.urls import canonical_origin, folder_of

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)
scalars = st.none() | st.booleans() | st.integers(-(2**53) + 1, 2**53 - 1) | st.text() | st.text('[]{}"\\')
values = st.recursive(
    scalars | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=3), inner, max_size=4),
    max_leaves=12,
)


@seeded
@given(values)
def test_canonical_json_is_rfc_8785(value):
    assert jsontext.canonical(value) == rfc8785.dumps(value)


def test_a_lone_surrogate_is_escaped_as_javascript_does():
    assert (
        jsontext.dumps(jsontext.loads(b'["\\uD83D","\\uD83D\\uDE00"]', "it")) == '["\\ud83d","😀"]'.encode()
    )


@seeded
@given(st.integers(60, 68), st.text('[]{}"\\a', max_size=80))
def test_nesting_is_limited_whatever_the_strings_hold(depth, text):
    value = text
    for level in range(depth):
        value = [text, value] if level % 2 else {text: value}
    if depth <= jsontext.MAX_DEPTH:
        assert jsontext.loads(json.dumps(value), "it") == value
    else:
        with pytest.raises(Invalid, match="nested"):
            jsontext.loads(json.dumps(value), "it")


@pytest.mark.parametrize(
    "data", [b"", b"<html>", b"[" * 10**6, b"NaN", b"\xff", b"1" * 5000, b'{"a":1}x', b"]" * 99 + b"[" * 99]
)
def test_what_is_not_json_is_refused_with_a_cause(data):
    with pytest.raises(Invalid, match="the answer is"):
        jsontext.loads(data, "the answer")


def test_every_real_head_opens_and_none_does_with_a_field_changed():
    pin = RegistryPin(FOUNDING_ORIGIN, PublicKey.parse(FOUNDING_KEY))
    rows = [
        json.loads(line) for line in shared("data/1f916/history/checkpoints.jsonl").read_text().splitlines()
    ]
    assert len({pin.open(row) for row in rows}) == 234
    for change in (
        {"log": "ledger"},
        {"tree_size": 90},
        {"root": "0" * 64},
        {"created_at": 1},
        {"sig": None},
    ):
        with pytest.raises(BadSignature):
            pin.open(rows[0] | change)


@pytest.mark.parametrize("form", ["{}", "{}=", "  {} \r\n", '"{}"', "\ufeff{}"])
def test_a_pasted_key_is_forgiven_its_padding_and_spaces(form):
    assert str(PublicKey.pasted(form.format(FOUNDING_KEY))) == FOUNDING_KEY


@pytest.mark.parametrize(
    "text", ["A" * 43, "AQ" + "A" * 41, FOUNDING_KEY[:-1], FOUNDING_KEY[:-1] + "x", "é" * 43]
)
def test_a_placeholder_or_misspelt_key_is_refused(text):
    with pytest.raises(Invalid):
        PublicKey.pasted(text)


@pytest.mark.parametrize(
    ("typed", "origin", "folder"),
    [
        (" HTTPS://1F916.AI:443/ ", "https://1f916.ai", "1f916.ai"),
        ("http://127.0.0.1:8916", "http://127.0.0.1:8916", "127.0.0.1_8916"),
        ("http://[::1]:80", "http://[::1]", "__1"),
        ("https://bücher.example.", "https://xn--bcher-kva.example", "xn--bcher-kva.example"),
    ],
)
def test_an_origin_has_one_spelling(typed, origin, folder):
    assert (canonical_origin(typed), folder_of(origin)) == (origin, folder)


@pytest.mark.parametrize(
    "typed", ["1f916.ai", "ftp://a", "https://a/api", "https://u:p@a", "https://..", "https://a:x"]
)
def test_what_is_not_an_origin_is_refused(typed):
    with pytest.raises(Invalid):
        canonical_origin(typed)


def test_others_text_cannot_steer_a_terminal():
    assert printable("a\x1b[2J\n\u202e\ud800é") == "a\\x1b[2J\\n\\u202e\\ud800é"


def test_a_signature_that_only_openssl_accepts_still_counts():
    """Its R has small order, which libsodium refuses and the reference tools do not."""
    key, order, identity = (
        PrivateKey.from_seed(bytes(32)),
        2**252 + 27742317777372353535851937790883648493,
        (1).to_bytes(32, "little"),
    )
    scalar = int.from_bytes(sha512(bytes(32)).digest()[:32], "little") & (2**254 - 8) | 2**254
    challenge = int.from_bytes(sha512(identity + key.public_key.raw + b"head").digest(), "little")
    signature = identity + (challenge * scalar % order).to_bytes(32, "little")
    assert key.public_key.verifies(signature, b"head")
    assert not key.public_key.verifies(signature, b"another")
    assert key.sign(b"head") == key.key.sign(b"head")


def test_a_signature_cannot_lend_bytes_to_its_message():
    key = PrivateKey()
    assert not key.public_key.verifies(key.sign(b"head") + b"h", b"ead")
