"""Durable cosignatures each second, as a share of what another checkout gives.

    git worktree add ../before COMMIT && python -m benchmarks.beside ../before [REQUESTS]

The load is that of `add_checkpoint`. Both daemons run throughout and get the same bodies, in 40 parts. They
take turns to go first, and the share is the median of the parts.
"""

import statistics
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.add_checkpoint import LOGS, growth
from benchmarks.pushing import Daemon, push
from tests.sim.tlog import SimLog

PARTS, LEAST_SHARE = 40, 0.85


def measure(ours: Daemon, theirs: Daemon, connections: list[list[bytes]]) -> str:
    each, rates = len(connections[0]) // PARTS, list[tuple[float, float]]()
    for part in range(PARTS):
        bodies = [bodies[part * each : (part + 1) * each] for bodies in connections]
        rate = {daemon.port: push(daemon.port, bodies).rate for daemon in (ours, theirs)[:: (-1) ** part]}
        rates.append((rate[ours.port], rate[theirs.port]))
    low, share, high = statistics.quantiles(here / there for here, there in rates)
    here, there = map(statistics.median, zip(*rates, strict=True))
    return f"{here:,.0f} against {there:,.0f} requests/s; a share of {share:.2f} (quartiles {low:.2f} and {high:.2f})"


def main(other: Path, requests: int) -> None:
    if not (other / "witness" / "__main__.py").exists():
        raise SystemExit(f"{other} is no checkout of witness-node")
    logs = [SimLog(f"log{number}.example/tree") for number in range(LOGS)]
    connections, entries = growth(logs, requests), "".join(f'[[log]]\nvkey = "{log.vkey}"\n' for log in logs)
    for label, cosign in (("Ed25519", '["ed25519"]'), ("Ed25519 and ML-DSA-44", '["ed25519", "ml-dsa-44"]')):
        with TemporaryDirectory() as folder:
            ours = Daemon.made(Path(folder) / "ours", f"cosign = {cosign}", entries)
            theirs = Daemon.made(Path(folder) / "theirs", f"cosign = {cosign}", entries, other)
            with ours.running(), theirs.running():
                print(f"{label}: {measure(ours, theirs, connections)}")
    print(f"Target, beside a release that keeps no journal: at least {LEAST_SHARE}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), int(sys.argv[2]) if sys.argv[2:] else 32_000)
