"""What was skipped under other pins is read again."""

import pytest

from tests.support.gossip import rounds
from witness.node import questions
from witness.node.lanes import Stage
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
