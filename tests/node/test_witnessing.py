"""What goes wrong between a witness and a registry, and the right result of each."""

import json

import pytest
from msgspec.structs import replace

from tests.sim.world import VirtualClock
from tests.support.dayfiles import checked_chain, verdict
from witness.core.ed25519 import PrivateKey
from witness.core.encoding import b64url
from witness.core.merkle import EMPTY_ROOT
from witness.f916.heads import MAX_LOGS, head_row
from witness.runtime.jobs import Stage
from witness.sim.registry import CHECKPOINT, CONSISTENCY, EVENTS, LEDGER, answer, error
from witness.system.http import Response

HOUR = 3600


@pytest.fixture
async def node(world):
    """It has signed the events at sizes 3 and 5 and the ledger at 1 and 2, and has no mirror."""
    made = await world.node("alice", registry="mirror = false")
    for events, ledger in ((3, 1), (2, 1)):
        world.registry.grow(events)
        world.registry.grow(ledger, LEDGER)
        await made.run()
    world.registry.calls.clear()
    return made


def altered(change):
    """A fault that edits the honest answer's JSON in place."""

    def fault(call, response):
        change(body := json.loads(response.body))
        return answer(body)

    return fault


async def later(node, seconds=60):
    node.world.clock.advance(seconds)
    await node.run()
    return await node.kinds()


def proofs_asked(world):
    return sum(route == CONSISTENCY for _, route in world.registry.calls)


async def test_growth_is_countersigned_with_its_proof_of_continuity(world, node):
    lines = [line for line in checked_chain(node.day_file().parent) if line["log"] == EVENTS]
    assert [(line["tree_size"], line["consistency"], line["from_root"]) for line in lines] == [
        (3, "first observation", None),
        (5, "verified from 3", lines[0]["root"]),
    ]
    reference = {
        "type",
        "at",
        "registry",
        "log",
        "tree_size",
        "root",
        "created_at",
        "registry_sig",
        "consistency",
    }
    assert set(lines[1]) >= reference | {"status", "witness_sig", "witness_public_key"}
    assert node.day_file().with_name("latest.jsonl").read_bytes() == node.day_file().read_bytes()
    assert json.loads(node.day_file().with_name("index.json").read_text())["latest"] == node.day_file().name


async def test_growth_from_the_empty_log_is_a_first_observation(world):
    node = await world.node("alice")
    world.registry.stamp()
    await node.run()
    world.registry.grow(4)
    await node.run()
    assert [(line["tree_size"], line["consistency"]) for line in node.lines()] == [
        (0, "first observation"),
        (4, "first observation"),
    ]
    assert (await node.status())["logs"][0]["awaiting_first_growth"]


@pytest.mark.parametrize(
    "response",
    [
        Response(429, b"error code: 1015"),
        error(404, "no checkpoint at that size"),
        error(500, "fewer sealed rows than the checkpoint"),
        Response(200, b"<html>Just a moment</html>"),
        answer({"error": "try later"}),
    ],
)
async def test_a_failing_proof_route_is_an_outage_and_accuses_nobody(world, node, response):
    world.registry.faults[CONSISTENCY] = lambda *_: response
    head, before = world.registry.grow(2), node.lines()
    assert await later(node) == ["proof-unavailable"]
    assert node.lines() == before

    world.registry.faults.clear()
    assert await later(node) == []
    assert verdict(node.lines(), head) == "witnessed"


async def test_retry_after_is_honoured(world, node):
    world.registry.faults[CHECKPOINT] = lambda *_: Response(429, b"", {"retry-after": "120"})
    assert await later(node) == ["unreachable"]
    world.registry.faults.clear()
    assert await later(node, 100) == ["unreachable"]
    assert len(world.registry.calls) == 1
    assert await later(node, 31) == []


async def test_a_route_that_keeps_failing_is_asked_less_often(world, node):
    world.registry.faults[CONSISTENCY] = lambda *_: error(500, "down")
    world.registry.grow()
    for _ in range(40):
        await later(node, 30)
    assert 5 <= proofs_asked(world) <= 16


async def test_an_unchanged_head_needs_no_proof_and_gets_a_line_only_hourly(world, node):
    before = node.lines()
    await later(node, HOUR - 1)
    assert node.lines() == before
    await later(node, 1)
    assert [line["consistency"] for line in node.lines()[len(before) :]] == [
        "verified from 3",
        "verified from 1",
    ]
    assert proofs_asked(world) == 0


async def test_seeing_a_head_twice_proves_nothing(world):
    node = await world.node("alice")
    head = world.registry.grow(3)
    await node.run()
    await later(node, HOUR)
    assert len(node.lines()) == 2
    assert verdict(node.lines(), head) == "unwitnessed"


async def test_stale_cache_is_not_a_rollback_until_patience_runs_out(world, node):
    world.registry.fork("cached", 3)
    world.registry.show("cached")
    assert await later(node) == ["stale"]
    assert await later(node, HOUR - 1) == ["stale"]
    assert {line["status"] for line in node.lines()} == {"countersigned"}
    assert proofs_asked(world) == 0

    assert await later(node, 1) == ["rollback"]
    [line] = [line for line in node.lines() if line["status"] == "refused-regression"]
    assert ("tree_size" in line, line["offered"]["tree_size"]) == (False, 3)
    world.registry.show("main")
    assert await later(node) == []
    assert verdict(node.lines(), *world.registry.history().stamps.values()) == "witnessed"


async def test_a_withheld_proof_becomes_suspect_across_restarts(world, node):
    world.registry.faults[CONSISTENCY] = lambda *_: error(404, "no")
    for expected in ("proof-unavailable", "proof-unavailable", "proof-withheld"):
        world.registry.grow()
        await node.start()
        assert await later(node, HOUR / 2) == [expected]
    world.registry.faults.clear()
    assert await later(node) == []


async def test_an_unproved_head_is_not_forgotten_when_the_registry_goes_back(world, node):
    world.registry.fork("other", 2)
    world.registry.grow(7, branch="other")
    world.registry.show("other")
    assert await later(node) == ["proof-unavailable"]
    world.registry.show("main")
    assert await later(node) == ["proof-unavailable"]
    assert await later(node, HOUR) == ["proof-withheld"]
    for branch in ("other", "main", "other"):
        world.registry.show(branch)
        assert await later(node) == ["proof-withheld"]
    assert [line["status"] for line in node.lines()].count("refused-consistency-withheld") == 1


@pytest.mark.parametrize(
    ("route", "change", "kind"),
    [
        (CONSISTENCY, lambda body: body["proof"].__setitem__(1, "0" * 64), "proof-invalid"),
        (CONSISTENCY, lambda body: body["proof"].__setitem__(0, "zz"), "proof-invalid"),
        (CONSISTENCY, lambda body: body.update({"proof": [], "from": {"root": "0" * 64}}), "proof-invalid"),
        (CHECKPOINT, lambda body: body["registry_public_key"].update(x="\x1b[2J"), "key-changed"),
    ],
)
async def test_what_a_proxy_spoils_is_suspect_and_leaves_the_head_witnessed(world, node, route, change, kind):
    world.registry.faults[route] = altered(change)
    head = world.registry.grow(2)
    assert await later(node) == await later(node) == [kind]
    world.registry.faults.clear()
    assert await later(node) == []
    assert [line["kind"] for line in node.lines() if line["status"] != "countersigned"] == [kind]
    assert verdict(checked_chain(node.day_file().parent), head) == "witnessed"


@pytest.mark.parametrize(
    "change",
    [lambda row: row.update(root="0" * 64), lambda row: row.pop("sig"), lambda row: row.update(sig=7)],
)
async def test_a_corrupted_row_alone_is_refused(world, node, change):
    events, ledger = world.registry.grow(), world.registry.grow(1, LEDGER)
    world.registry.faults[CHECKPOINT] = altered(lambda body: change(body["checkpoints"][0]))
    assert await later(node) == ["bad-signature"]
    assert (verdict(node.lines(), events), verdict(node.lines(), ledger)) == ("unwitnessed", "witnessed")
    [line] = [line for line in node.lines() if line["status"] == "registry_signature_invalid"]
    assert line["offered"]["tree_size"] == 6

    world.registry.faults.clear()
    assert await later(node) == []
    assert verdict(node.lines(), events) == "witnessed"


@pytest.mark.parametrize(
    "fields",
    [
        *({"tree_size": size} for size in ("5", -1, True, 5.0, 2**53 + 2, None, [5])),
        {"root": "AB" * 32},
        {"log": "identity:events"},
        {"log": "\ud800"},
        {"tree_size": 0},
        {"created_at": "1"},
    ],
)
async def test_a_malformed_head_is_refused_although_it_is_signed(world, node, fields):
    row = head_row(world.registry.history().head) | fields
    shown = {name: json.dumps(value).strip('"').removesuffix(".0") for name, value in row.items()}
    payload = "1f916.checkpoint.v1:{log}:{tree_size}:{root}:{created_at}".format(**shown)
    row["sig"] = b64url(world.registry.key.sign(payload.encode()))
    world.registry.faults[CHECKPOINT] = altered(lambda body: body["checkpoints"].__setitem__(0, row))
    assert (await later(node))[0] == "bad-head"
    assert [line["status"] for line in checked_chain(node.day_file().parent)[4:]] == ["refused-bad-head"]

    world.registry.faults.clear()
    head = world.registry.grow()
    assert await later(node) == []
    assert verdict(node.lines(), head) == "witnessed"


async def test_a_head_from_the_future_is_signed_with_a_warning(world, node, capsys):
    world.clock.jump(10 * 365 * 86400)
    head = world.registry.grow()
    world.clock.jump(-10 * 365 * 86400)
    assert await later(node) == []
    assert verdict(node.lines(), head) == "witnessed"
    assert "dated in the future" in capsys.readouterr().err


async def test_a_vanished_log_becomes_suspect(world, node):
    world.registry.faults[CHECKPOINT] = altered(lambda body: body["checkpoints"].pop())
    assert await later(node) == ["unreachable"]
    assert await later(node, HOUR) == ["log-vanished"]
    assert [line["log"] for line in node.lines() if line["status"] == "refused-log-vanished"] == [LEDGER]
    world.registry.faults.clear()
    assert await later(node) == []


async def test_nothing_under_a_changed_key_is_signed(world, node):
    world.registry.key = PrivateKey()
    head = world.registry.grow()
    assert await later(node) == ["key-changed"]
    assert verdict(node.lines(), head) == "unwitnessed"


async def test_todays_file_covers_every_head_after_the_first_poll(world, node):
    to_midnight = 86400 - world.clock.now() / 1000 % 86400
    await later(node, to_midnight - 5)
    await later(node, 10)
    assert [(line["log"], line["consistency"]) for line in node.lines()] == [
        (EVENTS, "verified from 3"),
        (LEDGER, "verified from 1"),
    ]
    assert checked_chain(node.day_file().parent)[-2:] == node.lines()


async def test_a_clock_set_back_does_not_turn_the_lines_back(world, node):
    node.clock = VirtualClock(world.clock.now() - 3 * 86_400_000)
    await node.start()
    head = world.registry.grow()
    await node.run()
    assert verdict(checked_chain(node.day_file().parent), head) == "witnessed"


async def test_a_registry_may_have_only_so_many_logs(world, node):
    rows = [head_row(world.registry.sign(f"log-{n}", 0, EMPTY_ROOT)) for n in range(MAX_LOGS + 1)]
    world.registry.faults[CHECKPOINT] = altered(lambda body: body.update(checkpoints=rows))
    await node.run(Stage.POLL)
    assert "the limit is 1,000" in (await node.status())["incidents"][0]["detail"]
    del rows[MAX_LOGS - 1 :]
    await node.run(Stage.POLL)
    status = await node.status()
    assert (status["log_count"], status["incidents"][0]["kind"]) == (MAX_LOGS, "bad-head")


async def test_a_clock_that_leaps_far_ahead_writes_no_line(world, node):
    before, node.clock = node.lines(), VirtualClock(world.clock.now() + 365 * 86_400_000)
    await node.start()
    await node.run()
    assert "our clock" in (await node.status())["incidents"][0]["detail"]
    assert checked_chain(node.day_file().parent) == before


async def test_after_a_clock_is_set_back_the_misdated_lines_are_reported_and_patience_runs(world, node):
    world.registry.faults[CONSISTENCY] = lambda *_: error(404, "no")
    world.registry.grow()
    world.registry.faults[CHECKPOINT] = altered(lambda body: body.pop("now"))  # no second opinion
    world.clock.jump(3 * 86400)
    await node.run()
    world.clock.jump(-3 * 86400)
    assert sorted(await later(node)) == ["proof-unavailable", "publish-failed"]
    assert await later(node, HOUR) == ["proof-withheld", "publish-failed"]
    assert await later(node, 3 * 86400) == ["proof-withheld"]


async def test_the_incidents_of_a_registry_that_is_no_longer_watched_end(world, node):
    del world.hosts[world.registry.origin]
    assert await later(node) == ["unreachable"]
    node.config = replace(node.config, registry=())
    await node.start()
    assert await later(node) == []


async def test_a_fault_that_comes_and_goes_is_one_incident(world):
    node, events = await world.node("alice", more='[[alert]]\nwebhook = "https://hook.example"'), []

    async def hook(request):
        events.append(json.loads(request.body)["event"])
        return Response(200)

    world.hosts["https://hook.example"] = hook
    world.registry.grow(3)
    await node.run()
    for _ in range(10):
        world.registry.faults[CHECKPOINT] = altered(lambda body: body["checkpoints"][0].pop("sig"))
        assert await later(node, 30) == ["bad-signature"]
        world.registry.faults.clear()
        assert await later(node, 30) == []
    assert events == ["opened", "recovered", "opened"]
    await later(node, 600)
    assert events[3:] == ["recovered"]
    assert [line["status"] for line in node.lines()] == ["countersigned", "registry_signature_invalid"]


async def test_rows_that_cannot_be_had_are_asked_for_less_often(world):
    node = await world.node("alice")
    world.registry.faults["/api/events"] = lambda *_: error(404, "no such route")
    world.registry.grow(3)
    for _ in range(40):
        await later(node, 30)
    assert 5 <= world.registry.calls.count(("alice", "/api/events")) <= 10
