"""A machine that runs a node: its clock, its disk and its process, each of which can let it down."""

import asyncio
import copy
import json
from contextlib import suppress

from gossip.messages import ROUTE
from tests.sim.nodes import SimNode, key_of
from tests.sim.world import SimNetwork
from tests.simulation import folders, records
from tests.simulation.disks import Crash, Fuse
from tests.simulation.serving import Server
from tests.simulation.truth import named, of
from witness.runtime.jobs import Stage
from witness.signer.fence import Stopped
from witness.signer.journal import FILE as JOURNAL
from witness.store.store import Tx
from witness.system.clock import Clock


class SkewedClock(Clock):
    def __init__(self, true):
        self.true, self.skew = true, 0

    def now(self):
        return self.true.now() + self.skew

    def monotonic(self):
        return self.true.monotonic()

    async def sleep(self, seconds):
        await self.true.sleep(seconds)


class Network(SimNetwork):
    """It shows the witness's exits all that the machine says to peers."""

    def __init__(self, node):
        super().__init__(node.world.hosts)
        self._node = node

    def stream(self, request):
        self._node.fuse.burn(0)
        if request.url.endswith(JOURNAL):  # the answer may move the store to a twin's history
            self._node.look_at_files()
        return super().stream(request)

    async def fetch(self, request, *arguments, **options):
        origin = request.url.removesuffix(ROUTE)
        if origin != request.url and origin in self.hosts and origin not in self.cut:
            self._node.let_out("gossip", records.lines_of_gossip(request.body))
        return await super().fetch(request, *arguments, **options)


class Machine(SimNode):
    """The registry knows it as the viewer `name`. Peers call only the witness's first machine."""

    def __init__(self, witness, name):
        super().__init__(witness.world, name, witness.configuration(name))
        self.witness, self.key, self.db = witness, key_of(witness.name), None
        self.folder = self.world.folder / name
        self.state_dir, self.public_dir = self.config.node.state_dir, self.config.node.public_dir
        self.clock, self.network, self.fuse = SkewedClock(self.world.clock), Network(self), Fuse()
        self.up, self.scrapped, self._server = False, False, Server()
        self.has_own_store = self.has_own_files = True  # the very ones, and not behind
        self.may_stop = False  # it has been without both since it was last adopted
        self.shown = set()  # each head that a poll brought it
        self.shown_in_files = set()  # those of them that it has had the time to publish

    def __str__(self):
        return self.name

    async def start(self, *, init=False):
        self.state_dir.mkdir(parents=True, exist_ok=True)
        self.db = self.db or self.witness.disk(self.state_dir / "witness.db", self.fuse)
        self.up = False
        self.world.hosts.pop(self.url, None)
        await super().start(init=init)
        self.up = True

    async def stop(self):
        """Leaves the folder as a copy would find it."""
        self.world.hosts.pop(self.url, None)
        self.up = False
        if self.db:
            await self.end_work()
            self.look_at_files()
            self.db.save()
            self.db.close()
            self.db = None

    async def end_work(self):
        await self.ctx.workers.stop()
        await self.ctx.signer.idle()

    def copy_to(self, folder):
        if self.db:
            self.db.save()
        folders.replace(self.folder, folder)

    async def run(self, *stages):
        try:
            await super().run(*stages)
        finally:
            self.note_shown()
        if (not stages or Stage.PUBLISH in stages) and self.is_original():
            self.shown_in_files |= self.shown - self._held_back()
            self.has_own_store = self.has_own_files = True

    def _held_back(self):
        """Heads that it has accepted, and whose push it awaits. Until then only the store knows of them."""
        extends = self.witness.truth.extends

        def up_to(ends):
            return {head for head in self.shown for end in ends if extends(end, head)}

        lasts, marks = set(self.heads().values()), self.marks()
        return up_to(lasts - marks) - up_to(marks) if lasts != marks else set()

    def note_shown(self):
        self.shown |= set(map(of, self.ctx.provers[self.world.registry.origin].shown.values()))

    async def die(self, fuse, work):
        """Gives what `work` gave, if it ended before the fuse had burnt down."""
        self.fuse.left, result = fuse, None
        with suppress(Crash):
            result = await work
        await self.end_work()
        self.fuse.left = None
        self.look_at_files()
        return result

    async def crash(self, fuse, work):
        result = await self.die(fuse, work)
        await self.start()
        return result

    async def overlap(self, viewer):
        """A second process on the same store polls at the same moment, as another viewer."""
        second, origin = copy.copy(self), self.world.registry.origin
        second.network, handle = copy.copy(self.network), self.world.hosts[origin]

        async def as_viewer(request):
            return await handle(type(request)(request.url.replace(f"/for/{self.name}/", f"/for/{viewer}/")))

        second.network.hosts = self.world.hosts | {origin: as_viewer}
        second.shown, second.shown_in_files = set(), set()
        await second.start()
        self.world.hosts[self.url] = self._handle
        await asyncio.gather(*(process.run(Stage.POLL, Stage.PUBLISH) for process in (self, second)))

    async def _handle(self, request):
        response = await super()._handle(request)
        if response.status == 200:
            self.let_out("gossip", records.lines_of_gossip(response.body))
        return response

    async def ask(self, path, body=None):
        """Through the real web application."""
        response = await self._server.ask(self.ctx, path, body)
        self.fuse.burn(0)
        assert response.status != 500, f"{path} failed"
        return response

    def let_out(self, exit, texts):
        self.witness.exits.take_lines(self, exit, texts)

    def let_out_marks(self, exit, heads):
        for head in sorted(heads):
            self.witness.exits.take_head(self, f"the journal at {exit}", head)

    def look_at_files(self):
        """Anybody may be serving `public_dir`."""
        self.let_out("public_dir", records.lines_in(folders.files_in(self.public_dir)))

    def journal(self):
        path = self.public_dir / JOURNAL
        return records.marks_in({JOURNAL: path.read_bytes()}) if path.exists() else set()

    def is_stopped(self):
        return isinstance(self.ctx.signer.fence(Tx(self.db, 0)), Stopped)

    def is_original(self):
        return Tx(self.db, 0).custody.get().is_original

    def _heads_in(self, table):
        rows = self.db.rows(f"SELECT origin, name, size, root FROM {table}")
        return {(name or origin.partition("/")[2], size, root.hex()) for origin, name, size, root in rows}

    def heads(self):
        """Where each log stands in the store."""
        return {head[0]: head for head in self._heads_in("logs")}

    def marks(self):
        return self._heads_in("marks")

    def lines_in_store(self):
        return {text for (text,) in self.db.rows("SELECT text FROM lines")} - self.witness.exits.damaged

    def has_damaged_line(self):
        return any(text in self.witness.exits.damaged for (text,) in self.db.rows("SELECT text FROM lines"))

    def remembered_of(self, peer):
        rows = self.db.rows("SELECT text FROM latest_lines WHERE peer = ?", [str(peer.key.public_key)])
        return {text for (text,) in rows}

    def decisions(self):
        """The operator's, as `records.decisions_in` gives them."""
        tx = Tx(self.db, 0)
        retired = {("retired", state.head.log.name) for state in tx.logs.all() if state.retired}
        return retired | {
            ("resolved", incident.id) for incident in tx.incidents.diverged() if incident.closed_at
        }

    def documents(self):
        """Its evidence."""
        return [json.loads(body) for (body,) in self.db.rows("SELECT body FROM evidence")]

    def proved(self, log):
        """The kinds of evidence that it holds against that log."""
        return {
            item["kind"] for item in self.documents() if named(item.get("head") or item["smaller"])[0] == log
        }
