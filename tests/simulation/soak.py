"""`python -m tests.simulation.soak [COUNT]` plays that many seeds; `--seed N` replays one, step by step."""

import argparse
import asyncio
import logging
import os
import signal
import sys
import tempfile
import time
from contextlib import closing
from datetime import timedelta
from functools import partial
from pathlib import Path

from tests.simulation import batches
from tests.simulation.loop import Loop
from tests.simulation.scenario import Scenario
from witness.cli._logging import start_logging

IN_MEMORY = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None


def play(seed, within=IN_MEMORY, **options):
    """The scenario, and its digest or what went wrong."""
    with tempfile.TemporaryDirectory(dir=within) as folder:
        scenario = Scenario(seed, Path(folder), **options)
        try:
            with asyncio.Runner(loop_factory=Loop) as runner:
                return scenario, runner.run(scenario.play())
        except Exception as error:
            return scenario, error


def failure(seed, within=IN_MEMORY, **options):
    start_logging(logging.CRITICAL)
    _, outcome = play(seed, within, **options)
    return repr(outcome) if isinstance(outcome, Exception) else None


def replay(seed, *, quick):
    start_logging()
    scenario, outcome = play(seed, quick=quick)
    print("\n".join(scenario.trace))
    if isinstance(outcome, Exception):
        raise outcome
    print(outcome)
    return 0


def soak(seeds, *, quick, processes, limit):
    failed, began, say = [], time.monotonic(), partial(print, flush=True)
    check = partial(failure, quick=quick)
    with closing(
        batches.results(check, seeds, processes=processes, limit=limit, within=IN_MEMORY)
    ) as results:
        for done, (seed, found, batch) in enumerate(results, 1):
            if found:
                failed.append(seed)
                say(f"FAILED seed {seed}: {found}")
                say(f"  replay: python -m tests.simulation.soak --seed {seed}" + " --plain" * (not quick))
            if batch:
                so_far = f"{done} of {len(seeds)} in {timedelta(seconds=round(time.monotonic() - began))}"
                say(f"seeds {batch[0]}-{batch[-1]} done; {so_far}, {len(failed)} failed")
    say(f"{len(seeds) - len(failed)} passed, {len(failed)} failed" + f": {sorted(failed)}" * bool(failed))
    return 1 if failed else 0


def positive(text):
    if (number := int(text)) < 1:
        raise ValueError(text)
    return number


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=positive, nargs="?", default=10_000)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--seed", type=int)
    parser.add_argument(
        "--processes", type=positive, default=os.cpu_count(), help="default: one for each core"
    )
    parser.add_argument(
        "--limit", type=positive, default=300, help="seconds after which a seed counts as hung"
    )
    parser.add_argument(
        "--plain", action="store_true", help="remember no answer of SQLite or a pure function"
    )
    arguments = parser.parse_args()
    if arguments.seed is not None:
        return replay(arguments.seed, quick=not arguments.plain)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the workers and their folders go too
    seeds = range(arguments.first, arguments.first + arguments.count)
    return soak(seeds, quick=not arguments.plain, processes=arguments.processes, limit=arguments.limit)


if __name__ == "__main__":
    sys.exit(main())
