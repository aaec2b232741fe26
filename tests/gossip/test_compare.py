import asyncio
import json

import pytest

from tests.support.citizens import DayFiles, Feed
from tests.support.command import witness
from tests.support.feeds import FileHost, feed_line
from tests.support.gossip import chain, rounds
from tests.support.outside import shared
from witness.core.ed25519 import PrivateKey
from witness.core.findings import Kind
from witness.evidence.file import open_evidence
from witness.evidence.pins import Pins
from witness.f916 import lines
from witness.f916.heads import head_row
from witness.sim.registry import LEDGER, SimRegistry
from witness.sim.server import serving_in_thread


@pytest.fixture
def registry(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return SimRegistry()


@pytest.fixture
def compare(registry, tmp_path):
    def run(a, b, *options):
        for name, items in (("a.jsonl", a), ("b.jsonl", b)):
            (tmp_path / name).write_bytes(feed_of(items))
        return witness("compare", "a.jsonl", "b.jsonl", "--registry-key", registry.key.public_key, *options)

    return run


def line(head, **changes):
    return feed_line(head, PrivateKey(), head.signed.created_at, **changes)


def feed_of(items):
    """Heads, each proved from the one before as `witness.mjs` does, and finished lines."""
    texts, claims = [], {}
    for item in items:
        if isinstance(item, bytes):
            texts.append(item)
        else:
            texts.append(line(item, consistency=claims.get(item.log, lines.FIRST_OBSERVATION)))
            claims[item.log] = f"verified from {item.size}"
    return b"".join(texts)


def outcome(result):
    return result.code, result.json["result"]


def test_files_that_end_at_one_head_agree(registry, compare):
    first, second = registry.grow(), registry.grow()
    assert outcome(compare([first, second], [second], "--json")) == (0, "agrees")
    assert outcome(compare([first, second], [first], "--json")) == (0, "agrees")


def test_two_roots_at_one_size_differ_with_evidence(registry, compare, tmp_path):
    registry.grow(2)
    registry.fork("other")
    a, b = [registry.grow(), registry.grow()], [registry.grow(branch="other")]
    result = compare(a, b, "--evidence", "fork.json")
    assert (result.code, "two roots are signed at size 3" in result.out) == (1, True)
    document = json.loads((tmp_path / "fork.json").read_text())
    assert open_evidence(document, Pins([registry.pin])).smaller.size == 3
    assert document["smaller"]["registry"] == registry.origin
    assert compare(a, b, "--evidence", "a.jsonl").code == 2


def test_a_fork_after_a_common_head_is_never_agreement_and_the_rows_prove_it(registry, compare):
    common = registry.grow(2)
    registry.fork("other")
    a, b = [common, registry.grow(5)], [common, registry.grow(2, branch="other")]
    assert outcome(compare(a, b, "--json")) == (3, "not compared")
    with serving_in_thread(registry.handle) as url:
        result = compare(a, b, "--json", "--registry", url)
        assert outcome(result) == (1, "differs")
        assert open_evidence(result.json["logs"][0]["evidence"], Pins([registry.pin])).larger.size == 7
        registry.show("other")
        assert outcome(compare(a, b, "--json", "--registry", url)) == (3, "not compared")


@pytest.mark.parametrize(
    "claim", ["first observation", "verified from 2", "verified from 5", "verified from 7", None]
)
def test_a_witness_links_only_what_it_says_that_it_proved(registry, compare, claim):
    """As after it has lost its state, or has gone on from a backup, and was shown another history."""
    common = registry.grow(2)
    registry.fork("other")
    astray, last = registry.grow(2, branch="other"), registry.grow(5)
    a = [common, astray, line(last, consistency=claim)]
    for b in ([common, astray], [last], [common, last]):
        assert outcome(compare(a, b, "--json")) == (3, "not compared")
    with serving_in_thread(registry.handle) as url:
        assert outcome(compare(a, [last], "--json", "--registry", url)) == (1, "differs")


def test_another_witness_or_a_proof_links_what_one_has_not(registry, compare):
    first, second = registry.grow(), registry.grow()
    assert compare([first, line(second)], [first, second]).code == 0
    assert compare([first, line(second)], [second]).code == 3
    with serving_in_thread(registry.handle) as url:
        assert compare([first, line(second)], [second], "--registry", url).code == 0


def test_a_proof_links_different_sizes(registry, compare):
    a, b = [registry.grow(3)], [registry.grow(4)]
    with serving_in_thread(registry.handle) as url:
        assert outcome(compare(a, b, "--json", "--registry", url)) == (0, "agrees")


def test_a_later_head_that_its_witness_refused_is_not_agreement(registry, compare):
    common = registry.grow()
    later = registry.grow()
    refused = line(later, status="refused-consistency-failure")
    assert outcome(compare([common, refused], [common], "--json")) == (3, "not compared")
    assert outcome(compare([common, refused], [later], "--json")) == (3, "not compared")
    assert outcome(compare([common, refused, later], [later], "--json")) == (0, "agrees")


def test_one_log_in_common_does_not_speak_for_the_other(registry, compare):
    quiet = registry.grow(log=LEDGER)
    assert outcome(compare([quiet, registry.grow()], [quiet], "--json")) == (3, "not compared")


def test_a_flipped_byte_accuses_nobody(registry, compare):
    head = registry.grow()
    result = compare([head], [line(head, root="0" * 64)], "--json")
    assert outcome(result) == (3, "not compared")
    assert result.json["sources"][1]["unused_lines"] == 1


def test_nothing_against_nothing_is_not_compared(compare):
    assert outcome(compare([], [b"<html>\n"], "--json")) == (3, "not compared")
    assert witness("compare", "a.jsonl", "absent.jsonl").code == 2


def test_urls_and_folders_are_read_too(registry, tmp_path):
    host, key = FileHost(), registry.key.public_key
    host.files["/feed"] = line(head := registry.grow())
    (tmp_path / "2027-01-15.jsonl").write_text(line(head).decode(), "utf-8-sig")
    with serving_in_thread(host.handle) as url:
        assert witness("compare", f"{url}/feed", ".", "--key", key).code == 0
        dead = witness("compare", f"{url}/gone?token=hush", ".", "--key", key)
    assert (dead.code, "HTTP 404" in dead.out, "hush" in dead.out) == (3, True, False)


def test_real_files_need_no_options_and_a_quiet_log_causes_no_lag(registry):
    folder = shared("data/1f916/witnesses")
    result = witness(
        "compare", folder / "week-of-one-witness.jsonl", folder / "from-first-observation.jsonl", "--json"
    )
    assert [log["result"] for log in result.json["logs"]] == ["not compared", "agrees"]
    assert [side["lag"] > 0 for side in result.json["sources"]] == [True, False]


def compare_files(registry, *sources):
    return witness("compare", *sources, "--key", registry.key.public_key)


@pytest.mark.parametrize("lead", [0, 3], ids=["one-size", "two-sizes"])
def test_two_diverged_nodes_day_files_differ(world, lead):
    registry = world.registry

    async def diverge():
        registry.grow(5)
        nodes = await chain(world, "alice", "bob")
        await rounds(world)
        registry.fork("other")
        registry.show("other", "bob")
        registry.grow(2 + lead)
        registry.grow(2, branch="other")
        await rounds(world, 4)
        assert [await node.kinds() for node in nodes] == [["split-view"]] * 2
        return [node.config.node.public_dir for node in nodes]

    folders = asyncio.run(diverge())
    for folder in folders:  # as the first release published them
        (folder / "registry.example" / "evidence.json").unlink()
    result = compare_files(registry, *folders)
    assert (result.code, "accepted no head" in result.out) == (1, False), result.out
    assert ("hold no proof" in result.out) == bool(lead)


def test_only_a_refusal_that_its_witness_signed_makes_a_difference(registry, tmp_path):
    a, b = DayFiles(tmp_path / "a"), DayFiles(tmp_path / "b")
    head = registry.grow()
    for days in (a, b):
        days.sign(head)
    path = a.append(lines.refusal(registry.grow(), Kind.SPLIT_VIEW, "1"))
    assert compare_files(registry, path, b.folder).code == 1
    path.write_text(path.read_text().replace("split-view", "chain-broken"))
    assert compare_files(registry, path, b.folder).code == 3


def test_a_witness_that_signs_again_no_longer_differs(registry, tmp_path):
    a, b = DayFiles(tmp_path / "a"), DayFiles(tmp_path / "b")
    head = registry.grow()
    for days in (a, b):
        days.sign(head)
    a.append(lines.refusal(head, Kind.SPLIT_VIEW, "1"))
    assert compare_files(registry, a.folder, b.folder).code == 1
    a.sign(head, day=2)
    assert compare_files(registry, a.folder, b.folder).code == 0


def test_no_other_source_ends_a_witnesses_refusal(registry, tmp_path):
    a, b, old_copy = Feed(tmp_path / "a.jsonl"), Feed(tmp_path / "b.jsonl"), tmp_path / "old.jsonl"
    first, second = registry.grow(), registry.grow()
    for feed, head in ((a, first), (b, first), (a, second)):
        feed.sign(head)
    old_copy.write_bytes(a.path.read_bytes())
    a.refuse(second)
    assert compare_files(registry, a.path, b.path).code == 3
    assert compare_files(registry, a.path, b.path, old_copy).code == 3
    b.sign(second)
    result = compare_files(registry, a.path, b.path)
    assert (result.code, "which A refuses" in result.out, "add --registry" in result.out) == (3, True, True)
    with serving_in_thread(registry.handle) as url:
        assert compare_files(registry, a.path, b.path, "--registry", url).code == 0
    a.sign(second)
    assert compare_files(registry, a.path, b.path).code == 0


def test_a_refused_head_needs_its_own_proof_whoever_else_accepts_it(registry, tmp_path):
    a, b = Feed(tmp_path / "a.jsonl"), Feed(tmp_path / "b.jsonl")
    common = registry.grow(2)
    registry.fork("other")
    astray, last = registry.grow(branch="other"), registry.grow(3)
    a.sign(common)
    a.refuse(astray)
    for head in (common, astray, last):
        b.sign(head)
    with serving_in_thread(registry.handle) as url:
        assert compare_files(registry, a.path, b.path, "--registry", url).code == 1


def test_a_refusal_that_its_witness_has_got_past_or_an_outage_prevents_no_agreement(registry, compare):
    first, second, third = registry.grow(), registry.grow(), registry.grow()
    refusal = {"status": "refused-consistency-failure", "witness_sig": None}
    outage = line(third, consistency="unavailable (HTTP 503)", **refusal)
    assert compare([first, line(second, **refusal), third], [first, second, third]).code == 0
    assert compare([first, second, outage], [first, second, third]).code == 0


def test_a_line_that_only_records_a_head_ends_no_refusal(registry, compare):
    first, second = registry.grow(), registry.grow()
    refused = line(second, status="refused-consistency-failure", witness_sig=None)
    recorded = json.dumps({"status": "verified", "checkpoints": [head_row(second)]}).encode() + b"\n"
    assert compare([first, refused, recorded], [first]).code == 3


def test_a_stale_latest_file_ends_no_refusal(registry, tmp_path):
    a, b = DayFiles(tmp_path / "a"), DayFiles(tmp_path / "b")
    head = registry.grow()
    b.sign(head)
    stale = a.sign(head).read_bytes()
    a.append(lines.suspicion(head.log, Kind.PROOF_INVALID, "", head_row(head), "1"))
    assert compare_files(registry, a.folder, b.folder).code == 3
    (a.folder / "latest.jsonl").write_bytes(stale)
    assert compare_files(registry, a.folder, b.folder).code == 3


def test_a_witness_that_accepts_nothing_is_not_hidden_by_the_others_in_its_folder(registry, tmp_path):
    (folder := tmp_path / "all").mkdir()
    a, b, c = (Feed(folder / f"{name}.jsonl") for name in "abc")
    a.sign(head := registry.grow())
    b.sign(head)
    c.refuse(head, consistency="unavailable (HTTP 503)")
    assert compare_files(registry, *folder.iterdir()).code == compare_files(registry, folder).code == 3


def test_lines_without_a_key_are_not_compared_with_themselves(registry, tmp_path):
    head, paths = registry.grow(), [tmp_path / "a.jsonl", tmp_path / "b.jsonl"]
    for hour, path in enumerate(paths):
        path.write_text(json.dumps({"at": f"2027-01-15T0{hour}:00:00Z", "checkpoints": [head_row(head)]}))
    assert compare_files(registry, paths[0], paths[0]).code == 3
    assert compare_files(registry, *paths).code == 0


def test_any_number_of_witnesses_agree_only_if_all_are_linked(registry, tmp_path):
    common = registry.grow(2)
    registry.fork("other")
    middle, last, astray = registry.grow(), registry.grow(2), registry.grow(2, branch="other")
    (folder := tmp_path / "all").mkdir()
    for name, heads in {"a": [common], "b": [common, middle], "c": [middle, last]}.items():
        (folder / f"{name}.jsonl").write_bytes(feed_of(heads))
    assert compare_files(registry, *folder.iterdir()).code == compare_files(registry, folder).code == 0
    (folder / "d.jsonl").write_bytes(feed_of([common, astray]))
    assert compare_files(registry, *folder.iterdir()).code == compare_files(registry, folder).code == 3
    with serving_in_thread(registry.handle) as url:
        result = compare_files(registry, *folder.iterdir(), "--registry", url, "--json")
    assert (outcome(result), len(result.json["logs"][0]["tree_sizes"])) == ((1, "differs"), 4)


def test_a_witness_is_not_compared_with_itself(registry, tmp_path):
    days = DayFiles(tmp_path / "a")
    path = days.sign(registry.grow())
    assert compare_files(registry, days.folder).code == compare_files(registry, days.folder, path).code == 3


def test_a_file_in_utf_16_is_refused_by_name(registry, compare):
    head = registry.grow()
    result = compare([head], [line(head).decode().encode("utf-16")])
    assert (result.code, "UTF-16" in result.err) == (2, True)
