"""Keys that were given up, ours or the registry's, steer nothing and frame nobody."""

import pytest
from msgspec.structs import replace

from tests.keys.test_follow import follow
from tests.sim.directory import SimKeyHistory
from tests.support.dayfiles import verdict
from tests.support.restores import remind
from witness.compare import questions
from witness.core.ed25519 import PrivateKey
from witness.core.head import Head, Stamp
from witness.f916 import lines
from witness.f916.witness_rotation import UNLISTED, Rotation, Statement
from witness.keys.sources import Keyring
from witness.runtime.jobs import Stage
from witness.sim.registry import EVENTS
from witness.store.questions import STRANGER
from witness.system.clock import iso

NO_MIRROR = "mirror = false"


@pytest.mark.parametrize("aim", ["a false accusation", "a signature on a fork"])
async def test_a_former_key_of_ours_moves_nothing(world, aim):
    node, registry, new = await world.node("alice", registry=NO_MIRROR), world.registry, PrivateKey()
    registry.grow(3)
    registry.fork("other")
    ours, old = registry.grow(2), node.key
    await node.run()
    midnight = (world.clock.now() // 86_400_000 + 1) * 86_400_000
    rotation = Rotation.make(old, new, midnight, [Statement.make(None, UNLISTED, 1, old, new)])
    node.ctx.identity._adopt(Keyring(new.public_key, {new.public_key: new}.get), (rotation,))
    world.clock.advance(86400)
    await node.run()

    made_up = Head(ours.log, 5, bytes(32), Stamp(1, "garbage"))
    head = made_up if aim == "a false accusation" else registry.grow(4, branch="other")
    fields = lines.countersignature(head, (5, ours.root), old)
    await remind(node, [lines.seal_line(fields, iso(world.clock.now()), 99, "0" * 64, old).decode()])
    await node.run()
    assert (await node.last(), await node.kinds(), node.lines()[-1]["seq"]) == (ours, [], 2)


@pytest.mark.parametrize("how", ["followed", "edited"])
async def test_a_head_by_a_thief_of_the_registrys_old_key_does_not_frame_the_new(world, how):
    node, registry = await world.node("alice", registry=NO_MIRROR), world.registry
    history = SimKeyHistory(registry)
    registry.grow(5)
    await node.run()
    await questions.hear(node.ctx, [registry.sign(EVENTS, 6, bytes(32))], STRANGER)
    world.clock.advance(60)
    history.rotate()
    await (follow(node) if how == "followed" else pin_by_hand(node))
    honest = registry.grow()
    await node.run()
    assert (await node.kinds(), verdict(node.lines(), honest)) == ([], "witnessed")


async def pin_by_hand(node):
    section = replace(node.config.registry[0], key=node.world.registry.key.public_key)
    node.config = replace(node.config, registry=(section,))
    await node.start()


async def test_another_history_under_an_unrelated_key_is_neither_signed_nor_evidence(world):
    node, registry = await world.node("alice", registry=NO_MIRROR), world.registry
    registry.fork("other")
    ours = registry.grow(3)
    await node.run()
    registry.key = PrivateKey()
    registry.grow(3, branch="other")
    registry.show("other")
    await pin_by_hand(node)
    await node.run()
    assert (await node.kinds(), await node.evidence(), await node.last()) == (["proof-invalid"], [], ours)


async def test_a_fork_across_a_rotation_reaches_peers(world):
    registry, history = world.registry, SimKeyHistory(world.registry)
    alice, bob = [
        await world.node(a, [b], registry=NO_MIRROR) for a, b in (("alice", "bob"), ("bob", "alice"))
    ]
    registry.grow(3)
    registry.fork("other")
    registry.grow(2)
    for node in (alice, bob):
        await node.run()
    registry.grow(2)
    world.clock.advance(60)
    history.rotate()
    for node in (alice, bob):
        await follow(node)
    registry.grow(2, branch="other")
    registry.show("other", "alice")
    await alice.run(Stage.POLL, Stage.GOSSIP)
    assert (await alice.kinds())[0] == (await bob.kinds())[0] == "split-view"


async def test_evidence_and_its_alert_do_not_need_our_key(world):
    node = await world.node("alice", more='[[alert]]\nwebhook = "https://hook.example"')
    head = world.registry.grow(3)
    await node.run()
    signer_of, node.ctx.identity.signer_of = node.ctx.identity.signer_of, lambda key: None
    await questions.hear(node.ctx, [world.registry.sign(EVENTS, 3, bytes(32))], STRANGER)
    assert (await node.kinds(), (await node.status())["alerts_owed"]) == (["split-view"], {"webhook-1": 1})

    node.ctx.identity.signer_of = signer_of
    await node.run()
    assert verdict(node.lines(), head) == "diverged"
