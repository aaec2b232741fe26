"""Forged, replayed and flooding input causes no `diverged` and no growth without bound."""

import asyncio
import json

import pytest

from gossip import messages
from gossip.messages import Message, Page
from tests.sim.nodes import key_of
from tests.support.gossip import chain, message, post, rounds, rows, tell
from witness.compare import questions
from witness.core.head import Head, LogId, Stamp
from witness.core.judge import SplitView
from witness.evidence.file import evidence_json
from witness.evidence.pins import head_json
from witness.runtime.jobs import Stage
from witness.sim.registry import CONSISTENCY, EVENTS, SimRegistry, error
from witness.system.http import Response


def asked(heads, hearsay=False):
    return [{"head": head_json(head), "hearsay": hearsay} for head in heads]


async def open_questions(node):
    return (await node.status())["open_questions"]


@pytest.mark.parametrize("sender", ["bob", "stranger"])
async def test_forgeries_are_refused_and_not_passed_on(world, registry, sender):
    alice, _ = await chain(world, "alice", "bob")
    await rounds(world, 2)
    real = registry.history().head
    flipped = head_json(real) | {"root": (bytes([real.root[0] ^ 1]) + real.root[1:]).hex()}
    impostor = SimRegistry(registry.origin)
    one, other = (impostor.sign(EVENTS, 5, bytes([n]) * 32) for n in (1, 2))
    foreign = evidence_json(SplitView(one, other, other.root))
    framing = foreign | {"smaller": head_json(real), "larger": flipped, "prefix_root": flipped["root"]}
    junk = [None, 5, "x", [], {}, {"head": 5}, {"note": "x"}, {"log": "\ud800"}]
    answer = await tell(
        alice,
        sender,
        heads=[flipped, head_json(one), *junk],
        questions=[{"head": flipped}, *junk],
        evidence=[foreign, framing, framing | {"larger": head_json(real), "prefix_root": "0" * 64}, *junk],
        lines=['{"seq": 1}', "\ud800", *junk],
    )
    assert answer.status == 200
    assert flipped["root"] not in answer.body.decode()
    await rounds(world, 2)
    assert [(await node.kinds(), await open_questions(node)) for node in world.nodes] == [([], 0)] * 2


async def test_a_replayed_or_misdirected_message_is_no_sign_of_life(world, registry):
    bob = key_of("bob")
    alice = await world.node("alice", more=f'[[peer]]\nname = "bob"\nkey = "{bob.public_key}"')
    await rounds(world)
    genuine = message(bob, alice.key.public_key, world.clock.now())
    await post(alice, *genuine)
    heard = (await rows(alice))["bob"]["heard_at"]
    world.clock.advance(60)
    assert (await post(alice, *genuine)).status == 200
    await post(alice, *message(bob, key_of("carol").public_key, world.clock.now()))
    assert (await post(alice, genuine[0] + b" ", genuine[1])).status == 400
    world.clock.advance(3600)
    assert b"check both clocks" in (await post(alice, *genuine)).body
    await rounds(world)
    assert heard and (await rows(alice))["bob"]["heard_at"] == heard
    assert await alice.kinds() == ["peer-silent"]


@pytest.mark.parametrize("fault", ["404", "html", "huge", "replayed", "gone"])
async def test_a_peer_that_stops_answering_properly_is_silent_and_never_agrees(world, registry, fault):
    alice, bob = await world.node("alice", ["bob"]), await world.node("bob")
    await rounds(world, 2)
    assert (await rows(alice))["bob"]["agreement"] == "agrees"
    answers = {
        "404": error(404, "no"),
        "html": Response(200, b"<html>"),
        "huge": Response(200, b" " * (2 << 20)),
    }
    answers["replayed"] = await tell(bob, "alice")

    async def serve(_):
        return answers[fault]

    world.hosts[bob.url] = serve
    alice.network.cut = {bob.url} if fault == "gone" else set()
    await rounds(world, nodes=[alice])
    assert (await alice.kinds(), (await rows(alice))["bob"]["agreement"]) == (["peer-silent"], "not compared")
    await bob.start()
    alice.network.cut = set()
    await rounds(world)
    assert (await alice.kinds(), (await rows(alice))["bob"]["agreement"]) == ([], "agrees")


async def test_a_peer_that_always_has_more_cannot_hold_a_round(world, registry):
    alice, calls = await world.node("alice", ["bob"]), []

    async def endless(request):
        calls.append(request)
        world.clock.advance(10)
        pages = {"heads": Page(len(calls) - 1, len(calls), [], more=True)}
        fields = {"to": "", "time": 0, "have": {}, "re": messages.digest(request.body)}
        return Response(
            200, *messages.pack(Message(format=messages.FORMAT, pages=pages, **fields), key_of("bob"))
        )

    world.hosts["https://bob.example"] = endless
    await alice.run(Stage.GOSSIP)
    assert 1 < len(calls) <= 4


async def test_a_page_over_its_limit_is_refused_whole(world, registry):
    answer = await tell(await world.node("alice"), "stranger", heads=[{}] * 257)
    assert (answer.status, "limit" in json.loads(answer.body)["error"]) == (400, True)


async def test_replayed_old_heads_cost_the_registry_nothing_where_there_is_a_mirror(world, registry):
    old = [registry.grow() for _ in range(100)]
    alice = await world.node("alice")
    await rounds(world)
    await tell(alice, "stranger", questions=asked(old))
    await rounds(world)
    assert (await open_questions(alice), await alice.kinds()) == (0, [])
    assert ("alice", CONSISTENCY) not in registry.calls


async def test_strangers_have_a_quota_and_never_make_the_registry_suspect(world, registry, monkeypatch):
    monkeypatch.setattr(questions, "STRANGER_QUOTA", 20)
    old = [registry.grow() for _ in range(60)]
    nodes = alice, _ = await chain(world, "alice", "bob", registry="mirror = false")
    await rounds(world, 2)
    registry.faults[CONSISTENCY] = lambda *_: error(404, "no checkpoint at that size")
    await tell(alice, "stranger", questions=asked(old[:30]), heads=map(head_json, old[30:]))
    await rounds(world)
    assert registry.calls.count(("alice", CONSISTENCY)) == 2
    await rounds(world, 2, seconds=7200)
    assert [(await open_questions(node), await node.kinds()) for node in nodes] == [(20, [])] * 2
    await rounds(world, seconds=86400)
    assert await open_questions(alice) == 0


async def test_a_peers_questions_are_not_evicted_and_wait_for_room(world, registry):
    old = [registry.grow() for _ in range(31)][:-1]
    alice = await world.node("alice", registry="mirror = false")
    await rounds(world)
    assert (await questions.hear(alice.ctx, old, "bob", room=20)).count(None) == 10
    assert None not in await questions.hear(alice.ctx, old[-5:], "carol", room=20)
    assert await open_questions(alice) == 25
    await rounds(world)
    assert None not in await questions.hear(alice.ctx, old, "bob", room=20)
    await rounds(world)
    assert (await open_questions(alice), await alice.kinds()) == (0, [])


async def test_heads_that_can_never_be_proved_do_not_fill_a_peers_quota(world, registry):
    alice, log = await world.node("alice"), LogId("pushed.example/log")
    heads = [Head(log, size, bytes([size]) * 32, Stamp(0, "")) for size in range(1, 41)]
    assert None not in await questions.hear(alice.ctx, heads, "bob")
    assert await open_questions(alice) == 16


async def test_a_flood_of_strangers_takes_no_turns_from_polling(world, registry):
    """Measured in items verified while the node countersigns, so that the machine's speed plays no part."""
    alice = await world.node("alice")
    await rounds(world)
    forged = [head_json(registry.history().head) | {"root": "0" * 64}] * 256
    opened, verify = [], alice.ctx.pins.open
    alice.ctx.pins.open = lambda item: opened.append(item) or verify(item)
    flood = [asyncio.create_task(tell(alice, f"stranger{n}", heads=forged)) for n in range(50)]
    await asyncio.sleep(0)
    head = registry.grow()
    await alice.run(Stage.POLL)
    assert await alice.last() == head
    assert 0 < len(opened) < 256
    for task in flood:
        task.cancel()
