"""A signed head that a poll showed is compared, whatever becomes of the request for a proof."""

import pytest

from tests.c2sp.test_one_log import NOTED
from tests.node.test_key_changes import NO_MIRROR
from tests.promises.support import hang_proofs, hours_pass
from witness.intake.registry_poll import watches
from witness.runtime.jobs import Stage
from witness.sim.registry import CONSISTENCY, error
from witness.store import questions as stored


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
    await node.ctx.workers.stop()  # as SIGHUP and SIGTERM do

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


async def test_a_poll_of_many_logs_reads_each_question_only_a_few_times(world, monkeypatch):
    node, read, count = await world.node("alice", registry=NO_MIRROR), [], 200
    for _ in range(2):
        for number in range(count):
            world.registry.grow(1, f"log_{number}")
        read.clear()
        with monkeypatch.context() as patch:
            patch.setattr(stored, "_question", lambda row, make=stored._question: read.append(1) or make(row))
            await node.run(Stage.POLL)
    assert len(read) <= 10 * count


@pytest.mark.parametrize("proof", ["answers", "is cut short"])
async def test_going_back_for_good_from_a_shown_head_is_suspect(world, proof):
    node, registry = await world.node("alice", registry=NO_MIRROR), world.registry
    registry.grow(3)
    await node.run()
    larger = registry.grow(2)
    asked, release = hang_proofs(registry)
    await node.ctx.part(watches)[registry.origin].poll()
    await asked.wait()
    if proof == "answers":
        release.set()
        await node.ctx.workers.idle()
    await node.ctx.workers.stop()
    del registry.faults[CONSISTENCY]
    checkpoint = registry.routes["GET /api/checkpoint"]

    def older(call):
        stamps = registry.history().stamps
        del stamps[larger.size]
        answer, stamps[larger.size] = checkpoint(call), larger
        return answer

    registry.routes["GET /api/checkpoint"] = older
    await node.start()
    await hours_pass(world, node)
    assert await node.kinds() == (["rollback"] if proof == "answers" else ["frozen"])
