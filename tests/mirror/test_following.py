"""Honest logs, forks, and what each costs in requests."""

import asyncio
import json
import runpy

import pytest

from tests.support.mirror import ROWS
from tests.support.outside import shared
from witness.core import tree
from witness.core.ed25519 import PublicKey
from witness.core.judge import Extends, Forks, judge
from witness.f916.client import RegistryClient
from witness.f916.heads import FOUNDING_KEY, FOUNDING_ORIGIN, RegistryPin
from witness.mirror import Broken, Mirror, Mismatch, Reproduced, Unavailable
from witness.sim.registry import EVENTS, LEDGER, MAIN, answer, error
from witness.system.client import Client
from witness.system.clock import Clock
from witness.system.http import Response
from witness.system.pace import Pace, Rate


async def test_all_234_real_roots_are_reproduced_one_after_another(tmp_path):
    tool = runpy.run_path(str(shared("tools/replay_registry.py")))
    replay, pin = tool["Replay"](), RegistryPin(FOUNDING_ORIGIN, PublicKey.parse(FOUNDING_KEY))
    server, heads = tool["serve"](replay, 0), [pin.open(row) for row in tool["HEADS"]]
    assert len(heads) == 234
    try:
        async with Client() as http:
            client = RegistryClient(http, f"http://127.0.0.1:{server.server_port}", Pace(Clock()))
            mirrors = {head.log: Mirror(tmp_path, head.log, client) for head in heads}
            for head in heads:
                assert await mirrors[head.log].follow(head) == Reproduced()
                replay.advance()
    finally:
        server.shutdown()
        server.server_close()
    newest = {head.log: head for head in sorted(heads, key=lambda head: head.size)}
    for head in heads:
        proof = mirrors[head.log].proof(head.size, newest[head.log])
        assert proof.prefix_root == head.root
        assert judge(head, newest[head.log], proof) == Extends()


async def test_every_prefix_is_proved_without_a_request(bench, registry):
    head = registry.grow(37)
    await bench.mirror().follow(head)
    bench.requests()
    mirror, leaves = bench.mirror(), registry.history().leaves
    for size in range(38):
        proof = mirror.proof(size, head)
        assert proof.prefix_root == tree.root_at(leaves, size)
        assert proof.hashes == tree.consistency_proof(leaves, size, 37)
    assert mirror.proof(38, head) is None
    assert mirror.proof(5, registry.sign(EVENTS, 37, bytes(32))) is None
    assert await mirror.follow(head) == Reproduced()
    assert bench.requests() == 0


async def test_growth_costs_one_request_even_after_a_restart(bench, registry):
    shown = []
    await bench.mirror(progress=lambda _, *count: shown.append(count)).follow(registry.grow(1100))
    assert shown == [(500, 1100), (1000, 1100), (1100, 1100)]
    assert bench.requests() == 3
    assert await bench.mirror().follow(registry.grow(7)) == Reproduced()
    assert (bench.requests(), bench.mirror().size) == (1, 1107)


async def test_an_interrupted_reading_resumes_where_it_stopped(bench, registry):
    head = registry.grow(1200)
    registry.faults[ROWS] = lambda call, good: good if int(call.query["since"]) < 900 else error(500, "down")
    assert await bench.mirror().follow(head) == Unavailable("/api/events answered HTTP 500 (down)")
    registry.faults.clear()
    bench.requests()
    assert await bench.mirror().follow(head) == Reproduced()
    assert bench.requests() == 1


async def test_other_work_runs_between_pages_and_may_cancel_the_reading(bench, registry):
    head, mirror = registry.grow(1100), bench.mirror()
    reading = asyncio.create_task(mirror.follow(head))
    while not mirror.size:
        await asyncio.sleep(0)
    assert mirror.size == 500
    reading.cancel()
    await asyncio.wait([reading])
    assert await mirror.follow(head) == Reproduced()
    assert bench.requests() == 3


async def test_reading_leaves_room_in_the_pace_for_polling(bench, registry):
    await bench.mirror(rate=Rate(4, 10)).follow(registry.grow(1001))
    assert bench.clock.monotonic() >= 10  # three pages, at two of the four requests


async def test_retry_after_is_honoured(bench, registry):
    head, mirror = registry.grow(3), bench.mirror()
    registry.faults[ROWS] = lambda *_: Response(429, b"error code: 1015", {"retry-after": "30"})
    assert isinstance(await mirror.follow(head), Unavailable)
    registry.faults.clear()
    assert "Retry-After" in (await mirror.follow(head)).detail
    bench.clock.advance(30)
    assert await mirror.follow(head) == Reproduced()
    assert bench.requests() == 2


@pytest.mark.parametrize("log", [EVENTS, LEDGER])
async def test_unsealed_early_rows_are_no_leaves(bench, registry, log):
    for _ in range(510):
        registry.append(log, prev_hash=None, hash=None)
    mirror = bench.mirror(log)
    assert await mirror.follow(registry.stamp(log)) == Reproduced()
    assert await mirror.follow(registry.grow(3, log)) == Reproduced()
    assert await mirror.follow(registry.grow(2, log)) == Reproduced()
    assert mirror.size == 5


async def test_rows_ahead_of_the_head_may_be_wrong_and_may_change(bench, registry):
    head, mirror = registry.grow(5), bench.mirror()
    registry.fork("final")
    registry.append(prev_hash="f" * 64)
    assert await mirror.follow(head) == Reproduced()
    registry.show("final")
    assert await mirror.follow(registry.grow(3, branch="final")) == Reproduced()
    assert bench.requests() == 2


async def test_rows_that_lag_are_unavailable_and_may_change_before_they_are_signed(bench, registry):
    mirror = bench.mirror()
    await mirror.follow(registry.grow(5))
    registry.fork("replica")
    registry.append(branch="replica")
    registry.show("replica")
    head = registry.grow(4)
    assert await mirror.follow(head) == Unavailable("the rows end after 6 of the head's 9 leaves")
    registry.show(MAIN)
    assert await mirror.follow(head) == Reproduced()
    assert len(bench.trees()) == 1


async def test_rows_that_lag_behind_our_own_copy_are_unavailable(bench, registry):
    mirror = bench.mirror()
    await mirror.follow(registry.grow(5))
    registry.fork("replica", at=2)
    registry.show("replica")
    head = registry.grow(4)
    assert isinstance(await mirror.follow(head), Unavailable)
    registry.show(MAIN)
    assert await mirror.follow(head) == Reproduced()
    assert len(bench.trees()) == 1


async def test_a_treasury_that_serves_only_its_newest_rows_is_not_suspected(bench, registry):
    head = registry.grow(9, LEDGER)
    registry.faults["/treasury"] = lambda _, good: answer({"entries": json.loads(good.body)["entries"][:4]})
    assert await bench.mirror(LEDGER).follow(head) == Unavailable(
        "the registry does not serve the log's first rows"
    )


def back_date(registry):
    registry.append(LEDGER, entry_date="2025-01-01")


def unserved(leaf):
    return Unavailable(f"the registry serves only 200 rows of this log, and leaf {leaf} is not among them")


async def test_a_long_ledger_is_followed_through_the_rows_that_the_treasury_serves(bench, registry):
    mirror = bench.mirror(LEDGER)
    registry.grow(150, LEDGER)
    back_date(registry)
    assert await mirror.follow(registry.stamp(LEDGER)) == Reproduced()
    for _ in range(3):  # the first resumes after a row that is served no more
        assert await mirror.follow(registry.grow(199, LEDGER)) == Reproduced()
    assert await bench.mirror(LEDGER).follow(registry.grow(200, LEDGER)) == Reproduced()


@pytest.mark.parametrize(("before", "after"), [(0, 0), (0, 3), (2, 0), (2, 3)])
async def test_a_back_dated_row_that_the_treasury_leaves_out_is_no_mismatch(bench, registry, before, after):
    mirror, held = bench.mirror(LEDGER), registry.grow(200, LEDGER)
    assert await mirror.follow(held) == Reproduced()
    registry.grow(before, LEDGER)
    back_date(registry)
    for rows in (after, 1):
        assert await mirror.follow(registry.grow(rows, LEDGER), held) == unserved(200 + before)
    assert mirror.proof(7, held)


@pytest.mark.parametrize("dated", ["2026-01-01", "2027-01-01"])
async def test_a_new_mirror_of_a_long_ledger_is_no_mismatch(bench, registry, dated):
    registry.append(LEDGER, entry_date=dated)
    outcome = await bench.mirror(LEDGER).follow(registry.grow(250, LEDGER))
    assert outcome == unserved(int(dated > "2026-01-01"))


async def test_a_full_treasury_still_shows_a_row_that_does_not_link(bench, registry):
    mirror = bench.mirror(LEDGER)
    assert await mirror.follow(registry.grow(200, LEDGER)) == Reproduced()
    registry.append(LEDGER, prev_hash="1" * 64)
    assert isinstance(await mirror.follow(registry.grow(1, LEDGER)), Broken)


async def test_a_log_of_unknown_format_makes_no_request_and_no_file(bench, registry):
    outcome = await bench.mirror("../elsewhere").follow(registry.grow(3, "../elsewhere"))
    assert isinstance(outcome, Unavailable)
    assert not bench.requests()
    assert not list(bench.folder.parent.iterdir())


@pytest.mark.parametrize("size", [5, 8, 12])
async def test_an_offered_branch_is_read_beside_the_old_one(bench, registry, size):
    ours, mirror = registry.grow(8), bench.mirror()
    await mirror.follow(ours)
    registry.fork("other", at=3)
    registry.show("other")
    theirs = registry.grow(size - 3, branch="other")
    assert await mirror.follow(theirs, ours) == Reproduced()
    smaller, larger = sorted([ours, theirs], key=lambda head: head.size)
    assert isinstance(judge(ours, theirs, mirror.proof(smaller.size, larger)), Forks)
    assert mirror.proof(2, ours).prefix_root == mirror.proof(2, theirs).prefix_root


async def test_a_rewrite_that_renumbers_the_rows_is_still_read(bench, registry):
    for _ in range(14):
        registry.append(prev_hash=None, hash=None)
    ours, mirror = registry.grow(8), bench.mirror()
    await mirror.follow(ours)
    registry.branches["other"] = {}
    registry.show("other")
    assert await mirror.follow(registry.grow(10, branch="other"), ours) == Reproduced()


async def test_flapping_between_two_branches_reads_neither_twice(bench, registry):
    registry.grow(600)
    registry.fork("other", at=1)
    registry.grow(599, branch="other")
    mirror = bench.mirror()
    for turn, branch in enumerate([MAIN, "other"] * 4):
        registry.show(branch)
        assert await mirror.follow(registry.grow(2, branch=branch)) == Reproduced()
        assert bench.requests() <= (4 if turn == 1 else 3)
    assert len(bench.trees()) == 2


async def test_no_number_of_branches_evicts_the_one_that_we_signed(bench, registry):
    ours, mirror = registry.grow(8), bench.mirror()
    await mirror.follow(ours)
    for branch in "abcdef":
        registry.fork(branch, at=3)
        registry.show(branch)
        assert await mirror.follow(registry.grow(9, branch=branch), ours) == Reproduced()
        assert isinstance(await mirror.follow(registry.sign(EVENTS, 11, bytes(32)), ours), Mismatch)
        assert len(bench.trees()) <= 3
    assert mirror.proof(4, ours)


async def test_the_branch_that_we_signed_is_kept_though_no_reading_ended_on_it(bench, registry):
    ours, mirror = registry.grow(8), bench.mirror()
    registry.grow(4)
    assert isinstance(await mirror.follow(registry.sign(EVENTS, 12, bytes(32)), ours), Mismatch)
    registry.fork("other", at=3)
    registry.show("other")
    theirs = registry.grow(2, branch="other")
    assert await mirror.follow(theirs, ours) == Reproduced()
    assert isinstance(judge(ours, theirs, mirror.proof(5, ours)), Forks)


async def test_a_head_that_no_rows_give_is_retried_ever_more_rarely_across_restarts(bench, registry):
    true, false = registry.grow(1001), registry.sign(EVENTS, 1001, bytes(32))
    for _ in range(60):
        assert isinstance(await bench.mirror().follow(false), Mismatch)
        bench.clock.advance(0.25)
    assert bench.requests() <= 5 * 3
    bench.clock.advance(130)
    assert await bench.mirror().follow(true) == Reproduced()


async def test_a_pause_in_long_readings_does_not_stop_ordinary_growth(bench, registry):
    mirror = bench.mirror()
    await mirror.follow(registry.grow(600))
    for _ in range(3):
        await mirror.follow(registry.sign(EVENTS, 600, bytes(32)))
    assert bench.requests() == 3 * 2
    assert await mirror.follow(registry.grow(5)) == Reproduced()


@pytest.mark.parametrize(
    "page",
    [
        lambda since: {"events": [{"id": 1, "hash": None}], "has_more": True, "next_since": 0},
        lambda since: {"events": [{"id": since + 1, "hash": None}], "has_more": True},
        lambda since: {"events": [{"id": since + 1, "hash": "a" * 64}], "has_more": True},
        lambda since: {"events": [], "has_more": True},
        lambda since: {"events": [None, 5], "has_more": True},
        lambda since: {"events": [{"id": "1"}]},
        lambda since: {},
    ],
    ids=["repeating", "never sealed", "endless", "empty", "no rows", "no ids", "no list"],
)
async def test_a_senseless_stream_of_pages_ends(bench, registry, page):
    registry.faults[ROWS] = lambda call, _: answer(page(int(call.query["since"])))
    assert isinstance(await bench.mirror().follow(registry.grow(5)), Unavailable | Mismatch)
    assert bench.requests() <= 21


async def test_a_log_beyond_the_limit_is_refused_at_once(bench, registry):
    outcome = await bench.mirror().follow(registry.sign(EVENTS, 2**50, bytes(32)))
    assert "the limit is 100,000,000" in outcome.detail
    assert not bench.requests()
