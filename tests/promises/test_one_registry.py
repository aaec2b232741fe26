"""Two `[[registry]]` entries with one key are one registry."""

import pytest
from msgspec.structs import replace

from tests.support.gossip import has_evidence
from witness.core.jsontext import load_object
from witness.sim.registry import CONSISTENCY, LEDGER, error

MIRROR = "https://mirror.example"


async def with_a_mirror(world, settings=""):
    registry = world.registry
    more = f'[[registry]]\norigin = "{MIRROR}"\nkey = "{registry.key.public_key}"\n'
    return await world.node(
        "alice", registry=settings, more=f'{more}url = "{registry.origin}/for/mirror"\n{settings}'
    )


def signed(node):
    paths = node.config.node.public_dir.glob("*/2*.jsonl")
    lines = [load_object(text, "a line") for path in paths for text in path.read_bytes().splitlines()]
    return {(line["registry"], line["log"], line["root"]) for line in lines if "witness_sig" in line}


async def rounds(node, count=3):
    for _ in range(count):
        await node.run()
        node.world.clock.advance(60)


@pytest.mark.parametrize("sizes", [(2, 2), (2, 4), (4, 2)])
@pytest.mark.parametrize("begun", [True, False])
async def test_a_branch_under_each_origin_is_evidence_and_only_one_is_signed(world, sizes, begun):
    node, registry = await with_a_mirror(world), world.registry
    registry.grow(3)
    await rounds(node, begun)
    registry.fork("other")
    heads = registry.grow(sizes[0]), registry.grow(sizes[1], branch="other")
    registry.show("other", "mirror")
    await rounds(node)
    assert await has_evidence(node)
    assert len({head.root.hex() for head in heads} & {root for _, _, root in signed(node)}) == 1

    before = signed(node)
    for branch in ("main", "other"):
        registry.grow(1, LEDGER, branch)
    await rounds(node)
    assert signed(node) == before
    assert all(log["halted"] for log in (await node.status())["logs"])


@pytest.mark.parametrize("settings", ["", "mirror = false"])
async def test_a_mirror_that_trails_is_signed_under_its_own_origin(world, settings):
    node, registry = await with_a_mirror(world, settings), world.registry
    for number in range(3):
        behind = registry.grow(2)
        registry.fork(f"cache {number}")
        registry.show(f"cache {number}", "mirror")
        ahead = registry.grow(3)
        await rounds(node, 1)
        assert signed(node) >= {(MIRROR, behind.log.name, behind.root.hex()), (*ahead.log, ahead.root.hex())}
        assert await node.kinds() == []


async def test_without_a_proof_between_the_two_the_second_is_not_signed(world):
    node, registry = await with_a_mirror(world, "mirror = false"), world.registry
    registry.fork("other")
    registry.grow(2)
    registry.grow(4, branch="other")
    registry.show("other", "mirror")
    registry.faults[CONSISTENCY] = lambda *_: error(404, "no")
    await rounds(node)
    assert (len(signed(node)), await node.kinds()) == (1, ["proof-unavailable"])


async def test_a_registry_that_moves_to_another_origin_keeps_its_history(world):
    node, registry = await with_a_mirror(world), world.registry
    first, second = node.config.registry
    node.config = replace(node.config, registry=(first,))
    await node.start()
    registry.fork("other")
    ours = registry.grow(2)
    await rounds(node, 1)
    registry.grow(4, branch="other")
    registry.show("other")
    node.config = replace(node.config, registry=(second,))
    await node.start()
    await rounds(node)
    assert (signed(node), await node.kinds()) == ({(*ours.log, ours.root.hex())}, ["split-view"])
