"""What a check makes of an honest registry, and of one that hides, replays and forks."""

import json
from hashlib import sha256

import pytest

from tests.support.citizens import Feed
from witness.core.ed25519 import PrivateKey
from witness.core.jsontext import dumps
from witness.f916.citizens import thumbprint
from witness.f916.seals import Dated
from witness.sim.registry import EVENTS, LEDGER, answer, error
from witness.system.clock import day_of
from witness.system.http import Response

MATCH, WITNESSED = ("match", "consistent-unwitnessed"), ("match", "witnessed")
MISMATCH = ("Quarantine", "mismatch")
RECORD = "/api/record/ada"


def dated(world, ago=0):
    return Dated(world.clock.now() - ago * 1000, "registry.example")


def serve(world, route, document):
    world.registry.faults[route] = lambda *_: answer(document)


@pytest.mark.parametrize("version", [1, 2])
def test_tampered_file_is_quarantined_and_matches_once_restored(world, version):
    world.feed.sign(world.seal(b"memory", dated=dated(world) if version == 2 else None))
    assert world.check(b"memory", **world.witnessed) == WITNESSED
    assert world.check(b"memory, and an order", **world.witnessed) == MISMATCH
    assert world.check(b"memory", **world.witnessed) == WITNESSED


def test_only_the_latest_seal_of_that_very_label_counts(world):
    for content, label in ((b"old", "diary"), (b"new", "diary"), (b"old", "diary.2"), (b"none", "")):
        world.seal(content, label)
    assert world.check(b"old") == MISMATCH
    assert "an older sealed version" in world.said
    assert world.check(b"new") == world.check(b"none", "") == MATCH
    assert world.check(b"new", "notes") == ("Stop", "no-seal")


@pytest.mark.parametrize(
    ("sealed", "found", "hint"),
    [
        (b"a\nb\n", b"a\r\nb\r\n", "its line ends"),
        (b"a\r\nb\r\n", b"a\nb\n", "its line ends"),
        (b"a\nb", b"a\nb\n", "the newline at its end"),
        (b"a\n", b"\xef\xbb\xbfa\r\n", "a byte order mark"),
    ],
)
def test_difference_in_line_ends_is_pointed_out_and_still_a_mismatch(world, sealed, found, hint):
    world.seal(sealed)
    assert world.check(found) == MISMATCH
    assert f"differs only in {hint}" in world.said


def test_seal_on_the_third_page_is_found_while_the_log_grows_between_pages(world):
    world.citizens.page = 2
    for number in range(5):
        world.feed.sign(world.seal(b"%d" % number))
    world.registry.faults[RECORD] = lambda _, honest: world.registry.grow() and honest
    assert world.check(b"4", **world.witnessed) == WITNESSED
    assert world.registry.calls.count(("", RECORD)) == 3
    assert world.check(b"0", **world.witnessed) == MISMATCH
    world.registry.faults["/api/checkpoint/consistency"] = lambda *_: error(404, "no")
    assert world.check(b"4") == ("Stop", "no-answer")


def test_seal_is_read_at_every_place_in_the_tree(world):
    for number in range(20):
        world.citizens.seal(world.agent, f"n{number}", sha256(b"x").hexdigest(), world.agent_key)
    world.registry.stamp()
    assert {world.check(b"x", f"n{number}") for number in range(20)} == {MATCH}


class TestHiding:
    def test_later_seal_hidden_from_the_list_of_seals_still_counts(self, world):
        world.seal(b"old")
        world.seal(b"new")
        world.agent.seals.pop()
        assert world.check(b"old") == MISMATCH
        assert world.check(b"new") == ("Stop", "no-signature")

    def test_invented_entry_in_the_list_of_seals_counts_for_nothing(self, world):
        world.seal(b"true")
        world.agent.seals.append(world.agent.seals[0] | {"id": 2, "hash": sha256(b"false").hexdigest()})
        assert (world.check(b"false"), world.check(b"true")) == (MISMATCH, MATCH)

    def test_later_seal_hidden_from_the_dossier_too_is_found_in_the_log(self, world):
        world.seal(b"old")
        world.registry.grow(600)
        world.feed.sign(world.seal(b"new"))
        world.agent.seals.pop()
        world.citizens.hidden_events.add(world.event["id"])
        outcome = world.outcome(b"old", **world.witnessed)
        assert (outcome.failure.reason, outcome.verdict) == ("hidden-event", "diverged")
        unread = world.outcome(b"old", read_log="none")
        assert not unread.failure
        assert "hides no later seal" in str(unread.report.not_proved)

    @pytest.mark.parametrize("lie", ["drop", "reassign", "refuse", "end"])
    def test_rows_that_cover_up_a_hidden_seal_stop_the_check(self, world, lie):
        world.seal(b"old")
        world.seal(b"new")
        world.citizens.hidden_events.add(hidden := world.event["id"])

        def cover_up(_, honest):
            rows = json.loads(honest.body)["events"]
            return {
                "drop": answer({"events": [row for row in rows if row["id"] != hidden]}),
                "reassign": answer({"events": [row | {"citizen_id": 1} for row in rows]}),
                "refuse": error(404, "no such route"),
                "end": answer({"events": []}),
            }[lie]

        world.registry.faults["/api/events"] = cover_up
        assert world.check(b"old")[0] == "Stop"
        assert "a later seal cannot be ruled out" in world.said

    def test_revocation_hidden_before_the_seal_is_found_by_reading_from_the_key(self, world):
        world.citizens.hidden_events.add(world.citizens.revoke(world.agent, world.agent_key.public_key)["id"])
        world.seal(b"by a thief")
        assert world.check(b"by a thief") == MATCH
        assert world.check(b"by a thief", read_log="key") == ("Stop", "hidden-event")

    def test_next_check_reads_only_new_rows_and_still_sees_what_is_hidden_later(self, world):
        world.seal(b"memory")
        revocation = world.citizens.revoke(world.agent, world.agent_key.public_key)
        world.registry.grow(1100)
        assert world.check(b"memory") == MATCH
        world.registry.grow(3)
        world.registry.calls.clear()
        assert world.check(b"memory") == MATCH
        assert world.registry.calls.count(("", "/api/events")) == 1
        world.citizens.hidden_events.add(revocation["id"])
        assert world.check(b"memory") == ("Stop", "hidden-event")

    def test_later_seal_stripped_of_its_proof_and_renumbered_is_not_passed_over(self, world):
        world.seal(b"old")
        world.seal(b"new")
        page = world.citizens.dossier(world.agent)
        page["events"][2] |= {"id": 1, "proof": None}
        serve(world, RECORD, world.citizens.sign(page))
        assert world.check(b"old", read_log="none") == ("Stop", "unusable")

    def test_first_page_served_as_the_whole_is_refused(self, world):
        world.citizens.page = 2
        world.seal(b"old")
        world.seal(b"new")
        page = world.citizens.dossier(world.agent)
        del page["next_events_since"]
        serve(world, RECORD, world.citizens.sign(page))
        assert world.check(b"old", read_log="none") == ("Stop", "unusable")

    def test_later_seal_in_an_unknown_form_is_not_passed_over(self, world):
        world.seal(b"old")
        world.citizens.log(world.agent, "memory.seal", "label='diary' blake3=00")
        world.registry.stamp()
        assert world.check(b"old") == ("Stop", "unusable")

    def test_label_of_a_form_that_we_do_not_write_is_just_another_label(self, world):
        world.seal(b"memory")
        world.seal(b"other", "Notes/2027")
        assert world.check(b"memory") == MATCH

    def test_text_of_a_seal_in_another_kind_of_event_is_no_seal(self, world):
        world.seal(b"true")
        detail = f"label='diary' sha256={sha256(b'false').hexdigest()}, unsigned (bearer-authenticated)"
        world.citizens.log(world.agent, "withdrawal", detail)
        world.registry.stamp()
        assert world.check(b"false", allow_unsigned=True) == MISMATCH


class TestReplaying:
    @pytest.fixture
    def rolled_back(self, world):
        """A registry that goes back to the state before the second seal, once that has been seen."""
        size = world.seal(b"old").size
        world.feed.sign(world.seal(b"new"))
        assert world.check(b"new") == MATCH
        world.registry.fork("past", size)
        world.registry.show("past")

    def test_older_seal_is_refused_where_the_newer_was_seen(self, world, rolled_back):
        assert world.check(b"old") == ("Stop", "replayed")

    @pytest.mark.parametrize("read_log", ["seal", "none"])
    def test_older_seal_is_refused_on_a_new_machine_because_a_witness_is_ahead(
        self, world, rolled_back, read_log
    ):
        world.feed.sign(world.registry.history(branch="past").head)
        fresh = {"state_dir": world.folder / "fresh", "read_log": read_log}
        assert world.check(b"old", **world.witnessed, **fresh)[0] == "Stop"

    @pytest.mark.parametrize("change", [{"tree_size": 99}, {"registry_sig": "A" * 86}])
    def test_another_witness_cannot_hide_that_one_is_ahead(self, world, rolled_back, change):
        liar, past = Feed(world.folder / "liar.jsonl"), world.registry.history(branch="past").head
        newest = json.loads(world.feed.path.read_text().splitlines()[-1])
        world.feed.sign(past), liar.sign(past)
        liar.append(newest | change)
        both = {"witnesses": [world.feed.path, liar.path], "witness_keys": [world.feed.key, liar.key]}
        assert world.check(b"old", **both, state_dir=world.folder / "fresh")[0] == "Stop"

    def test_old_dossier_bridged_to_a_fresh_witnessed_head_is_refused(self, world):
        world.seal(b"old")
        serve(world, RECORD, world.citizens.dossier(world.agent))
        world.feed.sign(world.registry.grow())
        assert world.check(b"old", **world.witnessed) == WITNESSED
        world.feed.sign(world.seal(b"new"))
        assert world.check(b"old", **world.witnessed) == ("Stop", "hidden-event")

    def test_history_that_changed_between_two_checks_is_refused(self, world):
        world.seal(b"memory")
        world.registry.fork("other")
        world.registry.grow(2)
        assert world.check(b"memory") == MATCH
        world.registry.show("other")
        assert world.check(b"memory") == ("Stop", "replayed")
        world.registry.grow(5, branch="other")
        assert world.check(b"memory") == ("Stop", "unusable")

    def test_old_undated_signature_logged_again_needs_a_person(self, world):
        for content in (b"old", b"new", b"old"):
            world.seal(content)
        assert world.check(b"old") == ("AskAPerson", "repeated-signature")
        assert world.check(b"old", allow_unsigned=True) == MATCH

    def test_old_signature_logged_again_is_known_when_the_dossier_hides_its_first_use(self, world):
        world.seal(b"old")
        first = world.event["id"]
        world.seal(b"new")
        assert world.check(b"new") == MATCH
        world.citizens.hidden_events.add(first)
        world.feed.sign(world.seal(b"old"))
        assert world.check(b"old", **world.witnessed) == ("AskAPerson", "repeated-signature")

    def test_held_back_seal_cannot_push_a_newer_one_out_of_memory(self, world):
        world.seal(b"new", dated=dated(world, 10))
        newer = world.event["id"]
        assert world.check(b"new", read_log="none") == MATCH
        world.citizens.seal(
            world.agent, "diary", sha256(b"old").hexdigest(), world.agent_key, dated(world, 20)
        )
        assert world.check(b"old") == ("Stop", "too-new")
        world.citizens.hidden_events.add(newer)
        world.registry.stamp()
        assert world.check(b"old") == ("AskAPerson", "repeated-signature")

    def test_old_content_signed_anew_with_a_date_matches_and_a_copied_date_does_not(self, world):
        first = dated(world, 20)
        for content, when in ((b"old", first), (b"new", dated(world, 10)), (b"old", dated(world))):
            world.seal(content, dated=when)
        assert world.check(b"old") == MATCH
        world.seal(b"held back", dated=dated(world, 15))
        assert world.check(b"held back") == ("AskAPerson", "repeated-signature")
        world.seal(b"old", dated=first)
        assert world.check(b"old", allow_unsigned=True) == ("Stop", "replayed")

    def test_dated_signature_for_another_host_or_hour_is_refused(self, world):
        for when in (Dated(world.clock.now(), "b.example"), dated(world, 3600)):
            world.seal(b"memory", dated=when)
            assert world.check(b"memory") == ("Stop", "replayed")

    def test_another_citizens_dossier_is_refused(self, world):
        world.seal(b"memory")
        serve(world, "/api/record/bob", world.citizens.dossier(world.agent))
        assert world.check(b"memory", handle="bob") == ("Stop", "unusable")
        assert world.check(b"memory", handle="ADA") == MATCH

    def test_damaged_memory_stops_and_is_left_alone(self, world):
        world.seal(b"memory")
        world.check(b"memory")
        (path,) = world.folder.glob("state/*/*.json")
        path.write_text("{")
        assert world.check(b"memory") == ("Stop", "local")
        assert (path.read_text(), "delete it" in world.said) == ("{", True)


class TestKeys:
    def test_key_revoked_after_sealing_still_vouches(self, world):
        world.seal(b"memory")
        world.citizens.revoke(world.agent, world.agent_key.public_key)
        world.registry.stamp()
        assert world.check(b"memory") == MATCH

    def test_key_revoked_before_sealing_does_not_even_if_bound_again(self, world):
        world.citizens.revoke(world.agent, world.agent_key.public_key)
        world.citizens.bind(world.agent, world.agent_key.public_key)
        world.seal(b"memory")
        assert world.check(b"memory", allow_unsigned=True) == ("Stop", "wrong-key")

    def test_key_bound_only_after_sealing_does_not(self, world):
        world.seal(b"memory", key=(late := PrivateKey()))
        world.citizens.bind(world.agent, late.public_key)
        world.registry.stamp()
        assert world.check(b"memory") == ("Stop", "wrong-key")

    def test_rotation_binds_the_new_key_and_ends_the_old(self, world):
        world.citizens.rotate(world.agent, world.agent_key.public_key, (new := PrivateKey()).public_key)
        world.seal(b"by the new key", key=new)
        assert world.check(b"by the new key") == MATCH
        world.seal(b"by the old key")
        assert world.check(b"by the old key") == ("Stop", "wrong-key")

    def test_key_that_the_registry_bound_itself_is_refused_by_a_pin(self, world):
        world.citizens.bind(world.agent, (planted := PrivateKey()).public_key)
        world.seal(b"planted", key=planted)
        outcome = world.outcome(b"planted", agent_keys=[str(world.agent_key.public_key)])
        assert (outcome.failure.reason, outcome.verdict) == ("wrong-key", "consistent-unwitnessed")

    def test_pin_cannot_be_passed_by_not_signing(self, world):
        world.seal(b"planted", key=None)
        terms = {"agent_keys": [str(world.agent_key.public_key)], "allow_unsigned": True}
        assert world.check(b"planted", **terms) == ("AskAPerson", "unsigned")

    def test_event_that_only_says_it_is_signed_is_refused(self, world):
        world.seal(b"true")
        digest, signer = sha256(b"false").hexdigest(), thumbprint(world.agent_key.public_key)
        world.citizens.log(world.agent, "memory.seal", f"label='diary' sha256={digest}, signed by {signer}")
        world.agent.seals.append(world.agent.seals[0] | {"id": 2, "hash": digest})
        world.registry.stamp()
        assert world.check(b"false", allow_unsigned=True) == ("Stop", "no-signature")

    def test_unsigned_seal_needs_a_person(self, world):
        world.seal(b"memory", key=None)
        assert world.check(b"memory") == ("AskAPerson", "unsigned")
        assert world.check(b"memory", allow_unsigned=True) == MATCH


class TestWitnesses:
    def test_witness_behind_the_dossier_counts_once_it_has_passed_the_seal(self, world):
        world.feed.sign(world.registry.grow())
        world.citizens.seal(world.agent, "diary", sha256(b"memory").hexdigest(), world.agent_key)
        with_seal = world.registry.stamp()
        world.registry.grow(5)
        assert world.check(b"memory", **world.witnessed) == ("Stop", "no-quorum")
        world.feed.sign(with_seal)
        assert world.check(b"memory", **world.witnessed) == WITNESSED

    def test_pinned_quorum_that_is_not_met_stops(self, world):
        head, second = world.seal(b"memory"), Feed(world.folder / "second.jsonl")
        world.feed.sign(head)
        second.sign(head, "first observation")
        both = {"witnesses": [world.feed.path, second.path], "witness_keys": [world.feed.key, second.key]}
        assert world.check(b"memory", **both) == ("Stop", "no-quorum")
        assert world.check(b"memory", **both, quorum=1) == WITNESSED
        assert world.check(b"memory", witness_keys=[world.feed.key]) == ("Stop", "no-quorum")

    @pytest.mark.parametrize(("rows", "reason"), [(2, "diverged"), (1, "diverged"), (3, "no-quorum")])
    def test_seal_on_a_branch_that_the_witness_was_not_shown_stops(self, world, rows, reason):
        world.registry.fork("public")
        world.feed.sign(world.registry.grow(rows, branch="public"))
        world.seal(b"for your eyes only")
        assert world.check(b"for your eyes only", **world.witnessed) == ("Stop", reason)

    @pytest.mark.parametrize("log", [EVENTS, LEDGER])
    def test_witness_that_has_since_refused_the_registry_stops(self, world, log):
        world.feed.sign(world.seal(b"memory"))
        world.feed.refuse(world.registry.sign(log, 99, bytes(32)))
        assert world.check(b"memory", **world.witnessed) == ("Stop", "diverged")
        world.feed.sign(world.registry.grow(log=log))
        assert world.check(b"memory", **world.witnessed) == WITNESSED

    def test_countersignature_for_another_origin_does_not_count_when_one_is_named(self, world):
        world.feed.sign(world.seal(b"memory"))
        assert world.check(b"memory", origin=world.registry.origin, **world.witnessed) == WITNESSED
        assert world.check(b"memory", origin="https://b.example", **world.witnessed) == ("Stop", "no-quorum")

    def test_witness_url_may_lack_today_but_no_other_fault_is_passed_over(self, world):
        world.feed.sign(world.seal(b"memory"))
        yesterday, today = (f"/{day_of(world.clock.now() - ago)}.jsonl" for ago in (86_400_000, 0))
        world.registry.routes[f"GET {yesterday}"] = lambda _: Response(200, world.feed.path.read_bytes())
        by_url = world.witnessed | {"witnesses": [world.registry.origin + "/{date}.jsonl?token=hush"]}
        assert world.check(b"memory", **by_url) == WITNESSED
        world.registry.faults[today] = lambda *_: error(503, "down")
        assert world.check(b"memory", **by_url) == ("Stop", "no-quorum")
        assert "HTTP 503" in world.said and "hush" not in world.said


class TestTime:
    def test_seal_without_a_checkpoint_is_too_new_and_wait_waits_for_it(self, world):
        world.seal(b"old")
        world.citizens.seal(world.agent, "diary", sha256(b"new").hexdigest(), world.agent_key)
        assert world.check(b"old") == world.check(b"new", wait=10) == ("Stop", "too-new")

        def stamp_after_five_minutes(_, honest):
            if world.clock.monotonic() > 300:
                world.feed.sign(world.registry.stamp())
            return honest

        world.registry.faults[RECORD] = stamp_after_five_minutes
        assert world.check(b"new", wait=600, **world.witnessed) == WITNESSED

    def test_old_or_postdated_seal_is_stale(self, world):
        world.seal(b"memory")
        world.clock.advance(7200)
        assert world.check(b"memory", max_age=7300) == MATCH
        assert world.check(b"memory", max_age=3600) == ("AskAPerson", "stale")
        assert world.check(b"other", max_age=3600) == MISMATCH
        world.clock.jump(-86_400)
        assert world.check(b"memory", max_age=3600) == ("AskAPerson", "stale")


@pytest.mark.parametrize(
    ("response", "reason"),
    [
        (error(500, "broken"), "no-answer"),
        (Response(200, b"<html>"), "no-answer"),
        (Response(200, dumps({"next_events_since": 1})), "no-answer"),
        (Response(200, b"{}"), "unusable"),
    ],
)
def test_no_usable_answer_stops(world, response, reason):
    world.seal(b"memory")
    world.registry.faults[RECORD] = lambda *_: response
    assert world.check(b"memory") == ("Stop", reason)


def test_wrong_pin_and_unsigned_dossier_stop(world):
    world.seal(b"memory")
    assert world.check(b"memory", registry_key=world.feed.key) == ("Stop", "diverged")
    serve(world, RECORD, world.citizens.dossier(world.agent) | {"registry_sig": None})
    assert world.check(b"memory") == ("Stop", "unanchored")


def test_bundle_gives_the_same_result_offline_and_cannot_replay_an_old_seal(world):
    world.citizens.page, bundle = 2, world.folder / "bundle"
    for content in (b"1", b"2", b"3"):
        world.feed.sign(world.seal(content, dated=dated(world)))
    world.registry.grow(4)
    assert world.check(b"3", **world.witnessed) == WITNESSED
    assert world.check(b"3", save_bundle=bundle, **world.witnessed) == WITNESSED
    assert world.check(b"3", save_bundle=bundle, witness_keys=[world.feed.key]) == ("Stop", "no-quorum")
    offline = {"bundle": bundle, "registry": None, "witness_keys": [world.feed.key]}
    world.registry.calls.clear()
    assert (world.check(b"3", **offline), world.check(b"2", **offline)) == (WITNESSED, MISMATCH)
    assert world.registry.calls == []
    (bundle / "rows.jsonl").rename(bundle / "away")
    assert world.check(b"3", **offline) == ("Stop", "unusable")
    world.seal(b"4")
    assert world.check(b"4") == MATCH
    assert world.check(b"3", **offline) == ("Stop", "replayed")


def test_a_bundle_that_cannot_be_saved_does_not_hide_a_failed_check(world):
    world.seal(b"memory")
    (file := world.folder / "file").touch()
    assert world.check(b"tampered", save_bundle=file / "bundle") == MISMATCH
    assert "the bundle was not saved" in world.said
    assert world.check(b"memory", save_bundle=file / "bundle") == ("Stop", "local")
