"""Catching up with a year's feed: how long until it is read and compared, and until our own head is published.

    python -m benchmarks.feed [LINES]

The feed has 200,000 lines in the shape that `witness.mjs` writes, two for each run. One log has grown at every
run, so half of the lines bring a new head. A node that has mirrored the log runs `witness once` until the feed
agrees. It does that from a server with `Range`, and from one without. Its CPU time includes its starts.
"""

import json
import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from witness.core.ed25519 import PrivateKey
from witness.core.jsontext import Json, dumps
from witness.f916.lines import countersignature
from witness.sim.registry import LEDGER, SimRegistry
from witness.sim.server import serving_in_thread
from witness.system.clock import iso
from witness.system.http import Request, Response

MOST_SECONDS = 20  # for 200,000 lines
ROUNDS = 20


def year_of(registry: SimRegistry, key: PrivateKey, lines: int) -> bytes:
    idle, now, texts = registry.grow(log=LEDGER), registry.clock.now(), []
    for ago in range(lines // 2, 0, -1):
        for head in (registry.grow(), idle):
            fields = countersignature(head, (head.size, head.root), key)
            del fields["from_root"]
            fields |= {"at": iso(now - ago * 300_000), "witness_public_key": str(key.public_key)}
            texts.append(dumps(fields) + b"\n")
    return b"".join(texts)


def served(feed: bytes, request: Request) -> Response:
    wanted = request.headers.get("range", "").removeprefix("bytes=")
    if not request.url.endswith(".jsonl"):
        return Response(404)
    if not wanted or request.url.endswith("/plain.jsonl"):
        return Response(200, feed)
    start = int(wanted.removesuffix("-")) % len(feed)
    return Response(206, feed[start:], {"content-range": f"bytes {start}-{len(feed) - 1}/{len(feed)}"})


def command(config: Path, name: str) -> "subprocess.Popen[bytes]":
    arguments = [sys.executable, "-m", "witness", "--config", str(config), name, "--json"]
    return subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def catch_up(config: Path, root: str, lines: int) -> float:
    """Prints a row, and gives the seconds."""
    began, cpu, published, runs, feed = time.perf_counter(), cpu_seconds(), 0.0, 0, Json()
    while feed.get("agreement") != "agrees":
        if (runs := runs + 1) > ROUNDS:
            raise SystemExit(f"the feed does not come to agree: {feed}")
        with command(config, "once") as once:
            while not published and once.poll() is None:
                if any(root in path.read_text() for path in config.parent.glob("public/*/latest.jsonl")):
                    published = time.perf_counter() - began
                time.sleep(0.05)
            [feed] = json.loads(once.communicate()[0])["peers"]
    if (feed["lines"], feed["unused_lines"]) != (lines, 0):
        raise SystemExit(f"not every line was used once: {feed}")
    seconds = time.perf_counter() - began
    print(f"{config.parent.name:8} {runs:4} {seconds:8.1f} {cpu_seconds() - cpu:6.1f} {published:18.1f}")
    return seconds


def main(lines: int) -> int:
    registry, key, times = SimRegistry(), PrivateKey(), []
    feed = year_of(registry, key, lines)

    async def serve(request: Request) -> Response:
        return served(feed, request)

    print(f"{lines:,} lines, {len(feed) / 1e6:.0f} MB\nserver   runs  seconds    CPU  until we published")
    with (
        TemporaryDirectory() as folder,
        serving_in_thread(registry.handle) as url,
        serving_in_thread(serve) as host,
    ):
        for kind in ("range", "plain"):
            config = Path(folder, kind, "witness.toml")
            config.parent.mkdir()
            text = f'[[registry]]\norigin = "{registry.origin}"\nkey = "{registry.key.public_key}"\nurl = "{url}"\n'
            config.write_text(text)
            for name in ("init", "once"):
                command(config, name).communicate()
            config.write_text(f'{text}[[feed]]\nurl = "{host}/{kind}.jsonl"\nkey = "{key.public_key}"\n')
            times.append(catch_up(config, registry.grow().root.hex(), lines))
    if lines < 200_000:
        print("The target is for 200,000 lines, and is not judged on fewer")
        return 0
    met = max(times) <= MOST_SECONDS * lines / 200_000
    print(f"Target, 200,000 lines in {MOST_SECONDS} s: {'met' if met else 'MISSED'}")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) // 2 * 2 if len(sys.argv) > 1 else 200_000))
