import asyncio

import pytest

from tests.trail.parties import edit_payloads
from witness.trail import AsyncTrail, Broken, Entry, ToolCall, ToolResult
from witness.trail.folder import Folder


async def test_tasks_record_anchor_and_rerun(path, notary):
    trail = await AsyncTrail.create(path, witnesses=[notary.witness])

    async def step(actor):
        call = await trail.record(ToolCall("t"), actor=actor)
        await trail.record_many([Entry(ToolResult(actor), actor, [call])])

    async with trail.anchoring(every=30):
        await asyncio.gather(*(step(f"task-{number}") for number in range(20)))
    assert (await trail.verify(key=trail.vkey, witnesses=[notary.witness])).confirmed
    assert [event.seq async for event in trail.events()] == list(range(40))
    assert (await trail.rerun()).tool(ToolCall("t"), actor="task-7").output == "task-7"
    assert await trail.redact([0]) == 1
    assert (await trail.close()).size == 42


async def test_the_loop_runs_while_a_record_waits_and_a_cancelled_one_is_whole(path):
    trail, result = await AsyncTrail.create(path), ["as returned"]
    with Folder(path).journal.turn():  # another writer
        task = asyncio.create_task(trail.record(ToolResult(result), actor="a"))
        await asyncio.sleep(0)
        result.append("changed since")
        task.cancel()
        await asyncio.sleep(0)
        assert not task.done()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert [event.get("output") async for event in trail.events()] == [["as returned"]]


async def test_events_come_as_far_as_the_fault(trail, path):
    edit_payloads(path, 3)
    seen = []
    with pytest.raises(Broken):
        async for event in (await AsyncTrail.open(path)).events():
            seen.append(event.seq)
    assert seen == [0, 1, 2]
