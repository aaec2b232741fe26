"""What several of these tests do to a node."""

import asyncio

from witness.node import node as nodes
from witness.sim.registry import CONSISTENCY
from witness.store.store import Store


def command_context(node):
    """What a command has while the daemon runs: the same store, and pins of its own."""
    clock = node.world.clock
    store = Store(clock, node.db)
    return nodes.context(node.config, store, node.ctx.identity, clock, node.network, threads=False)


async def hours_pass(world, node):
    for _ in range(4):
        await node.run()
        world.clock.advance(3600)


def hang_proofs(registry):
    asked, release = asyncio.Event(), asyncio.Event()

    async def hang(call, response):
        asked.set()
        await release.wait()
        return response

    registry.faults[CONSISTENCY] = hang
    return asked, release
