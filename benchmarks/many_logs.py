"""One node with very many C2SP logs: its start, and its memory and latency under a steady load.

    python -m benchmarks.many_logs [LOGS] [--list]

There are 40,000 unless told. Each log has a key of its own, and a [[log]] entry, or with --list a place in a
log list. Every log pushes once, with both cosignature types, and the daemon is restarted. It then gets 100 pushes
a second while it does one thing after another. Last, a second node reads its heads by gossip, through a relay
that counts the bytes of each exchange.
"""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from hashlib import sha256
from itertools import count, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.pushing import Daemon, push
from tests.sim.tlog import SimLog
from witness.c2sp.checkpoint import origin_hash
from witness.core.ed25519 import PrivateKey
from witness.sim.server import serving_in_thread
from witness.system.client import Client
from witness.system.http import Request, Response

CONNECTIONS, RATE, SECONDS = 32, 100, 3
TARGETS = (
    "400,000 listed logs ready in 10 s, in 400 MB, with 100 requests/s held; an idle gossip round under 10 kB"
)


def log_of(number: int) -> SimLog:
    return SimLog(f"log{number}.example/tree", PrivateKey.from_seed(sha256(b"%d" % number).digest()))


class Relay:
    """Serves the log list, and passes gossip on to the daemon."""

    def __init__(self, vkeys: list[str]) -> None:
        entries = "".join(f"vkey {vkey}\nqpd 86400\ncontact nobody\n" for vkey in vkeys)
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


def spread(bodies: list[bytes]) -> list[list[bytes]]:
    return [bodies[place::CONNECTIONS] for place in range(CONNECTIONS)]


def later_pushes(logs: int) -> Iterator[bytes]:
    """Each log in turn grows by one entry."""
    for size in count(1):
        for log in map(log_of, range(logs)):
            yield bytes(log.request(log.grow(size), log.grow(1)))


def key_of(daemon: Daemon) -> str:
    shown = subprocess.run(daemon.command("key", "show", "--json"), check=True, capture_output=True)
    return json.loads(shown.stdout)["public_key"]


def add(daemon: Daemon, toml: str) -> None:
    with (daemon.folder / "witness.toml").open("a") as file:
        file.write(toml)


def under_load(node: Daemon, pushes: Iterator[bytes], label: str, action: Callable[[], object]) -> None:
    """Pushes go on for as long as the action does."""

    def timed() -> float:
        began = time.perf_counter()
        action()
        return time.perf_counter() - began

    Path(f"/proc/{node.pid}/clear_refs").write_text("5")  # resets the peak
    latencies: list[float] = []
    with ThreadPoolExecutor(1) as thread:
        acting = None
        while not (acting and acting.done()):
            bodies = spread([*islice(pushes, RATE * SECONDS)])
            acting = acting or thread.submit(timed)
            latencies += push(node.port, bodies, RATE).latencies
    median, longest = (1000 * sorted(latencies)[place] for place in (len(latencies) // 2, -1))
    print(
        f"{label:24}{acting.result():9.2f}{median:14,.0f}{longest:14,.0f}"
        f"{node.peak_megabytes():10.0f}{node.resident_megabytes():10.0f}",
        flush=True,
    )


def fill(node: Daemon, firsts: list[bytes], listed: bool) -> None:
    with node.running():
        deadline = time.monotonic() + 600
        while listed and "added logs" not in (node.folder / "daemon.log").read_text():
            if time.monotonic() > deadline:
                raise SystemExit("the list was not taken in")
            time.sleep(0.2)
        print(
            f"first start: pinned after {node.cpu_seconds():.1f} s of CPU, peak {node.peak_megabytes():.0f} MB"
        )
        rate = push(node.port, spread(firsts)).rate
        print(f"a head of each log at {rate:,.0f}/s: peak {node.peak_megabytes():.0f} MB", flush=True)


def measure(node: Daemon, peer: Daemon, relay: Relay, pushes: Iterator[bytes]) -> None:
    def gossip() -> None:
        relay.rounds.clear()
        done = subprocess.run(peer.command("once"), capture_output=True, timeout=900)
        if done.returncode not in (0, 3):  # it takes pushes and has no daemon, which is an outage
            raise SystemExit(done.stderr.decode())

    with node.running():
        print(
            f"restart: ready in {node.ready_after:.1f} s, {node.cpu_seconds():.1f} s of CPU; "
            f"peak {node.peak_megabytes():.0f} MB, then {node.resident_megabytes():.0f} MB"
        )
        print("Beside the pushes        takes, s  push p50, ms   longest, ms  peak, MB      then")
        step = partial(under_load, node, pushes)
        step("its first jobs, a list", partial(time.sleep, min(30, 5 * node.ready_after)))
        step("nothing", lambda: None)
        for route in ("/", "/metrics", "/v1/status"):
            step(f"GET {route}", partial(node.get, route))
        step("GET a checkpoint", partial(node.get, f"/{origin_hash(log_of(0).origin)}/checkpoint"))
        step("a reload", node.reload)
        step("its first jobs again", partial(time.sleep, min(30, 5 * node.ready_after)))
        step("a new peer's gossip", gossip)
        for _ in range(2):
            gossip()
        print(
            f"a later gossip round: {sum(relay.rounds):,} bytes in {len(relay.rounds)} exchanges, both ways"
        )


def main(number: int, listed: bool) -> None:
    vkeys, firsts = [], []
    for log in map(log_of, range(number)):
        vkeys.append(log.vkey)
        firsts.append(bytes(log.request(0, log.grow(1))))
    relay = Relay(vkeys)
    with TemporaryDirectory() as folder, serving_in_thread(relay.handle) as url:
        entries = "".join(f'[[log]]\nvkey = "{vkey}"\n' for vkey in vkeys)
        source = f'[[log_list]]\nurl = "{url}/list"\n' if listed else entries
        node, peer = (Daemon.made(Path(folder) / name, "", source) for name in ("witness", "peer"))
        add(node, f'[[peer]]\nkey = "{key_of(peer)}"\n')
        add(peer, f'[[peer]]\nkey = "{key_of(node)}"\nurl = "{url}"\n')
        relay.port = node.port
        fill(node, firsts, listed)
        measure(node, peer, relay, later_pushes(number))
    print(f"Targets: {TARGETS}")


if __name__ == "__main__":
    numbers = [int(word) for word in sys.argv[1:] if word != "--list"]
    main(numbers[0] if numbers else 40_000, "--list" in sys.argv)
