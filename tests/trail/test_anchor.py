import asyncio
import random
import shutil
import threading

import pytest

from tests.support.command import wait_for, witness
from tests.trail.parties import (
    drop_heads,
    lines_of,
    own_policy,
    put_lines,
    rebuild,
    record_input,
    record_run,
    verdict,
)
from witness.core.tree import MemoryTree, consistency_proof, inclusion_proof
from witness.trail import Trail, WitnessError
from witness.trail.prover import Prover
from witness.trail.runs import Runs


def test_proofs_from_one_pass_are_those_of_the_whole_tree():
    leaves = [random.randbytes(32) for _ in range(34)]
    whole = MemoryTree(leaves)
    for old in range(1, 35):
        scanned = Prover(Runs.of([old - 1]))
        for leaf in leaves[:old]:
            scanned.append(leaf)
        resumed = Prover(Runs.of([old - 1]), old, scanned.edge)
        for size, leaf in enumerate(leaves[old:], old + 1):
            for tree in (scanned, resumed):
                tree.append(leaf)
                assert consistency_proof(tree, old, size) == consistency_proof(whole, old, size)
            assert inclusion_proof(scanned, old - 1, size) == inclusion_proof(whole, old - 1, size)


def test_anchor_remembers_its_witness_and_needs_one_request_a_round(trail, path, notary):
    assert witness("trail", "anchor", path).code == 2
    result = witness("trail", "anchor", path, *notary.option)
    assert (result.code, result.out) == (0, "Anchored events 0 to 9 at witness.test.\n")
    record_run(trail, 3)
    assert witness("trail", "anchor", path, "--json").json["size"] == 13
    assert notary.statuses == [200, 200]
    assert verdict(path, *own_policy(path)) == 0


def test_an_empty_trail_can_be_anchored_and_then_grow(path, notary):
    trail = Trail.create(path, witnesses=[notary.witness])
    assert trail.anchor().size == 0
    record_run(trail, 3)
    assert trail.anchor().cosigned
    assert verdict(path, "--online", *own_policy(path)) == 0


def test_a_witness_that_missed_a_round_is_caught_up_after_its_409(anchored, path, notary):
    notary.answer_with(503, b"later\x1b[2J")
    record_run(anchored, 3)
    result = witness("trail", "anchor", path)
    assert (result.code, result.out) == (3, "Not anchored at witness.test: it answered 503: later\\x1b[2J\n")
    notary.instead = None
    record_run(anchored, 4)
    assert anchored.anchor().cosigned
    assert notary.statuses[-2:] == [409, 200]
    assert anchored.verify().anchored == 17


def test_an_unchanged_head_is_sent_again_but_kept_once(anchored, path, notary):
    kept = (path / "anchors.jsonl").read_bytes()
    assert anchored.anchor().cosigned
    assert len(notary.statuses) == 3
    assert (path / "anchors.jsonl").read_bytes() == kept


def test_one_failing_witness_does_not_cost_the_others_cosignature(trail, path, cosigning):
    up, down = cosigning("up.test"), cosigning("down.test")
    down.answer_with(404)
    result = witness("trail", "anchor", path, *down.option, *up.option)
    assert result.code == 3
    assert "witness trail entry" in result.out
    assert trail.verify().anchored == 10


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (200, b""),
        (200, b"<html>\n"),
        (200, b"\xff"),
        (409, b"many"),
        (409, b"99\n"),
        (409, b"3\n"),
        (422, b""),
    ],
)
def test_a_bad_answer_is_an_outage_and_nothing_is_kept(trail, path, notary, status, body):
    notary.answer_with(status, body)
    assert witness("trail", "anchor", path, *notary.option).code == 3
    assert not (path / "anchors.jsonl").exists()


def test_a_cosignature_by_another_key_is_not_kept(trail, path, notary, cosigning):
    result = witness("trail", "anchor", path, "--witness", notary.url, cosigning().signer.vkey)
    assert result.code == 3
    assert "no cosignature by the listed vkey" in result.out


@pytest.mark.parametrize("lost", [None, "head.json", "anchors.jsonl"])
@pytest.mark.parametrize(
    "damage", [lambda path: rebuild(path, 6), lambda path: put_lines(path, lines_of(path)[:7])]
)
def test_the_key_never_signs_against_a_head_that_the_folder_keeps(anchored, path, notary, damage, lost):
    damage(path)
    record_run(anchored, 5)
    if lost:
        (path / lost).unlink()
    assert witness("trail", "anchor", path).code == 1
    assert len(notary.statuses) == 2


def test_an_old_head_file_does_not_hide_a_newer_anchor(anchored, path, notary):
    old = (path / "head.json").read_bytes()
    record_run(anchored, 3)
    anchored.anchor()
    (path / "head.json").write_bytes(old)
    rebuild(path, 11)
    assert witness("trail", "anchor", path).code == 1
    assert len(notary.statuses) == 3


def test_a_restored_backup_learns_from_the_witness_that_its_tail_is_gone(anchored, path, tmp_path):
    shutil.copytree(path, backup := tmp_path / "backup")
    record_run(anchored, 3)
    anchored.anchor()
    result = witness("trail", "anchor", backup)
    assert result.code == 1
    assert "event 10: the tail was cut off" in result.err


def test_a_rebuilt_chain_is_refused_by_the_witness(anchored, path):
    rebuild(path, 6)
    drop_heads(path)
    result = witness("trail", "anchor", path, "--json")
    assert (result.code, result.json["fault"]["code"]) == (1, "rebuilt")


def test_another_private_key_signs_nothing(anchored, path, tmp_path):
    Trail.create(tmp_path / "other")
    shutil.copy(Trail(tmp_path / "other").key_files[1], anchored.key_files[1])
    result = witness("trail", "anchor", path)
    assert result.code == 2
    assert "is not the key" in result.err


async def test_anchoring_works_from_inside_an_event_loop(trail, notary):
    assert trail.anchor(notary.witness).cosigned


def test_a_hanging_witness_does_not_hold_up_the_agent(anchored, notary):
    asked, released = threading.Event(), threading.Event()

    async def hang(request):
        asked.set()
        await asyncio.to_thread(released.wait, 60)
        notary.instead = None
        return await notary.handle(request)

    notary.instead = hang
    with anchored.anchoring(every=3600):
        assert asked.wait(60)
        record_run(anchored, 5)
        assert anchored.verify().anchored == 10
        released.set()
    assert anchored.verify().anchored == 15


def test_the_timer_logs_an_outage_and_goes_on(anchored, notary, caplog):
    notary.answer_with(503)
    record_run(anchored, 2)
    with anchored.anchoring(every=0.02):
        wait_for(lambda: "it answered 503" in caplog.text)
        notary.instead = None
        wait_for(lambda: anchored.verify().anchored == 12)


def test_the_timer_outlives_an_unexpected_error(anchored, monkeypatch, caplog):
    def fail_once(_):
        monkeypatch.undo()
        raise RuntimeError("unforeseen")

    monkeypatch.setattr("witness.trail.anchor.sign_head", fail_once)
    with anchored.anchoring(every=3600):
        record_run(anchored, 2)
    assert "unforeseen" in caplog.text
    assert anchored.verify().anchored == 12


def test_a_timer_that_is_never_due_still_anchors_at_the_end(anchored):
    record_run(anchored, 1)
    with anchored.anchoring(every=float("inf")):
        wait_for(lambda: anchored.verify().anchored == 11)
        record_run(anchored, 1)
    assert anchored.verify().anchored == 12


def test_record_anchors_what_it_recorded_even_after_a_malformed_line(anchored, path):
    assert record_input(path, [{"kind": "input", "actor": "a"}, 7], "--anchor-every", "1h").code == 2
    assert anchored.verify().anchored == 11


def test_a_timer_with_no_witness_fails_at_once(trail):
    with pytest.raises(WitnessError, match="lists no witness"):
        trail.anchoring(every=1)
