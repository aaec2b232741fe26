"""Redaction and disclosure."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.sim.world import VirtualClock
from tests.support.command import witness
from tests.trail.parties import contents, edit_payloads, lines_of, own_policy, put_lines, record_run, verdict
from witness.trail import ToolCall, Trail
from witness.trail.event import read_line
from witness.trail.journal import Journal
from witness.trail.runs import Runs

SPANS = st.lists(st.tuples(st.integers(0, 20), st.integers(0, 20)), max_size=4)


@settings(max_examples=60, deadline=None, database=None)
@given(st.sets(st.integers(0, 20)), SPANS)
def test_runs_behave_as_a_set(numbers, removals):
    runs = Runs.of(numbers)
    for first, last in removals:
        runs.remove(first, last)
        numbers = numbers - set(range(first, last + 1))
    assert {number for number in range(22) if number in runs} == numbers
    assert len(runs) == len(numbers)


def test_a_redacted_payload_leaves_the_folder_and_the_trail_still_verifies(path, notary):
    record_run(anchored := Trail.create(path, encrypted=False), 10)
    anchored.anchor(notary.witness)
    salt = json.loads(lines_of(path)[2])["salt"].encode()
    (path / ".events.jsonl.0123abcd.tmp").write_bytes(b"".join(lines_of(path)))
    result = witness("trail", "redact", path, "2", "5-6", "--reason", "asked to", "--json")
    assert result.json == {"redacted": 3, "events": [[2, 2], [5, 6]]}
    everything = b"".join(contents(path).values())
    assert [seq for seq in range(10) if b"secret-%d." % seq not in everything] == [2, 5, 6]
    assert salt not in everything
    *_, record = anchored.events()
    assert (record.kind, record.payload) == ("redaction", {"events": [[2, 2], [5, 6]], "reason": "asked to"})
    assert anchored.anchor().size == 11
    assert verdict(path, "--online", *own_policy(path)) == 0
    assert anchored.verify().redacted == 3


def test_equal_payloads_have_unrelated_commitments(path):
    trail = Trail.create(path)
    for _ in range(2):
        trail.record(ToolCall("yes"), actor="agent")
    assert len({json.loads(line)["commitment"] for line in lines_of(path)}) == 2


def test_redaction_by_age_spares_newer_events_and_its_own_record(path):
    Trail.create(path)
    trail = Trail(path, clock=(clock := VirtualClock()))
    record_run(trail, 3)
    clock.advance(100)
    record_run(trail, 2)
    assert trail.redact(older_than=50) == 3
    assert trail.redact(older_than=50) == 0
    clock.advance(100)
    assert trail.redact(older_than=50) == 2
    assert [event.redacted for event in trail.events()] == [True] * 5 + [False] * 2


def test_a_reason_that_cannot_be_redacted_is_not_said_to_be_gone(trail, path, caplog):
    trail.redact([2], reason="the card 4111")
    result = witness("trail", "redact", path, "10")
    assert "No payload was left" not in result.out
    assert "reason given in event 10 stays" in result.err
    assert trail.redact(range(11)) == 9 and "reason given in event 10 stays" in caplog.text


def test_a_misspelt_field_is_not_said_to_be_redacted_by_age(path):
    Trail.create(path)
    Trail(path, clock=VirtualClock(1_000_000)).record(ToolCall("pay", {"card": 1, "pin": 2}), actor="agent")
    fields = "--field", "arguments.card", "--field", "arguments.pni"
    result = witness("trail", "redact", path, "--older-than", "1d", *fields)
    assert (result.code, "pni" in result.out, "arguments.pni" in result.err) == (0, False, True)


def test_a_payload_removed_in_silence_is_caught(either, path):
    either.redact([2])
    lines = lines_of(path)
    lines[4] = read_line(lines[4].strip()).without_payload() + b"\n"
    put_lines(path, lines)
    assert verdict(path) == (1, 4, "payload-removed")


def test_an_edit_between_a_redacted_event_and_its_record_is_the_first_fault(either, path):
    either.redact([2])
    edit_payloads(path, 6)
    assert verdict(path) == (1, 6, "edited")


def test_redaction_cannot_hide_an_edit(either, path):
    lines = edit_payloads(path, 6)
    assert witness("trail", "redact", path, "6").code == 1
    assert lines_of(path) == lines


@pytest.mark.parametrize("events", [(), ("",), ("10",), ("3-2",), ("x",), ("0-999999999999",)])
def test_redaction_of_what_is_not_there_changes_nothing(trail, path, events):
    assert witness("trail", "redact", path, *events).code == 2
    assert trail.verify().redacted == 0


def test_an_event_recorded_during_a_redaction_survives_it(trail, monkeypatch):
    def meanwhile(line, cipher):
        assert trail.record(ToolCall("late"), actor="agent") == 10
        return read_line(line, cipher)

    monkeypatch.setattr("witness.trail.redact.read_line", meanwhile)
    trail.redact([0])
    assert [event.kind for event in trail.events()][10:] == ["tool_call", "redaction"]


def test_a_redaction_that_fails_removes_nothing(trail, path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Journal, "chained", full)
    before = lines_of(path)
    assert witness("trail", "redact", path, "1").code == 2
    assert lines_of(path) == before
    assert not list(path.glob(".*"))


@pytest.fixture
def disclosure(anchored, path):
    record_run(anchored, 3)
    (file := path.with_name("shown.json")).write_text(witness("trail", "disclose", path, "1", "6-7").out)
    return file


def test_a_disclosure_proves_its_events_and_shows_no_other(anchored, disclosure, notary):
    result = witness(
        "trail", "check", disclosure, "--key", anchored.vkey, "--witness-key", notary.signer.vkey, "--json"
    )
    assert (result.code, result.json["anchored"]) == (0, True)
    assert [event["seq"] for event in result.json["events"]] == [1, 6, 7]
    assert [seq for seq in range(13) if f"secret-{seq}." in disclosure.read_text()] == [1, 6, 7]


def test_a_disclosure_uses_the_earliest_anchor_that_holds_its_events(anchored, path):
    assert witness("trail", "disclose", path, "2").json["note"].split("\n")[1] == "4"


@pytest.mark.parametrize(
    "forge",
    [
        lambda document: document["events"][0].update(
            opening=document["events"][0]["opening"].replace("secret", "x")
        ),
        lambda document: document["events"][0].update(
            line=document["events"][0]["line"].replace("agent", "x")
        ),
        lambda document: document["events"][0].update(opening=document["events"][1]["opening"]),
        lambda document: document["events"][0].update(proof=document["events"][1]["proof"]),
        lambda document: document.update(note=document["note"].replace("\n10\n", "\n9\n")),
    ],
)
def test_a_forged_disclosure_is_refused(anchored, disclosure, forge):
    forge(document := json.loads(disclosure.read_text()))
    disclosure.write_text(json.dumps(document))
    assert witness("trail", "check", disclosure, "--key", anchored.vkey).code == 1


def test_a_disclosure_is_checked_only_under_a_key_that_was_brought(disclosure, tmp_path):
    assert witness("trail", "check", disclosure).code == 2
    assert witness("trail", "check", disclosure, "--key", Trail.create(tmp_path / "other").vkey).code == 1


def test_an_unanchored_disclosure_says_so_and_fails_a_policy(anchored, disclosure, path):
    made = witness("trail", "disclose", path, "12")
    assert "no witness has cosigned" in made.err
    disclosure.write_text(made.out, encoding="utf-8-sig")
    (policy := path.with_name("policy")).write_text(witness("trail", "policy", path).out)
    result = witness("trail", "check", disclosure, "--key", anchored.vkey)
    assert result.code == 4
    assert "Not anchored" in result.out
    assert witness("trail", "check", disclosure, "--policy", policy).code == 4
