"""What the collected file must not hide, or excuse."""

import json
from dataclasses import replace

import pytest

from tests.collect.conftest import Days
from tests.ops.support import static
from witness.core.ed25519 import PrivateKey
from witness.core.findings import Kind
from witness.core.judge import SplitView
from witness.evidence.file import evidence_json
from witness.f916 import lines
from witness.sim.registry import LEDGER, answer
from witness.sim.server import serving_in_thread


def refuse(each, head):
    if hasattr(each, "refuse"):
        each.refuse(head)
    else:
        each.append(lines.refusal(head, Kind.SPLIT_VIEW, "1"))


def forked(stage, rows):
    stage.all_sign()
    stage.registry.fork("other")
    return stage.registry.grow(2), stage.registry.grow(rows, branch="other")


@pytest.mark.parametrize("name", ["south", "west"])
def test_a_refusal_reaches_the_verifier_although_the_others_make_a_quorum(stage, name):
    before, head = stage.all_sign(), stage.registry.grow()
    for other, each in stage.all.items():
        refuse(each, head) if other == name else each.sign(head)
    assert (stage.collect().code, stage.states[name], stage.log["size"]) == (1, "refuses", None)
    assert stage.verify(head).code == stage.verify(before).code == 1
    assert not any("witness_sig" in each for each in stage.records())

    later = stage.all_sign()
    assert stage.collect().code == stage.verify(later).code == 0
    assert stage.verify(head).code == 1  # as its own files say


def test_verify_mjs_hears_a_refusal_and_a_fork(stage):
    head, other = forked(stage, 2)
    stage.north.sign(head), stage.south.sign(head), stage.west.refuse(head)
    stage.collect()
    assert stage.reference(head, stage.north.key) == "diverged"
    later = stage.all_sign()
    stage.west.sign(other)
    assert stage.collect().json["evidence"]
    assert stage.reference(later, stage.north.key) == "diverged"


def test_a_refusal_stands_after_its_feed_has_dropped_it(stage):
    head = stage.all_sign()
    before = stage.west.path.read_bytes()
    refusal = stage.west.line(stage.registry.grow(), status="refused-consistency-failure")
    stage.west.append(refusal | {"at": json.loads(before)["at"]})
    assert stage.collect().code == 1
    stage.west.path.write_bytes(before)
    assert stage.collect().code == stage.verify(head).code == 1
    (stage.out.parent / ".quorum.jsonl.state").unlink()
    assert stage.collect().code == stage.verify(head).code == 1
    stage.all_sign()
    assert stage.collect().code == 0


def last_line_stripped(days, **change):
    """As another witness can serve it: the countersignature holds without the `line_sig`."""
    line = json.loads((days.folder / "latest.jsonl").read_text().splitlines()[-1])
    return line | {"line_sig": None} | change


@pytest.mark.parametrize("still_served", [True, False])
def test_another_witness_cannot_end_a_nodes_refusal(stage, still_served):
    head = stage.all_sign()
    stage.west.append(last_line_stripped(stage.south, at="2999-01-01T00:00:00.000Z"))
    if not still_served:
        for path in stage.south.folder.iterdir():
            path.unlink()
    refuse(stage.south, stage.registry.grow())
    assert stage.collect().code == stage.verify(head).code == 1


@pytest.mark.parametrize("with_a_refusal", [False, True])
def test_another_witness_cannot_end_a_refusal_by_witness_mjs(stage, with_a_refusal):
    head = stage.all_sign()
    stage.west.refuse(later := stage.registry.grow())
    assert stage.collect().code == 1
    refusal = stage.west.line(later, status="refused-regression", witness_public_key=stage.west.key)
    refusal["at"] = "2998-01-01T00:00:00.000Z"
    for path in stage.north.folder.glob("*.jsonl"):
        with path.open("a") as file:
            file.write(f"{json.dumps(refusal)}\n" * with_a_refusal)
            print(json.dumps(stage.west.signed(head) | {"at": "2999-01-01T00:00:00.000Z"}), file=file)
    assert stage.collect().code == stage.verify(head).code == 1


def test_a_forged_refusal_takes_no_real_one_out_of_the_file(stage):
    head, later = stage.all_sign(), stage.registry.grow()
    refuse(stage.south, later)
    forged = stage.west.line(later, status="refused-consistency-failure")
    stage.west.append(forged | {"witness_public_key": stage.south.key, "at": "0"})
    assert stage.collect().code == stage.verify(head).code == 1


def test_a_line_of_a_lost_key_ends_no_refusal_by_the_key_that_began_anew(stage):
    head, former = stage.all_sign(), Days(stage.folder / "former")
    *_, path = (former.sign(head, ago=3) for _ in range(5))
    stage.south.key = f"{former.key},{stage.south.key}"
    refuse(stage.south, stage.registry.grow())
    stage.west.append(json.loads(path.read_text().splitlines()[-1]))
    assert stage.collect().code == stage.verify(head).code == 1


def test_a_nodes_line_under_a_former_origin_ends_no_refusal(stage):
    head, signer = stage.all_sign(), stage.south.signer
    moved = replace(head, log=head.log._replace(origin="https://former.example"))
    fields = lines.countersignature(moved, (1, bytes(32)), signer)
    refuse(stage.south, stage.registry.grow())
    stage.west.append(json.loads(lines.seal_line(fields, "2020-01-01T00:00:00.000Z", 900, "0" * 64, signer)))
    assert stage.collect().code == stage.verify(head).code == 1


def test_another_witness_cannot_claim_continuity_for_a_node(stage):
    head = stage.registry.grow()
    stage.west.sign(head), stage.south.sign(head, None)
    stage.west.append(last_line_stripped(stage.south, consistency="verified from 1"))
    stage.collect()
    assert (stage.log["size"], "VERDICT: witnessed" in stage.verify(head).out) == (None, False)


def test_a_feed_of_nothing_but_refusals_is_heard(stage):
    head = stage.registry.grow()
    stage.north.sign(head), stage.south.sign(head), stage.west.refuse(stage.registry.grow())
    assert stage.collect().code == stage.verify(head).code == 1


def test_an_outage_and_a_stale_cache_accuse_nobody(stage):
    old, head = stage.all_sign(), stage.all_sign()
    stage.west.refuse(head, consistency="unavailable (fetch failed)")
    assert (stage.collect().code, stage.states["west"]) == (0, "current")
    stage.west.refuse(old, "refused-regression")
    assert (stage.collect().code, stage.states["west"]) == (0, "refuses")
    assert stage.verify(head).code == 0


@pytest.mark.parametrize("rows", [2, 1], ids=["one size", "two sizes"])
def test_a_fork_between_witnesses_is_proved_and_outlives_the_state(stage, rows):
    stage.all_sign()
    stage.registry.fork("other")
    stage.registry.grow()
    head, other = stage.registry.grow(), stage.registry.grow(rows, branch="other")
    stage.north.sign(head), stage.south.sign(head), stage.west.sign(other)
    assert stage.collect().json["evidence"][0]["kind"] == "split-view"
    (stage.out.parent / ".quorum.jsonl.state").unlink()
    stage.west.path.write_text("")
    assert stage.collect().code == 1
    result = stage.verify(head)
    assert result.code == 1 and "The log's key signed" in result.out


def test_a_head_that_the_registry_will_not_link_is_reported_and_stays_in_the_file(stage):
    head, other = forked(stage, 1)
    stage.north.sign(head), stage.south.sign(head), stage.west.sign(other)
    assert f"no proof links size {other.size} to {head.size}" in stage.collect().json["problems"][0]
    assert other.root.hex() in stage.out.read_text()


def test_evidence_beside_a_feed_is_passed_on_only_if_it_holds(stage):
    head, other = forked(stage, 2)
    stage.north.sign(head), stage.south.sign(head)
    piece, page = evidence_json(SplitView(head, other, other.root)), stage.north.folder / "evidence.json"
    page.write_text(json.dumps({"evidence": [piece | {"larger": piece["larger"] | {"created_at": 1}}]}))
    assert stage.collect().code == 0
    page.write_text(json.dumps({"evidence": [piece]}))
    assert stage.collect().code == stage.verify(head).code == 1


@pytest.mark.parametrize("first", [True, False])
def test_the_file_does_not_lift_a_refusal_in_a_witnesss_own_files(stage, first):
    head = stage.all_sign()
    stage.collect()
    refuse(stage.south, stage.registry.grow())
    sources = [stage.out, stage.south.folder]
    assert stage.verify(head, *(sources if first else sources[::-1])).code == 1


def test_a_witnesss_own_later_line_lifts_a_refusal_in_an_old_file(stage):
    stage.all_sign()
    refuse(stage.south, stage.registry.grow())
    stage.collect()
    assert stage.verify(stage.all_sign(), stage.out, stage.south.folder, stage.north.folder).code == 0


@pytest.mark.parametrize("joined", [True, False])
def test_the_file_excuses_no_cut_in_day_files(stage, joined):
    stage.quorum, head = 3, [stage.all_sign() for _ in range(4)][-1]
    stage.collect()
    [path] = stage.south.folder.glob("2*.jsonl")
    kept = path.read_text().splitlines(keepends=True)
    path.write_text(stage.out.read_text() * joined + kept[0] + kept[3])
    result = stage.verify(head, path, *[stage.out] * (not joined))
    assert result.code == 3 and "the lines seq=2 to 3 were cut out" in result.out


def test_a_file_that_lost_a_record_counts_for_nothing(stage):
    head = stage.all_sign()
    stage.west.refuse(stage.registry.grow())
    stage.collect()
    whole = stage.out.read_text().splitlines(keepends=True)
    for missing in range(len(whole)):
        stage.out.write_text("".join(whole[:missing] + whole[missing + 1 :]))
        result = stage.verify(head)
        assert result.code == 3 and "collected file that cannot be used" in result.out


def test_an_edited_line_in_the_file_does_not_count(stage):
    head = stage.registry.grow()
    stage.north.sign(head), stage.south.sign(head, None)
    stage.collect()
    stage.out.write_text(stage.out.read_text().replace("first observation", "verified from 1"))
    result = stage.verify(head)
    assert result.code == 3 and "was edited" in result.out


def test_from_a_url_old_lines_count_no_more_than_old_day_files(stage):
    head = stage.registry.grow()
    stage.north.sign(head, ago=2), stage.south.sign(head, ago=2)
    assert (stage.collect().code, stage.states["north"]) == (3, "overdue")
    assert stage.verify(head).code == 0
    with serving_in_thread(static(stage.out.parent)) as url:
        result = stage.verify(head, f"{url}/quorum.jsonl")
        assert result.code == 3 and "must reach yesterday" in result.out
        stage.north.sign(head, ago=1), stage.south.sign(head, ago=1)
        assert stage.collect().code == stage.verify(head, f"{url}/quorum.jsonl").code == 0


def test_a_witness_cannot_spoil_the_file_with_long_or_odd_lines(stage):
    head = stage.all_sign()
    stage.south.append(lines.countersignature(head, (1, bytes(32)), stage.south.signer) | {"x": "x" * 64_800})
    for number in range(200):
        stage.west.append({"status": "refused-x", "log": f"{number}\ud800", "tree_size": 10**30, "root": []})
    stage.west.append(stage.west.signed(head) | {"at": 5, "detail": "x" * 60_000})
    assert stage.collect().code == stage.collect().code == stage.verify(head).code == 0
    assert stage.out.stat().st_size < 5000


def test_a_redated_line_under_a_former_key_lifts_no_refusal(stage):
    head = stage.all_sign()
    stage.collect()
    former, stage.west.signer = stage.west.key, PrivateKey()
    stage.west.key = str(stage.west.signer.public_key)
    stage.west.path.write_text("")
    stage.west.sign(head), stage.west.refuse(stage.registry.grow())
    stage.west.key += f",{former}"
    records = stage.records()
    next(each for each in records if each.get("key") == former)["line"]["at"] = "2999-01-01T00:00:00.000Z"
    stage.rewrite(records)
    assert stage.verify(head, stage.out, stage.west.path).code == 1


@pytest.mark.parametrize("how", ["left out", "badly signed"])
@pytest.mark.parametrize("newcomer", [False, True])
def test_a_log_that_the_registry_stops_listing_does_not_vanish_from_the_verdict(stage, how, newcomer):
    def hide(call, honest):
        document = json.loads(honest.body)
        rows = [row for row in document["checkpoints"] if row["log"] == LEDGER]
        if how == "badly signed":
            rows += [row | {"root": "0" * 64} for row in document["checkpoints"] if row["log"] != LEDGER]
        return answer(document | {"checkpoints": rows})

    head, ledger = stage.all_sign(), stage.registry.grow(1, LEDGER)
    for each in stage.all.values():
        each.sign(ledger)
    assert newcomer or stage.collect().code == 0
    stage.registry.faults["/api/checkpoint"] = hide
    result = stage.collect()
    [hidden] = [each for each in result.json["logs"] if each["log"] != LEDGER]
    assert (result.code, hidden["size"]) == (3, head.size) and "lists no" in hidden["detail"]
    assert stage.verify(head).code == 0  # the file keeps what its users had
    assert stage.collect("--log", LEDGER).code == 0
    stage.registry.faults.clear()
    assert stage.collect().code == 0
