"""A fork or a refusal anywhere in a run's files, and other things that must not exit 0."""

import pytest

from tests.sim.tlog import SimLog
from tests.support.citizens import Feed
from tests.support.command import witness
from tests.support.rotation import pins, rotate
from witness.core.findings import Kind
from witness.f916 import lines
from witness.f916.heads import head_row
from witness.sim.registry import EVENTS, LEDGER
from witness.sim.server import serving_in_thread


@pytest.fixture
def verify(scene):
    def run(head, *options):
        return witness(
            "verify", "--checkpoint", scene.checkpoint(head), "--registry-key", scene.key, *options
        )

    return run


def proves_a_fork(folder, key, *arguments):
    (saved := folder / "evidence.json").unlink(missing_ok=True)
    result = witness("verify", *arguments, "--save-evidence", saved)
    assert (result.code, "VERDICT: diverged" in result.out) == (1, True), result.out
    return witness("evidence", "verify", saved, "--key", key).code == 0


def test_evidence_that_cannot_be_saved_does_not_hide_the_fork(scene, feed, verify):
    head = scene.registry.grow()
    feed.sign(scene.registry.sign(EVENTS, head.size, bytes(32)))
    result = verify(head, *feed.options, "--save-evidence", scene.folder / "missing" / "fork.json")
    assert (result.code, "VERDICT: diverged" in result.out) == (1, True)
    assert "the evidence could not be saved" in result.out


@pytest.mark.parametrize("shape", ["countersigned", "refused", "copied", "offered"])
@pytest.mark.parametrize("log", [EVENTS, LEDGER])
def test_two_signed_roots_at_another_size_are_evidence(scene, feed, shape, log):
    earlier, head = scene.registry.grow(log=log), scene.registry.grow()
    twin, stranger = scene.registry.sign(log, earlier.size, bytes(32)), Feed(scene.folder / "other.jsonl")
    feed.sign(earlier)
    feed.sign(head)
    shapes = {
        "countersigned": stranger.signed(twin),
        "refused": stranger.line(twin, status="refused-regression"),
        "copied": {"checkpoints": [head_row(twin)]},
        "offered": {"status": "refused-regression", "offered": head_row(twin)},
    }
    stranger.append(shapes[shape])
    files = ["--checkpoint", scene.checkpoint(head), *feed.options, "--witness", stranger.path]
    assert proves_a_fork(scene.folder, scene.key, *files, "--registry-key", scene.key)
    assert proves_a_fork(scene.folder, scene.key, *files, "--registry-key", scene.key, "--log", EVENTS)


def test_unsigned_claims_neither_make_a_fork_nor_hide_one(scene, feed, verify):
    earlier, head = scene.registry.grow(), scene.registry.grow()
    for spoilt in ({"root": "f" * 64}, {"registry_sig": "A" * 86}, {}, {"root": "e" * 64}):
        feed.append(feed.signed(earlier) | spoilt)
    feed.sign(head)
    assert verify(head, *feed.options).code == 0
    feed.append({"checkpoints": [head_row(scene.registry.sign(EVENTS, earlier.size, bytes(32)))]})
    assert len(verify(head, *feed.options, "--json").json["evidence"]) == 1


def test_saved_answers_about_a_log_that_is_not_judged_are_compared_too(scene):
    one = scene.registry.grow(log=LEDGER)
    heads = [scene.registry.grow(), one, scene.registry.sign(LEDGER, one.size, bytes(32))]
    assert proves_a_fork(scene.folder, scene.key, "--checkpoint", scene.checkpoint(*heads), "--log", EVENTS)


@pytest.mark.parametrize("before", range(5))
def test_an_inclusion_proof_shows_a_fork_between_two_sizes(scene, feed, verify, before):
    scene.registry.grow(before)
    head = scene.seal(b"memory")
    feed.sign(head)
    dossier = scene.answer("/api/record/ada")
    size = dossier["events"][-1]["leaf_index"] + 1
    assert size < head.size
    files = ["--dossier", scene.save("record.json", dossier), *feed.options, "--registry-key", scene.key]
    feed.sign(scene.registry.sign(EVENTS, size, bytes(32)))
    assert proves_a_fork(scene.folder, scene.key, *files)


def test_two_checkpoints_of_one_size_under_a_policy_are_evidence(tmp_path):
    log = SimLog()
    log.grow(2)
    log.fork("other", at=1)
    log.grow(1, "other")
    (tmp_path / "policy").write_text(f"log {log.vkey}\nquorum none\n")
    (tmp_path / "a").write_text(log.head().signed.text)
    (tmp_path / "b").write_text(log.head(branch="other").signed.text)
    files = ["--checkpoint", tmp_path / "a", "--checkpoint", tmp_path / "b"]
    assert proves_a_fork(tmp_path, log.vkey, "--policy", tmp_path / "policy", *files)


@pytest.mark.parametrize("order", [1, -1])
def test_a_refusal_at_another_size_stands_until_the_witness_signs_again(scene, days, verify, order):
    earlier, head = scene.registry.grow(), scene.registry.grow()
    files = [days.sign(head, day=1), days.append(lines.refusal(earlier, Kind.SPLIT_VIEW, "1"), day=2)]

    def code():
        return verify(
            head, *(word for file in files[::order] for word in ("--witness", file)), *days.options[2:]
        ).code

    assert code() == 1
    files.append(days.sign(head, day=3))
    assert code() == 0


def test_a_refusal_ends_when_the_witness_signs_under_its_next_key(scene, days, verify):
    earlier, head = scene.registry.grow(), scene.registry.grow()
    days.append(lines.refusal(earlier, Kind.SPLIT_VIEW, "1"), day=1)
    keys = rotate(days, record=True)
    days.sign(head, day=2)
    assert verify(head, "--witness", days.folder, *pins(*keys)).code == 0


def test_a_refusal_that_a_feed_begins_with_ends_like_any_other(scene, feed, verify):
    feed.refuse(scene.registry.grow())
    feed.sign(head := scene.registry.grow())
    assert verify(head, *feed.options).code == 0


def test_unanchored_exits_5_unless_that_is_all_that_is_required(scene, tmp_path):
    with serving_in_thread(scene.registry.handle) as url:
        for command in (
            ["verify", "--checkpoint", scene.checkpoint(scene.registry.grow())],
            ["fetch", "ada", "--registry", url, "--out", tmp_path / "bundle"],
        ):
            result = witness(*command)
            assert (result.code, "VERDICT: unanchored" in result.out) == (5, True)
            assert witness(*command, "--require", "unanchored").code == 0


def test_a_witness_anchors_a_head_but_not_the_handle_in_a_dossier(scene, feed):
    feed.sign(scene.seal(b"memory"))
    files = ["--dossier", scene.save("record.json", scene.answer("/api/record/ada")), *feed.options]
    assert [witness("verify", *files, *pin).code for pin in ((), ("--registry-key", scene.key))] == [5, 0]


def test_a_bundle_that_lost_pages_is_unusable(scene, tmp_path):
    scene.citizens.page = 1
    scene.seal(b"memory")
    pin, bundle = ["--registry-key", scene.key], tmp_path / "bundle"
    with serving_in_thread(scene.registry.handle) as url:
        assert witness("fetch", "ada", "--registry", url, "--out", bundle, *pin).code == 0
    (bundle / "record-0002.json").unlink()
    assert witness("verify", "--bundle", bundle, *pin).code == 4


def test_a_pinned_witness_that_is_not_heard_is_unusable(scene, feed, verify):
    head = scene.registry.grow()
    assert verify(head, "--witness-key", feed.key).code == 3
    feed.append({"checkpoints": [head_row(head)]})
    assert verify(head, *feed.options).code == 3


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_a_file_that_cannot_be_read_may_hold_a_refusal(scene, days, verify, encoding):
    days.sign(head := scene.registry.grow())
    path = days.append(lines.refusal(head, Kind.SPLIT_VIEW, "1"), day=2)
    (days.folder / "latest.jsonl").unlink()
    path.write_bytes(path.read_text().encode(encoding))
    result = verify(head, *days.options)
    assert (result.code, "UTF-16" in result.out) == (3, True)
