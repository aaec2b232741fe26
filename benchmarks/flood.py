"""How long a real daemon takes to countersign while strangers replay genuine old heads at it.

    python -m benchmarks.flood [CONNECTIONS]

For 20 s another process replays 30,000 heads at its own daemon on loopback, over CONNECTIONS (default 64),
as fast as it is answered: one at a time to /v1/heads, and in full pages to the exchange. Each request claims
another address through a trusted proxy, so that only the allowance of all strangers together holds them back.
"""

import asyncio
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from itertools import count
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from gossip.messages import ROUTE
from tests.support.command import wait_for
from tests.support.gossip import message
from tests.support.witnesses import Witness, Witnesses
from witness.core.ed25519 import PrivateKey
from witness.core.jsontext import Json, dumps
from witness.evidence.pins import head_json
from witness.sim.registry import EVENTS, SimRegistry
from witness.system.client import Transport
from witness.system.clock import Clock
from witness.system.http import Request

POLL, HEADS, SECONDS, PAGE, SLACK = 0.2, 30_000, 20, 256, 1.0


async def replay(url: str, key: str, heads: list[Json], connections: int) -> Counter[int]:
    stranger, numbers, statuses = PrivateKey(), count(), Counter[int]()
    end = time.monotonic() + SECONDS

    async def send(http: Transport) -> None:
        while time.monotonic() < end:
            number = next(numbers) % len(heads)
            claimed = {"X-Forwarded-For": f"192.0.2.{number % 250}"}
            requests = [Request(f"{url}/v1/heads", "POST", dumps(heads[number]), claimed)]
            if number % PAGE == 0:
                body, headers = message(stranger, key, Clock().now(), heads=heads[number : number + PAGE])
                requests.append(Request(url + ROUTE, "POST", body, headers | claimed))
            for request in requests:
                statuses[(await http.fetch(request)).status] += 1

    async with Transport() as http:
        await asyncio.gather(*(send(http) for _ in range(connections)))
    return statuses


def flood(url: str, key: str, heads: list[Json], connections: int) -> Counter[int]:
    return asyncio.run(replay(url, key, heads, connections))


def delay(registry: SimRegistry, node: Witness) -> float:
    """From a new head to its countersignature in the day file."""
    began, size = time.monotonic(), registry.grow().size
    wait_for(lambda: node.lines()[-1]["tree_size"] == size, "the countersignature")
    return time.monotonic() - began


def main(connections: int = 64) -> int:
    with TemporaryDirectory(prefix="witness-bench-") as folder, Witnesses(Path(folder)) as witnesses:
        registry = witnesses.registry
        old = [head_json(registry.grow(1, EVENTS)) for _ in range(HEADS)]
        node = witnesses.add(node='trusted_proxies = ["127.0.0.1"]', registry=f'poll = "{POLL}s"').start()
        wait_for(lambda: [log["mirror"]["size"] for log in node.get("/v1/status")["logs"]] == [HEADS])
        quiet, flooded = [delay(registry, node) for _ in range(20)], []
        with ProcessPoolExecutor(1, get_context("spawn")) as other:
            other.submit(int).result()  # its start is no part of the flood
            running = other.submit(flood, node.url, node.key, old, connections)
            while not running.done():
                flooded.append(delay(registry, node))
        status = node.get("/v1/status")

    for name, delays in (("Quiet", quiet), ("Flooded", flooded)):
        print(f"{name}: median {median(delays):.2f} s, worst {max(delays):.2f} s, of {len(delays)} heads")
    print(f"Answers to the flood, by status: {dict(sorted(running.result().items()))}")
    print(f"Afterwards: level {status['level']}, {status['open_questions']} open questions")
    met = status["level"] == "ok" and max(flooded) < max(quiet) + SLACK
    print(f"Target, no finding and under {SLACK:g} s of added delay: {'met' if met else 'MISSED'}")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:2])))
