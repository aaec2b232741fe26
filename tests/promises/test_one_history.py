"""The key signs no second history while a record of the first survives."""

import asyncio
from contextlib import suppress

import pytest

from tests.c2sp.test_one_log import NOTED, reconfigure
from tests.node.test_recovery import NO_MIRROR, signed_past_a_fork_point
from tests.support.restores import remind, restart_with, roll_back_files
from witness.config.logs import LogSection, Vkey
from witness.core.ed25519 import PrivateKey
from witness.core.errors import LocalError
from witness.core.head import Head, Stamp
from witness.f916 import lines
from witness.f916.witness_rotation import UNLISTED, Rotation, Statement
from witness.keys.sources import Keyring
from witness.node import node as nodes
from witness.node import schedule
from witness.publish.publishing import Publishing
from witness.runtime.jobs import Stage
from witness.sim.registry import SimRegistry
from witness.store.sqlite import SqliteConnection
from witness.store.store import Store
from witness.system.clock import iso
from witness.system.http import Response


@pytest.mark.parametrize("log_list", ["answers", "hangs"])
async def test_peers_are_asked_before_the_first_signature_however_slow_a_log_list_is(
    world, monkeypatch, log_list
):
    hangs = False

    async def serve_list(request):
        await asyncio.sleep(60 if hangs else 0)
        return Response(200, b"logs/v0\n")

    world.hosts["https://lists.example"] = serve_list
    more = '[[log_list]]\nurl = "https://lists.example/"'
    node = await world.node("alice", ["bob"], registry=NO_MIRROR, more=more)
    bob = await world.node("bob", ["alice"], registry=NO_MIRROR)
    backup, files, _, theirs = await signed_past_a_fork_point(world, node)
    roll_back_files(node, files)
    await restart_with(node, backup)

    async def answer_soon(request, answer=world.hosts[bob.url]):
        await asyncio.sleep(0.1)
        return await answer(request)

    world.hosts[bob.url], hangs = answer_soon, log_list == "hangs"
    monkeypatch.setattr(schedule, "_HEAD_START", 2.0)
    daemon = schedule.Schedule(node.node)
    running = asyncio.create_task(daemon.run())
    await daemon.ready.wait()
    while not node.ctx.provers[world.registry.origin].reachable:
        await asyncio.sleep(0.01)
    await node.ctx.workers.idle(apart_from=["lists"])
    await node.ctx.part(Publishing).write_files()
    running.cancel()
    await asyncio.wait([running])
    assert theirs.root.hex() not in [line["root"] for line in node.lines() if "witness_sig" in line]


async def cosigned_as_a_plain_log(world, serve, notes):
    """The node, its former configuration, its `[[log]]` entries, and the main branch's head."""
    node = await serve(registry=NOTED)
    noted, plain = node.config, (LogSection(vkey=Vkey(notes.pin.key), origin=notes.origin),)
    main = world.registry.grow(2)
    world.registry.grow(2, branch="other")
    await reconfigure(node, noted, registry=(), log=plain)
    assert (await node.push(notes.request(0, 3))).status == 200
    return node, noted, plain, main


async def test_plain_log_does_not_resume_its_old_state_after_polls_under_a_registry(world, serve, notes):
    node, noted, plain, main = await cosigned_as_a_plain_log(world, serve, notes)
    await reconfigure(node, noted)
    await node.run()
    assert node.lines()[-1]["root"] == main.root.hex()
    await reconfigure(node, noted, registry=(), log=plain)
    assert (await node.push(notes.request(3, branch="other"))).status == 503


async def test_registry_countersigns_no_fork_of_what_an_older_configuration_cosigns(world, serve, notes):
    """As when `witness once` reads the edited file while the daemon has not reloaded it."""
    node, noted, _, main = await cosigned_as_a_plain_log(world, serve, notes)
    daemon = node.ctx
    await reconfigure(node, noted)
    once, node.ctx = node.ctx, daemon
    cosigned = (await node.push(notes.request(3, branch="other"))).status == 200
    node.ctx = once
    with suppress(LocalError):
        await node.run(Stage.POLL)
    assert not (cosigned and await node.last() == main)


def rotate_at_midnight(node, new):
    midnight = (node.world.clock.now() // 86_400_000 + 1) * 86_400_000
    rotation = Rotation.make(node.key, new, midnight, [Statement.make(None, UNLISTED, 1, node.key, new)])
    node.ctx.identity._adopt(Keyring(new.public_key, {new.public_key: new}.get), (rotation,))
    node.world.clock.advance(86400)


async def test_a_former_key_of_ours_moves_no_log_of_a_witness_that_only_cosigns(world, serve, log):
    node = await serve(f'[[log]]\nvkey = "{log.vkey}"')
    await reconfigure(node, node.config, registry=())
    log.grow(3)
    log.fork("other")
    log.grow(2)
    log.grow(4, "other")
    rotate_at_midnight(node, PrivateKey())
    world.clock.advance(30 * 86400)
    assert (await node.push(log.request(0))).status == 200
    await node.run()

    fork = Head(log.pin.log, 6, log.head(6, "other").root, Stamp(1, "garbage"))
    fields = lines.countersignature(fork, None, node.key)
    forged = lines.seal_line(fields, iso(world.clock.now()), 1, lines.NO_LINE, node.key)
    await remind(node, [forged])
    assert (await node.push(log.request(6, branch="other"))).status == 409


@pytest.mark.parametrize("host", ["a.example", "z.example"])
async def test_day_files_under_a_former_key_are_read_whatever_the_folders_order(world, host):
    quiet = SimRegistry(f"https://{host}", clock=world.clock)
    world.hosts[quiet.origin] = quiet.handle
    more = f'[[registry]]\norigin = "{quiet.origin}"\nkey = "{quiet.key.public_key}"\n{NO_MIRROR}'
    node = await world.node("alice", registry=NO_MIRROR, more=more)
    world.registry.grow(3)
    signed = quiet.grow(3)
    await node.run()
    rotate_at_midnight(node, PrivateKey())
    del world.hosts[quiet.origin]
    await node.run()

    (node.config.node.public_dir / "state.json").unlink()
    node.db.close()
    node.db = SqliteConnection(None)
    ctx = nodes.context(
        node.config, Store(world.clock, node.db), node.ctx.identity, world.clock, node.network
    )
    await nodes.start(ctx)
    state = await ctx.store.read(lambda tx: tx.logs.get(signed.log))
    assert state and state.head == signed


async def test_a_former_key_moves_no_registrys_log_once_its_successor_has_cosigned(world, serve, log):
    node = await serve(f'[[log]]\nvkey = "{log.vkey}"')
    rotate_at_midnight(node, PrivateKey())
    assert (await node.push(log.request(0, log.grow(3)))).status == 200

    fields = lines.countersignature(world.registry.grow(9), None, node.key)
    forged = lines.seal_line(fields, iso(world.clock.now()), 1, lines.NO_LINE, node.key)
    await remind(node, [forged])
    assert await node.last() is None
