"""What witnesses' lines do to a verdict."""

import json
from dataclasses import replace

import pytest

from tests.support.citizens import DayFiles, Feed
from tests.support.command import witness
from witness.core.findings import Kind
from witness.evidence.file import open_evidence
from witness.evidence.pins import Pins
from witness.f916 import lines
from witness.f916.heads import head_row
from witness.sim.registry import EVENTS, LEDGER, SimRegistry
from witness.verify.feeds import MAX_DISTINCT


def verify(scene, heads, *arguments):
    heads = heads if isinstance(heads, list) else [heads]
    return witness(
        "verify", "--checkpoint", scene.checkpoint(*heads), "--registry-key", scene.key, *arguments
    )


def verdict(result):
    word = result.out.partition("VERDICT: ")[2].split("\n")[0]
    codes = {"diverged": 1, "witness-unusable": 3, "input-unusable": 4, "unanchored": 5}
    assert result.code == codes.get(word, 0), result
    return word


def test_run_has_the_verdict_of_its_weakest_log(scene, feed):
    heads = [scene.registry.grow(), scene.registry.grow(log=LEDGER)]
    feed.sign(heads[1])
    report = verify(scene, heads, *feed.options, "--json").json
    assert report["verdict"] == "witness-unusable"
    assert report["logs"] == {EVENTS: "witness-unusable", LEDGER: "witnessed"}
    assert verdict(verify(scene, heads, *feed.options, "--log", LEDGER)) == "witnessed"
    assert verdict(verify(scene, heads, *feed.options, "--log", "other")) == "input-unusable"


@pytest.mark.parametrize("shape", ["countersigned", "copied", "offered"])
def test_second_signed_root_beside_a_pinned_signature_is_evidence(scene, feed, shape):
    head = scene.registry.grow()
    twin = scene.registry.sign(EVENTS, head.size, bytes(32))
    feed.sign(head)
    stranger = Feed(scene.folder / "other.jsonl")
    shapes = {
        "countersigned": stranger.signed(twin),
        "copied": {"checkpoints": [head_row(twin)]},
        "offered": {"status": "refused-regression", "offered": head_row(twin)},
    }
    feed.append(shapes[shape])
    saved = scene.folder / "evidence.json"
    assert verdict(verify(scene, head, *feed.options, "--save-evidence", saved)) == "diverged"
    assert witness("evidence", "verify", saved, "--key", scene.key).code == 0
    evidence = open_evidence(json.loads(saved.read_text()), Pins([scene.registry.pin]))
    assert {evidence.smaller, evidence.larger} == {head, twin}


def test_unpinned_witness_is_named_and_ignored(scene, feed):
    head, other = scene.registry.grow(), Feed(feed.path)
    other.sign(head)
    assert verdict(verify(scene, head, *feed.options)) == "witness-unusable"
    feed.sign(head)
    result = verify(scene, head, *feed.options)
    assert verdict(result) == "witnessed"
    assert f"{other.key[:12]}… is not pinned" in result.out


def test_quorum_is_every_pinned_key_unless_lowered_and_repeats_count_once(scene, feed):
    head, second, third = scene.registry.grow(), Feed(scene.folder / "b"), Feed(scene.folder / "c")
    for each in (feed, feed, second):
        each.sign(head)
    feed.append({"checkpoints": [head_row(head)]})
    options = [*feed.options, *feed.options, *second.options, *third.options]
    assert verdict(verify(scene, head, *options)) == "witness-unusable"
    assert verdict(verify(scene, head, *options, "--quorum", 2)) == "witnessed"
    for impossible in (0, 4):
        assert verify(scene, head, *options, "--quorum", impossible).code == 2


def test_registry_cannot_be_its_own_witness(scene):
    assert verify(scene, scene.registry.grow(), "--witness-key", scene.key).code == 2


@pytest.mark.parametrize(
    ("status", "consistency", "expected"),
    [
        ("refused-consistency-failure", "unavailable (TypeError: fetch failed)", "witnessed"),
        ("refused-consistency-unavailable", None, "witnessed"),
        ("refused-consistency-withheld", "unavailable for 24 h (9 attempts)", "diverged"),
        ("refused-consistency-failure", "FAILED", "diverged"),
        ("refused-regression", ["not", "text"], "diverged"),
        ("registry_signature_invalid", "\ud800", "diverged"),
    ],
)
def test_refusal_accuses_unless_it_is_an_outage(scene, feed, status, consistency, expected):
    head = scene.registry.grow()
    feed.sign(head)
    feed.refuse(head, status, consistency)
    assert verdict(verify(scene, head, *feed.options)) == expected


def test_suspect_line_accuses_nothing(scene, days):
    head = scene.registry.grow()
    days.append(lines.suspicion(head.log, Kind.PROOF_INVALID, "spoilt", head_row(head), "1"))
    assert verdict(verify(scene, head, *days.options)) == "witness-unusable"
    days.sign(head)
    assert verdict(verify(scene, head, *days.options)) == "witnessed"


def test_head_between_two_polls_is_covered_through_proofs_to_a_later_one(scene, feed):
    earlier, head, middle, later = (scene.registry.grow() for _ in range(4))
    feed.sign(earlier)
    backward = ["--consistency", scene.consistency(earlier, head)]
    assert verdict(verify(scene, head, *feed.options, *backward)) == "witness-unusable"
    feed.sign(later)
    assert f"needs a proof from {head.size} to {later.size}" in verify(scene, head, *feed.options).out
    steps = [
        "--consistency",
        scene.consistency(head, middle),
        "--consistency",
        scene.consistency(middle, later),
    ]
    assert verdict(verify(scene, head, *feed.options, *steps)) == "witnessed"
    feed.refuse(middle)
    assert verdict(verify(scene, head, *feed.options, *steps)) == "diverged"


def test_anchor_rule(scene, feed):
    head = scene.registry.grow()
    feed.sign(head)
    unpinned = ["verify", "--checkpoint", scene.checkpoint(head), "--witness", feed.path]
    assert verdict(witness(*unpinned)) == "unanchored"
    assert verdict(witness(*unpinned, "--registry-key", scene.key)) == "consistent-unwitnessed"
    assert verdict(witness(*unpinned, "--witness-key", feed.key)) == "witnessed"


def test_real_root_under_an_impostors_key_is_not_anchored_by_a_witness(scene, feed):
    head, impostor = scene.registry.grow(), SimRegistry()
    feed.sign(head)
    scene.key = str(impostor.key.public_key)
    forged = scene.checkpoint(impostor.sign(EVENTS, head.size, head.root))
    assert verdict(witness("verify", "--checkpoint", forged, *feed.options)) == "diverged"


def test_first_observation_is_not_witnessed_and_require_says_so(scene, feed):
    head = scene.registry.grow()
    feed.sign(head, "first observation")
    assert verdict(verify(scene, head, *feed.options)) == "consistent-unwitnessed"
    assert verify(scene, head, *feed.options, "--require", "witnessed").code == 5
    assert verify(scene, head, *feed.options, "--require", "consistent-unwitnessed").code == 0


def test_continuity_claim_without_line_sig_is_called_unsigned(scene, feed):
    feed.sign(head := scene.registry.grow())
    assert (
        "the claim 'verified from 1' and the line's time are unsigned"
        in verify(scene, head, *feed.options).out
    )


@pytest.mark.parametrize(
    "change", [{"witness_sig": "A" * 86}, {"registry": "https://b.example"}, {"root": "f" * 64}]
)
def test_altered_countersignature_fails_without_evidence(scene, feed, change):
    head = scene.registry.grow()
    feed.append(feed.signed(head) | change)
    report = verify(scene, head, *feed.options, "--json").json
    assert (report["verdict"], report["evidence"]) == ("diverged", [])


def test_countersignature_for_another_origin_does_not_count_when_one_is_named(scene, feed):
    feed.sign(head := scene.registry.grow())
    assert (
        verdict(verify(scene, head, *feed.options, "--registry", "HTTPS://Registry.example/")) == "witnessed"
    )
    assert (
        verdict(verify(scene, head, *feed.options, "--registry", "https://b.example")) == "witness-unusable"
    )


def test_origin_that_a_witness_signed_as_typed_is_the_same_origin(scene, feed):
    head = scene.registry.grow()
    feed.sign(replace(head, log=head.log._replace(origin="https://Registry.example:443/")))
    assert verdict(verify(scene, head, *feed.options, "--registry", scene.registry.origin)) == "witnessed"


def test_file_about_only_another_registry_accuses_nobody(scene, feed):
    head = scene.registry.grow()
    feed.sign(namesake := SimRegistry("https://b.example").grow(head.size))
    feed.refuse(namesake)
    assert verdict(verify(scene, head, *feed.options)) == "witness-unusable"


def test_true_root_in_capitals_is_not_another_countersigned_root(scene, feed):
    feed.sign(head := scene.registry.grow())
    feed.append(feed.signed(head) | {"root": head.root.hex().upper()})
    assert verdict(verify(scene, head, *feed.options)) == "witnessed"


def test_other_registry_in_the_same_folder_accuses_nobody(scene, days):
    head, elsewhere = scene.registry.grow(), DayFiles(days.folder.with_name("b.example"))
    elsewhere.signer = days.signer
    namesake = SimRegistry("https://b.example").grow(head.size)
    elsewhere.sign(namesake)
    elsewhere.append(lines.refusal(namesake, Kind.SPLIT_VIEW, "1"))
    days.sign(head)
    assert verdict(verify(scene, head, *days.options, "--witness", days.folder.parent)) == "witnessed"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("404: Not Found", "it begins '404: Not Found'"),
        ('{"error": "no such day"}', "no such day"),
        ("", "it is empty"),
        ("[" * 50_000, "holds no witness line"),
        ("x" * 70_000, "more than 65,536 characters"),
        (None, "No such file"),
    ],
    ids=["404", "envelope", "empty", "deep", "long", "missing"],
)
def test_unusable_witness_file_names_the_cause(scene, feed, content, cause):
    feed.path.unlink() if content is None else feed.path.write_text(content)
    result = verify(scene, scene.registry.grow(), *feed.options)
    assert verdict(result) == "witness-unusable"
    assert cause in result.out


def test_flood_of_lines_cannot_push_a_refusal_out(scene, feed):
    feed.sign(head := scene.registry.grow())
    junk = {"log": EVENTS, "tree_size": head.size, "root": head.root.hex()}
    with feed.path.open("a") as file:
        file.writelines(json.dumps(junk | {"status": str(n)}) + "\n" for n in range(MAX_DISTINCT))
    assert verdict(verify(scene, head, *feed.options)) == "input-unusable"
    feed.refuse(head)
    assert verdict(verify(scene, head, *feed.options)) == "diverged"


def test_text_in_a_line_cannot_forge_a_verdict_line(scene, feed):
    feed.refuse(head := scene.registry.grow(), "refused\nVERDICT: witnessed\x1b[2J")
    out = verify(scene, head, *feed.options).out
    assert [line for line in out.splitlines() if line.startswith("VERDICT")] == ["VERDICT: diverged"]
    assert "\x1b" not in out


class TestOwnDayFiles:
    @pytest.fixture
    def heads(self, scene, days):
        """Two lines on each of three days. The first is a first observation."""
        heads = [scene.registry.grow() for _ in range(6)]
        for number, head in enumerate(heads):
            days.sign(head, (1, bytes(32)) if number else None, day=1 + number // 2)
        return heads

    def rewrite(self, days, change, day="02"):
        path = days.folder / f"1970-01-{day}.jsonl"
        path.write_text("".join(line + "\n" for line in change(path.read_text().splitlines())))

    def test_folder_with_latest_counts_each_line_once(self, scene, days, heads):
        result = verify(scene, heads[-1], *days.options)
        assert verdict(result) == "witnessed"
        assert "line_sig and chain  6 lines" in result.out
        assert "unsigned" not in result.out

    def test_respaced_lines_still_link(self, scene, days, heads):
        self.rewrite(days, lambda lines: [json.dumps(json.loads(line)) for line in lines])
        assert verdict(verify(scene, heads[1], *days.options)) == "witnessed"

    def test_edited_first_observation_is_caught(self, scene, days, heads):
        self.rewrite(
            days, lambda lines: [line.replace("first observation", "verified from 1") for line in lines]
        )
        result = verify(scene, heads[0], *days.options)
        assert verdict(result) == "witness-unusable"
        assert "line 1 of" in result.out and "was edited" in result.out

    def test_edit_is_caught_when_the_links_are_made_again(self, scene, days, heads):
        def relink(texts):
            first = texts[0].replace("first observation", "verified from 1")
            return [first, json.dumps(json.loads(texts[1]) | {"prev": lines.line_hash(first.encode())})]

        self.rewrite(days, relink)
        assert verdict(verify(scene, heads[0], *days.options)) == "witness-unusable"

    def test_line_stripped_of_its_line_sig_does_not_count(self, scene, days, heads):
        def strip(texts):
            line = json.loads(texts[0]) | {"consistency": "verified from 1", "line_sig": None}
            return [json.dumps(line), *texts]

        self.rewrite(days, strip)
        assert verdict(verify(scene, heads[0], *days.options)) == "consistent-unwitnessed"

    @pytest.mark.parametrize("kept", [0, 1])
    def test_cut_line_is_caught_across_days(self, scene, days, heads, kept):
        self.rewrite(days, lambda lines: [lines[kept]], day="03")
        result = verify(scene, heads[-1], *days.options)
        assert verdict(result) == "witness-unusable"
        assert f"seq={4 - kept} to {4 - kept} were cut out" in result.out

    def test_refusal_cannot_be_hidden_by_respelling_its_size(self, scene, days, heads):
        days.append(lines.refusal(heads[0], Kind.SPLIT_VIEW, "1"), day=4)
        (days.folder / "latest.jsonl").unlink()
        size = f'"tree_size":{heads[0].size}'
        self.rewrite(days, lambda lines: [lines[0].replace(size, f"{size}.0")], day="05")
        assert verdict(verify(scene, heads[0], *days.options)) == "diverged"

    def test_missing_day_is_only_noted(self, scene, days, heads):
        (days.folder / "1970-01-03.jsonl").unlink()
        result = verify(scene, heads[-1], *days.options)
        assert verdict(result) == "witnessed"
        assert "lack the lines seq=3 to 4" in result.out

    def test_witness_that_signed_two_chains_does_not_count(self, scene, days, heads):
        days.prev = "1" * 64
        days.sign(heads[-1], day=4)
        assert "disagree about line seq=6" in verify(scene, heads[-1], *days.options).out
