"""How much a watch's backlog delays a signature: the latency of pushes to a real daemon, beside 0, 1 and 8 backlogs.

    python -m benchmarks.watch_pushes [CHECKOUT]

With CHECKOUT, the daemon is that checkout's. The backlogs are those of `watch`, and outlast the pushes.
"""

import json
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.pushing import Daemon, push
from benchmarks.watch import Log, make_tile
from tests.sim.tlog import SimLog
from witness.sim.server import serving_in_thread

PUSHES, RATE, TILES = 100, 20.0, 4096


def bodies(log: SimLog) -> list[bytes]:
    made = []
    for size in range(PUSHES):
        log.grow(1)
        made.append(bytes(log.request(size)))
    return made


def read(daemon: Daemon) -> int:
    """Entries of the backlogs whose reading is committed."""
    return sum(TILES * 256 - row["unread"] for row in json.loads(daemon.get("/v1/status"))["watches"])


def measure(count: int, tiles: list[tuple[bytes, bytes]], source: Path | None) -> str:
    pusher = SimLog("pushing.example")
    with ExitStack() as stack:
        more = f'[[log]]\nvkey = "{pusher.vkey}"\n'
        for number in range(count):
            log = Log(tiles)
            log.signer = SimLog(f"ct{number}.example")
            url = stack.enter_context(serving_in_thread(log.handle))
            more += f'[[log]]\nvkey = "{log.signer.vkey}"\nurl = "{url}"\napi = "static-ct"\n'
        more += '[[watch]]\ndomain = "watched.example"\nstart = 0\n' * bool(count)
        daemon = Daemon.made(Path(stack.enter_context(TemporaryDirectory()), "node"), "", more, source)
        with daemon.running():
            while count and not 0 < read(daemon) < TILES * 256:
                time.sleep(0.5)
            before = read(daemon)
            load = push(daemon.port, [bodies(pusher)], RATE)
            scanned = (read(daemon) - before) / load.seconds
    return f"{count:8} {load.milliseconds(0.5):10.1f} {load.milliseconds(0.9):7.1f} {scanned:10,.0f}"


def main(source: Path | None) -> None:
    tiles = [make_tile(0)] * TILES
    print("backlogs  median ms  p90 ms  entries/s")
    for count in (0, 1, 8):
        print(measure(count, tiles, source), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute() if sys.argv[1:] else None)
