"""What the holder of the folder can do, and which check catches it."""

import json
import shutil

import pytest

from tests.support.command import witness
from tests.trail.parties import (
    drop_heads,
    edit_payloads,
    edit_settings,
    lines_of,
    own_policy,
    put_lines,
    rebuild,
    record_run,
    verdict,
)
from witness.trail import Broken, Trail
from witness.trail.folder import Folder
from witness.trail.trust import Trust
from witness.trail.verify import examined


def replace_trail(path, **options):
    shutil.rmtree(path)
    record_run(forged := Trail.create(path, **options), 10)
    return forged


def test_an_intact_trail_says_what_was_not_checked(anchored, path):
    record_run(anchored, 2)
    result = witness("trail", "verify", path)
    assert result.code == 4
    for words in (
        "12 events, 10 anchored",
        "Not anchored yet: events 10 to 11",
        "No witness's own record was compared",
        "key came from the folder",
        "witnesses came from the folder",
        "neither that a decision was right nor that what was recorded is true",
    ):
        assert words in result.out
    assert verdict(path, "--anchored") == 4


def test_nothing_is_left_unchecked_under_ones_own_policy_online(anchored, path):
    result = witness("trail", "verify", path, *own_policy(path), "--online", "--anchored", "--json")
    assert (result.code, result.json["not_checked"], result.json["anchored"]) == (0, [], 10)


def test_verifying_changes_nothing_and_needs_no_private_key(anchored, path, stranger):
    stranger()
    (path / "lock").unlink()
    names = set(path.iterdir())
    assert verdict(path, *own_policy(path)) == 0
    assert set(path.iterdir()) == names


def test_an_edit_of_any_byte_names_its_event(either, path, stranger):
    stranger()
    trail = Trail(path)
    lines = lines_of(path)[:3]
    for index in range(len(lines[1]) - 1):
        edited = bytearray(lines[1])
        edited[index] ^= 1
        put_lines(path, [lines[0], edited, lines[2]])
        assert trail.verify().fault.event == 1, edited


def test_the_first_of_two_edits_is_named(either, path):
    edit_payloads(path, 3, 7)
    result = witness("trail", "verify", path)
    assert result.code == 1
    assert "event 3: its payload was edited" in result.out
    with pytest.raises(Broken, match="event 3"):
        list(either.events())


@pytest.mark.parametrize(
    ("order", "expected"),
    [
        ([0, 1, 2, 4, 5], (1, 3, "deleted")),
        ([1, 2, 3], (1, 0, "deleted")),
        ([0, 1, 3, 2, 4], (1, 2, "reordered")),
        ([0, 1, 2, 2, 3], (1, 3, "inserted")),
    ],
)
def test_a_deletion_a_reordering_and_a_repeat_are_caught(trail, path, order, expected):
    lines = lines_of(path)
    put_lines(path, [lines[index] for index in order])
    assert verdict(path) == expected


def test_an_edit_with_a_fresh_hash_breaks_the_next_link(trail, path):
    lines = lines_of(path)
    rebuild(path, 4)
    put_lines(path, lines_of(path)[:5] + lines[5:])
    assert verdict(path) == (1, 4, "unlinked")


def test_a_repeated_field_that_another_reader_would_prefer_is_caught(either, path):
    lines = lines_of(path)
    lines[2] = lines[2][:-2] + b',"actor":"somebody else"}\n'
    put_lines(path, lines)
    assert verdict(path) == (1, 2, "edited")


def test_line_ends_and_spaces_are_no_edit(anchored, path):
    spaced = [json.dumps(json.loads(line)).encode() + b"\r\n\r\n" for line in lines_of(path)]
    put_lines(path, [b"\xef\xbb\xbf", *spaced])
    record_run(anchored, 1)
    assert anchored.anchor().cosigned
    assert verdict(path, *own_policy(path)) == 0


def test_a_missing_events_file_is_broken_and_not_empty(trail, path):
    (path / "events.jsonl").unlink()
    assert verdict(path) == (1, 0, "deleted")


def test_a_rebuilt_chain_is_placed_between_two_anchors(anchored, path):
    rebuild(path, 6)
    assert verdict(path) == (1, 4, "rebuilt")
    assert "the first change is in events 4 to 9" in anchored.verify().fault.reason


def test_a_rebuilt_chain_without_its_kept_heads_is_caught_by_the_witness(anchored, path):
    rebuild(path, 6)
    drop_heads(path)
    offline = anchored.verify()
    assert (offline.intact, offline.anchored) == (True, 0)
    assert verdict(path, "--online") == (1, 0, "rebuilt")


def test_a_rebuilt_chain_is_caught_after_it_has_grown(anchored, path):
    rebuild(path, 6)
    drop_heads(path)
    record_run(anchored, 5)
    assert verdict(path, "--online") == (1, 0, "rebuilt")


@pytest.mark.parametrize("left", [0, 7])
def test_a_cut_tail_is_caught_by_the_kept_heads_and_without_them_by_the_witness(anchored, path, left):
    put_lines(path, lines_of(path)[:left])
    assert verdict(path) == (1, left, "cut")
    drop_heads(path)
    assert verdict(path) == 4
    assert verdict(path, "--anchored") == 4
    assert verdict(path, "--online") == (1, left, "cut")


def test_a_chain_rebuilt_shorter_does_not_pass_for_a_mere_cut(anchored, path):
    put_lines(path, lines_of(path)[:9])
    rebuild(path, 5)
    assert anchored.verify().fault.reason.endswith("events 4 to 8 may have been changed too")


def test_an_emptied_list_of_witnesses_is_never_agreement(anchored, path, notary):
    put_lines(path, lines_of(path)[:7])
    drop_heads(path)
    edit_settings(path, witnesses=[])
    result = witness("trail", "verify", path, "--online")
    assert (result.code, result.out.split(":")[0]) == (3, "Not confirmed")
    assert verdict(path, *notary.option) == (1, 7, "cut")


def test_a_witness_of_the_holders_own_does_not_count_under_ones_own_policy(anchored, path, cosigning):
    policy = own_policy(path)
    rebuild(path, 2)
    drop_heads(path)
    edit_settings(path, witnesses=[])
    anchored.anchor(cosigning("witness.test").witness)
    assert "can list a witness of their own" in witness("trail", "verify", path, "--online").out
    assert verdict(path, *policy, "--anchored") == 4
    assert verdict(path, *policy, "--online") == (1, 0, "rebuilt")


def test_a_swapped_key_is_caught_by_the_chain_the_witness_and_ones_own_copy(anchored, path, notary):
    key, lines = anchored.vkey, lines_of(path)
    replace_trail(path, origin=key.split("+")[0], witnesses=[notary.witness])
    assert verdict(path) == 4
    assert verdict(path, "--online") == (1, 0, "key-swapped")
    assert verdict(path, "--key", key) == (1, 0, "key-swapped")
    put_lines(path, lines)
    assert verdict(path) == (1, 0, "key-swapped")


def test_a_trail_that_the_witness_never_saw_is_not_compared(anchored, path, notary):
    replace_trail(path, witnesses=[notary.witness])
    assert verdict(path, "--online") == 3


@pytest.mark.parametrize("name", ["anchors.jsonl", "head.json"])
def test_heads_taken_from_another_trail_are_caught(anchored, path, notary, tmp_path, name):
    other = Trail.create(tmp_path / "other", witnesses=[notary.witness])
    other.anchor()
    shutil.copy(tmp_path / "other" / name, path / name)
    assert verdict(path) == (1, None, "bad-head")


def test_a_cosignature_moved_to_another_head_is_caught(anchored, path):
    first, second = (json.loads(line)["note"] for line in (path / "anchors.jsonl").read_text().splitlines())
    forged = "".join(second.splitlines(keepends=True)[:-1] + first.splitlines(keepends=True)[-1:])
    (path / "anchors.jsonl").write_text(json.dumps({"note": forged}) + "\n")
    assert verdict(path) == (1, None, "bad-head")


@pytest.mark.parametrize(("status", "body"), [(500, b""), (404, b""), (200, b"<html>"), (200, b"\xff")])
def test_a_witness_that_cannot_be_read_neither_agrees_nor_accuses(anchored, path, notary, status, body):
    notary.answer_with(status, body)
    assert verdict(path, "--online") == 3
    assert anchored.verify(online=True).witnesses[0].state == "not-compared"


def test_a_head_that_the_trail_did_not_sign_cannot_accuse_it(anchored, path, notary):
    (note,) = notary.notes.values()
    notary.answer_with(200, note.replace("\n10\n", "\n11\n").encode())
    assert verdict(path, "--online") == 3


def test_a_witness_cannot_accuse_a_key_that_the_checker_brought(anchored, path, notary, tmp_path):
    notary.notes.clear()
    Trail.create(tmp_path / "other", origin=anchored.vkey.split("+")[0]).anchor(notary.witness)
    assert verdict(path, "--online", "--key", anchored.vkey) == 3


def test_an_answer_without_the_witnesss_cosignature_is_not_agreement(anchored, path, notary):
    notary.answer_with(200, json.loads((path / "head.json").read_text())["note"].encode())
    assert verdict(path, "--online") == 3


def test_a_head_anchored_during_the_check_is_not_a_cut_tail(anchored, path):
    def meanwhile(event):
        if event.seq == 0:
            record_run(anchored, 3)
            anchored.anchor()

    with examined(Folder(path), Trust(), visit=meanwhile) as (report, _):
        assert (report.fault, report.events) == (None, 10)


def test_a_policys_quorum_decides_what_is_anchored(anchored, path, cosigning, notary):
    anchored.anchor(cosigning("second.test", ml_dsa=True).witness)
    notary.answer_with(503)
    record_run(anchored, 2)
    anchored.anchor()
    _, file = own_policy(path)
    assert anchored.verify(policy=file).anchored == 12
    file.write_text(file.read_text().replace(" any ", " all "))
    assert anchored.verify(policy=file).anchored == 10
