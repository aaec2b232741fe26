"""Polling tiled logs, and gossip about C2SP logs."""

import pytest
from msgspec.structs import replace

from tests.sim.tlog import SimLog
from witness.c2sp.checkpoint import origin_hash
from witness.c2sp.note import SignedNote
from witness.evidence.offline import check
from witness.system.http import Response


def polled(log, viewer="alice"):
    return f'[[log]]\nvkey = "{log.vkey}"\nurl = "https://log.example/for/{viewer}"\n'


async def size_at(node):
    return (await node.status())["logs"][0]["tree_size"]


async def test_polled_head_is_cosigned_and_an_unchanged_one_needs_no_tile(serve, log):
    node = await serve(polled(log))
    for entries in (0, 5, 300):
        log.grow(entries)
        await node.run()
    log.calls.clear()
    await node.run()
    assert log.calls == [("alice", "/checkpoint")]
    note = SignedNote.parse((await node.get(f"/{origin_hash(log.origin)}/checkpoint")).body.decode())
    assert note.checkpoint == log.checkpoint()
    assert len(note.verify([log.pin.key, node.ctx.identity.cosigners(0)[0].key])) == 2
    assert (await node.kinds(), list(node.config.node.public_dir.glob("[!.]*/*"))) == ([], [])


@pytest.mark.parametrize("other_size", [6, 8, 20])
async def test_tiles_prove_a_fork_to_a_shorter_equal_or_longer_branch(serve, log, other_size):
    node = await serve(polled(log))
    for _ in range(2):
        log.grow(4)
        await node.run()
    log.fork("other", at=2)
    log.grow(other_size - 2, "other")
    log.show("other")
    await node.run()
    assert (await node.kinds(), await size_at(node)) == (["split-view"], 8)
    assert check((await node.evidence())[0], [log.pin.key]).log == log.origin


@pytest.mark.parametrize(
    ("route", "answer", "kind", "later"),
    [
        ("/checkpoint", lambda log: Response(500), "unreachable", "unreachable"),
        ("/checkpoint", lambda log: Response(200, b"<html>"), "unreachable", "unreachable"),
        (
            "/checkpoint",
            lambda log: Response(200, SimLog().note().encode()),
            "bad-signature",
            "bad-signature",
        ),
        ("/checkpoint", lambda log: Response(200, SimLog("x").note().encode()), "bad-head", "bad-head"),
        ("/checkpoint", lambda log: Response(200, log.note(3).encode()), "stale", "rollback"),
        ("/tile", lambda log: Response(404), "proof-unavailable", "proof-withheld"),
        ("/tile", lambda log: Response(200, bytes(9 * 32)), "proof-invalid", "proof-invalid"),
    ],
)
async def test_fault_is_a_finding_that_ends_by_itself(world, serve, log, route, answer, kind, later):
    node = await serve(polled(log))
    log.grow(5)
    await node.run()
    log.grow(4)
    log.fault = lambda asked, honest: answer(log) if asked.startswith(route) else honest
    for expected in (kind, later):
        await node.run()
        assert (await node.kinds(), await size_at(node)) == ([expected], 5)
        world.clock.advance(3600)
    log.fault = None
    await node.run()
    assert (await node.kinds(), await size_at(node)) == ([], 9)


async def test_busy_log_whose_tiles_trail_its_pushes_is_no_rollback(world, serve, log):
    node = await serve(polled(log))
    size = log.grow(2)
    await node.run()
    log.fault = lambda route, honest: (
        Response(200, log.note(size - 1).encode()) if route == "/checkpoint" else honest
    )
    for _ in range(8):
        old, size = size, log.grow(3)
        assert (await node.push(log.request(old))).status == 200
        world.clock.advance(900)
        await node.run()
        assert await node.kinds() == []


async def test_findings_end_with_the_logs_entry(serve, log):
    node = await serve(polled(log))
    log.fault = lambda route, honest: Response(500)
    await node.run()
    assert await node.kinds() == ["unreachable"]
    node.config = replace(node.config, log=())
    await node.start()
    await node.run()
    assert await node.kinds() == []


async def test_gossip_proves_a_fork_at_different_sizes_from_tiles(world, serve, log):
    alice, bob = await serve(polled(log), peers=["bob"]), await serve(polled(log, "bob"), "bob", ["alice"])
    log.grow(3)
    log.fork("other")
    log.show("other", "bob")
    log.grow(1)
    log.grow(300, "other")
    for node in (alice, bob, alice, bob, alice):
        world.clock.advance(30)
        await node.run()
    assert await alice.kinds() == await bob.kinds() == ["split-view"]


async def test_gossip_compares_logs_that_only_push(serve, log):
    entry = f'[[log]]\nvkey = "{log.vkey}"'
    alice, bob = await serve(entry, peers=["bob"]), await serve(entry, "bob", ["alice"])

    async def agreement():
        for node in (alice, bob):
            await node.run()
        return (await alice.status())["peers"][0]["agreement"]

    log.grow(3)
    log.fork("other")
    for node in (alice, bob):
        await node.push(log.request(0))
    assert await agreement() == "agrees"

    log.grow(2, "other")
    await bob.push(log.request(3, branch="other"))
    assert (await agreement(), await alice.kinds()) == ("not compared", [])

    log.grow(2)
    assert (await alice.push(log.request(3))).status == 422
    await agreement()
    assert await alice.kinds() == await bob.kinds() == ["split-view"]
