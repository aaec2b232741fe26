"""`python -m tests.simulation.soak [COUNT]` plays that many seeds; `--seed N` replays one, step by step."""

import argparse
import asyncio
import gc
import logging
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tests.simulation.loop import Loop
from tests.simulation.scenario import Scenario
from witness.cli._logging import start_logging

IN_MEMORY = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None


def play(seed, **options):
    """The scenario, and its digest or what went wrong."""
    with tempfile.TemporaryDirectory(dir=IN_MEMORY) as folder:
        scenario = Scenario(seed, Path(folder), **options)
        try:
            with asyncio.Runner(loop_factory=Loop) as runner:
                return scenario, runner.run(scenario.play())
        except Exception as error:
            return scenario, error


def failure(seed):
    start_logging(logging.CRITICAL)
    _, outcome = play(seed)
    return f"seed {seed}: {outcome!r}" if isinstance(outcome, Exception) else None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=10_000)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--seed", type=int)
    parser.add_argument("--processes", type=int, help="the default is one for each core")
    arguments = parser.parse_args()
    if arguments.seed is not None:
        start_logging()
        scenario, outcome = play(arguments.seed)
        print("\n".join(scenario.trace))
        if isinstance(outcome, Exception):
            raise outcome
        print(outcome)
        return 0
    failed, seeds = 0, range(arguments.first, arguments.first + arguments.count)
    gc.freeze()
    gc.set_threshold(20_000)
    with ProcessPoolExecutor(arguments.processes) as pool:
        for found in filter(None, pool.map(failure, seeds, chunksize=10)):
            failed += 1
            print(found, flush=True)
    print(f"{arguments.count - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
