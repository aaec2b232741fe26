"""Watching a static CT log over loopback HTTP: entries per second, peak memory, and the cost of many names.

    python -m benchmarks.watch [ENTRIES]

Each run is one whole round of a real node in a fresh process, with its store on disk. It reads a tenth of
ENTRIES (default 256,000) for one name, and then all of them for one name and for 10,000. The log repeats
16 gzipped tiles of precertificates that are shaped like a public CA's, and its last entry is the one match.
"""

import asyncio
import gzip
import os
import re
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

from cryptography import x509

from tests.sim.tlog import SimLog
from tests.support.command import witness
from tests.support.entrylogs import ct_entry
from witness.c2sp.checkpoint import Checkpoint
from witness.c2sp.tiles import HEIGHT, WIDTH
from witness.config.load import load
from witness.core import tree
from witness.core.merkle import leaf_hash
from witness.node.node import Node, opened
from witness.sim.server import serving_in_thread
from witness.system.http import Request, Response

LEAST_PER_SECOND, MANY_NAMES = 10_000, 10_000
MOST_GROWTH = 1.15  # of memory with ten times the entries, and of CPU time with many names
_TILES = 16
_EXTENSION_SIZES = (4, 22, 2, 22, 24, 40, 12, 40, 270)  # the last stands for the bulk of an RSA key


def make_tile(number: int, last_name: str | None = None) -> tuple[bytes, bytes]:
    """Its root, and its gzipped bytes."""
    entries = []
    for at in range(WIDTH):
        name = last_name if last_name and at == WIDTH - 1 else f"host{at}.site{number}.example"
        extensions = [
            x509.UnrecognizedExtension(x509.ObjectIdentifier(f"2.999.{arc}"), os.urandom(size))
            for arc, size in enumerate(_EXTENSION_SIZES)
        ]
        entries.append(ct_entry(name, f"www.{name}", common_name=name, extensions=extensions, pre=True))
    root = tree.root_at(tree.MemoryTree(leaf_hash(hashed) for hashed, _ in entries), WIDTH)
    return root, gzip.compress(b"".join(served for _, served in entries))


class Log:
    """Its size is a whole number of tiles, so it needs no hashes below theirs."""

    def __init__(self, tiles: list[tuple[bytes, bytes]]) -> None:
        self.signer, self.tiles = SimLog(), tiles
        self.roots = tree.MemoryTree(root for root, _ in tiles)

    async def handle(self, request: Request) -> Response:
        route, count = urlsplit(request.url).path, len(self.tiles)
        if not (tile := re.fullmatch(r"/tile/(\w+)/([x/0-9]+)(?:\.p/(\d+))?", route)):
            checkpoint = Checkpoint(self.signer.origin, count * WIDTH, tree.root_at(self.roots, count))
            return Response(200, self.signer.sign(checkpoint).encode())
        number = int(re.sub("[x/]", "", tile[2]))
        if tile[1] == "data":
            return Response(200, self.tiles[number][1], {"content-encoding": "gzip"})
        if tile[1] == "0":  # the node asks for the last, in case it has to explain a fork
            return Response(404)
        indexes = range(number * WIDTH, number * WIDTH + int(tile[3] or WIDTH))
        return Response(200, b"".join(self.roots((int(tile[1]) - 1) * HEIGHT, at) for at in indexes))


async def one_round(path: Path) -> dict[str, float]:
    async with opened(load(path)) as ctx:
        started, cpu, longest_stall = time.perf_counter(), time.process_time(), 0.0
        round = asyncio.create_task(Node(ctx).once())
        while not round.done():
            asleep = time.perf_counter()
            await asyncio.sleep(0.02)
            longest_stall = max(longest_stall, time.perf_counter() - asleep - 0.02)
        round.result()
        run = {"seconds": time.perf_counter() - started, "cpu": time.process_time() - cpu}
        matches = await ctx.store.read(lambda tx: tx.matches.newest(2))
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return run | {"stall": longest_stall, "memory": memory, "found": sum(m.index for m in matches)}


def measure(path: Path) -> dict[str, float]:
    sys.stderr = Path(os.devnull).open("w")  # noqa: SIM115
    if (made := witness("--config", path, "init")).code:
        raise SystemExit(made.err)
    return asyncio.run(one_round(path))


def run(log: Log, names: int) -> dict[str, float]:
    watched = ["watched.example", *(f"shop.name{number}.example" for number in range(1, names))]
    with TemporaryDirectory(prefix="witness-bench-") as folder, serving_in_thread(log.handle) as url:
        (path := Path(folder, "witness.toml")).write_text(
            '[node]\nbudget = "1h"\n'
            f'[[log]]\nvkey = "{log.signer.vkey}"\nurl = "{url}"\napi = "static-ct"\n'
            f"[[watch]]\ndomain = {watched}\nstart = 0\n"
        )
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            found = fresh.submit(measure, path).result()
    if found["found"] != (entries := len(log.tiles) * WIDTH) - 1:
        raise SystemExit("the round did not find exactly the last entry")
    print(
        f"{entries:9,} {names:7,} {entries / found['seconds']:10,.0f} {entries / found['cpu']:18,.0f} "
        f"{found['memory'] / 1e6:8.0f} {found['stall'] * 1e3:17.0f}"
    )
    return found | {"rate": entries / found["seconds"]}


def main(entries: int) -> int:
    usual, last = [make_tile(number) for number in range(_TILES)], make_tile(0, "watched.example")
    short, long = (
        Log([*(usual[at % _TILES] for at in range(size // WIDTH - 1)), last])
        for size in (entries // 10, entries)
    )
    print("  entries   names  entries/s  entries/CPU second  peak MB  longest stall ms")
    tenth, one, many = run(short, 1), run(long, 1), run(long, MANY_NAMES)
    memory, cost = one["memory"] / tenth["memory"], many["cpu"] / one["cpu"]
    targets = {
        f"{LEAST_PER_SECOND:,} entries/s": min(one["rate"], many["rate"]) >= LEAST_PER_SECOND,
        f"flat memory ({memory:.2f} times for ten times the entries)": memory < MOST_GROWTH,
        f"the same cost for {MANY_NAMES:,} names ({cost:.2f} times the CPU time)": cost < MOST_GROWTH,
    }
    for target, met in targets.items():
        print(f"Target, {target}: {'met' if met else 'MISSED'}")
    return 0 if all(targets.values()) else 1


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if len(sys.argv) > 1 else 256_000))
