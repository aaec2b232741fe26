"""Driving a network of simulated nodes, and speaking to one as a peer or a stranger might."""

from gossip import messages
from gossip.messages import Message, Page
from tests.sim.nodes import key_of
from witness.evidence.file import open_evidence
from witness.evidence.pins import Pins
from witness.system.http import Request


async def rounds(world, count=1, nodes=None, seconds=30):
    for _ in range(count):
        world.clock.advance(seconds)
        for node in nodes or world.nodes:
            await node.run()


async def chain(world, *names, **settings):
    """Nodes in a line, each the peer of its neighbours."""
    return [
        await world.node(name, [*names[max(index - 1, 0) : index], *names[index + 1 : index + 2]], **settings)
        for index, name in enumerate(names)
    ]


async def has_evidence(node):
    """Whether it is halted, with evidence that a stranger would accept."""
    pins = Pins([node.world.registry.pin])
    return bool([open_evidence(item, pins) for item in await node.evidence()]) and (
        "split-view" in await node.kinds()
    )


async def rows(node):
    """As `witness peers` shows them, by name."""
    return {row["name"]: row for row in (await node.status())["peers"]}


def message(key, to, time, **items):
    """The body and headers of a request with these items, by stream."""
    pages = {name: Page(0, 1, list(listed)) for name, listed in items.items()}
    return messages.pack(Message(format=messages.FORMAT, to=str(to), time=time, have={}, pages=pages), key)


async def post(node, body, headers):
    return await node.world.hosts[node.url](Request(node.url + messages.ROUTE, "POST", body, headers))


async def tell(node, sender, **items):
    node.world.clock.advance(0.01)
    return await post(node, *message(key_of(sender), node.key.public_key, node.world.clock.now(), **items))
