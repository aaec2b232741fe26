"""`seal check` after a year of sealing every 15 minutes: the first check, and the next."""

import asyncio
import sys
import time
from collections import Counter
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.sim.world import SimNetwork, VirtualClock
from witness.core.ed25519 import PrivateKey
from witness.seal import Policy
from witness.seal.check import Question, check
from witness.seal.network import Network
from witness.sim.citizens import SimCitizens
from witness.sim.registry import SimRegistry
from witness.system.dns import Dns
from witness.system.http import Request, Response


def main(seals: int) -> None:
    clock, key, spent = VirtualClock(), PrivateKey(), Counter[str]()
    registry = SimRegistry(clock=clock)
    citizens = SimCitizens(registry)
    citizens.bind(agent := citizens.register("ada"), key.public_key)
    for number in range(seals):
        citizens.seal(agent, "diary", sha256(b"%d" % number).hexdigest(), key)

    async def serve(request: Request) -> Response:
        began = time.process_time_ns()
        response = await registry.handle(request)
        spent.update(requests=1, bytes=len(response.body), serving=time.process_time_ns() - began)
        return response

    http = SimNetwork({registry.origin: serve})
    with TemporaryDirectory() as folder:
        pin = str(registry.key.public_key)
        policy = Policy(handle="ada", registry=registry.origin, registry_key=pin, state_dir=Path(folder))
        for name in ("first", "next"):
            citizens.seal(agent, "diary", sha256(name.encode()).hexdigest(), key)
            registry.stamp()
            spent.clear()
            began = time.process_time_ns()
            outcome = asyncio.run(
                check(Question(name.encode(), "diary", policy), Network(clock, http, Dns(), http))
            )
            assert not outcome.failure, outcome.failure
            seconds = (time.process_time_ns() - began - spent["serving"]) / 1e9
            print(
                f"{name} check: {spent['requests']} requests, {spent['bytes'] / 1e6:.2f} MB, {seconds:.1f} s of CPU"
            )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 35_040)
