"""`witness verify` on 100,000 lines, half of them one idle head.

    python -m benchmarks.verify [--reference verify.mjs] [--release CHECKOUT]

The targets: under 1.5 s and 80 MB, and 40 times faster than the reference tool, in CPU time.
Every line is really signed, so making the files takes far longer than verifying them.
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

from witness.core.ed25519 import PrivateKey
from witness.core.head import Head
from witness.core.jsontext import dumps
from witness.f916 import lines
from witness.f916.heads import head_row
from witness.sim.registry import EVENTS, LEDGER, SimRegistry
from witness.system.clock import iso

RUNS, TIMES_FASTER = 5, 40
WITNESS_VERIFY = [sys.executable, "-m", "witness", "verify"]


class Cost(NamedTuple):
    """Of a whole process, start-up included."""

    seconds: float
    cpu: float
    megabytes: float


def polls(registry: SimRegistry, count: int) -> Iterator[tuple[Head, Head]]:
    idle = registry.sign(LEDGER, 11, bytes(32))
    for size in range(2, count + 2):
        yield registry.sign(EVENTS, size, sha256(b"%d" % size).digest()), idle


def write_files(folder: Path, count: int, day_file: bool) -> list[str]:
    """Gives the arguments that verify them."""
    registry, signer = SimRegistry(), PrivateKey()
    key, seq, prev = str(signer.public_key), 0, lines.NO_LINE
    with (folder / "lines.jsonl").open("wb") as file:
        for heads in polls(registry, count // 2):
            for head in heads:
                fields, seq = lines.countersignature(head, (head.size - 1, bytes(32)), signer), seq + 1
                if day_file:
                    text = lines.seal_line(fields, iso(seq * 1000), seq, prev, signer)
                    prev = lines.line_hash(text)
                else:
                    del fields["from_root"]
                    text = dumps(fields | {"at": iso(seq * 1000), "witness_public_key": key})
                file.write(text + b"\n")
    named = {"x": str(registry.key.public_key)}
    checkpoint = {"registry_public_key": named, "checkpoints": [head_row(head) for head in heads]}
    (folder / "checkpoint.json").write_bytes(dumps(checkpoint))
    files = ["--checkpoint", str(folder / "checkpoint.json"), "--witness", str(folder / "lines.jsonl")]
    return [*files, "--registry-key", named["x"], "--witness-key", key]


def measure(command: list[str], folder: Path) -> Cost:
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=folder) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode or b"VERDICT: witnessed" not in output:
        sys.exit(f"the verdict of {command[1]} in {folder} is not witnessed: exit {process.returncode}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return Cost(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, peak)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--lines", type=int, default=100_000)
    parser.add_argument("--day-file", action="store_true", help="our own chained lines, not witness.mjs's")
    parser.add_argument("--reference", type=Path, help="your copy of verify.mjs, which is run once")
    parser.add_argument("--release", type=Path, help="another checkout, which takes turns with this one")
    options, here = parser.parse_args(), Path(__file__).parent.parent
    if options.reference and not options.reference.is_file():
        parser.error(f"{options.reference} is no file")
    if options.release and not (options.release / "witness" / "__main__.py").exists():
        parser.error(f"{options.release} is no checkout of witness-node")
    checkouts = {"this checkout": here} | ({"the release": options.release} if options.release else {})
    with TemporaryDirectory() as folder:
        arguments = write_files(Path(folder), options.lines, options.day_file)
        runs = [
            [measure(WITNESS_VERIFY + arguments, path) for path in checkouts.values()] for _ in range(RUNS)
        ]
        costs = {
            name: Cost(*map(median, zip(*own, strict=True)))
            for name, own in zip(checkouts, zip(*runs, strict=True), strict=True)
        }
        if options.reference:
            costs["verify.mjs"] = measure(["node", str(options.reference.absolute()), *arguments], here)
    kind = "a day file" if options.day_file else "witness.mjs"
    print(f"verify {options.lines:,} lines of {kind}, median of {RUNS} runs")
    for name, cost in costs.items():
        print(f"  {name:14} {cost.seconds:6.2f} s ({cost.cpu:.2f} s of CPU), peak {cost.megabytes:.0f} MB")
    if options.reference:
        times = costs["verify.mjs"].cpu / costs["this checkout"].cpu
        met = "met" if times >= TIMES_FASTER else "MISSED"
        print(f"{times:.0f} times faster than verify.mjs. Target, {TIMES_FASTER} times: {met}")


if __name__ == "__main__":
    main()
