"""From a finding to a channel, through the real node."""

import json

import pytest
from msgspec.structs import replace

from tests.ops.support import HOOK, clone, git, remote_in
from witness.compare import resolutions
from witness.core.errors import LocalError
from witness.runtime.jobs import Stage
from witness.sim.registry import CHECKPOINT
from witness.system.clock import read_iso
from witness.system.http import Response


async def after(world, node, seconds):
    world.clock.advance(seconds)
    await node.run()


def fork(registry):
    registry.fork("other", at=2)
    registry.grow(2, branch="other")
    registry.show("other")


async def test_a_brief_outage_pages_nobody_and_a_long_one_pages_once(world, hook):
    node = await world.node("alice", more=HOOK)
    for minutes, events in ((9, []), (30, [("opened", "unreachable"), ("recovered", "unreachable")])):
        world.registry.faults[CHECKPOINT] = lambda call, honest: Response(502)
        for _ in range(minutes):
            await after(world, node, 60)
        assert await node.kinds() == ["unreachable"]
        world.registry.faults.clear()
        await after(world, node, 600)
        assert hook.events == events


async def test_min_level_keeps_outages_from_a_pager(world, hook):
    node = await world.node("alice", more=HOOK + 'min_level = "diverged"')
    await node.run()
    node.network.cut.add(world.registry.origin)
    for _ in range(2):
        await after(world, node, 3600)
    node.network.cut.clear()
    fork(world.registry)
    await after(world, node, 3600)
    assert hook.events == [("opened", "split-view"), ("explained", "split-view")]


async def test_a_watch_only_node_raises_the_alarm_and_countersigns_nothing(world, hook):
    node = await world.node("alice", node="watch_only = true", more=HOOK)
    await node.run()
    fork(world.registry)
    await after(world, node, 30)
    assert hook.events == [("opened", "split-view"), ("explained", "split-view")]
    assert hook.bodies[0]["evidence"] == await node.evidence() != []
    published = [path.read_text() for path in node.config.node.public_dir.rglob("*.json*")]
    assert published
    assert not any("witness_sig" in text for text in published)


async def test_skipped_slots_send_no_pings_and_leave_a_gap_in_the_day_file(world, hook):
    node = await world.node("alice", more='[[alert]]\nping = "https://hook.example/ping"')
    await node.run()
    world.clock.advance(5 * 3600)
    await node.start()
    await node.run(Stage.DELIVER)
    assert len(hook.requests) == 1
    await node.run()
    assert len(hook.requests) == 2
    first, second = (read_iso(line["at"], "at") for line in node.lines())
    assert second - first >= 5 * 3600_000


async def test_a_node_whose_work_fails_stops_pinging(world, hook):
    node = await world.node("alice", more='[[alert]]\nping = "https://hook.example/ping"')

    async def broken():
        raise LocalError("the disk is full")

    node.ctx.workers.start("poll of something", broken)
    with pytest.raises(LocalError):
        await node.run()
    assert hook.requests == []


async def test_a_push_refused_for_twelve_hours_is_one_incident_and_loses_nothing(world, hook):
    remote = remote_in(world.folder, {"README.md": "a witness\n"})
    clone(remote, world.folder / "alice")
    node = await world.node("alice", more=HOOK + '[[publish]]\ngit = "origin"')
    remote.rename(world.folder / "away")
    for _ in range(4):
        world.registry.grow()
        await after(world, node, 3 * 3600)
        assert await node.kinds() == ["publish-failed"]
    (world.folder / "away").rename(remote)
    (world.folder / "first" / "README.md").write_text("edited meanwhile\n")
    git(world.folder / "first", "commit", "-am", "Edit")
    git(world.folder / "first", "push", remote, "main")
    await after(world, node, 300)
    assert hook.events == [("opened", "publish-failed"), ("recovered", "publish-failed")]
    published = git(remote, "show", "main:public/registry.example/latest.jsonl")
    assert [json.loads(line) for line in published.splitlines()] == node.lines()


async def test_a_daemon_publishes_at_most_once_in_min_interval(world, hook):
    node = await world.node("alice", more='[[publish]]\ncommand = ["sh", "-c", "echo >> runs"]')
    node.ctx.daemon = True
    for seconds, runs in ((0, 1), (29, 1), (1, 2)):
        world.registry.grow()
        world.clock.advance(seconds)
        await node.run(Stage.POLL, Stage.PUBLISH)
        assert len((world.folder / "alice" / "runs").read_text()) == runs


async def test_what_leaves_the_configuration_leaves_nothing_open(world, hook):
    node = await world.node("alice", more=HOOK + '[[publish]]\ncommand = "false"')
    await node.run()
    fork(world.registry)
    hook.status = 503
    await after(world, node, 30)
    assert (await node.status())["alerts_owed"] == {"webhook-1": 3}
    before, node.config = node.config, replace(node.config, alert=(), publish=())
    await node.start()
    await node.run()
    assert (await node.kinds(), (await node.status())["alerts_owed"]) == (["split-view"], {})
    hook.status, node.config = 200, replace(before, publish=())
    await node.start()
    await node.run()
    assert hook.events == [("opened", "split-view")]


async def test_a_registry_that_keeps_the_other_branch_is_never_signed_again(world, hook):
    node, registry = await world.node("alice", more=HOOK), world.registry
    await node.run()
    ours = await node.last()
    fork(registry)
    await after(world, node, 30)
    await node.ctx.store.write(lambda tx: resolutions.resolve(node.ctx, tx, hook.bodies[0]["id"], ""))
    await after(world, node, 30)
    assert await node.kinds() == ["proof-invalid"]
    registry.grow(3, branch="other")
    for _ in range(2):
        await after(world, node, 30)
    assert await node.kinds() == ["split-view"]
    assert [event for event, kind in hook.events if kind == "split-view"] == [
        "opened",
        "explained",
        "resolved",
        "opened",
        "explained",
    ]
    assert await node.last() == ours
