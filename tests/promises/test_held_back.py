"""Signatures that wait for the publishers leave only once those have taken them."""

import asyncio
import shutil

import pytest

from tests.node.test_key_changes import NO_MIRROR
from tests.node.test_recovery import backup_of, restart_with, roll_back_files, signed_past_a_fork_point
from tests.promises.support import command_context, hours_pass
from witness.c2sp.checkpoint import origin_hash
from witness.core.errors import LocalError
from witness.intake.registry_poll import watches
from witness.node import node as nodes
from witness.publish.folder import _RUNNER_DAYS
from witness.publish.publishing import Publishing
from witness.runtime.jobs import Stage
from witness.signer import recovery
from witness.store.sqlite import SqliteConnection

REFUSING = '[[publish]]\ncommand = ["test", "!", "-e", "refused"]'


async def test_an_old_clone_lets_no_cosignature_out_while_its_push_is_refused(world, serve, log):
    more = f'[[log]]\nvkey = "{log.vkey}"\n[[publish]]\ncommand = ["test", "!", "-e", "refused"]'
    node = await serve(more)
    log.grow(3)
    log.fork("other")
    log.grow(2)
    log.grow(2, "other")
    assert (await node.push(log.request(0, 3))).status == 200
    await node.run()
    old = shutil.copytree(node.config.node.public_dir, world.folder / "old-public")
    assert (await node.push(log.request(3))).status == 200
    await node.run()  # size 5 is published

    roll_back_files(node, old)
    (world.folder / "alice" / "refused").touch()
    await restart_with(node, SqliteConnection(None))
    await node.run()
    assert (node.ctx.released is not None, await node.kinds()) == (True, ["publish-failed"])
    assert (await node.push(log.request(3, branch="other"))).status == 503

    (world.folder / "alice" / "refused").unlink()
    world.clock.advance(300)
    await node.run()
    assert (await node.push(log.request(3))).status == 200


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


async def test_a_log_polled_from_an_old_clone_gets_no_cosignature_once_the_newer_files_are_back(
    world, serve, log
):
    node = await serve(f'[[log]]\nvkey = "{log.vkey}"\nurl = "https://log.example"\n{REFUSING}')
    public, refused = node.config.node.public_dir, world.folder / "alice" / "refused"
    log.grow(3)
    log.fork("other")
    await node.run()
    old = shutil.copytree(public, world.folder / "old-public")
    log.grow(2)
    await node.run()  # size 5 is cosigned and published
    newest = shutil.copytree(public, world.folder / "newest-public")

    log.grow(4, "other")
    log.show("other")
    roll_back_files(node, old)
    refused.touch()
    await restart_with(node, SqliteConnection(None))
    await node.run()
    assert await node.kinds() == ["publish-failed"]

    roll_back_files(node, newest)  # git pull
    refused.unlink()
    with pytest.raises(LocalError, match="never published"):
        await node.start()
    await restart_with(node, SqliteConnection(None))
    await hours_pass(world, node)
    served = await node.get(f"/{origin_hash(log.origin)}/checkpoint")
    cosigned = served.body.startswith(log.note(branch="other").encode())
    assert (cosigned, await node.kinds()) == (False, ["split-view"])


async def signed_a_fork_in_an_old_clone(world, *, first="false", peers=()):
    """The node, a pull that brings its newest files back, and the head whose line is held back."""
    node = await world.node(
        "alice", peers, node=f"publish_first = {first}", registry=NO_MIRROR, more=REFUSING
    )
    others = [await world.node(name, ["alice"], registry=NO_MIRROR) for name in peers]
    public, refused = node.config.node.public_dir, world.folder / "alice" / "refused"
    _, old, _, theirs = await signed_past_a_fork_point(world, node)
    newest = shutil.copytree(public, world.folder / "newest-public")
    roll_back_files(node, old)
    refused.touch()
    node.network.cut |= {other.url for other in others}
    await restart_with(node, SqliteConnection(None))
    await node.run()
    assert await node.last() == theirs and "publish-failed" in await node.kinds()
    node.network.cut.clear()
    world.clock.advance(3600)

    def pull():
        roll_back_files(node, newest)
        refused.unlink(missing_ok=True)

    return node, pull, theirs


async def assert_stopped_until_its_store_is_moved_aside(node, pull, held_back):
    with pytest.raises(LocalError, match="never published"):
        await node.start()
    pull()
    await restart_with(node, SqliteConnection(None))
    await node.run()
    signed = [line["root"] for line in node.lines() if "witness_sig" in line]
    assert held_back.root.hex() not in signed  # the publisher has taken these files


@pytest.mark.parametrize("first", ["false", "true"])
@pytest.mark.parametrize("state", ["whole", "missing", "in conflict"])
async def test_a_line_held_back_in_an_old_clone_is_not_published_once_the_newer_files_are_back(
    world, first, state
):
    node, pull, held_back = await signed_a_fork_in_an_old_clone(world, first=first)
    pull()
    path = node.config.node.public_dir / "state.json"
    if state == "missing":
        path.unlink()
    elif state == "in conflict":
        path.write_text("<<<<<<< HEAD\n" + path.read_text())
    await assert_stopped_until_its_store_is_moved_aside(node, pull, held_back)


@pytest.mark.parametrize("first", ["false", "true"])
async def test_nor_when_a_peer_has_reminded_the_node_of_its_newer_head(world, first):
    node, pull, held_back = await signed_a_fork_in_an_old_clone(world, first=first, peers=["bob"])
    with pytest.raises(LocalError, match="never published"):
        await node.run()
    pull()
    await assert_stopped_until_its_store_is_moved_aside(node, pull, held_back)


async def test_nor_when_the_day_files_alone_come_back_to_a_running_node(world):
    node, pull, _ = await signed_a_fork_in_an_old_clone(world)
    pull()
    (node.config.node.public_dir / "state.json").unlink()
    before = node.lines()
    with pytest.raises(LocalError, match="never published"):
        await node.ctx.part(Publishing).run()
    assert node.lines() == before


async def test_nor_when_the_pull_comes_between_writing_the_files_and_sending_them(world):
    node, pull, held_back = await signed_a_fork_in_an_old_clone(world)
    await node.ctx.part(Publishing).run()
    pull()
    await node.ctx.workers.idle()
    assert node.ctx.released is not None
    await assert_stopped_until_its_store_is_moved_aside(node, pull, held_back)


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
            await nodes.recover(command_context(node))  # as `witness incidents resolve` does first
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
    await recovery.take_reminder(node.ctx, old)
    await node.run()
    assert newest.root.hex() in [line["root"] for line in node.lines()]
    assert await node.kinds() == []
