"""After a resolution, a peer's evidence that the other branch has grown is neither lost nor kept quiet."""

import asyncio

import pytest
from msgspec.structs import replace

from tests.node.test_forks import resolve
from tests.promises.support import hours_pass
from tests.support.gossip import tell
from witness.compare import questions, received_evidence
from witness.config.values import Listen
from witness.core import tree
from witness.core.jsontext import dumps, loads
from witness.core.judge import SplitView
from witness.evidence.file import evidence_json
from witness.sim.registry import CONSISTENCY, EVENTS, error
from witness.system.client import Client
from witness.system.http import Request
from witness.web.server import listening
from witness.web.site import Site


def head_at(registry, size, branch):
    return registry.sign(EVENTS, size, tree.root_at(registry.history(branch=branch).leaves, size))


def split(registry, smaller, branch, size):
    """Evidence of `smaller` against that branch at that size."""
    leaves = registry.history(branch=branch).leaves
    proof = tree.consistency_proof(leaves, smaller.size, size)
    return SplitView(smaller, head_at(registry, size, branch), tree.root_at(leaves, smaller.size), proof)


async def resolved_at_size_six(world, settings=""):
    node, registry = await world.node("alice", ["bob"], registry=settings), world.registry
    await world.node("bob", ["alice"], registry=settings)
    registry.grow(4)
    registry.fork("other")
    registry.grow(2)
    await node.run()
    await questions.hear(node.ctx, [registry.grow(2, branch="other")], "stranger")
    await resolve(node)
    registry.grow(3, branch="other")
    return node, split(registry, head_at(registry, 5, "main"), "other", 9)


async def test_evidence_that_cannot_be_decided_reaches_the_operator(world):
    node, evidence = await resolved_at_size_six(world, "mirror = false")
    world.registry.faults[CONSISTENCY] = lambda *_: error(404, "no")
    await tell(node, "bob", evidence=[evidence_json(evidence)])
    await hours_pass(world, node)
    assert await node.kinds() == ["proof-withheld"]


@pytest.mark.parametrize("quota", [256, 0])
async def test_strangers_questions_do_not_keep_a_peers_evidence_waiting(world, monkeypatch, quota):
    node, evidence = await resolved_at_size_six(world)
    monkeypatch.setattr(questions, "STRANGER_QUOTA", quota)
    await tell(node, "bob", evidence=[evidence_json(evidence)])
    await hours_pass(world, node)
    assert await node.kinds() == ["split-view"]


@pytest.mark.parametrize("count", [1, received_evidence.MAX_WAITING])
async def test_pairs_from_the_resolved_fork_do_not_push_out_waiting_evidence(world, count):
    (node, evidence), registry = await resolved_at_size_six(world), world.registry
    await tell(node, "bob", evidence=[evidence_json(evidence)])
    old = head_at(registry, 5, "other")
    for _ in range(3 + count):
        registry.append()
    pairs = [split(registry, old, "main", 10 + number) for number in range(count)]
    await tell(node, "mallory", evidence=map(evidence_json, pairs))
    await hours_pass(world, node)
    assert await node.kinds() == ["split-view"]


async def test_a_stranger_is_not_told_that_waiting_evidence_is_resolved(world):
    node, evidence = await resolved_at_size_six(world, "mirror = false")
    node.ctx.config = replace(node.config, node=replace(node.config.node, listen=Listen("127.0.0.1:0")))
    async with listening(Site(node.ctx, asyncio.Event())) as url, Client() as client:
        answer = await client.fetch(Request(f"{url}/v1/evidence", "POST", dumps(evidence_json(evidence))))
    assert (answer.status, loads(answer.body, "it")["result"]) == (202, "not compared")
