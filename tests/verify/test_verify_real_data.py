"""The founding registry's real dossiers, proofs and witness files."""

import json

import pytest

from tests.support.command import witness
from tests.support.outside import shared
from witness.f916.heads import FOUNDING_KEY
from witness.f916.lines import heads_in

PIN = ["--registry-key", FOUNDING_KEY]
COVERING_KEY = "nPYx-7Q4Zq-bpWuut006X0DzsoBF0cPjgo9UEhHqm9M"
DOSSIER = "responses/record-citizen01-2026-09-15.json"
COVERING = "witnesses/covers-record-2026-09-15.jsonl"


def real(name):
    return shared(f"data/1f916/{name}")


def verify(*arguments):
    return witness("verify", "--json", *arguments).json


@pytest.mark.parametrize(
    ("option", "name", "complete"),
    [
        ("--dossier", "record-citizen01-2026-09-10", True),
        ("--dossier", "record-citizen01-2026-09-15", True),
        ("--dossier", "record-1f916-agent-page1", False),
        ("--checkpoint", "checkpoint-2026-09-09", None),
        ("--checkpoint", "checkpoint-2026-10-20", None),
    ],
)
def test_real_answer_holds_and_is_anchored_only_by_a_pin(option, name, complete):
    pinned = verify(option, real(f"responses/{name}.json"), *PIN)
    assert pinned["verdict"] == "consistent-unwitnessed"
    assert pinned.get("dossier", {}).get("complete") is complete
    assert verify(option, real(f"responses/{name}.json"))["verdict"] == "unanchored"
    assert (
        verify(option, real(f"responses/{name}.json"), "--registry-key", COVERING_KEY)["verdict"]
        == "diverged"
    )


@pytest.mark.parametrize(
    ("option", "name"),
    [
        ("--inclusion", "proof-identity_events-103"),
        ("--consistency", "consistency-identity_events-89-9128"),
        ("--consistency", "consistency-identity_events-28717-28731"),
    ],
)
def test_real_proof_holds(option, name):
    result = witness("verify", option, real(f"responses/{name}.json"), *PIN)
    assert result.code == 0
    assert f"PASS  {option[2:]}" in result.out


def test_real_dossier_is_witnessed_and_each_line_says_whose_key_it_used():
    pins = [*PIN, "--witness-key", COVERING_KEY]
    result = witness("verify", "--dossier", real(DOSSIER), "--witness", real(COVERING), *pins)
    assert result.code == 0
    assert "VERDICT: witnessed\n" in result.out
    assert "does NOT prove" in result.out
    signatures = [line for line in result.out.splitlines() if line.startswith("PASS") and "signature" in line]
    assert len(signatures) == 3
    assert all("[pinned " in line for line in signatures)


@pytest.mark.parametrize(
    ("name", "verdicts"),
    [
        ("covers-record-2026-09-15", {"witnessed"}),
        ("extra-runner-field", {"witnessed"}),
        ("founding-2026-11-28", {"witnessed"}),
        ("founding-fetch-failed", {"witnessed"}),
        ("founding-outage-as-refusal", {"witnessed"}),
        ("from-first-observation", {"witnessed", "consistent-unwitnessed"}),
        ("no-consistency-field", {"consistent-unwitnessed"}),
        ("week-of-one-witness", {"witnessed"}),
    ],
)
def test_real_feed_vouches_for_its_own_heads_and_accuses_nobody(name, verdicts, scene):
    path = real(f"witnesses/{name}.jsonl")
    lines = [json.loads(text) for text in path.read_text().splitlines()]
    signed = [line for line in lines if "witness_sig" in line]
    heads = {
        (row["log"], row["tree_size"]): row for line in signed[:3] + signed[-3:] for row in heads_in(line)
    }
    found = set()
    for row in heads.values():
        checkpoint = scene.save("checkpoint.json", {"checkpoints": [row]})
        pins = [*PIN, "--witness-key", signed[0]["witness_public_key"]]
        found.add(verify("--checkpoint", checkpoint, "--witness", path, *pins)["verdict"])
    assert found == verdicts


@pytest.mark.parametrize("name", ["not-this-format", "founding-unsigned-head-lines", "no-created-at"])
def test_real_feed_that_says_nothing_of_the_head_is_unusable(name):
    result = witness("verify", "--dossier", real(DOSSIER), "--witness", real(f"witnesses/{name}.jsonl"), *PIN)
    assert (result.code, "VERDICT: witness-unusable" in result.out) == (3, True)


def test_every_real_feed_together_is_one_history():
    pins = [*PIN, "--witness-key", COVERING_KEY]
    report = verify("--dossier", real(DOSSIER), "--witness", real("witnesses"), *pins)
    assert (report["verdict"], report["evidence"]) == ("witnessed", [])


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: ("\n" + text.replace("\n", "\r\n\r\n")).encode(),
    ],
    ids=["bom", "windows", "blank-lines"],
)
def test_files_as_people_save_them_give_the_clean_result(save, tmp_path):
    dossier, feed = tmp_path / "record.json", tmp_path / "feed.jsonl"
    dossier.write_bytes(save(json.dumps(json.loads(real(DOSSIER).read_text()), indent=2)))
    feed.write_bytes(save(real(COVERING).read_text() + '{"type":"witness-counters')[:-1])
    report = verify("--dossier", dossier, "--witness", feed, *PIN, "--witness-key", COVERING_KEY)
    assert report["verdict"] == "witnessed"
