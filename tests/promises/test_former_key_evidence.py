"""After `registry follow`, evidence against the former key is kept and reported, but halts nothing."""

from urllib.request import urlopen

import pytest

from tests.keys.test_follow import follow
from tests.node.test_forks import resolve
from tests.ops.support import Receiver
from tests.promises.support import hours_pass
from tests.sim.directory import SimKeyHistory
from tests.support.gossip import tell
from witness.compare import forks, questions
from witness.core.ed25519 import PrivateKey
from witness.core.jsontext import dumps, loads
from witness.core.judge import SplitView
from witness.evidence.file import evidence_json
from witness.sim.registry import EVENTS, SimRegistry
from witness.store.heads import Standing


def two_roots(registry, size=5, log=EVENTS):
    return pair(*(registry.sign(log, size, bytes([n]) * 32) for n in (1, 2)))


def pair(one, other):
    return evidence_json(SplitView(one, other, other.root, ()))


async def post(node, document):
    answer = await node.post("/v1/evidence", dumps(document))
    return answer.status, loads(answer.body, "it").get("result")


@pytest.fixture
async def alice(world, serve):
    world.hosts["https://hook.example"] = hook = Receiver()
    made = await serve('[[alert]]\nwebhook = "https://hook.example"', registry="mirror = false")
    made.hook, made.post, world.history = hook, made.get, SimKeyHistory(world.registry)
    world.registry.grow(5)
    await made.run()
    return made


async def rotated(node):
    """Gives the thief of the former key."""
    thief = SimRegistry(key=node.world.history.rotate())
    await follow(node)
    return thief


async def test_it_is_kept_and_alerted_once_while_signing_goes_on(world, alice):
    thief = await rotated(alice)
    for size in range(5, 15):
        assert await post(alice, two_roots(thief, size)) == (200, "former key")
    grown = world.registry.grow()
    await alice.run()
    assert (await alice.last(), (await alice.status())["level"]) == (grown, "ok")
    assert {line["status"] for line in alice.lines()} == {"countersigned"}
    assert len(await alice.evidence()) == forks.MAX_EVIDENCE
    [alert] = alice.hook.bodies
    assert (alert["event"], alert["former_key"], "thief" in alert["does_not_prove"]) == (
        "former-key",
        True,
        True,
    )
    page = (await alice.get("/")).body.decode()
    assert ("former key" in page, "thief" in page, "resolved" in page) == (True, True, False)


async def test_a_peer_can_bring_it(world):
    node, history = await world.node("alice", ["bob"]), SimKeyHistory(world.registry)
    await world.node("bob", ["alice"])
    world.registry.grow(5)
    await node.run()
    document = two_roots(SimRegistry(key=history.rotate()))
    await follow(node)
    await tell(node, "bob", evidence=[document])
    assert (len(await node.evidence()), await node.kinds()) == (1, [])


async def test_it_is_no_resolution_of_a_fork_under_the_new_key(world, alice):
    await post(alice, two_roots(await rotated(alice), 9))
    assert await post(alice, two_roots(world.registry, 4)) == (200, "diverged")
    assert await alice.kinds() == ["split-view"]


async def test_a_thief_cannot_frame_the_new_key_or_close_a_question_about_it(world, alice):
    thief, genuine = await rotated(alice), world.registry.grow(3)
    assert await questions.hear(alice.ctx, [genuine], "bob") == [Standing.OPEN]
    forged, copied = (thief.sign(EVENTS, 8, root) for root in (bytes(32), genuine.root))
    for document in (pair(forged, genuine), pair(forged, copied)):
        assert await post(alice, document) == (200, "former key")
    assert await alice.ctx.store.read(lambda tx: tx.questions.count("bob")) == 1
    await hours_pass(world, alice)
    assert (await alice.last(), await alice.kinds()) == (genuine, [])


async def test_made_up_logs_are_bounded_and_do_not_crowd_out_a_real_one(alice, monkeypatch):
    monkeypatch.setattr(forks, "MAX_UNKNOWN_LOGS", 2)
    thief = await rotated(alice)
    for log in ("a", "b", "c", EVENTS):
        await post(alice, two_roots(thief, log=log))
    assert [document["smaller"]["log"] for document in await alice.evidence()] == ["a", "b", EVENTS]


async def test_evidence_from_before_the_follow_stays_in_force(world, alice):
    document = two_roots(world.registry, 4)
    assert await post(alice, document) == (200, "diverged")
    await rotated(alice)
    assert await post(alice, document) == (200, "diverged")
    await resolve(alice)
    assert await post(alice, document) == (200, "resolved")
    assert len(await alice.evidence()) == 1


async def test_a_key_that_was_never_the_registrys_is_still_refused(alice):
    await rotated(alice)
    assert (await post(alice, two_roots(SimRegistry(key=PrivateKey()))))[0] >= 400
    assert await alice.evidence() == []


def test_the_commands_show_it_for_what_it_is(witnesses):
    registry, history = witnesses.registry, SimKeyHistory(witnesses.registry)
    registry.grow(5)
    node = witnesses.add()
    assert node("once").code == 0
    thief = SimRegistry(key=history.rotate())
    assert node("registry", "follow", "--key", registry.key.public_key).code == 0
    node.start()
    urlopen(f"{node.url}/v1/evidence", dumps(two_roots(thief))).close()
    assert node("status").code == 0
    [incident] = node("incidents", "--all", "--json").json["incidents"]
    assert (incident["former_key"], incident["resolution"], incident["covers_size"]) == (True, None, None)
    assert "former key: halts nothing" in node("incidents", "--all").out
    assert "a thief of the former key" in node("incidents", "show", incident["id"]).out
    assert "needs no resolution" in node("incidents", "resolve", incident["id"]).err
