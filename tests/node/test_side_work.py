"""Nothing that others can make long keeps a node from signing and publishing, or a round from ending."""

import asyncio

import pytest

from tests.sim.nodes import key_of
from tests.support.gossip import rounds, rows
from witness.node import round as one_round
from witness.node.schedule import Schedule
from witness.runtime.jobs import Workers
from witness.sim.registry import PAGE
from witness.system.clock import Clock
from witness.system.http import Response

SLOW = "https://slow.example"
SOURCES = {
    "feed": f'[[feed]]\nurl = "{SLOW}/feed"',
    "monitoring route": f'[[feed]]\nurl = "{SLOW}/checkpoint"',
    "peer": f'[[peer]]\nurl = "{SLOW}"\nkey = "{key_of("slow").public_key}"',
    "list": f'[[log_list]]\nurl = "{SLOW}/list"',
    "evidence": '[[feed]]\nurl = "https://quick.example/feed"',
    "rows": "",
}


@pytest.fixture(autouse=True)
def _short_head_starts(monkeypatch):
    monkeypatch.setattr(one_round, "HEAD_STARTS", dict.fromkeys(one_round.HEAD_STARTS, 0.05))


async def held_up_by(world, source, hang):
    async def quick(request):
        return await hang() if "evidence" in request.url else Response(200, b"")

    world.hosts |= {SLOW: hang, "https://quick.example": quick}
    if source == "rows":
        world.registry.faults["/api/events"] = hang
    return await world.node("alice", more=SOURCES[source])


@pytest.mark.parametrize("source", SOURCES)
async def test_once_publishes_while_side_work_hangs(world, source):
    head, asked, release = world.registry.grow(), asyncio.Event(), asyncio.Event()

    async def hang(*_):
        asked.set()
        await release.wait()
        return Response(404)

    alice = await held_up_by(world, source, hang)
    running = asyncio.create_task(alice.run())
    await asked.wait()
    async with asyncio.timeout(20):
        while not alice.day_file().exists():
            await asyncio.sleep(0.01)
    assert ([line["root"] for line in alice.lines()], running.done()) == ([head.root.hex()], False)
    release.set()
    await running


@pytest.mark.parametrize("source", SOURCES)
async def test_once_ends_when_the_budget_is_used(world, source):
    world.registry.grow()
    alice = await held_up_by(world, source, lambda *_: asyncio.Event().wait())
    alice.ctx.workers.budget = 0.3
    await asyncio.wait_for(alice.run(), 20)
    assert (len(alice.lines()), alice.ctx.workers.busy) == (1, set())


async def test_a_peer_that_fails_after_its_head_start_is_reported_in_that_round(world):
    async def fail_late(_):
        await asyncio.sleep(0.5)
        return Response(503)

    world.registry.grow()
    alice = await held_up_by(world, "peer", fail_late)
    await alice.run()
    assert (await alice.kinds(), (await rows(alice))[SLOW]["trouble"]) == (
        ["peer-silent"],
        "it answered HTTP 503",
    )


async def test_a_list_that_hangs_does_not_starve_the_next(world):
    asked = asyncio.Event()

    async def serve(request):
        await asyncio.Event().wait() if request.url.endswith("/list") else asked.set()
        return Response(200, b"logs/v0\n")

    world.hosts[SLOW] = serve
    alice = await world.node("alice", more=f'{SOURCES["list"]}\n[[log_list]]\nurl = "{SLOW}/other"')
    alice.ctx.workers.budget = 0.3
    await alice.run()
    assert asked.is_set()


async def test_a_mirror_says_how_far_it_has_come_and_goes_on_in_the_next_round(world):
    world.registry.grow(PAGE + 10)
    alice, asked = await world.node("alice"), []

    async def only_the_first_page(call, answer):
        asked.append(int(call.query["since"]))
        return await asyncio.Event().wait() if len(asked) == 2 else answer

    world.registry.faults["/api/events"], alice.ctx.workers.budget = only_the_first_page, 2
    await rounds(world)
    status = await alice.status()
    assert status["logs"][0]["mirror"]["trouble"] == "it is catching up: 500 of 510 rows read"
    assert "rows-unchecked" in [concern["kind"] for concern in status["health"]["concerns"]]
    await alice.start()
    await rounds(world)
    assert ((await alice.status())["logs"][0]["mirror"]["trouble"], asked.count(0)) == (None, 1)


async def test_the_daemon_ends_side_work_at_its_budget_and_starts_it_again(world):
    asked, again = [], asyncio.Event()

    async def hang(request):
        asked.append(request)
        if len(asked) == 2:
            again.set()
        await asyncio.Event().wait()

    world.hosts[SLOW] = hang
    alice = await world.node("alice", more=SOURCES["monitoring route"] + '\npoll = "50ms"')
    alice.ctx.clock, alice.ctx.workers.budget = Clock(), 0.2
    world.registry.grow()
    running = asyncio.create_task(Schedule(alice.node).run())
    await asyncio.wait_for(again.wait(), 20)
    running.cancel()
    await asyncio.wait([running])
    assert alice.ctx.workers.faults == {}


async def test_a_timeout_of_the_work_itself_is_a_fault():
    async def work():
        raise TimeoutError

    workers = Workers()
    workers.start("feed", work, side=True)
    await workers.idle()
    assert workers.failing == ["feed"]
