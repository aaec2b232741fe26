"""One pinned key for all the trails under a name, and trails that end."""

from dataclasses import replace

import pytest

from tests.sim.tlog import SimLog
from witness.c2sp.checkpoint import origin_hash
from witness.c2sp.closing import closing_line
from witness.c2sp.keys import NoteSigner
from witness.c2sp.note import SignedNote
from witness.core.ed25519 import PrivateKey
from witness.store.sqlite import SqliteConnection

KEY = PrivateKey()
OWNER = f'[[trail_owner]]\nvkey = "{NoteSigner("acme/agents", KEY).vkey}"\nmax_silence = "10m"\n'


def run(name, key=KEY, owner="acme/agents/"):
    log = SimLog(owner + name, key=key)
    log.grow(3)
    return log


def closing(log, old, key=KEY, size=None):
    """A push whose note has the closing line, by `key`, of the head of `size`."""
    request = log.request(old)
    note = SignedNote.parse(request.note)
    line = closing_line(log.checkpoint(size), NoteSigner(log.origin, KEY).key, key)
    return replace(request, note=str(SignedNote(note.checkpoint, (*note.signatures, line))))


async def statuses(node, *logs):
    return [(await node.push(log.request(0))).status for log in logs]


async def start_again(node, *, lose_store=False):
    await node.run()
    if lose_store:
        node.db.close()
        node.db = SqliteConnection(None)
    await node.start()
    await node.run()


async def kinds_after(world, node, seconds):
    world.clock.advance(seconds)
    await node.run()
    return await node.kinds()


async def test_only_the_owners_key_starts_a_trail_and_only_under_its_name(serve):
    node = await serve(OWNER + "max_trails = 2")
    outside = run("1", owner="acme/agents-2/"), run("", owner="acme/agents")
    assert await statuses(node, run("1", PrivateKey()), *outside) == [403, 404, 404]
    assert await statuses(node, run("1"), run("2"), run("2", PrivateKey())) == [200, 200, 403]
    assert (await node.get(f"/{origin_hash('acme/agents/2')}/checkpoint")).status == 200


@pytest.mark.parametrize("lose_store", [False, True])
async def test_trails_and_their_quota_outlive_a_restart_and_the_store(serve, lose_store):
    node, first = await serve(OWNER + "max_trails = 2"), run("1")
    assert await statuses(node, first, run("2")) == [200, 200]
    await start_again(node, lose_store=lose_store)
    refused = await node.push(run("3").request(0))
    assert (refused.status, b"quota of 2 trails" in refused.body) == (404, True)
    size = first.checkpoint().size
    first.grow()
    assert [(await node.push(first.request(old))).status for old in (0, size)] == [409, 200]


async def test_an_owners_trails_share_its_qpd(serve):
    node = await serve(OWNER + "qpd = 2")
    assert await statuses(node, run("1"), run("2"), run("3")) == [200, 200, 429]


async def test_a_log_entry_overrides_the_owner(serve):
    own = run("1", PrivateKey())
    node = await serve(f'{OWNER}[[log]]\nvkey = "{own.vkey}"')
    assert await statuses(node, run("1"), own) == [403, 200]


async def test_a_second_key_of_the_owner_goes_on_with_its_trails(serve):
    new = PrivateKey()
    node = await serve(f'{OWNER}[[trail_owner]]\nvkey = "{NoteSigner("acme/agents", new).vkey}"')
    assert await statuses(node, run("1"), run("2", new), run("1", new)) == [200, 200, 409]


async def test_peers_prove_a_fork_in_an_owners_trail(serve):
    alice, bob = await serve(OWNER, "alice", ["bob"]), await serve(OWNER, "bob", ["alice"])
    log = run("1")
    log.fork("other")
    for node, branch in ((alice, "main"), (bob, "other")):
        log.grow(1, branch)
        assert (await node.push(log.request(0, branch=branch))).status == 200
        for each in (alice, bob) * 2:
            await each.run()
    assert (await alice.kinds(), await bob.kinds()) == (["split-view"], ["split-view"])


@pytest.mark.parametrize("pinned", ["owner", "log"])
async def test_a_closed_trail_is_not_silent_until_it_grows_unclosed(world, serve, pinned):
    log = run("1")
    node = await serve(OWNER if pinned == "owner" else f'[[log]]\nvkey = "{log.vkey}"\nmax_silence = "10m"')
    await statuses(node, log)
    assert await kinds_after(world, node, 601) == ["log-silent"]
    await start_again(node)
    assert await node.kinds() == ["log-silent"]

    assert (await node.push(closing(log, log.grow() - 1))).status == 200
    assert (await node.push(log.request(log.checkpoint().size))).status == 200  # a replay without the line
    assert await kinds_after(world, node, 601) == []
    await start_again(node, lose_store=True)
    assert await kinds_after(world, node, 601) == []

    assert (await node.push(log.request(log.grow() - 1))).status == 200
    assert await kinds_after(world, node, 601) == ["log-silent"]


@pytest.mark.parametrize("forged", [{"key": PrivateKey()}, {"size": 1}], ids=["another key", "another head"])
async def test_nobody_else_can_close_a_trail(world, serve, forged):
    node = await serve(OWNER)
    assert (await node.push(closing(run("1"), 0, **forged))).status == 200
    assert await kinds_after(world, node, 601) == ["log-silent"]
