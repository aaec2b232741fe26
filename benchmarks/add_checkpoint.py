"""Durable add-checkpoint requests each second, against the signature floor.

    python -m benchmarks.add_checkpoint [REQUESTS]

100 logs grow by 1 to 16 entries a request, over 32 connections to a real daemon on SQLite. The bodies
(default 32,000) are signed beforehand. The floor is how often one core does an Ed25519 verify and a sign
through `cryptography`. A shared machine's speed drifts, so the load goes in 10 parts, with a reading of the
floor before and after each. The share is the median of the parts; the latencies are of all requests.
"""

import random
import statistics
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from benchmarks.pushing import Daemon, Load, push
from tests.sim.tlog import SimLog

LOGS, CONNECTIONS, FIRST_SIZE = 100, 32, 1000
PARTS = 10
LEAST_SHARES, MOST_P99 = (0.55, 0.33), 30


def signature_floor() -> float:
    key, message, rounds = Ed25519PrivateKey.generate(), bytes(100), 2000
    public, signature, began = key.public_key(), key.sign(message), time.perf_counter()
    for _ in range(rounds):
        public.verify(signature, message)
        key.sign(message)
    return rounds / (time.perf_counter() - began)


def growth(logs: list[SimLog], requests: int) -> list[list[bytes]]:
    """For each connection, its bodies. A log keeps to one connection, so that they arrive in order."""
    steps, connections = random.Random(1), [list[bytes]() for _ in range(CONNECTIONS)]
    for place, bodies in enumerate(connections):
        own = logs[place::CONNECTIONS]
        for number in range(requests // CONNECTIONS):
            log = own[number % len(own)]
            old = log.grow(0)
            log.grow(steps.randint(1, 16) if old else FIRST_SIZE)
            bodies.append(bytes(log.request(old)))
    return connections


def measure(port: int, connections: list[list[bytes]]) -> str:
    each, floors, loads = len(connections[0]) // PARTS, [signature_floor()], list[Load]()
    for part in range(PARTS):
        loads.append(push(port, [bodies[part * each : (part + 1) * each] for bodies in connections]))
        floors.append(signature_floor())
    shares = sorted(load.rate / statistics.mean(floors[n : n + 2]) for n, load in enumerate(loads))
    whole = Load([time for load in loads for time in load.latencies], sum(load.seconds for load in loads))
    return (
        f"{whole.rate:,.0f} requests/s, {statistics.median(shares):.2f} of the floor "
        f"({shares[0]:.2f} to {shares[-1]:.2f}; the floor is {statistics.median(floors):,.0f}/s); "
        f"p50 {whole.milliseconds(0.5):.1f} ms, p99 {whole.milliseconds(0.99):.1f} ms"
    )


def main(requests: int) -> None:
    logs = [SimLog(f"log{number}.example/tree") for number in range(LOGS)]
    connections, entries = growth(logs, requests), "".join(f'[[log]]\nvkey = "{log.vkey}"\n' for log in logs)
    for label, cosign in (("Ed25519", '["ed25519"]'), ("Ed25519 and ML-DSA-44", '["ed25519", "ml-dsa-44"]')):
        with TemporaryDirectory() as folder:
            daemon = Daemon.made(Path(folder) / "witness", f"cosign = {cosign}", entries)
            with daemon.running():
                print(f"{label}: {measure(daemon.port, connections)}")
    print("Targets: {} and {} of the floor; with Ed25519, p99 under {} ms".format(*LEAST_SHARES, MOST_P99))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 32_000)
