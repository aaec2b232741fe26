import asyncio
from types import SimpleNamespace

from witness.node.node import Node
from witness.node.schedule import Schedule
from witness.runtime.jobs import Job, Stage
from witness.system.clock import Clock


async def test_a_slow_job_never_overlaps_itself_and_says_that_it_is_late(world, capsys):
    ctx = (await world.node("alice")).ctx
    ctx.clock = Clock()
    seen, release, ran_again = SimpleNamespace(slow=0, quick=0), asyncio.Event(), asyncio.Event()

    async def slow():
        seen.slow += 1
        await release.wait()
        if seen.slow == 2:
            ran_again.set()

    async def quick():
        seen.quick += 1
        if seen.quick == 10:
            seen.while_slow = seen.slow
            release.set()

    node = Node(ctx)
    node.jobs = [Job("slow", Stage.POLL, 0.01, slow), Job("quick", Stage.POLL, 0.01, quick)]
    running = asyncio.create_task(Schedule(node).run())
    await ran_again.wait()
    running.cancel()
    await asyncio.wait([running])
    assert seen.while_slow == 1
    assert "longer than its interval" in capsys.readouterr().err
