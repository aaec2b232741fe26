"""Real nodes in a simulated world: the real store, signing and gossip code, with no socket and no thread."""

from collections.abc import Iterable
from functools import cache, cached_property
from hashlib import sha256
from pathlib import Path

from gossip.messages import ROUTE
from tests.sim.world import Handler, SimNetwork, VirtualClock
from witness.compare.peers import Peers
from witness.config.load import parse
from witness.core.ed25519 import PrivateKey
from witness.core.errors import Invalid, LocalError
from witness.core.head import Head, LogId
from witness.core.jsontext import Json, load_object
from witness.keys import Identity
from witness.node import node
from witness.report import status
from witness.runtime.context import Context
from witness.runtime.jobs import Stage
from witness.sim.registry import EVENTS, SimRegistry, error
from witness.store.sqlite import SqliteConnection
from witness.store.store import Store
from witness.system.clock import Clock, day_of
from witness.system.http import Request, Response
from witness.system.urls import folder_of


@cache
def key_of(name: str) -> PrivateKey:
    """The same key in every run, so that a simulation replays exactly."""
    return PrivateKey.from_seed(sha256(name.encode()).digest())


class World:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.clock = VirtualClock()
        self.registry = SimRegistry(key=key_of("registry"), clock=self.clock)
        self.hosts: dict[str, Handler] = {self.registry.origin: self.registry.handle}
        self.nodes: list[SimNode] = []

    async def node(
        self, name: str, peers: Iterable[str] = (), *, node: str = "", registry: str = "", more: str = ""
    ) -> "SimNode":
        """A started node, which the registry knows as the viewer `name`. The rest is TOML to add."""
        origin = self.registry.origin
        text = f'[node]\nname = "{name}"\n{node}\n[[registry]]\norigin = "{origin}"\n'
        text += f'key = "{self.registry.key.public_key}"\nurl = "{origin}/for/{name}"\n{registry}\n{more}\n'
        for peer in peers:
            text += f'[[peer]]\nname = "{peer}"\nurl = "https://{peer}.example"\nkey = "{key_of(peer).public_key}"\n'
        made = SimNode(self, name, text)
        await made.start(init=True)
        self.nodes.append(made)
        return made

    def close(self) -> None:
        for made in self.nodes:
            made.db.close()


class SimNode:
    ctx: Context

    def __init__(self, world: World, name: str, configuration: str) -> None:
        self.world = world
        self.name = name
        self.url = f"https://{name}.example"
        self.key = key_of(name)
        self.config = parse(configuration, world.folder / name)
        self.cosign: tuple[str, ...] = ("ed25519",)
        self.clock: Clock = world.clock
        self.network = SimNetwork(world.hosts)

    @cached_property
    def db(self) -> SqliteConnection:
        """It outlives a restart, as a file would."""
        return SqliteConnection(None)

    async def start(self, *, init: bool = False) -> None:
        """Start, or start again with only what is stored."""
        clock = self.clock
        self.config.node.state_dir.mkdir(parents=True, exist_ok=True)
        identity = Identity.of(self.key, self.name, self.cosign)
        self.ctx = node.context(
            self.config, Store(clock, self.db), identity, clock, self.network, threads=False
        )
        if init:
            await self.ctx.signer.custodian.start()
            await self.ctx.signer.custodian.adopt(lambda tx: None)
        await node.start(self.ctx)
        self.node = node.Node(self.ctx)
        self.world.hosts[self.url] = self._handle

    async def _handle(self, request: Request) -> Response:
        if request.url != self.url + ROUTE:
            return error(404, "no such route")
        try:
            return await self.ctx.part(Peers).answer(request.body or b"", request.headers, lambda: None)
        except (Invalid, LocalError) as refusal:
            return error(400 if isinstance(refusal, Invalid) else 503, str(refusal))

    async def run(self, *stages: Stage) -> None:
        """Run these stages, or with none a whole round. A job's fault is raised."""
        await (self.node.run(*stages) if stages else self.node.once())
        for fault in self.ctx.workers.faults.values():
            raise fault

    async def status(self) -> Json:
        return await self.ctx.store.read(lambda tx: status.snapshot(self.config, tx))

    async def kinds(self) -> list[str]:
        """Of the open incidents, gravest first."""
        return await self.ctx.store.read(lambda tx: [incident.kind.value for incident in tx.incidents.open()])

    async def evidence(self) -> list[Json]:
        return await self.ctx.store.read(
            lambda tx: [item for _, item in tx.incidents.evidence_after(0, 1000)]
        )

    async def last(self, log: str = EVENTS) -> Head | None:
        state = await self.ctx.store.read(lambda tx: tx.logs.get(LogId(self.world.registry.origin, log)))
        return state.head if state else None

    def day_file(self, day: str | None = None) -> Path:
        folder = self.config.node.public_dir / folder_of(self.world.registry.origin)
        return folder / f"{day or day_of(self.world.clock.now())}.jsonl"

    def lines(self, day: str | None = None) -> list[Json]:
        """As published."""
        return [load_object(line, "a line") for line in self.day_file(day).read_bytes().splitlines()]
