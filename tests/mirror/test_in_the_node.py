"""What a node does with its mirror."""

import asyncio
import shutil

import pytest

from tests.support.mirror import ROWS, refuse_proofs, spoil
from witness.compare import resolutions
from witness.evidence.file import open_evidence
from witness.evidence.pins import Pins
from witness.intake import mirroring
from witness.runtime.jobs import Stage
from witness.sim.registry import CONSISTENCY, EVENTS, LEDGER, MAIN, error

WRONG = "f" * 64


@pytest.fixture
def registry(world):
    world.registry.grow(5)
    return world.registry


@pytest.fixture
async def alice(world, registry):
    node = await world.node("alice")
    await node.run()
    return node


async def closed(node):
    return await node.ctx.store.read(lambda tx: [incident.kind for incident in tx.incidents.closed(99)])


async def mirror_status(node, log=EVENTS):
    return next(row["mirror"] for row in (await node.status())["logs"] if row["log"] == log)


async def resolve(node):
    (incident,) = (await node.status())["incidents"]
    await node.ctx.store.write(lambda tx: resolutions.resolve(node.ctx, tx, incident["id"], "known"))


def serve_old(registry, size):
    """As a cache does: an earlier head of the same history."""
    registry.fork("cache", at=size)
    registry.show("cache")


async def test_growth_is_countersigned_without_an_incident_while_the_proof_route_is_down(alice, registry):
    refuse_proofs(registry)
    for size in (5, 8, 11):
        head = registry.grow(3)
        await alice.run()
        assert (await alice.last(), alice.lines()[-1]["consistency"]) == (head, f"verified from {size}")
    assert await alice.kinds() == await closed(alice) == []


async def test_growth_is_countersigned_while_the_proof_route_hangs(alice, registry, monkeypatch):
    monkeypatch.setattr(mirroring, "_PROOF_HEAD_START", 0.01)
    monkeypatch.setattr(mirroring, "_QUICK_READING", 60)
    registry.faults[CONSISTENCY] = lambda *_: asyncio.Event().wait()
    head = registry.grow(3)
    await asyncio.wait_for(alice.run(), 30)
    assert await alice.last() == head


async def test_a_reading_too_long_to_wait_for_still_ends_in_a_countersignature(alice, registry, monkeypatch):
    monkeypatch.setattr(mirroring, "_QUICK_READING", 0)
    refuse_proofs(registry)
    head = registry.grow(1600)
    await alice.run(Stage.POLL)
    assert await alice.kinds() == ["proof-unavailable"]
    await alice.run(Stage.MIRROR)
    assert (await alice.last(), await alice.kinds()) == (head, [])


async def test_rows_that_hang_delay_no_countersignature(alice, registry):
    asked = asyncio.Event()
    registry.faults[ROWS] = lambda *_: asked.set() or asyncio.Event().wait()
    alice.ctx.daemon = True
    (poll,) = (job for job in alice.node.jobs if job.stage is Stage.POLL)
    async with asyncio.timeout(30):
        for _ in range(3):
            head = registry.grow(3)
            await poll.work()
            await asked.wait()
            while await alice.last() != head:
                await asyncio.sleep(0)
    await alice.ctx.workers.stop()


async def test_a_stale_head_is_placed_on_our_history_without_a_request(alice, registry):
    old = registry.stamp()
    registry.grow(4)
    await alice.run()
    serve_old(registry, 5)
    registry.calls.clear()
    await alice.run()
    assert await alice.kinds() == ["stale"]
    assert await alice.ctx.store.read(lambda tx: tx.heads.standing(old).ours)
    assert {route for _, route in registry.calls} == {"/api/checkpoint"}


@pytest.mark.parametrize(("shared", "kind"), [(3, "stale"), (2, "split-view")])
async def test_a_smaller_head_that_we_never_saw_is_stale_or_forked_at_the_first_poll(
    alice, registry, shared, kind
):
    registry.fork("other", at=shared)
    registry.grow(3 - shared, branch="other")
    registry.show("other")
    registry.calls.clear()
    await alice.run(Stage.POLL)
    assert (await alice.kinds(), (await alice.status())["open_questions"]) == ([kind], 0)
    assert len(registry.calls) == 1


async def test_a_rewritten_log_is_proved_although_the_mirror_was_deleted(alice, registry):
    shutil.rmtree(alice.config.node.state_dir / "mirror")
    refuse_proofs(registry)
    registry.fork("other", at=2)
    registry.grow(7, branch="other")
    registry.show("other")
    await alice.run()
    assert await alice.kinds() == ["split-view"]


async def test_a_registry_that_hides_its_rows_too_becomes_suspect(world, alice, registry):
    refuse_proofs(registry)
    registry.faults[ROWS] = lambda *_: error(404, "gone")
    registry.grow(3)
    await alice.run()
    assert await alice.kinds() == ["proof-unavailable"]
    world.clock.advance(3601)
    await alice.run()
    assert (await alice.kinds(), await alice.evidence()) == (["proof-withheld"], [])


async def test_a_broken_chain_halts_until_it_is_resolved_and_so_does_the_next(alice, registry):
    for row_id in (6, 10):
        registry.append(prev_hash=WRONG)
        registry.grow(1)
        await alice.run()
        await alice.start()
        signed, later = await alice.last(), registry.grow(2)
        await alice.run()
        (incident,) = (await alice.status())["incidents"]
        assert incident["kind"] == "chain-broken"
        assert f"row {row_id} (leaf {row_id - 1})" in incident["detail"]
        assert await alice.last() == signed
        assert (alice.lines()[-1]["tree_size"], alice.lines()[-1]["level"]) == (later.size, "diverged")
        await resolve(alice)
        await alice.run()
        assert (await alice.last(), await alice.kinds()) == (later, [])


async def test_a_broken_chain_reaches_a_peer_that_has_no_mirror(world, registry):
    registry.grow(2, LEDGER)
    registry.append(LEDGER, prev_hash=WRONG, description="half a pair: \ud83d")
    registry.stamp(LEDGER)
    alice, bob = (
        await world.node("alice", ["bob"]),
        await world.node("bob", ["alice"], registry="mirror = false"),
    )
    for node in (alice, bob):
        await node.run()
    assert await bob.kinds() == ["chain-broken"]
    assert open_evidence((await bob.evidence())[0], Pins([registry.pin])).row_id == 3


async def test_a_spoiled_row_is_suspect_while_it_lasts_and_stops_no_signature(alice, registry):
    spoil(registry, 7, lambda row: [row | {"prev_hash": WRONG}])
    head = registry.grow(3)
    await alice.run()
    assert (await alice.last(), await alice.kinds()) == (head, ["leaves-mismatch"])
    assert (await mirror_status(alice))["lost"] is None  # the tree is right, so it still gives proofs
    registry.faults.clear()
    await alice.run()
    assert await alice.kinds() == []
    assert {line["status"] for line in alice.lines() if "tree_size" in line} == {"countersigned"}


async def test_a_stale_head_does_not_clear_a_mismatch_in_later_rows(alice, registry):
    spoil(registry, 7, lambda row: [row | {"detail": "changed"}])
    registry.grow(3)
    await alice.run()
    serve_old(registry, 5)
    await alice.run()
    registry.show(MAIN)
    await alice.run()
    assert (await alice.kinds(), await closed(alice)) == (["leaves-mismatch"], ["stale"])


async def test_a_log_whose_rows_are_withheld_is_witnessed_and_status_says_what_is_lost(alice, registry):
    assert await mirror_status(alice) == {"size": 5, "trouble": None, "lost": None}
    registry.faults[ROWS] = lambda *_: error(404, "gone")
    head, unknown = registry.grow(3), registry.grow(2, "votes")
    await alice.run()
    assert (await alice.last(), await alice.last("votes"), await alice.kinds()) == (head, unknown, [])
    for log, why in ((EVENTS, "HTTP 404"), ("votes", "no known format")):
        mirror = await mirror_status(alice, log)
        assert why in mirror["trouble"]
        assert "forks at different sizes" in mirror["lost"]
    registry.faults.clear()
    await alice.run()
    assert await mirror_status(alice) == {"size": 8, "trouble": None, "lost": None}
