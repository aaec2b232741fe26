"""A witness on its first day beside one after a year of five-minute heads.

    python -m benchmarks.year [DAYS]

Both histories are signed by the real signing code into real stores, on a virtual clock that ends now. One log
grows every five minutes and one daily, and both are mirrored. Building the year takes a few minutes. Then
real processes run against a registry on loopback, the two witnesses in turn, and each figure is the median of
its runs. A runner starts each time with only the key and a fresh clone of the published files, has no mirror,
sets `publish_first`, and pushes to a repository on the same disk.
"""

import asyncio
import logging
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.pushing import Daemon
from tests.sim.world import SimNetwork, VirtualClock
from witness.cli._logging import start_logging
from witness.config.load import load
from witness.core import tree
from witness.core.judge import Proof
from witness.keys import load_identity
from witness.node import node
from witness.signer.signer import Accepted, Offer
from witness.sim.registry import CHECKPOINT, EVENTS, LEDGER, SimRegistry
from witness.sim.server import serving_in_thread
from witness.store.connect import open_store
from witness.store.store import Tx
from witness.system.clock import Clock

RUNS, HEADS_A_DAY = 5, 288
BATCHES, BATCH = 5, 1000
MOST_MEGABYTES, MOST_ONCE = 80, 0.6


class Aged:
    def __init__(self, folder: Path, days: int, stack: ExitStack) -> None:
        self.clock = VirtualClock(Clock().now() - days * 86_400_000)
        self.registry = registry = SimRegistry(clock=self.clock)
        url = stack.enter_context(serving_in_thread(registry.handle))
        self.section = (
            f'[[registry]]\norigin = "{registry.origin}"\nkey = "{registry.key.public_key}"\nurl = "{url}"\n'
        )
        self.daemon = Daemon.made(folder, "", self.section)
        asyncio.run(self._age(days))
        self.figures: dict[str, list[float]] = defaultdict(list)
        run(self.daemon, "once")  # writes the day files, and fills the mirror

    async def _age(self, days: int) -> None:
        config, registry = load(self.daemon.folder / "witness.toml"), self.registry
        store = open_store(config, self.clock)
        ctx = node.context(config, store, load_identity(config), self.clock, SimNetwork())
        await node.start(ctx)

        def one_day(tx: Tx) -> None:
            for number in range(HEADS_A_DAY):
                tx.now = self.clock.now()
                for log, rows in ((EVENTS, 1), (LEDGER, int(number == 0))):
                    head = registry.grow(rows, log)
                    last = tx.logs.get(head.log)
                    hashes = tree.consistency_proof(registry.history(log).leaves, head.size - rows, head.size)
                    decision = ctx.signer.offer(tx, Offer(last, head, Proof(hashes)), halted=False)
                    assert isinstance(decision, Accepted) and decision.signed
                self.clock.advance(300)

        for _ in range(days):
            await store.write(one_day)
        await ctx.signer.release()
        await store.close()

    def command(self, label: str, daemon: Daemon, word: str) -> None:
        seconds, cpu = run(daemon, word)
        self.figures[f"{label}, s"].append(seconds)
        self.figures[f"{label}, CPU s"].append(cpu)

    def measure(self) -> None:
        daemon = self.daemon
        self.registry.grow()
        self.command("once", daemon, "once")
        self.command("status", daemon, "status")
        with daemon.running():
            self.figures["start-up, s"].append(daemon.ready_after)
            for route in ("/", "/v1/status"):
                time.sleep(0.5)  # so that no earlier reading is reused
                began = time.perf_counter()
                daemon.get(route)
                self.figures[f"first GET {route}, ms"].append(1000 * (time.perf_counter() - began))
            self.figures["daemon's peak, MB"].append(daemon.peak_megabytes())
        self.measure_runner()

    def measure_runner(self) -> None:
        with TemporaryDirectory(dir=self.daemon.folder.parent) as scratch:
            remote = Path(scratch, "remote.git")
            git("init", "--bare", "--initial-branch=main", remote)
            for words in (["add", "public"], ["commit", "-m", "Publish"]):
                git("--git-dir", remote, "-C", self.daemon.folder, "--work-tree=.", *words)
            # The daemon did not sign through git, so the first runner has to adopt its files.
            first = self.runner(remote, "first")
            subprocess.run(first.command("store", "adopt"), check=True, capture_output=True, input=b"")
            run(first, "once")
            runner = self.runner(remote, "next")
            os.sync()
            self.registry.grow()
            self.command("runner's once", runner, "once")

    def runner(self, remote: Path, name: str) -> Daemon:
        git("clone", remote, folder := remote.with_name(name))
        left_out = shutil.ignore_patterns("witness.db*", "mirror*", ".marker")
        shutil.copytree(self.daemon.folder / "state", folder / "state", ignore=left_out)
        text = f'[node]\npublish_first = true\n{self.section}mirror = false\n[[publish]]\ngit = "origin"\n'
        (folder / "witness.toml").write_text(text)
        return Daemon(folder, 0)

    def memory_at_work(self) -> list[float]:
        """One daemon's peak after each batch of polls, while its page is read. Every tenth poll finds a new head."""
        registry, config, peaks = self.registry, self.daemon.folder / "witness.toml", []
        config.write_text(config.read_text() + 'poll = "10ms"\n')
        polls = count(1)
        registry.faults[CHECKPOINT] = lambda _, response: (next(polls) % 10 or registry.grow()) and response
        with self.daemon.running():
            deadline = time.monotonic() + 600
            for _ in range(BATCHES):
                goal = registry.history().leaves.size + BATCH // 10
                while registry.history().leaves.size < goal:
                    if time.monotonic() > deadline:
                        raise SystemExit("the daemon stopped polling")
                    self.daemon.get("/")
                    time.sleep(0.5)
                peaks.append(self.daemon.peak_megabytes())
        return peaks


def git(*words: str | Path) -> None:
    settings = ("-c", "user.name=witness", "-c", "user.email=witness@localhost", "-c", "gc.auto=0")
    subprocess.run(["git", *settings, *words], check=True, capture_output=True)


def run(daemon: Daemon, word: str) -> tuple[float, float]:
    """Seconds, and seconds of CPU."""
    before, began = sum(os.times()[2:4]), time.perf_counter()
    done = subprocess.run(daemon.command(word), capture_output=True, text=True, timeout=600)
    if done.returncode:
        raise SystemExit(f"{word} exited {done.returncode}:\n{done.stdout}{done.stderr}")
    return time.perf_counter() - began, sum(os.times()[2:4]) - before


def main(days: int) -> None:
    start_logging(logging.WARNING)
    with TemporaryDirectory() as folder, ExitStack() as stack:
        # An installed program has its bytecode, whatever this shell is set to.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = f"{folder}/bytecode"
        young, old = (Aged(Path(folder) / name, age, stack) for name, age in (("young", 1), ("old", days)))
        for _ in range(RUNS):
            young.measure()
            old.measure()
        print(f"{'':26}{'day 1':>10}{f'day {days}':>10}")
        for name in young.figures:
            print(f"{name:26}" + "".join(f"{statistics.median(a.figures[name]):10.2f}" for a in (young, old)))
        for part in ("state", "public"):
            sizes = [sum(p.stat().st_size for p in (a.daemon.folder / part).rglob("*")) for a in (young, old)]
            print(f"{f'{part} on disk, MB':26}" + "".join(f"{size / 1e6:10.2f}" for size in sizes))
        peaks = ", ".join(f"{peak:.1f}" for peak in old.memory_at_work())
        print(f"The old daemon's peak after each {BATCH:,} more polls, MB: {peaks}")
    print(f"Targets: the two alike, the daemon under {MOST_MEGABYTES} MB, and once under {MOST_ONCE} s")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 365)
