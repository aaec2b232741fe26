"""A busy daemon's resident memory over time.

    python -m benchmarks.busy [SECONDS] [HEADS]

For four minutes unless told, a real daemon polls every 50 ms a registry that grows at every second poll, mirrors it,
and sends each line to a webhook. Each second it is reloaded, four subscribers open streams, and its pages are read.
The day's file is written whole, so memory follows its size until midnight. With HEADS, the log stops growing there.
"""

import sys
import time
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.pushing import Daemon
from witness.sim.registry import CHECKPOINT, SimRegistry
from witness.sim.server import serving_in_thread
from witness.system.http import Request, Response

STREAMS, READINGS, MOST_GROWTH = 4, 12, 1.0


async def webhook(_: Request) -> Response:
    return Response(200)


def one_second(daemon: Daemon) -> None:
    daemon.reload()
    with ExitStack() as streams:
        for _ in range(STREAMS):
            stream = streams.enter_context(closing(HTTPConnection("127.0.0.1", daemon.port, timeout=60)))
            stream.request(
                "GET", "/v1/countersignatures?after=latest", headers={"Accept": "text/event-stream"}
            )
            if (status := stream.getresponse().status) != 200:
                raise SystemExit(f"a stream was refused with HTTP {status}")
        for route in ("/", "/metrics", "/v1/status"):
            daemon.get(route)
        time.sleep(1)


def main(seconds: int = 240, heads: int = sys.maxsize) -> None:
    registry, polls = SimRegistry(), count()

    def grow(_: object, response: Response) -> Response:
        if next(polls) % 2 == 0 and registry.history().leaves.size < heads:
            registry.grow()
        return response

    registry.faults[CHECKPOINT] = grow
    with (
        TemporaryDirectory() as folder,
        serving_in_thread(registry.handle) as url,
        serving_in_thread(webhook) as hook,
    ):
        sections = f"""[[registry]]
            origin = "{registry.origin}"
            key = "{registry.key.public_key}"
            url = "{url}"
            poll = "50ms"
            [[subscriber]]
            name = "hook"
            webhook = "{hook}"
        """
        daemon, readings, reloads = Daemon.made(Path(folder) / "busy", "", sections), [], 0
        with daemon.running():
            print(f"seconds  reloads  heads     MB\n{0:7}{0:9}{0:7}{daemon.resident_megabytes():7.1f}")
            began = time.monotonic()
            for reading in range(1, READINGS + 1):
                while (spent := time.monotonic() - began) < seconds * reading / READINGS:
                    one_second(daemon)
                    reloads += 1
                readings.append(daemon.resident_megabytes())
                print(
                    f"{spent:7.0f}{reloads:9}{registry.history().leaves.size:7}{readings[-1]:7.1f}",
                    flush=True,
                )
    growth = readings[-1] - readings[READINGS // 2 - 1]
    print(f"Growth in the second half: {growth:.1f} MB. Target: under {MOST_GROWTH:g} MB")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:3]))
