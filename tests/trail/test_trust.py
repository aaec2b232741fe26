"""Exit 0 is for events that the folder's holder could not have forged."""

import pytest

from tests.support.command import witness
from tests.trail.parties import own_policy, record_run, verdict
from witness.trail import MemoryWrite, Trail


@pytest.fixture
def noted(path):
    """One write of a memory file, not anchored."""
    trail = Trail.create(path)
    path.with_name("notes.md").write_text("six")
    trail.record(MemoryWrite.of("notes.md", "six"), actor="agent")
    return trail


@pytest.fixture(params=["verify", "replay", "memory"])
def read(request, path):
    file = [path.with_name("notes.md")] if request.param == "memory" else []
    return lambda *options: witness("trail", request.param, path, *file, *options)


def test_a_trail_that_no_witness_cosigned_passes_only_when_that_is_allowed(noted, path, read):
    for options in ((), ("--key", noted.vkey), own_policy(path)):
        refused, allowed = read(*options), read(*options, "--allow-unanchored")
        assert (refused.code, allowed.code) == (4, 0)
        assert "Not proved" in allowed.out and "Intact:" not in allowed.out


def test_the_key_and_the_witnesses_must_both_come_from_outside(noted, path, notary, read):
    noted.anchor(notary.witness)
    key = "--key", noted.vkey
    for options in ((), ("--online",), key, (*key, "--online"), notary.option):
        result = read(*options)
        assert (result.code, "Not proved" in result.out) == (4, True), options
    for options in (own_policy(path), (*key, *notary.option)):
        result = read(*options)
        assert (result.code, "Not proved" in result.out) == (0, False), options


def test_allowing_unanchored_events_excuses_no_fault_and_no_silent_witness(noted, path, notary, read):
    noted.anchor(notary.witness)
    notary.answer_with(503)
    assert read("--allow-unanchored", "--online").code == 3
    (path / "events.jsonl").write_text("")
    assert read("--allow-unanchored").code == 1


def test_a_tail_after_the_last_anchor_fails_the_trail_but_not_an_earlier_write(noted, path, notary):
    noted.anchor(notary.witness)
    record_run(noted, 2)
    policy = own_policy(path)
    assert [witness("trail", name, path, *policy).code for name in ("verify", "replay")] == [4, 4]
    assert witness("trail", "memory", path, path.with_name("notes.md"), *policy).code == 0


def test_an_unanchored_event_cannot_settle_what_a_redaction_left_open(noted, path, notary):
    later = noted.record(MemoryWrite.of("notes.md", "seven"), actor="agent")
    noted.redact([later])
    noted.anchor(notary.witness)
    noted.record(MemoryWrite.of("", "six"), actor="holder")
    assert witness("trail", "memory", path, path.with_name("notes.md"), *own_policy(path)).code == 4


def test_a_recorder_can_demand_its_own_witnesses_cosignatures(noted, path, notary):
    assert verdict(path, "--allow-unanchored", "--anchored") == 4
    noted.anchor(notary.witness)
    assert verdict(path, "--allow-unanchored", "--anchored") == 0


def test_an_empty_trail_proves_nothing(path, notary):
    Trail.create(path).anchor(notary.witness)
    assert verdict(path, *own_policy(path), "--online") == 4


def test_a_disclosure_is_proved_only_by_a_witness_that_was_brought(noted, path, notary):
    _, without_witness = own_policy(path)
    noted.anchor(notary.witness)
    (file := path.with_name("shown.json")).write_text(witness("trail", "disclose", path, 0).out)
    for options in (("--key", noted.vkey), ("--policy", without_witness)):
        refused = witness("trail", "check", file, *options)
        allowed = witness("trail", "check", file, *options, "--allow-unanchored")
        assert (refused.code, allowed.code) == (4, 0)
        assert refused.out.startswith("Not proved:") and allowed.out == refused.out
    proved = witness("trail", "check", file, *own_policy(path))
    assert (proved.code, proved.out.startswith("Proved:")) == (0, True)


def test_a_report_in_python_is_true_only_under_trust_from_outside(noted, path, notary):
    noted.anchor(notary.witness)
    _, policy = own_policy(path)
    by_folder = noted.verify(online=True)
    assert (bool(by_folder), by_folder.confirmed, by_folder.covered) == (False, False, 0)
    offline = noted.verify(policy=policy)
    assert (bool(offline), offline.proved, offline.confirmed) == (True, True, False)
    assert noted.verify(policy=policy, online=True).confirmed
    record_run(noted, 1)
    grown = noted.verify(policy=policy, online=True)
    assert (bool(grown), grown.confirmed, grown.covered) == (False, False, 1)


@pytest.mark.parametrize("ml_dsa", [False, True], ids=["rotated", "two-algorithms"])
def test_two_keys_of_one_witness_are_no_quorum_of_two(noted, path, cosigning, ml_dsa):
    noted.anchor(cosigning("one.test").witness, cosigning("one.test", ml_dsa=ml_dsa).witness)
    (file := path.with_name("shown.json")).write_text(witness("trail", "disclose", path, 0).out)

    def codes(threshold):
        _, policy = own_policy(path)
        policy.write_text(policy.read_text().replace(" any ", f" {threshold} "))
        return verdict(path, "--policy", policy), witness("trail", "check", file, "--policy", policy).code

    assert (codes(2), codes("all")) == ((4, 4), (0, 0))
    noted.anchor(cosigning("two.test").witness)
    file.write_text(witness("trail", "disclose", path, 0).out)
    assert codes(2) == (0, 0)
