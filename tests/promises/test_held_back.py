"""Signatures that wait for the publishers leave only once those have taken them."""

import asyncio

from tests.node.test_key_changes import NO_MIRROR
from tests.promises.support import command_context
from tests.support.restores import backup_of, remind, restart_with
from witness.intake.registry_poll import watches
from witness.node import node as nodes
from witness.publish.dayfiles import _RUNNER_DAYS
from witness.publish.publishing import Publishing
from witness.runtime.jobs import Stage
from witness.store.sqlite import SqliteConnection

REFUSING = '[[publish]]\ncommand = ["test", "!", "-e", "refused"]'


async def test_a_later_publisher_gets_no_line_that_the_first_has_not_taken(world):
    home = world.folder / "alice"
    first = "cp -rT {public_dir} first; touch copied; until [ -e go ]; do sleep 0.02; done"
    more = f"""
        [[publish]]
        command = ["sh", "-c", "{first}"]
        [[publish]]
        command = ["cp", "-rT", "{{public_dir}}", "second"]
    """
    node = await world.node("alice", node="publish_first = true", registry=NO_MIRROR, more=more)
    world.registry.grow(3)
    await node.run(Stage.POLL)
    await node.ctx.part(Publishing).run()
    while not (home / "copied").exists():
        await asyncio.sleep(0.01)

    newer = world.registry.grow(2)  # a daemon polls and writes its files while the first is slow
    await node.ctx.part(watches)[world.registry.origin].poll()
    while await node.last() != newer:
        await asyncio.sleep(0)
    writing = asyncio.create_task(node.ctx.part(Publishing).write_files())
    for _ in range(100):  # a simulated node has no threads, so this is all that the write can use
        await asyncio.sleep(0)
    (home / "go").touch()
    await node.ctx.workers.idle()
    await writing
    first, second = [(home / to / "registry.example/latest.jsonl").read_text() for to in ("first", "second")]
    assert first.count("\n") >= second.count("\n")


async def test_a_backup_taken_between_signing_and_publishing_goes_on_from_the_newer_files(world):
    node = await world.node("alice", node="publish_first = true", registry=NO_MIRROR, more=REFUSING)
    world.registry.grow(3)
    await node.run()
    world.registry.grow(2)
    await node.run(Stage.POLL)
    backup = backup_of(node)
    await node.run()
    newest = world.registry.grow(2)
    await node.run()
    await restart_with(node, backup)
    await node.run()
    assert (await node.last(), await node.kinds()) == (newest, [])


async def test_a_command_can_open_the_node_while_a_publisher_hangs(world):
    home = world.folder / "alice"
    more = '[[publish]]\ncommand = ["sh", "-c", "touch begun; until [ -e go ]; do sleep 0.02; done"]'
    node = await world.node("alice", node="publish_first = true", registry=NO_MIRROR, more=more)
    await node.ctx.part(Publishing).run()
    while not (home / "begun").exists():
        await asyncio.sleep(0.01)
    try:
        async with asyncio.timeout(60):
            await nodes.start(command_context(node))  # as `witness incidents resolve` does first
    finally:
        (home / "go").touch()
        await node.ctx.workers.idle()


async def test_a_peer_that_recalls_a_line_older_than_a_runner_reads_does_not_stop_it(world):
    node = await world.node("alice", node="publish_first = true", registry=NO_MIRROR, more=REFUSING)
    world.registry.grow(3)
    await node.run()
    old = node.day_file().read_text().splitlines()
    for _ in range(_RUNNER_DAYS + 1):
        world.clock.advance(86400)
        world.registry.grow(1)
        await node.run()
    await restart_with(node, SqliteConnection(None))
    newest = world.registry.grow(2)
    await node.run(Stage.POLL)
    await remind(node, old)
    await node.run()
    assert newest.root.hex() in [line["root"] for line in node.lines()]
    assert await node.kinds() == []
