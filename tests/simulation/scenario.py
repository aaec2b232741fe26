"""One seed: a random schedule of all that can go wrong, with the promises checked after each step."""

import asyncio
import json
from hashlib import sha256
from random import Random

from tests.simulation import liar, machines, pusher
from tests.simulation.promises import Auditor, hold, of
from tests.support.dayfiles import verdict
from witness.compare import forks, resolutions
from witness.runtime.jobs import Stage
from witness.sim.nodes import World, key_of
from witness.sim.registry import CHECKPOINT, CONSISTENCY, EVENTS, LEDGER, answer, error
from witness.system.http import Response

STEPS = 30
DAY = 86400
FILES = "https://files.example"
TOPOLOGIES = (
    {"a": "b", "b": "a"},
    {"a": "b", "b": "ac", "c": "b"},
    {"a": "bc", "b": "ac", "c": "ab"},
)


def _spoil(call, response):
    """One hex digit of a root or of a proof, as a bad proxy might."""
    body = json.loads(response.body)
    if body.get("proof"):
        body["proof"][-1] = body["proof"][-1][::-1]
    for row in [*body.get("checkpoints", [])[:1], *body.get("events", [])[-1:]]:
        row |= {name: row[name][::-1] for name in ("root", "hash") if name in row}
    return answer(body, response.status)


FAULTS = (lambda *_: error(404, "no"), lambda *_: Response(429, b"", {"retry-after": "60"}), _spoil)


class Scenario:
    def __init__(self, seed, folder):
        self.random, self.world = Random(seed), World(folder)
        self.registry, self.auditor = self.world.registry, Auditor(self.world)
        self.honest = self.random.random() < 0.35
        self.pushes = self.random.random() < 0.35
        self.trace, self.alerts, self.backups = [], set(), {}

    async def play(self):
        """Gives a digest of all that happened. Raises `Broken`."""
        try:
            await self._set_up()
            steps = {
                self.grow: 8, self.poll: 8, self.gossip: 5, self.round: 2, self.wait: 2, self.midnight: 1,
                self.fork: 0 if self.honest else 3, self.switch: 1, self.roll_back: 1, self.fault: 2,
                self.partition: 2, self.lie: 2, self.jump: 1, self.crash: 2, self.overlap: 2,
                self.back_up: 1, self.restore: 2, self.interrupt: 2, self.resolve: 0 if self.honest else 0.5,
                self.push: 6 if self.pushes else 0, self.break_chain: 0 if self.honest else 0.3,
                self.flash: 0 if self.honest else 1.5,
            }  # fmt: skip
            for step in self.random.choices([*steps], [*steps.values()], k=STEPS):
                node = self.random.choice(self.world.nodes)
                self.trace.append(f"{step.__name__} {node.name}")
                self.trace[-1] += f" {await step(node) or ''}"
                self.world.clock.advance(self.random.choice((1, 30, 300)))
                await self.auditor.check()
            await self._settle()
        finally:
            self.world.close()
        seen = [sorted(texts) for texts in self.auditor.visible.values()]
        return sha256(repr((self.trace, seen, sorted(self.alerts))).encode()).hexdigest()

    async def _set_up(self):
        world, random = self.world, self.random
        for log in (EVENTS, LEDGER):
            self.registry.stamp(log)
            self.registry.grow(random.randrange(4), log)
        world.hosts[self.registry.origin] = self._with_latency
        world.hosts["https://hook.example"] = self._take_alert
        more = f'[[alert]]\nwebhook = "https://hook.example"\n[[peer]]\nkey = "{liar.KEY.public_key}"'
        world.hosts[FILES] = self._serve_feed
        topology, draws_pages = random.choice(TOPOLOGIES), random.random() < 0.2
        for name, peers in topology.items():
            registry = f"mirror = {'true' if random.random() < 0.7 else 'false'}\n"
            registry += f'note_name = "{pusher.NOTE_NAME}"' if self.pushes else ""
            other = random.choice([other for other in topology if other != name])
            feed = f'\n[[feed]]\nurl = "{FILES}/{other}/latest.jsonl"\nkey = "{key_of(other).public_key}"'
            node = await world.node(
                name, peers, registry=registry, more=more + feed * (random.random() < 0.3)
            )
            if not draws_pages:  # they are slow, and the node leaves an operator's own page alone
                node.config.node.public_dir.mkdir()
                (node.config.node.public_dir / "index.html").write_text("Our witness")
            node.clock = machines.SkewedClock(world.clock)
            await machines.replace_store(node, node.db._db.serialize())
            await node.run(Stage.PUBLISH)

    async def _with_latency(self, request):
        response = await self.registry.handle(request)
        for _ in range(self.random.randrange(4)):
            await asyncio.sleep(0)
        return response

    async def _serve_feed(self, request):
        name, file = request.url.split("/")[-2:]
        path = next(node for node in self.world.nodes if node.name == name).day_file().with_name(file)
        return Response(200, path.read_bytes()) if path.exists() else Response(404)

    async def _take_alert(self, request):
        alert = json.loads(request.body)
        self.alerts.add((alert["node"], alert["id"], alert["kind"]))
        return Response(200)

    def _shown(self, node):
        return self.registry.shown.get(node.name, "main")

    def _live_branch(self, node):
        return "main" if self._shown(node).startswith("cache") else self._shown(node)

    def _log(self):
        return EVENTS if self.random.random() < 0.8 else LEDGER

    async def grow(self, node):
        return self.registry.grow(self.random.randint(1, 4), self._log(), self._live_branch(node))

    async def fork(self, node):
        name, log, source = f"fork{len(self.trace)}", self._log(), self._live_branch(node)
        size = self.registry.history(log, source).leaves.size
        at = self.random.choice((size, self.random.randint(0, size)))
        self.registry.fork(name, at, log, source)
        self.registry.grow(self.random.randint(1, 4), log, source)
        self.registry.show(name, self.random.choice((node.name, "twin")))
        return at, self.registry.grow(self.random.randint(1, 6), log, name)

    async def flash(self, node):
        """A larger branch that leaves below the node's last head is offered once, and never again."""
        registry, before, name = self.registry, self._shown(node), f"fork{len(self.trace)}"
        size = last.size if (last := await node.last()) else 0
        registry.fork(name, self.random.randrange(size or 1), EVENTS, before)
        registry.show(name, node.name)
        registry.grow(size + 1, EVENTS, name)
        way = self.random.choice((self.poll, self.interrupt, self.push if self.pushes else self.interrupt))
        await way(node)
        await self.auditor.check()
        registry.show(before, node.name)
        return way.__name__

    async def break_chain(self, node):
        log, branch = self._log(), self._live_branch(node)
        self.registry.append(log, branch, prev_hash=self.random.randbytes(32).hex())
        return self.registry.grow(self.random.randint(0, 2), log, branch)

    async def push(self, node):
        """As a rule the newest head of the node's own branch; or any that a stranger could replay."""
        random, log, branch = self.random, self._log(), self._live_branch(node)
        head = self.registry.grow(random.randint(0, 3), log, branch)
        if random.random() < 0.3:
            branch = random.choice([*self.registry.branches])
            head = random.choice([*self.registry.history(log, branch).stamps.values()])
        halted = (await node.status())["level"] == "diverged"
        pushing = pusher.push(node, self.registry.history(log, branch), head)
        cosigned = await (
            machines.crash(node, random.randint(1, 4), pushing) if random.random() < 0.2 else pushing
        )
        if cosigned:
            hold(not halted, "One history", f"{node.name} cosigned {head} of a diverged registry")
            await self.auditor.check_signature(node, of(head))
        return head, cosigned

    async def switch(self, node):
        self.registry.show(self.random.choice([*self.registry.branches]), node.name)
        return self._shown(node)

    async def roll_back(self, node):
        name, source = f"cache{len(self.trace)}", self._shown(node)
        size = self.random.choice([*self.registry.history(EVENTS, source).stamps])
        self.registry.fork(name, size, EVENTS, source)
        self.registry.show(name, node.name)
        return size

    async def fault(self, node):
        route = self.random.choice((CONSISTENCY, CONSISTENCY, CHECKPOINT, "/api/events"))
        if not self.registry.faults.pop(route, None):
            self.registry.faults[route] = self.random.choice(FAULTS)
        return [*self.registry.faults]

    async def partition(self, node):
        others = [peer.url for peer in self.world.nodes if peer is not node]
        node.network.cut ^= {self.random.choice([*others, self.registry.origin, "https://hook.example"])}
        return sorted(node.network.cut)

    async def poll(self, node):
        await node.run(Stage.POLL, Stage.MIRROR, Stage.PUBLISH)

    async def gossip(self, node):
        await node.run(Stage.GOSSIP, Stage.FEEDS, Stage.COMPARE)

    async def round(self, node):
        await node.run()

    async def lie(self, node):
        await liar.lie_to(node, self.random, self._shown(self.random.choice(self.world.nodes)))

    async def wait(self, node):
        self.world.clock.advance(3600)

    async def midnight(self, node):
        self.world.clock.advance(DAY - self.world.clock.now() / 1000 % DAY - 1)

    async def jump(self, node):
        node.clock.skew = self.random.choice((0, 0, 300, -300, DAY, -DAY)) * 1000
        return node.clock.skew

    async def crash(self, node):
        await machines.crash(node, fuse := self.random.randint(1, 30), node.node.once())
        return fuse

    async def interrupt(self, node):
        """A reload or a stop ends a poll's work wherever it stands."""
        await node.ctx.provers[self.registry.origin].poll()
        for _ in range(self.random.randrange(4)):
            await asyncio.sleep(0)
        await node.ctx.workers.stop()
        await self.auditor.check()
        await node.start()

    async def overlap(self, node):
        await machines.overlap(node, "twin")

    async def back_up(self, node):
        self.backups[node.name] = machines.Backup(node)

    async def restore(self, node):
        """One record of the newest signature always survives: the files, or a peer that can be reached."""
        await node.run(Stage.PUBLISH)
        await self.auditor.check()
        if node.name not in self.backups:
            await machines.replace_store(node)
            return "with no store"
        files_too = self.random.random() < 0.4 and not self.pushes  # no peer remembers a cosignature
        if files_too:
            node.network.cut.clear()
            for machine in self.world.nodes:
                machine.clock.skew = 0
            await node.run(Stage.GOSSIP)
        await self.backups[node.name].restore(files_too=files_too)
        if files_too:
            self.auditor.shown[node.name].clear()
            await node.run(Stage.GOSSIP)  # as every start does, before the first poll
        return f"files too: {files_too}"

    async def resolve(self, node):
        for incident in await node.ctx.store.read(lambda tx: forks.halting(tx, self.registry.origin)):
            await node.ctx.store.write(
                lambda tx, id=incident.id: resolutions.resolve(node.ctx, tx, id, "explained")
            )

    async def _settle(self):
        """The network heals and rows can be read. A registry that has forked goes on refusing all proofs."""
        self.trace.append("settle")
        registry, nodes = self.registry, self.world.nodes
        registry.faults = {} if self.honest else {CONSISTENCY: FAULTS[0]}
        for node in nodes:
            node.network.cut.clear()
            node.clock.skew = 0
            if self.honest:
                registry.show("main", node.name)
        for seconds in (2 * DAY, 3700, 3700):
            self.world.clock.advance(seconds)
            for node in nodes:
                await node.run()
        for node in nodes:
            self.world.clock.advance(700)
            await node.run(Stage.DELIVER)
        await self.auditor.check()
        await self.auditor.check_outcome(self.alerts)
        for node in nodes if self.honest else ():
            heads = [history.head for history in registry.branches["main"].values()]
            trouble = set(await node.kinds()) - {"peer-silent"}  # mallory never calls back
            hold(
                not trouble, "No false accusation", f"{node.name} still finds {trouble} in an honest registry"
            )
            hold(
                [await node.last(head.log.name) for head in heads] == heads,
                "Liveness",
                f"{node.name} is behind",
            )
            hold(verdict(node.lines(), *heads) != "diverged", "Existing tools keep working", node.lines())
