"""A mirror of a simulated registry, and ways to spoil what that registry serves."""

import json
import os
import pty
import subprocess
from contextlib import suppress

from tests.sim.world import SimNetwork, VirtualClock
from tests.support.command import WITNESS
from witness.core.head import LogId
from witness.f916.client import RegistryClient
from witness.mirror import Mirror
from witness.sim.registry import CONSISTENCY, EVENTS, SimRegistry, answer, error
from witness.system.pace import Pace

ROWS = "/api/events"


class Bench:
    def __init__(self, folder):
        self.folder = folder
        self.clock = VirtualClock()
        self.registry = SimRegistry(clock=self.clock)
        self.network = SimNetwork({self.registry.origin: self.registry.handle})

    def mirror(self, log=EVENTS, rate=None, progress=None):
        """Each one is as a new process would have it."""
        client = RegistryClient(self.network, self.registry.origin, Pace(self.clock, rate))
        return Mirror(self.folder, LogId(self.registry.origin, log), client, progress, clock=self.clock)

    def requests(self):
        """How many there were since the last time that this was asked."""
        count = len(self.registry.calls)
        self.registry.calls.clear()
        return count

    def trees(self):
        return sorted(self.folder.glob("*/*.tree"))


def spoil(registry, row_id, change, times=None):
    """Serve `change(row)`, a list of rows, in place of one row: always, or that many times."""
    spoiled = []

    def fault(call, response):
        page = json.loads(response.body)
        for index, row in enumerate(page.get("events", ())):
            if row["id"] == row_id and len(spoiled) != times:
                spoiled.append(row)
                page["events"][index : index + 1] = change(row)
                break
        return answer(page, response.status)

    registry.faults[ROWS] = fault


def refuse_proofs(registry):
    registry.faults[CONSISTENCY] = lambda *_: error(404, "no checkpoint at that size")


def on_a_terminal(*arguments):
    """Run a command with a terminal as its standard error. Gives its output, and what the terminal got."""
    ours, theirs = pty.openpty()
    command, env = [*WITNESS, *map(str, arguments)], os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs, env=env) as process:
        os.close(theirs)
        shown = b""
        with os.fdopen(ours, "rb", buffering=0) as terminal, suppress(OSError):
            while chunk := terminal.read(4096):
                shown += chunk
        return process.stdout.read().decode(), shown.decode()
