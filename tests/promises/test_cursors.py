"""What was skipped under other pins is read again."""

import pytest

from tests.keys.test_follow import follow
from tests.promises.support import hours_pass
from tests.sim.directory import SimKeyHistory
from tests.sim.nodes import key_of
from tests.support.feeds import FileHost, feed_line
from tests.support.gossip import rounds
from witness.compare import questions
from witness.runtime.jobs import Stage
from witness.system.http import Response


@pytest.mark.parametrize("when", ["between calls", "during a call"])
async def test_evidence_is_read_again_when_its_log_is_pinned(world, log, when):
    listed = ""

    async def log_list(request):
        return Response(200, f"logs/v0\n{listed}".encode())

    world.hosts["https://lists.example"] = log_list
    alice = await world.node("alice", ["bob"], more='[[log_list]]\nurl = "https://lists.example/"')
    bob = await world.node("bob", ["alice"], more=f'[[log]]\nvkey = "{log.vkey}"')
    log.fork("other")
    log.grow(3)
    log.grow(3, "other")
    await questions.hear(bob.ctx, [log.head(), log.head(branch="other")], "stranger")
    await rounds(world, 2)
    assert (await alice.kinds(), await bob.kinds()) == ([], ["split-view"])

    listed, answer = f"vkey {log.vkey}\nqpd 100\ncontact me\n", world.hosts[bob.url]
    world.clock.advance(3600)
    [refresh] = [job.work for job in alice.node.jobs if job.name == "lists"]

    async def refresh_and_answer(request):
        await refresh()
        return await answer(request)

    if when == "during a call":
        world.hosts[bob.url] = refresh_and_answer
    else:
        await refresh()
    await alice.run(Stage.GOSSIP)
    await rounds(world, 3)
    assert log.origin in alice.ctx.pins.logs
    assert await alice.kinds() == ["split-view"]


async def test_a_feed_is_read_again_after_a_followed_rotation(world):
    host, registry = FileHost(), world.registry
    world.hosts["https://feed.example"] = host.handle
    history = SimKeyHistory(registry)
    node = await world.node("alice", more='[[feed]]\nurl = "https://feed.example/c.jsonl"')
    host.files["/c.jsonl"] = feed_line(registry.grow(3), key_of("bob"), world.clock.now())
    registry.fork("other")
    await node.run()
    history.rotate()
    registry.grow(2)
    host.files["/c.jsonl"] += feed_line(registry.grow(2, branch="other"), key_of("bob"), world.clock.now())
    await node.run()  # before the operator has confirmed the new key
    await follow(node)
    await hours_pass(world, node)
    assert await node.kinds() == ["split-view"]
