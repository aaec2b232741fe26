"""A check asks only for what is new of the dossier, and proves as much as one that fetches it all."""

import asyncio
import json
import shutil

import pytest

from tests.support.citizens import Feed
from tests.support.command import witness
from witness.seal import write
from witness.sim.registry import CONSISTENCY, answer, error
from witness.system.http import Response

MATCH, WITNESSED = ("match", "consistent-unwitnessed"), ("match", "witnessed")
RECORD = "/api/record/ada"


def asked(world, route):
    return world.registry.calls.count(("", route))


@pytest.fixture
def kept(world):
    """Six pages, of which an earlier check has kept five."""
    world.citizens.page = 2
    for number in range(10):
        head = world.seal(b"%d" % number)
    world.feed.sign(head)
    assert world.check(b"9", **world.witnessed) == WITNESSED
    assert asked(world, RECORD) == 6
    world.registry.calls.clear()
    (folder,) = world.folder.glob("state/*/ada.dossier")
    return folder


def test_requests_do_not_grow_with_the_dossier(world, kept):
    for number in range(10, 22):
        world.feed.sign(world.seal(b"%d" % number))
        world.registry.calls.clear()
        assert world.check(b"%d" % number, **world.witnessed) == WITNESSED
        assert asked(world, RECORD) <= 2 and asked(world, CONSISTENCY) == 1
    assert world.check(b"0", **world.witnessed) == ("Quarantine", "mismatch")
    assert "an older sealed version" in world.said


def test_seal_on_a_kept_page_is_witnessed_and_its_bundle_is_whole(world, kept):
    for number in range(6):
        world.feed.sign(world.seal(b"other", f"n{number}"))
        assert world.check(b"9", **world.witnessed) == WITNESSED
    bundle = world.folder / "bundle"
    assert world.check(b"9", save_bundle=bundle, **world.witnessed) == WITNESSED
    shutil.rmtree(world.folder / "state")
    assert world.check(b"9", bundle=bundle, witness_keys=[world.feed.key]) == WITNESSED
    pins = ["--registry-key", world.key, "--witness-key", world.feed.key, "--require", "witnessed"]
    assert witness("verify", "--bundle", bundle, *pins).code == 0


@pytest.mark.parametrize("damage", ["edited", "torn", "missing", "last torn", "cursor", "proof"])
def test_damaged_pages_are_not_believed_but_fetched_again(world, kept, damage):
    second, last = kept / "record-0002.json", kept / "record-0005.json"
    {
        "edited": lambda: second.write_text(second.read_text().replace("diary", "other")),
        "torn": lambda: second.write_text("{"),
        "missing": second.unlink,
        "last torn": lambda: last.write_bytes(b"\0"),
        "cursor": lambda: last.write_text(
            json.dumps(json.loads(last.read_text()) | {"next_events_since": 999})
        ),
        "proof": lambda: (kept / "consistency-1-2.json").write_text("{}"),
    }[damage]()
    assert world.check(b"9", **world.witnessed) == WITNESSED
    assert asked(world, RECORD) >= 5
    world.registry.calls.clear()
    assert (world.check(b"9", **world.witnessed), asked(world, RECORD)) == (WITNESSED, 1)


def test_page_with_an_event_that_has_no_proof_yet_is_not_kept(world):
    world.citizens.page = 2
    world.registry.stamp()
    for digest in "abc":
        world.citizens.seal(world.agent, "other", digest * 64, None)
    assert world.check(b"memory") == ("Stop", "no-seal")
    assert not list(world.folder.glob("state/*/ada.dossier/*"))


def test_later_seal_that_the_new_page_hides_is_still_found(world, kept):
    world.seal(b"new")
    world.citizens.hidden_events.add(world.event["id"])
    assert world.check(b"9") == ("Stop", "hidden-event")


def test_history_that_conflicts_with_a_kept_page_is_a_fork_with_evidence(world, kept):
    size = world.registry.history().head.size
    world.registry.fork("other", size - 1)
    world.registry.grow(branch="other")
    world.registry.show("other")
    outcome = world.outcome(b"9", read_log="none")
    assert (outcome.failure.reason, len(outcome.report.evidence)) == ("diverged", 1)


def test_cache_that_serves_an_old_last_page_accuses_nobody(world):
    world.citizens.page = 2
    world.seal(b"old")
    old = world.citizens.dossier(world.agent)
    for number in range(5):
        world.seal(b"%d" % number)
    assert world.check(b"4") == MATCH
    world.registry.faults[RECORD] = lambda *_: answer(old)
    assert world.check(b"old") == ("Stop", "replayed")


def test_outage_does_not_start_the_whole_download_again_and_a_forgotten_head_does(world, kept):
    world.seal(b"new")
    world.registry.faults[CONSISTENCY] = lambda *_: error(503, "down")
    assert (world.check(b"new"), asked(world, RECORD)) == (("Stop", "no-answer"), 1)
    world.registry.faults[CONSISTENCY] = lambda *_: error(404, "no checkpoint at that size")
    assert world.check(b"new") == MATCH


def test_refusal_of_a_kept_head_that_the_witness_has_since_got_over_does_not_stand(world, kept):
    world.feed.refuse(world.registry.history().head)
    world.feed.sign(world.seal(b"new"))
    assert world.check(b"new", **world.witnessed) == WITNESSED


def test_signature_of_the_newest_check_is_sought_from_the_last_one_on(world):
    files, remote = (
        (world.folder / "key", world.folder / "secret"),
        world.network.remote(world.registry.origin),
    )
    asyncio.run(write.enrol(remote, "bob", "model", *files))
    world.citizens.page = 2
    for rounds, pages in ((9, 4), (1, 1)):
        for _ in range(rounds):
            world.clock.advance(7200)
            asyncio.run(write.create(remote, b"same", "diary", world.policy(handle="bob"), *files))
        world.registry.stamp()
        world.registry.calls.clear()
        assert world.check(b"same", handle="bob", max_age=60) == MATCH
        assert asked(world, "/api/seals") == pages


@pytest.mark.parametrize("later", [False, True])
@pytest.mark.parametrize("given", ["file", "folder", "url"])
def test_witness_that_refuses_is_named_as_it_was_given(world, given, later):
    head, folder = world.seal(b"memory"), world.folder / "second"
    folder.mkdir()
    second = Feed(folder / "lines.jsonl")
    for feed in (world.feed, second):
        feed.sign(head)
    second.refuse(world.registry.sign(head.log.name, 99, bytes(32)) if later else head)
    world.registry.routes["GET /lines.jsonl"] = lambda _: Response(200, second.path.read_bytes())
    source = {"file": second.path, "folder": folder, "url": f"{world.registry.origin}/lines.jsonl"}[given]
    both = {"witnesses": [world.feed.path, source], "witness_keys": [world.feed.key, second.key]}
    assert world.check(b"memory", **both) == ("Stop", "diverged")
    assert f"line 2 of {source}" in world.said and "witnesses/" not in world.said
    assert not later or second.key[:12] in world.said
