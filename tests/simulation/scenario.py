"""One seed: a random schedule of all that can go wrong, with the promises checked after each step."""

import asyncio
import json
from contextlib import nullcontext
from hashlib import sha256
from random import Random

from tests.sim.nodes import World, key_of
from tests.simulation import ending, git, memos, mishaps, plans, programs, signatures
from tests.simulation.disks import Disk, QuickDisk
from tests.simulation.promises import Auditor
from tests.simulation.pusher import PLAIN
from tests.simulation.truth import Truth
from tests.simulation.witnesses import ALERTS, FEEDS, Witness
from witness.core.head import Head
from witness.sim.registry import EVENTS, LEDGER, SimRegistry
from witness.system.http import Response


def _words(result):
    if isinstance(result, Head):
        return f"{result.log.name}@{result.size}"
    if isinstance(result, tuple):
        return " ".join(filter(None, map(_words, result)))
    return "" if result is None else str(result)


class Scenario:
    def __init__(self, seed, folder, repository=git.Repository, *, quick=False):
        """A `quick` seed plays exactly the same, but works nothing out twice. See `memos` and `QuickDisk`."""
        self.disk, self._memos = (QuickDisk, memos.remembered) if quick else (Disk, nullcontext)
        self.random, self.world = Random(seed), World(folder)
        self.registry = self.world.registry
        self.plain = SimRegistry("https://log.example", key_of("log"), self.world.clock)  # it only pushes
        self.truth = Truth(self.registry, self.plain)
        self.auditor = Auditor(self.world, self.truth)
        self.plan = plans.draw(self.random)
        self.honest = self.plan.honest
        self.witnesses, self.trace, self.alerts = {}, [], set()
        self.repository, self.retired = repository, set()

    async def play(self):
        """Gives a digest of all that happened. Raises `Broken`."""
        random, plan = self.random, self.plan
        try:
            with programs.simulated(self.world), signatures.remembered(), self._memos():
                await self._set_up()
                for step in random.choices([*plan.weights], [*plan.weights.values()], k=plan.steps):
                    if up := [n for n in self.world.nodes if n.up and n.witness.name in plan.actors]:
                        await self.take(step, random.choice(up))
                        self.world.clock.advance(random.choice((1, 30, 300)))
                await ending.settle(self)
        finally:
            for node in self.world.nodes:
                if node.db:
                    node.db.close()
        seen = [sorted(witness.exits.lines) for witness in self.witnesses.values()]
        return sha256(repr((self.trace, seen, sorted(self.alerts))).encode()).hexdigest()

    async def take(self, step, node):
        self.trace.append(f"{step.__name__} {node}")
        self.trace[-1] += f" {_words(await step(self, node))}"
        await self.auditor.check()

    async def _set_up(self):
        for log in (EVENTS, LEDGER, PLAIN):
            self.keeper_of(log).stamp(log)
            self.keeper_of(log).grow(self.random.randrange(4), log)
        hosts = {self.registry.origin: self._with_latency, ALERTS: self._take_alert, FEEDS: self._serve_feed}
        self.world.hosts |= hosts
        for name, peers in self.plan.peers.items():
            options = self.plan.options[name]
            self.trace.append(f"set up {name}: peers {[*peers]}, {sorted(options)}")
            witness = self.witnesses[name] = Witness(self, name, peers, options)
            await witness.init()
            if name in self.plan.actors:
                await mishaps.back_up(self, witness.machines[0])

    async def _with_latency(self, request):
        response = await self.registry.handle(request)
        for _ in range(self.random.randrange(4)):
            await asyncio.sleep(0)
        return response

    async def _serve_feed(self, request):
        name, file = request.url.split("/")[-2:]
        path = self.witnesses[name].machines[0].day_file().with_name(file)
        return Response(200, path.read_bytes()) if path.exists() else Response(404)

    async def _take_alert(self, request):
        alert = json.loads(request.body)
        for told in alert["summary"]["incidents"] if alert["summary"] else [alert]:
            self.alerts.add((alert["node"], told["id"], alert["kind"]))
        return Response(200)

    def keeper_of(self, log):
        return self.plain if log == PLAIN else self.registry

    def shown(self, node, log=EVENTS):
        return self.keeper_of(log).shown.get(node.name, "main")

    def live_branch(self, node, log=EVENTS):
        return "main" if self.shown(node, log).startswith("cache") else self.shown(node, log)

    def new_branch(self, kind):
        return f"{kind}{len(self.registry.branches) + len(self.plain.branches)}"

    def some_log(self):
        return EVENTS if self.random.random() < 0.8 else LEDGER

    def pushed_logs(self, node):
        """The likelier ones more than once."""
        options = node.witness.options
        return [EVENTS, EVENTS, EVENTS, LEDGER] * ("notes" in options) + [PLAIN] * 3 * ("log" in options)
