"""`witness once` with one new head, as a multiple of the time that the reference witness takes.

    python -m benchmarks.once [--reference WITNESS_MJS] [--release CHECKOUT] [--runs N]

Every witness has the default configuration and the same registry on loopback, with two logs. One of them grows
before each run. The witnesses take turns to go first, and each figure is the median of its runs.
"""

import argparse
import os
import resource
import statistics
import subprocess
import time
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.pushing import Daemon
from witness.sim.registry import EVENTS, LEDGER, SimRegistry
from witness.sim.server import serving_in_thread

WARM_UP, TARGET = 2, 1.4
OURS, REFERENCE = "witness once", "witness.mjs"


def timed(command: list[str], source: Path) -> tuple[float, float]:
    """Seconds, and seconds of CPU."""
    # An installed program has its bytecode, whatever this shell is set to.
    environment = os.environ | {"PYTHONPATH": str(source), "PYTHONDONTWRITEBYTECODE": ""}
    before, began = children_cpu(), time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, cwd=source, env=environment, timeout=60)
    if done.returncode:
        raise SystemExit(f"{command} exited {done.returncode}:\n{done.stdout}{done.stderr}")
    return time.perf_counter() - began, children_cpu() - before


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main(reference: Path | None, release: Path | None, runs: int) -> None:
    registry, here = SimRegistry(), Path(__file__).parents[1]
    registry.grow(10, EVENTS), registry.grow(10, LEDGER)
    with TemporaryDirectory() as scratch, serving_in_thread(registry.handle) as url:
        folder, key = Path(scratch), str(registry.key.public_key)
        section = f'[[registry]]\norigin = "{registry.origin}"\nkey = "{key}"\nurl = "{url}"\n'
        witnesses = {OURS: (Daemon.made(folder / "ours", "", section).command("once"), here)}
        if release:
            source = release.absolute()
            witnesses["the release"] = (
                Daemon.made(folder / "old", "", section, source).command("once"),
                source,
            )
        if reference:
            options = ["--registry", url, "--registry-key", key, "--state", str(folder / "reference")]
            witnesses[REFERENCE] = ["node", str(reference.absolute()), *options], here
        times = defaultdict(list)
        for run in range(WARM_UP + runs):
            registry.grow(1, EVENTS)
            for name in [*witnesses][:: (-1) ** run]:
                times[name].append(timed(*witnesses[name]))

    medians = {name: [*map(statistics.median, zip(*t[WARM_UP:], strict=True))] for name, t in times.items()}
    for name, (seconds, cpu) in medians.items():
        line = f"{name:14}{seconds:6.3f} s, {cpu:6.3f} s of CPU"
        if reference and name != REFERENCE:
            line += f": {seconds / medians[REFERENCE][0]:.2f} and {cpu / medians[REFERENCE][1]:.2f} times"
        print(line)
    print(f"Target: at most {TARGET} times as long as {REFERENCE}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reference", type=Path, help="a copy of witness.mjs")
    parser.add_argument("--release", type=Path, help="another checkout of witness-node")
    parser.add_argument("--runs", type=int, default=15)
    main(**vars(parser.parse_args()))
