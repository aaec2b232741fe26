"""Redaction and disclosure of single fields."""

import json
from dataclasses import dataclass

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.command import witness
from tests.trail.parties import lines_of, own_policy, put_lines, verdict
from witness.trail import MemoryWrite, RerunStopped, ToolCall, ToolResult, Trail
from witness.trail.fields import HIDDEN, Opening, field_text, read_field
from witness.trail.folder import Folder

CARD = "4111111111111111"
PAY = ToolCall("pay", {"amount": 20, "card": CARD, "to.whom": [{"name": "Ann", "tel": 1}, {"tel": 2}]})
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda each: st.lists(each, max_size=3) | st.dictionaries(st.sampled_from("ab"), each),
    max_leaves=8,
)
FIELDS = st.lists(st.lists(st.sampled_from("ab01*"), min_size=1, max_size=3).map(tuple), max_size=3)


@pytest.fixture
def paid(path, notary):
    trail = Trail.create(path)
    trail.record(PAY, actor="agent")
    trail.record(ToolResult("paid"), actor="agent", parents=[0])
    trail.record(PAY, actor="agent")
    trail.anchor(notary.witness)
    return trail


@pytest.fixture
def check(path):
    def checked(text):
        (file := path.with_name("shown.json")).write_text(text)
        return witness("trail", "check", file, *own_policy(path), "--json")

    return checked


@settings(max_examples=150, deadline=None, database=None)
@given(VALUES, VALUES, FIELDS, FIELDS)
def test_hiding_keeps_the_hash_and_no_other_value_has_it(value, other, first, second):
    whole = Opening(value, "00" * 16)
    less = Opening.parse(bytes(whole.without(first))).only(second)
    assert Opening.parse(bytes(less)).hash() == whole.hash()
    assert (Opening(other, whole.salts).hash() == whole.hash()) == (json.dumps(other) == json.dumps(value))


@given(st.lists(st.text("a.\\", min_size=1), min_size=1).map(tuple))
@settings(max_examples=50, deadline=None, database=None)
def test_a_field_is_written_as_it_is_read(field):
    assert read_field(field_text(field)) == field


def test_a_payment_is_proved_without_its_card(paid, path, check, stranger):
    text = witness("trail", "disclose", path, 0, "--hide", "arguments.card").out
    whole = next(paid.events()).opening
    assert CARD not in text and whole.salts not in text and "ciphertext" not in text
    stranger()
    result = check(text)
    (event,) = result.json["events"]
    assert (result.code, event["hidden"]) == (0, ["arguments.card"])
    assert event["payload"]["arguments"] == PAY.arguments | {"card": HIDDEN}


def test_no_salt_that_is_shown_tests_a_guess_at_a_hidden_field(paid):
    shown = next(paid.events()).opening.without([("arguments", "card")])
    tool, (amount, card, whom) = shown.salts
    assert all(Opening(CARD, salt, 2).hash().hex() != card["hidden"] for salt in (tool, amount, whom))


def test_a_disclosure_shows_only_the_named_fields(paid, path, check):
    fields = "--field", "tool", "--field", r"arguments.to\.whom.*.name"
    call, result = check(witness("trail", "disclose", path, "0-1", *fields).out).json["events"]
    whom = [{"name": "Ann", "tel": HIDDEN}, HIDDEN]
    assert call["payload"] == {
        "tool": "pay",
        "arguments": {"amount": HIDDEN, "card": HIDDEN, "to.whom": whom},
    }
    assert result["payload"] == HIDDEN


@pytest.mark.parametrize(
    ("was", "now"),
    [
        ('"amount":20', '"amount":21'),
        ('"amount"', '"refund"'),
        ('{"$hidden":true}', '"0000"'),
        ("20,", '20,"x":1,'),
    ],
)
def test_a_field_that_was_changed_or_put_in_a_hidden_ones_place_is_refused(paid, path, check, was, now):
    document = witness("trail", "disclose", path, 0, "--hide", "arguments.card").json
    salts, value = document["events"][0]["opening"].split("\n")
    assert was in value
    document["events"][0]["opening"] = f"{salts}\n{value.replace(was, now)}"
    assert check(json.dumps(document)).code == 1


@pytest.mark.parametrize("command", ["disclose --hide", "disclose --field", "redact --field"])
@pytest.mark.parametrize("field", ["card", "arguments.crad", "arguments..card", ""])
def test_a_misspelt_field_is_refused(paid, path, command, field):
    before, (name, option) = lines_of(path), command.split()
    result = witness("trail", name, path, "0-1", option, "tool", option, field)
    assert (result.code, result.out, lines_of(path)) == (2, "", before)


@pytest.mark.parametrize("command", ["disclose --hide", "redact --field"])
@pytest.mark.parametrize("encrypted", [True, False], ids=["in a large value", "in the clear"])
def test_a_field_that_cannot_be_singled_out_is_refused(path, command, encrypted):
    trail, (name, option) = Trail.create(path, encrypted=encrypted), command.split()
    trail.record(ToolResult([CARD] * 257), actor="agent")
    result = witness("trail", name, path, 0, option, "output.3")
    assert (result.code, result.out, "event 0" in result.err) == (2, "", True)


def test_a_redacted_field_is_gone_for_the_keys_holder_and_the_rest_is_still_proved(paid, path, check):
    before = json.loads(lines_of(path)[0])["ciphertext"].encode()
    assert (
        witness("trail", "redact", path, "0-2", "--field", "arguments.card", "--json").json["redacted"] == 2
    )
    assert before not in b"".join(lines_of(path))
    assert not any(CARD.encode() in (event.plaintext or event.line) for event in paid.events())
    assert paid.redact([0], fields=["arguments.card"]) == 0
    assert paid.redact([0], fields=["arguments.amount"]) == 1
    assert check(witness("trail", "disclose", path, 0).out).json["events"][0]["hidden"] == [
        "arguments.amount",
        "arguments.card",
    ]
    for seq in (0, 2):
        assert paid.redact([seq]) == 1
        assert paid.anchor().cosigned
        assert verdict(path, *own_policy(path), "--online") == 0


@pytest.mark.parametrize("recorded", [[], ["arguments.card"]], ids=["the first", "a further one"])
@pytest.mark.parametrize("with_key", [True, False])
def test_a_field_removed_in_silence_is_caught(paid, path, stranger, recorded, with_key):
    if recorded:
        paid.redact([2], fields=recorded)
    event, lines = list(paid.events())[2], lines_of(path)
    lines[2] = event.holding(event.opening.without([("arguments", "amount")]), Folder(path).cipher()) + b"\n"
    put_lines(path, lines)
    with_key or stranger()
    assert verdict(path) == (1, 2, "fields-removed")


def test_a_rerun_is_not_given_a_result_with_a_hidden_field(paid):
    paid.redact([1], fields=["output"])
    with pytest.raises(RerunStopped, match="redacted"):
        paid.rerun().tool(PAY, actor="agent")


@pytest.mark.parametrize("field", ["path", "sha256"])
def test_redacting_a_field_of_the_last_write_does_not_hide_a_rollback(path, field):
    trail = Trail.create(path)
    for content in ("one", "two"):
        trail.record(MemoryWrite.of("notes.md", content), actor="agent")
    trail.redact([1], fields=[field])
    (file := path.with_name("notes.md")).write_text("one")
    assert witness("trail", "memory", path, file, "--json").json["verdict"] == "unknown"


@dataclass
class Payment:
    amount: int
    card: str
    earlier: tuple = ()


def test_a_field_has_one_name_in_a_dict_and_in_a_dataclass(path, notary, check):
    trail, plain = Trail.create(path), {"amount": 20, "card": CARD}
    for payment in (plain | {"earlier": [plain]}, Payment(20, CARD, (Payment(20, CARD),))):
        trail.record(ToolCall("pay", {"payment": payment}), actor="agent")
    trail.anchor(notary.witness)
    cards = ["arguments.payment.card", "arguments.payment.earlier.*.card"]
    hidden = witness("trail", "disclose", path, "0-1", "--hide", cards[0], "--hide", cards[1]).out
    only = witness("trail", "disclose", path, 1, "--field", "arguments.payment.amount").out
    assert CARD not in hidden + only and check(hidden).code == 0
    assert check(only).json["events"][0]["payload"]["arguments"]["payment"]["fields"]["amount"] == 20
    assert trail.redact([0, 1], fields=cards) == 2
    assert CARD not in witness("trail", "replay", path, "--json").out and trail.verify().intact
