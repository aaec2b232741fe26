"""Whether 1,000 simulated nodes converge on the evidence of a fork while a third are silent or lie.

    python -m benchmarks.convergence [NODES] [SEED]

Honest nodes run the real store, mirror and exchange, on a virtual clock and network. Each node picks 4
peers at random, and is listed by them in turn. A liar signs its messages properly, passes nothing true
on, and sends forged heads, forged evidence, replayed heads and false cursors.

In a round, each node gossips once, in random order. A daemon also gossips at once on new evidence; that
is left out here, so the number of rounds is an upper bound in gossip intervals.
"""

import asyncio
import logging
import random
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from gossip import messages
from gossip.messages import MAX_ITEMS, Message, Page
from tests.sim.nodes import SimNode, World, key_of
from witness.cli._logging import start_logging
from witness.core.head import Head
from witness.core.judge import SplitView
from witness.evidence.file import evidence_json, open_evidence
from witness.evidence.pins import Pins, head_json
from witness.runtime.jobs import Stage
from witness.sim.registry import CONSISTENCY, EVENTS, SimRegistry, error
from witness.system.http import Request, Response

PICKS, MOST_ROUNDS, INTERVAL = 4, 20, 30


class Liar:
    def __init__(self, world: World, name: str, old: list[Head], chance: random.Random) -> None:
        self.world, self.key, self.chance = world, key_of(name), chance
        impostor = SimRegistry(world.registry.origin, self.key, world.clock)
        one, other = (impostor.sign(EVENTS, old[-1].size, chance.randbytes(32)) for _ in range(2))
        forged = head_json(old[-1]) | {"root": other.root.hex()}
        foreign = evidence_json(SplitView(one, other, other.root))
        self.items = {
            "evidence": [foreign, foreign | {"smaller": head_json(old[-1]), "larger": forged}],
            "heads": [forged, head_json(chance.choice(old))],
            "questions": [{"head": head_json(head)} for head in (one, chance.choice(old))],
        }

    def message(self, to: str, re: str | None = None) -> tuple[bytes, dict[str, str]]:
        pages = {name: Page(0, 1, items) for name, items in self.items.items()}
        have = dict.fromkeys(MAX_ITEMS, self.chance.choice((0, 2**53 - 1)))
        now = self.world.clock.now()
        return messages.pack(
            Message(format=messages.FORMAT, to=to, time=now, have=have, pages=pages, re=re), self.key
        )

    async def answer(self, request: Request) -> Response:
        to = request.headers[messages.KEY_HEADER]
        return Response(200, *self.message(to, messages.digest(request.body or b"")))

    async def call(self, node: SimNode) -> None:
        request = Request(node.url + messages.ROUTE, "POST", *self.message(str(node.key.public_key)))
        await self.world.hosts[node.url](request)


def random_links(names: list[str], chance: random.Random) -> dict[str, set[str]]:
    links: dict[str, set[str]] = {name: set() for name in names}
    for name in names:
        for peer in chance.sample([other for other in names if other != name], PICKS):
            links[name].add(peer)
            links[peer].add(name)
    return links


def reachable(start: str, links: dict[str, set[str]], honest: set[str]) -> set[str]:
    found, edge = set[str](), {start}
    while edge:
        found |= edge
        edge = {peer for name in edge for peer in links[name] & honest} - found
    return found


async def diverged(nodes: list[SimNode]) -> set[str]:
    return {node.name for node in nodes if "split-view" in await node.kinds()}


async def simulate(world: World, count: int, chance: random.Random) -> bool:
    registry, names = world.registry, [f"node{number}" for number in range(count)]
    old = [registry.grow(3) for _ in range(5)]
    links, third = random_links(names, chance), count // 3
    liars = {name: Liar(world, name, old, chance) for name in names[: third // 2]}
    world.hosts |= {f"https://{name}.example": liar.answer for name, liar in liars.items()}
    nodes = {name: await world.node(name, sorted(links[name])) for name in names[third:]}
    honest, victim = list(nodes.values()), names[-1]
    connected = reachable(victim, links, set(nodes))
    print(f"{len(honest)} honest nodes, {len(liars)} liars, {third - len(liars)} silent")
    print(f"{len(honest) - len(connected)} honest nodes have no path of honest peers to the others")

    async def poll() -> None:
        for node in honest:
            await node.run(Stage.POLL, Stage.MIRROR)

    async def gossip() -> None:
        world.clock.advance(INTERVAL)
        for name, liar in liars.items():
            for peer in sorted(links[name] & nodes.keys()):
                await liar.call(nodes[peer])
        for node in chance.sample(honest, len(honest)):
            await node.run(Stage.GOSSIP, Stage.COMPARE)

    await poll()
    await gossip()
    accusing = await diverged(honest)
    print(f"While the log is honest, {len(accusing)} nodes accuse it")

    registry.fork("other")
    registry.show("other", victim)
    registry.faults[CONSISTENCY] = lambda *_: error(404, "no checkpoint at that size")
    registry.grow(4)
    registry.grow(7, branch="other")
    await poll()
    for number in range(1, MOST_ROUNDS + 1):
        await gossip()
        holding = await diverged(honest)
        print(f"Round {number} after the fork: {len(holding)} hold evidence", flush=True)
        if holding >= connected:
            break
    for name in holding:
        open_evidence((await nodes[name].evidence())[0], Pins([registry.pin]))
    return not accusing and holding >= connected and len(connected) > len(honest) / 2


def main(count: int = 1000, seed: int = 1) -> int:
    start_logging(logging.CRITICAL)
    began = time.monotonic()
    with TemporaryDirectory(prefix="witness-bench-") as folder:
        world = World(Path(folder))
        met = asyncio.run(simulate(world, count, random.Random(seed)))
        world.close()
    print(f"The simulation took {time.monotonic() - began:.0f} s")
    print(
        f"Target, evidence at every connected honest node and no false accusation: {'met' if met else 'MISSED'}"
    )
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:3])))
