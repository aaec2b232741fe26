"""The promises hold over random schedules, and the simulation notices when a safeguard is taken away."""

import logging
import os
import subprocess
import sys
from dataclasses import replace

import pytest

from tests.simulation import realgit
from tests.simulation.disks import QuickDisk
from tests.simulation.soak import failure, play
from tests.simulation.truth import Broken
from tests.support.outside import ROOT
from witness.cli._logging import start_logging
from witness.core import ed25519, judge, merkle
from witness.core.errors import Invalid
from witness.core.head import Note
from witness.intake import registry_poll
from witness.mirror import reading
from witness.signer import custodian, fence, journal, rule, signer
from witness.store.logs import Logs
from witness.store.sqlite import SqliteConnection

SEEDS, BATCH = 50, 10  # `make simulate` goes on from here
SEARCHED = 200


@pytest.mark.parametrize("first", range(0, SEEDS, BATCH))
def test_the_promises_hold(first):
    assert {seed: found for seed in range(first, first + BATCH) if (found := failure(seed))} == {}


@pytest.mark.parametrize(
    "seed",
    [
        *(1348, 1987, 2216, 2610, 3006, 3110, 3789, 4450, 11488, 17148, 17573, 22735, 23471, 30979, 33342),
        *(33849, 40542, 40685, 49519, 53679, 58588, 58694, 62954, 63208, 66768, 75115),
        *(85535, 86491, 97043),
    ],
)
def test_the_promises_hold_in_rare_schedules(seed):
    """A line that only a peer has; an old journal under an idle node; an alert or a retirement in a lost store;
    yesterday's line that a restored store still holds back; a crash while a copy reads its remote;
    two adoptions; a batch that was written but not released; a decision in a rebuilt store; damage that an
    adoption comes upon; a second chain whose start is lost; a line that an adoption had missed; a decision that
    only the web host has; a twin's history that is read just after a line is written; a question that is
    lost with a store from after the last signature; old files under a copy that waits for its remote; a
    head that is lost before its push; lines that are given up while the web host is down;
    batches that only a backup knows of; files that are replaced just before an adoption; a
    twin with nothing to sign; a damaged first line that only the web host has whole; a feed that was
    really cut; batch numbers that a backup has used again.
    """
    assert failure(seed) is None


def test_a_seed_replays_exactly_in_another_process():
    command = [sys.executable, "-m", "tests.simulation.soak", "--seed", "26"]
    other = subprocess.run(
        command, cwd=ROOT, env=os.environ | {"PYTHONHASHSEED": "1"}, capture_output=True, text=True
    )
    scenario, digest = play(26)
    assert other.stdout.splitlines() == [*scenario.trace, digest]


@pytest.mark.parametrize("seed", [0, 3, 5])
def test_a_quick_seed_plays_the_same(monkeypatch, seed):
    """Down to each question that SQLite is asked again, behind the remembered answer."""
    start_logging(logging.CRITICAL)
    (plain, digest), remembered, stale = play(seed), QuickDisk.rows, []

    def rows(disk, sql, values=()):
        if (answer := remembered(disk, sql, values)) != SqliteConnection.rows(disk, sql, values):
            stale.append(sql)
        return answer

    monkeypatch.setattr(QuickDisk, "rows", rows)
    quick, outcome = play(seed, quick=True)
    assert (stale, quick.trace, outcome) == ([], plain.trace, digest)


@pytest.mark.parametrize("seed", [5, 6])
def test_a_seed_plays_the_same_with_the_real_git(seed):
    start_logging(logging.CRITICAL)
    (simulated, digest), (real, outcome) = play(seed), play(seed, repository=realgit.Repository)
    assert "git" in simulated.plan.options["a"]
    assert (real.trace, outcome) == (simulated.trace, digest)


def without_the_compare_and_swap(monkeypatch):
    swap = Logs.advance

    def overwrite(logs, last, new, **options):
        current = logs.get(new.head.log)
        return swap(logs, current and current.head, new, **options)

    monkeypatch.setattr(Logs, "advance", overwrite)


def without_the_check_of_a_heads_signature(monkeypatch):
    check = ed25519.PublicKey.verifies

    def lax(key, signature, message):
        return message.startswith(b"1f916.checkpoint") or check(key, signature, message)

    monkeypatch.setattr(ed25519.PublicKey, "verifies", lax)


def without_the_size_0_rule(monkeypatch):
    def lax(evidence):
        smaller, larger, root = evidence.smaller, evidence.larger, evidence.prefix_root
        linked = merkle.verify_consistency(smaller.size, root, larger.size, larger.root, evidence.proof)
        if root == smaller.root or not (linked or smaller.size == 0):
            raise Invalid("no evidence")

    monkeypatch.setattr(judge.SplitView, "__post_init__", lax)


def without_the_proof_of_a_push(monkeypatch):
    def lax(last, offered, proof):
        grows = last and isinstance(offered.signed, Note) and offered.size > last.size
        return judge.Extends() if grows else judge.judge(last, offered, proof)

    monkeypatch.setattr(rule, "judge", lax)


def without_storing_a_head_before_its_proof(monkeypatch):
    monkeypatch.setattr(registry_poll, "keep_shown", lambda *_: None)


def without_the_check_of_a_rows_link(monkeypatch):
    check = reading._flaw_of
    monkeypatch.setattr(
        reading, "_flaw_of", lambda *row: None if (flaw := check(*row)) and flaw.row else flaw
    )


def without_the_fence(monkeypatch):
    decide = fence.fence

    def lax(custody, setup):
        found = decide(custody, setup)
        return fence.Open() if isinstance(found, fence.Stopped) else found

    for module in (fence, custodian, signer):
        monkeypatch.setattr(module, "fence", lax)


def without_the_journal(monkeypatch):
    seal = journal.seal
    monkeypatch.setattr(journal, "seal", lambda news, *rest: seal(replace(news, marks={}), *rest))


def without_recovery_from_the_journal(monkeypatch):
    read = journal.Scan.read
    monkeypatch.setattr(journal.Scan, "read", lambda scan: (found := read(scan)) and replace(found, marks={}))


@pytest.mark.parametrize(
    ("remove", "promise", "first"),  # the search begins at a seed that is known to catch it, to save time
    [
        (without_the_compare_and_swap, "One history", 68),
        (without_the_check_of_a_heads_signature, "No false accusation", 3),
        (without_the_size_0_rule, "No false accusation", 3),
        (without_the_proof_of_a_push, "One history", 37),
        (without_storing_a_head_before_its_proof, "Every fork is proved", 31),
        (without_the_check_of_a_rows_link, "Every fork is proved", 18),
        (without_the_fence, "One history", 0),
        (without_the_journal, "Durable before visible", 0),
        (without_recovery_from_the_journal, "One history", 709),
    ],
)
def test_it_fails_when_a_safeguard_is_removed(monkeypatch, remove, promise, first):
    start_logging(logging.CRITICAL)
    remove(monkeypatch)
    outcomes = (play(seed, quick=True)[1] for seed in range(first, first + SEARCHED))
    assert any(isinstance(outcome, Broken) and str(outcome).startswith(promise) for outcome in outcomes)
