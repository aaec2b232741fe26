"""One node with 40,000 C2SP logs: its start, its memory, a steady load, its pages and an idle gossip round.

    python -m benchmarks.many_logs [LOGS] [--list]

Each log has a key of its own, and a [[log]] entry, or with --list a place in a log list. Every log pushes
once; the daemon is then restarted and measured, with both cosignature types. A second node reads all
heads by gossip, through a relay that counts the bytes of the round after that.
"""

import json
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.pushing import Daemon, push
from tests.sim.tlog import SimLog
from witness.core.ed25519 import PrivateKey
from witness.sim.server import serving_in_thread
from witness.system.client import Client
from witness.system.http import Request, Response

CONNECTIONS, RATE, SECONDS = 32, 100, 20
TARGETS = "ready in under 5 s, under 250 MB, 100 requests/s held, an idle gossip round under 10 kB"


class Relay:
    """Serves the log list, and passes gossip on to the daemon."""

    def __init__(self, logs: list[SimLog]) -> None:
        entries = "".join(f"vkey {log.vkey}\nqpd 86400\ncontact nobody\n" for log in logs)
        self.list = f"logs/v0\n{entries}".encode()
        self.port = 0
        self.rounds: list[int] = []

    async def handle(self, request: Request) -> Response:
        if request.method == "GET":
            return Response(200, self.list)
        headers = {name: value for name, value in request.headers.items() if name.startswith("witness-")}
        url = f"http://127.0.0.1:{self.port}/gossip/v1/exchange"
        async with Client() as client:
            answer = await client.fetch(Request(url, "POST", request.body, headers))
        self.rounds.append(len(request.body or b"") + len(answer.body))
        return answer


def bodies(logs: list[SimLog]) -> list[list[bytes]]:
    made = [bytes(log.request(log.grow(0), log.grow(3))) for log in logs]
    return [made[place::CONNECTIONS] for place in range(CONNECTIONS)]


def key_of(daemon: Daemon) -> str:
    shown = subprocess.run(daemon.command("key", "show", "--json"), check=True, capture_output=True)
    return json.loads(shown.stdout)["public_key"]


def add(daemon: Daemon, toml: str) -> None:
    with (daemon.folder / "witness.toml").open("a") as file:
        file.write(toml)


def measure(folder: Path, logs: list[SimLog], relay: Relay, url: str, listed: bool) -> None:
    entries = "".join(f'[[log]]\nvkey = "{log.vkey}"\n' for log in logs)
    source = f'[[log_list]]\nurl = "{url}/list"\n' if listed else entries
    node, peer = (Daemon.made(folder / name, "", source) for name in ("witness", "peer"))
    add(node, f'[[peer]]\nkey = "{key_of(peer)}"\n')
    add(peer, f'[[peer]]\nkey = "{key_of(node)}"\nurl = "{url}"\n')
    relay.port, first, later = node.port, bodies(logs), bodies(logs[: RATE * SECONDS])

    with node.running():
        load = push(node.port, first)
        print(f"first start: ready in {node.ready_after:.1f} s; a head of each log at {load.rate:,.0f}/s")
    with node.running():
        load = push(node.port, later, RATE)
        print(f"restart with {len(logs):,} heads: ready in {node.ready_after:.1f} s")
        print(
            f"offered {RATE} requests/s, held {load.rate:.0f}; "
            f"p50 {load.milliseconds(0.5):.1f} ms, p99 {load.milliseconds(0.99):.1f} ms"
        )
        for _ in range(2):
            relay.rounds.clear()
            done = subprocess.run(peer.command("once"), capture_output=True, timeout=600)
            if done.returncode not in (0, 3):  # it takes pushes and has no daemon, which is an outage
                raise SystemExit(done.stderr.decode())
        print(f"idle gossip round: {max(relay.rounds):,} bytes, request and answer together")
        for route in ("/", "/metrics", "/v1/status"):
            began, size = time.perf_counter(), len(node.get(route))
            print(f"GET {route}: {size / 1000:,.0f} kB in {1000 * (time.perf_counter() - began):,.0f} ms")
        print(f"peak memory: {node.peak_megabytes():.0f} MB")


def main(count: int, listed: bool) -> None:
    logs = [SimLog(f"log{number}.example/tree", PrivateKey()) for number in range(count)]
    relay = Relay(logs)
    with TemporaryDirectory() as folder, serving_in_thread(relay.handle) as url:
        measure(Path(folder), logs, relay, url, listed)
    print(f"Targets: {TARGETS}")


if __name__ == "__main__":
    numbers = [int(word) for word in sys.argv[1:] if word != "--list"]
    main(numbers[0] if numbers else 40_000, "--list" in sys.argv)
