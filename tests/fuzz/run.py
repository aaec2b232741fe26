"""Fuzz with atheris, one target after another: `python -m tests.fuzz.run [SECONDS] [TARGET...]`.

Each target gets SECONDS (default 10); a TARGET may be a pattern like `node-*`. The input of each fault, and of
each run that takes too long, is kept in a folder that is named at the end. To run one again, give its
file in place of SECONDS.
"""

import gc
import io
import logging
import multiprocessing
import os
import pkgutil
import sys
import tempfile
import traceback
from contextlib import redirect_stderr
from fnmatch import fnmatch
from importlib import import_module
from pathlib import Path
from random import Random

from tests.fuzz.mutate import MAX_INPUT, mutate

SLOW = 10  # seconds for one input


def fuzz(name, target, seconds, folder, counts):
    """In a process of its own, because libFuzzer ends the one that it runs in."""
    import atheris

    seen = set()

    def one(data):
        counts[0] += 1
        try:
            counts[1] += target.accepts(data)
        except Exception as fault:
            if (place := traceback.extract_tb(fault.__traceback__)[-1][:2]) not in seen:
                seen.add(place)
                (folder / f"{name}.fault-{len(seen)}").write_bytes(data)
                traceback.print_exc(-4, sys.stdout)
                sys.stdout.flush()

    def spoil(data, most, seed):
        rng = Random(seed)
        if rng.random() < 0.2:
            return atheris.Mutate(data, most)
        # Most of what the corpus gains is refused early, so the valid inputs get a fixed share.
        return mutate(rng.choice(target.starts()) if rng.random() < 0.5 else data, rng)[:most]

    with tempfile.TemporaryDirectory(dir=folder) as corpus, (folder / f"{name}.log").open("w") as log:
        for number, seed in enumerate(target.starts()):
            Path(corpus, str(number)).write_bytes(seed)
        os.dup2(log.fileno(), sys.stderr.fileno())
        limits = [f"-max_total_time={seconds}", f"-timeout={SLOW}", f"-max_len={MAX_INPUT}", "-len_control=0"]
        atheris.Setup(
            ["fuzz", corpus, f"-artifact_prefix={folder}/{name}.", *limits], one, custom_mutator=spoil
        )
        atheris.Fuzz()


def replay(path):
    from tests.fuzz.targets import TARGETS

    print("accepted" if TARGETS[path.stem].accepts(path.read_bytes()) else "refused")


def _import_everything():
    """Also what the product imports late, which would then run without counters."""
    for package in map(import_module, ("witness", "gossip")):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if not module.name.endswith("__main__"):
                import_module(module.name)


def main(seconds="10", *patterns):
    if Path(seconds).is_file():
        return replay(Path(seconds))
    import atheris

    # The simulator is no product code, and it runs faster without counters.
    with (
        redirect_stderr(io.StringIO()),
        atheris.instrument_imports(include=["witness", "gossip"], exclude=["witness.sim"]),
    ):
        from tests.fuzz.targets import TARGETS

        _import_everything()
    from tests.fuzz.table import empty_folder
    from witness.cli._logging import start_logging

    start_logging(logging.CRITICAL)
    empty_folder()  # made here, so that this process removes it
    gc.freeze()
    names = [name for name in TARGETS if any(fnmatch(name, pattern) for pattern in patterns or "*")]
    if not names or not seconds.isdigit() or not int(seconds):
        return f"{__doc__}\nThe targets: {', '.join(TARGETS)}"
    folder, forking = Path(tempfile.mkdtemp(prefix="witness-fuzz-")), multiprocessing.get_context("fork")
    os.environ["WITNESS_TRAIL_KEYS"] = str(folder / "trail-keys")
    failed = False
    for name in names:
        counts = forking.RawArray("q", 2)
        child = forking.Process(target=fuzz, args=(name, TARGETS[name], seconds, folder, counts))
        child.start()
        child.join()
        faults = [path.name for path in folder.glob(f"{name}.*") if path.suffix != ".log"]
        verdict = " ".join(faults) or (f"ended with {child.exitcode}" if child.exitcode else "")
        print(f"{name:34}{counts[0]:9,} runs{counts[1]:9,} accepted  {verdict}", flush=True)
        failed |= bool(verdict)
    print(f"Logs and inputs are in {folder}")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
