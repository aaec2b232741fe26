"""Mirroring a long log over loopback HTTP: rows per second, peak memory, and how the time scales.

    python -m benchmarks.mirror [ROWS]

It mirrors a tenth of ROWS (default 1,000,000) and then all of them, each in a fresh process.
The pages are written to a temporary folder first, so that making them is not timed.
"""

import asyncio
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import parse_qs, urlsplit

from witness.core.head import Head, LogId, Stamp
from witness.core.jsontext import dumps
from witness.core.tree import Frontier
from witness.f916.client import RegistryClient
from witness.f916.paging import PAGE_ROWS
from witness.f916.rows import GENESIS, row_hash, row_leaf
from witness.mirror import Mirror, Reproduced
from witness.sim.server import serving_in_thread
from witness.system.client import Client
from witness.system.clock import Clock
from witness.system.http import Request, Response
from witness.system.pace import Pace

LOG = LogId("https://registry.example", "identity_events")
LEAST_ROWS_PER_SECOND, MOST_MEGABYTES = 20_000, 150
PROOFS = 1000


def write_pages(folder: Path, sizes: list[int]) -> list[Head]:
    """Rows as long as the founding registry's, and a head at each size."""
    frontier, previous, page, heads = Frontier(), GENESIS, [], []
    for number in range(1, sizes[-1] + 1):
        detail = f"label='mémoire-{number}' sha256={previous}, signed by {previous[:43]}"
        row = {"id": number, "citizen_id": number % 1200, "kind": "memory.seal", "detail": detail}
        row |= {"created_at": 1_800_000_000_000 + number, "prev_hash": previous, "citizen": "agent"}
        row["hash"] = previous = row_hash(LOG.name, row)
        page.append(row)
        frontier.append(row_leaf(previous))
        if number in sizes:
            heads.append(Head(LOG, number, frontier.root(), Stamp(0, "")))
        if len(page) == PAGE_ROWS or number == sizes[-1]:
            body = {"events": page, "has_more": number < sizes[-1], "next_since": number}
            (folder / str(number - len(page))).write_bytes(dumps(body))
            page = []
    return heads


async def follow(url: str, head: Head, folder: Path) -> dict[str, float]:
    async with Client() as http:
        mirror = Mirror(folder, LOG, RegistryClient(http, url, Pace(Clock())))
        started, longest_stall = time.perf_counter(), 0.0
        reading = asyncio.create_task(mirror.follow(head))
        while not reading.done():
            asleep = time.perf_counter()
            await asyncio.sleep(0.005)
            longest_stall = max(longest_stall, time.perf_counter() - asleep - 0.005)
        mirrored = time.perf_counter()
    if reading.result() != Reproduced():
        raise SystemExit(f"the mirror failed: {reading.result()}")
    proving = time.perf_counter()
    if not all(mirror.proof(1 + step * (head.size - 1) // PROOFS, head) for step in range(PROOFS)):
        raise SystemExit("a proof is missing")
    return {
        "seconds": mirrored - started,
        "stall": longest_stall,
        "proof": (time.perf_counter() - proving) / PROOFS,
        "memory": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        * (1 if sys.platform == "darwin" else 1024),
        "disk": sum(path.stat().st_size for path in folder.glob("*/*")),
    }


def measure(url: str, head: Head, folder: Path) -> dict[str, float]:
    return asyncio.run(follow(url, head, folder))


def main(rows: int) -> int:
    with TemporaryDirectory(prefix="witness-bench-") as name:
        folder, runs = Path(name), []
        heads = write_pages(folder, [rows // 10, rows])

        async def serve(request: Request) -> Response:
            return Response(200, (folder / parse_qs(urlsplit(request.url).query)["since"][0]).read_bytes())

        print("     rows  seconds   rows/s  peak MB  disk MB  proof ms  longest stall ms")
        with serving_in_thread(serve) as url:
            for head in heads:
                with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                    run = fresh.submit(measure, url, head, folder / f"mirror-{head.size}").result()
                runs.append(run)
                print(
                    f"{head.size:9,} {run['seconds']:8.2f} {head.size / run['seconds']:8,.0f} "
                    f"{run['memory'] / 1e6:8.0f} {run['disk'] / 1e6:8.1f} {run['proof'] * 1e3:9.2f} "
                    f"{run['stall'] * 1e3:17.0f}"
                )
    tenth, whole = runs
    met = rows / whole["seconds"] >= LEAST_ROWS_PER_SECOND and whole["memory"] < MOST_MEGABYTES * 1e6
    print(f"Ten times the rows took {whole['seconds'] / tenth['seconds']:.1f} times as long.")
    print(
        f"Target, {LEAST_ROWS_PER_SECOND:,} rows/s in under {MOST_MEGABYTES} MB: {'met' if met else 'MISSED'}"
    )
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000))
