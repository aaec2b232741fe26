"""`witness verify` on 100,000 lines, half of them one idle head. The target: under 1.5 s and 80 MB.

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

from witness.core.ed25519 import PrivateKey
from witness.core.head import Head
from witness.core.jsontext import dumps
from witness.f916 import lines
from witness.f916.heads import head_row
from witness.sim.registry import EVENTS, LEDGER, SimRegistry
from witness.system.clock import iso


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


def measure(arguments: list[str]) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds and peak MB of the whole process, start-up included."""
    started = time.perf_counter()
    command = [sys.executable, "-m", "witness", "verify", "--require", "witnessed", *arguments]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"the verdict is not witnessed: exit {process.returncode}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=100_000)
    parser.add_argument("--day-file", action="store_true", help="our own chained lines, not witness.mjs's")
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        arguments = write_files(Path(folder), options.lines, options.day_file)
        wall, cpu, peak = zip(*(measure(arguments) for _ in range(3)), strict=True)
    kind = "a day file" if options.day_file else "witness.mjs"
    print(f"verify {options.lines:,} lines of {kind}, median of 3 runs")
    print(f"  {median(wall):.2f} s ({median(cpu):.2f} s of CPU), peak {max(peak):.0f} MB")


if __name__ == "__main__":
    main()
