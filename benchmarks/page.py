"""What the page, the status and the metrics cost after a year of five-minute heads, and with 40,000 logs."""

import asyncio
import logging
import statistics
import tempfile
import time
from pathlib import Path

from tests.sim.nodes import World, key_of
from tests.support.page import fill_logs, fill_year
from witness.cli._logging import start_logging
from witness.core.head import LogId
from witness.sim.registry import EVENTS
from witness.store.sqlite import SqliteConnection
from witness.system.client import Client
from witness.system.http import Request
from witness.web.server import listening
from witness.web.site import Site

PEERS = ("bob", "carol")
LIST = '[[log_list]]\nurl = "https://lists.example"'
RUNS = 5


def fill_listed(tx, peers) -> None:
    fill_logs(tx, 40_000, peers)
    for state in tx.logs.all():
        tx.values.set(f"listed/{state.head.log.origin}", ["", 1])


async def measure(world: World, client: Client, title: str, fill) -> None:
    node = await world.node(f"node{len(world.nodes)}", PEERS, node='listen = "127.0.0.1:0"', more=LIST)
    node.db.close()
    node.db = SqliteConnection(node.config.node.state_dir / "witness.db")
    await node.start(init=True)
    await node.ctx.store.write(fill)
    async with listening(Site(node.ctx, asyncio.Event())) as url:
        for route in ("/", "/v1/status", "/metrics"):
            times = []
            for _ in range(RUNS):
                world.clock.advance(11)  # so that no reading is reused
                began = time.perf_counter()
                answer = await client.fetch(Request(url + route))
                times.append(time.perf_counter() - began)
                assert answer.status == 200
            median, size = statistics.median(times) * 1000, len(answer.body) / 1024
            print(f"{title:<28} {route:<11} {median:6.1f} ms {size:6.1f} KiB")


async def main(world: World) -> None:
    log, peers = LogId(world.registry.origin, EVENTS), [str(key_of(name).public_key) for name in PEERS]
    async with Client() as client:
        await measure(world, client, "a week of five-minute heads", lambda tx: fill_year(tx, log, days=7))
        await measure(world, client, "a year of five-minute heads", lambda tx: fill_year(tx, log))
        await measure(world, client, "40,000 logs and two peers", lambda tx: fill_listed(tx, peers))
    world.close()


if __name__ == "__main__":
    start_logging(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(World(Path(folder))))
