"""How long evidence of a fork takes to reach every one of 25 real daemons with 4 peers each.

    python -m benchmarks.network [NODES] [GOSSIP_SECONDS]

The nodes form a ring, each the peer of its two neighbours on either side, so news needs up to NODES/4
hops. One node is shown a second branch at another size, and the registry gives no proof across the two.
The time runs from the registry's signature on that branch, so it includes the wait for the next poll.
"""

import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from tests.support.witnesses import Witness, Witnesses
from witness.evidence.file import open_evidence
from witness.evidence.pins import Pins
from witness.sim.registry import EVENTS
from witness.system.clock import read_iso

POLL, SLACK, LONGEST = 1.0, 2.0, 180.0


def wait_for_all(nodes: list[Witness], what: str, holds) -> None:
    """Asks one node at a time, and seldom, so that watching adds little load."""
    deadline = time.monotonic() + LONGEST
    for node in nodes:
        while not holds(node.get("/v1/status")):
            if time.monotonic() > deadline:
                raise SystemExit(f"gave up waiting for {what} at {node.folder.name}")
            time.sleep(0.25)


def settled_at(size: int):
    return lambda status: (
        status["level"] == "ok"
        and {peer["agreement"] for peer in status["peers"]} == {"agrees"}
        and [(log["tree_size"], log["mirror"]["size"]) for log in status["logs"]] == [(size, size)]
    )


def main(count: int = 25, interval: int = 5) -> int:
    with TemporaryDirectory(prefix="witness-bench-") as folder, Witnesses(Path(folder)) as witnesses:
        registry = witnesses.registry
        registry.grow(1000)
        settings = {"registry": f'poll = "{POLL}s"', "more": f'[gossip]\ninterval = "{interval}s"'}
        nodes = [witnesses.add(f"node{number}", **settings) for number in range(count)]
        for number, node in enumerate(nodes):
            for step in (-2, -1, 1, 2):
                node.add_peer(nodes[(number + step) % count])
        for node in nodes:
            node.start()
        wait_for_all(nodes, "agreement", settled_at(1000))

        registry.fork("other")
        registry.show("other", "node0")
        registry.grow(7)
        wait_for_all(nodes[1:], "the first branch", lambda status: status["logs"][0]["tree_size"] == 1007)
        signed = registry.grow(12, EVENTS, "other").signed.created_at
        wait_for_all(nodes, "evidence", lambda status: status["level"] == "diverged")

        delays = []
        for node in nodes:
            incident = node.get("/v1/status")["incidents"][0]
            open_evidence(incident["evidence"][0], Pins([registry.pin]))
            delays.append((read_iso(incident["opened_at"], "opened_at") - signed) / 1000)

    met = max(delays) <= interval + SLACK
    print(f"{count} daemons, 4 peers each, gossip every {interval} s, a poll every {POLL:g} s")
    print(
        f"Seconds until evidence: first {min(delays):.2f}, median {median(delays):.2f}, last {max(delays):.2f}"
    )
    print(f"Target, all within {interval + SLACK:g} s: {'met' if met else 'MISSED'}")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:3])))
