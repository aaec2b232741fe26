"""A signed head that a poll showed is compared, whatever becomes of the request for a proof."""

import asyncio

from tests.c2sp.test_one_log import NOTED
from witness.node.lanes import Stage
from witness.node.registry.watch import watches
from witness.sim.registry import CONSISTENCY, error


def hang_proofs(registry):
    asked, release = asyncio.Event(), asyncio.Event()

    async def hang(call, response):
        asked.set()
        await release.wait()
        return response

    registry.faults[CONSISTENCY] = hang
    return asked, release


async def test_a_head_shown_while_a_proof_hangs_is_still_compared(world, node):
    registry, watch = world.registry, node.ctx.part(watches)[world.registry.origin]
    asked, release = hang_proofs(registry)
    registry.grow(2)
    registry.grow(2, branch="other")  # size 6, as our last head
    await watch.poll()
    await asked.wait()
    for branch in ("other", "main"):
        registry.show(branch)
        await watch.poll()
    release.set()
    await node.run()
    assert await node.kinds() == ["split-view"]


async def test_a_head_whose_proof_hangs_is_not_forgotten_at_a_reload(world, node):
    registry = world.registry
    asked, _ = hang_proofs(registry)
    registry.grow(4, branch="other")
    registry.show("other")
    await node.ctx.part(watches)[registry.origin].poll()
    await asked.wait()
    await node.ctx.lanes.stop()  # as SIGHUP and SIGTERM do

    del registry.faults[CONSISTENCY]
    registry.show("main")
    registry.grow(2)  # size 8, as the head that it showed
    await node.start()
    await node.run()
    assert await node.kinds() == ["split-view"]


async def test_a_polled_head_that_loses_every_race_to_pushes_is_still_a_question(world, serve, notes):
    node, registry = await serve(registry=NOTED), world.registry
    await node.run()
    registry.grow(3)
    assert (await node.push(notes.request(3))).status == 200
    shown = registry.grow(2, branch="other")
    registry.show("other")

    async def push_and_refuse(call, response):
        old = registry.history().leaves.size
        registry.append()
        assert (await node.push(notes.request(old))).status == 200
        return error(404, "no checkpoint at that size")

    registry.faults[CONSISTENCY] = push_and_refuse
    await node.run(Stage.POLL)
    assert await node.ctx.store.read(lambda tx: tx.questions.about(shown))
