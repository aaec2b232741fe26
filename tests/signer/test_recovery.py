"""The cases of `recovery`, against tables that are written out here."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from tests.signer.host import REMOTE, stamped
from witness.core.custody import ChainMark, Custody, Position, Provenance, Reach
from witness.signer import recovery
from witness.signer.recovery import Place

OURS = Custody("key", Provenance.ORIGINAL, run="ours", since=2, batch=5, journaled=3)
PENDING = replace(OURS, pending=True)


def batches(question, run="ours"):
    return [batch for batch in range(9) if question(Position(run, batch))]


def test_journal_ahead_of_its_store_shows_a_rollback_unless_it_is_the_pending_proposal():
    assert batches(lambda at: recovery.is_rolled_back(PENDING, at)) == [6, 7, 8]
    assert batches(lambda at: recovery.is_rolled_back(OURS, at, brought=True)) == [6, 7, 8]
    assert batches(lambda at: recovery.is_rolled_back(PENDING, at, brought=True)) == [7, 8]
    assert batches(lambda at: recovery.is_rolled_back(OURS, at), "other") == []


def test_own_proposal_is_at_most_one_batch_ahead_of_a_pending_store():
    assert batches(lambda at: recovery.is_own_proposal(PENDING, at)) == [*range(7)]
    assert batches(lambda at: recovery.is_own_proposal(OURS, at)) == []
    assert batches(lambda at: recovery.is_own_proposal(PENDING, at), "other") == []


def test_another_run_is_news_beyond_what_was_taken_in():
    assert batches(lambda at: recovery.is_another_run(OURS, at), "other") == [*range(3, 9)]
    assert batches(lambda at: recovery.is_another_run(OURS, at)) == []


def test_only_a_journal_of_the_same_run_shows_what_was_journaled():
    journals = [None, Position("other", 4), Position("ours", 2), Position("ours", 4)]
    assert [recovery.surely_journaled(OURS, each) for each in journals] == [3, 3, 3, 4]
    assert recovery.surely_journaled(replace(OURS, journaled=0), None) == 0


def test_very_journal_may_lack_its_own_next_batch_and_nothing_else():
    very = SimpleNamespace(position=Position("ours", 5), claims=["old"])

    def settles(ours):
        return lambda at: recovery.lacks_only_its_push(
            very, SimpleNamespace(position=at, claims=["new"]), ours
        )

    assert batches(settles(["old", "new"])) == [*range(7)]
    assert batches(settles(["old"]), "other") == [*range(6)]
    assert batches(settles(["old", "new"]), "other") == batches(settles(["a third"])) == []


def test_copy_that_starts_again_goes_on_waiting_for_its_remote():
    copy = replace(OURS, provenance=Provenance.COPY)
    assert [recovery.as_copy(replace(copy, pending=p), "new", 7).pending for p in (False, True)] == [
        False,
        True,
    ]


def test_copy_begins_a_run_with_nothing_pending():
    assert recovery.as_copy(PENDING, "new", 7) == replace(
        OURS, provenance=Provenance.COPY, run="new", since=5, state_rev=7
    )


@pytest.mark.parametrize(
    ("mark", "head", "on_our_history", "otherwise"),
    [
        (None, "a", Place.RELEASED, Place.AHEAD),
        ("aa", "aaa", Place.RELEASED, Place.AHEAD),
        ("aa", "ab", Place.RELEASED, Place.ASIDE),
        ("aa", "aa", Place.KNOWN, Place.ASIDE),
        ("aa", "a", Place.KNOWN, Place.ASIDE),
    ],
)
def test_place_of_a_head(mark, head, on_our_history, otherwise):
    places = [recovery.place_head(stamped(head), mark and stamped(mark), ours) for ours in (True, False)]
    assert places == [on_our_history, otherwise]


@pytest.mark.parametrize(
    ("ours", "places"),
    [("same", "KNOWN KNOWN RELEASED"), ("other", "ASIDE CLASHES AHEAD"), (None, "ASIDE ASIDE AHEAD")],
)
def test_place_of_a_line_at_the_adoption_at_the_last_release_and_after(ours, places):
    found = [recovery.place_line(ChainMark("origin", seq, "same"), ours, 2, 1) for seq in (1, 2, 3)]
    assert [place.name for place in found] == places.split()


@pytest.mark.parametrize(
    ("recorded", "before", "now", "outcome"),
    [
        ("", Reach.GIT, Reach.GIT, "noted"),
        ("", Reach.DIRECT, Reach.GIT, "unchanged"),
        ("", Reach.GIT, Reach.DIRECT, "unchanged"),
        (REMOTE, Reach.GIT, Reach.DIRECT, "unchanged"),
        ("old 0b refs/heads/main /", Reach.GIT, Reach.NONE, "unchanged"),
        ("old 0b refs/heads/main /", Reach.GIT, Reach.GIT, "stopped"),
    ],
)
def test_remote_goes_on_record_only_while_it_sees_every_signature(recorded, before, now, outcome):
    custody = replace(OURS, remote=recorded, reach=before)
    after = recovery.with_remote(custody, REMOTE, now)
    assert (after.remote, bool(after.stopped)) == (
        REMOTE if outcome == "noted" else recorded,
        outcome == "stopped",
    )


@pytest.mark.parametrize("known", [{"provenance": Provenance.COPY}, {"stopped": "a twin"}])
def test_store_that_was_in_doubt_already_keeps_the_revision_at_which_that_began(known):
    assert recovery.as_copy(replace(OURS, state_rev=4, **known), "new", 7).state_rev == 4
