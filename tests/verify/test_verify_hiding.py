"""What one witness serves cannot take back what another has said."""

import json

import pytest

from tests.support.citizens import DayFiles, Feed
from tests.support.command import witness
from witness.core.findings import Kind
from witness.f916 import lines


@pytest.fixture(params=[1, -1], ids=["read last", "read first"])
def verify(request, scene):
    def run(head, honest, liar):
        options = [word for each in (honest, liar)[:: request.param] for word in each.options]
        return witness(
            "verify", "--checkpoint", scene.checkpoint(head), "--registry-key", scene.key, *options
        ).code

    return run


@pytest.fixture
def liar(tmp_path):
    return Feed(tmp_path / "liar.jsonl")


LATER = {"at": "2999-01-01T00:00:00.000Z"}
FORGERIES = {
    "a countersignature": lambda signed, refused: signed | LATER | {"tree_size": 99},
    "a refusal of no signed head": lambda signed, refused: refused | LATER | {"root": "0" * 64},
}
REPLAYS = {
    "an earlier line of that day": lambda signed, refused: signed,
    "an earlier line with another date": lambda signed, refused: signed | LATER,
}


@pytest.mark.parametrize("how", [*FORGERIES, *REPLAYS])
def test_a_nodes_refusal_stands(scene, days, liar, verify, how):
    head, later = scene.registry.grow(), scene.registry.grow()
    days.sign(head), liar.sign(head)
    assert verify(head, days, liar) == 0
    path = days.append(lines.refusal(later, Kind.SPLIT_VIEW, "1"))
    line = (FORGERIES | REPLAYS)[how](*map(json.loads, path.read_text().splitlines()))
    liar.append(line | {"line_sig": None} if "2999" in line["at"] else line)
    assert verify(head, days, liar) == 1


@pytest.mark.parametrize("how", [*FORGERIES, *REPLAYS])
def test_a_refusal_by_witness_mjs_stands(scene, feed, liar, verify, how):
    head, later = scene.registry.grow(), scene.registry.grow()
    feed.sign(head), liar.sign(head)
    feed.append(refused := feed.line(later, status="refused-consistency-failure", at="1970-01-02"))
    liar.append((FORGERIES | REPLAYS)[how](feed.signed(head), refused) | {"witness_public_key": feed.key})
    assert verify(head, feed, liar) == 1


def test_a_head_that_nobody_signed_ends_no_refusal(scene, feed, liar, verify):
    head, later = scene.registry.grow(), scene.registry.grow()
    feed.sign(head), liar.sign(head)
    feed.refuse(later)
    feed.append(feed.line(later, status="registry_signature_invalid", registry_sig="A" * 86))
    assert verify(head, feed, liar) == 1


def test_a_stale_head_in_a_later_file_ends_no_refusal(scene, feed, liar, verify):
    stale, head, later = (scene.registry.grow() for _ in range(3))
    feed.sign(head), liar.sign(head)
    feed.path = scene.folder / "next-day.jsonl"
    feed.options += ["--witness", feed.path]
    feed.append(feed.line(stale, status="refused-regression", witness_public_key=feed.key))
    assert verify(head, feed, liar) == 0
    feed.refuse(later), feed.refuse(stale, "refused-regression")
    assert verify(head, feed, liar) == 1


@pytest.mark.parametrize(
    ("name", "grown", "code"),
    [("2999-01-01.jsonl", False, 0), ("copy.jsonl", False, 1), ("copy.jsonl", True, 0)],
)
def test_the_same_head_ends_a_refusal_by_witness_mjs_only_in_its_own_day_files(
    scene, feed, liar, verify, name, grown, code
):
    head, next_head = scene.registry.grow(), scene.registry.grow()
    feed.path = scene.folder / "2026-01-01.jsonl"
    feed.options = ["--witness", feed.path, "--witness-key", feed.key]
    feed.sign(head), liar.sign(head)
    feed.refuse(scene.registry.grow())
    feed.path = scene.folder / name
    feed.options += ["--witness", feed.path]
    feed.append(feed.signed(next_head if grown else head) | LATER)
    assert verify(head, feed, liar) == code


def test_a_former_keys_line_without_its_line_sig_ends_no_refusal(scene, days, liar, verify, tmp_path):
    first, head, later = (scene.registry.grow() for _ in range(3))
    former = DayFiles(tmp_path / "former")
    old = json.loads(former.sign(first).read_text())
    days.sign(head, day=50), liar.sign(head)
    days.append(lines.refusal(later, Kind.SPLIT_VIEW, "1"), day=50)
    days.options = [
        "--witness",
        days.folder,
        "--witness-key",
        f"{former.signer.public_key},{days.signer.public_key}",
    ]
    liar.append(old | LATER | {"line_sig": None})
    assert verify(head, days, liar) == 1


@pytest.mark.parametrize("days", [(0, 1, 2), (1, 2), (2, 1, 0)])
def test_a_day_of_refusals_that_name_no_key_ends_with_the_next_days_head(scene, feed, liar, verify, days):
    signed, refused, head = (scene.registry.grow() for _ in range(3))
    said = [feed.signed(signed), feed.line(refused, status="refused-consistency-failure"), feed.signed(head)]
    feed.options = ["--witness-key", feed.key]
    for day in days:
        feed.path = scene.folder / f"2026-01-0{day + 1}.jsonl"
        feed.append(said[day] | {"at": f"{feed.path.stem}T12:00:00.000Z"})
        feed.options += ["--witness", feed.path]
    liar.sign(head)
    assert verify(head, feed, liar) == 0
