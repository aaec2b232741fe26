"""Only its witness's later word ends a feed's refusal."""

import json

import pytest

from tests.gossip.test_following import FEED, KEY, NAME, Cron
from tests.support.gossip import rounds, rows
from witness.core.findings import Kind
from witness.f916 import lines
from witness.system.clock import DAY, iso

REFUSAL = {"status": "refused-consistency-failure", "witness_sig": None}
UNKEYED = FEED.partition("\nkey")[0]
REFUSES, AGREES = (True, "not compared"), (False, "agrees")


class Chained(Cron):
    """A node's feed."""

    seq, prev = 0, lines.NO_LINE

    def write(self, fields, ahead=0):
        self.seq += 1
        text = lines.seal_line(fields, iso(self.clock.now() + ahead), self.seq, self.prev, KEY)
        self.prev = lines.line_hash(text)
        self.files["/feed"] += text + b"\n"
        return text

    def sign(self, head, ahead=0):
        return self.write(lines.countersignature(head, None, KEY), ahead)

    def refuse(self, head):
        self.write(lines.refusal(head, Kind.SPLIT_VIEW, "1"))


async def standing(world, node):
    await rounds(world)
    return "feed-refuses" in await node.kinds(), (await rows(node))[NAME]["agreement"]


@pytest.mark.parametrize("entry", [FEED, UNKEYED], ids=["keyed", "unkeyed"])
@pytest.mark.parametrize("trick", ["redated", "stripped", "after an unsigned refusal"])
async def test_a_replayed_line_does_not_end_a_nodes_refusal(world, registry, entry, trick):
    feed, alice, head = Chained(world), await world.node("alice", more=entry), registry.grow()
    old = json.loads(feed.sign(head))
    assert await standing(world, alice) == AGREES
    feed.refuse(head)
    assert await standing(world, alice) == REFUSES
    if trick == "after an unsigned refusal":
        feed.publish(head, **REFUSAL)
        assert await standing(world, alice) == REFUSES
    if trick == "redated":
        replay = old | {"at": iso(world.clock.now()), "seq": 3, "prev": feed.prev}
        feed.files["/feed"] += json.dumps(replay).encode() + b"\n"
    else:
        feed.publish(head)
    assert await standing(world, alice) == REFUSES
    feed.sign(head)
    assert await standing(world, alice) == AGREES


async def test_an_earlier_line_from_a_clock_that_was_ahead_does_not_end_a_refusal(world, registry):
    feed, alice, head = Chained(world), await world.node("alice", more=FEED), registry.grow()
    feed.sign(head, ahead=DAY)
    feed.refuse(head)
    assert await standing(world, alice) == REFUSES
    feed.sign(head)
    assert await standing(world, alice) == AGREES


@pytest.mark.parametrize("trick", ["forged", "smaller"])
async def test_neither_a_forged_line_nor_an_older_head_ends_a_refusal(world, registry, trick):
    cron, alice = Cron(world), await world.node("alice", more=FEED)
    cron.publish(older := registry.grow(), head := registry.grow())
    assert await standing(world, alice) == AGREES
    cron.publish(head, **REFUSAL)
    assert await standing(world, alice) == REFUSES
    cron.publish(head, witness_sig="x") if trick == "forged" else cron.publish(older)
    assert await standing(world, alice) == REFUSES
    cron.publish(head)
    assert await standing(world, alice) == AGREES


@pytest.mark.parametrize("entry", [FEED, UNKEYED], ids=["keyed", "unkeyed"])
async def test_a_refusal_stands_when_it_is_read_together_with_what_it_takes_back(world, registry, entry):
    cron, alice = Cron(world), await world.node("alice", more=entry)
    cron.publish(registry.grow(), head := registry.grow())
    world.clock.advance(60)
    cron.publish(head, **REFUSAL)
    assert await standing(world, alice) == REFUSES
