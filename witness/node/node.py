"""A whole node: opening one from its configuration, and running its jobs."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import structlog

from witness.compare import peers, pinned, reconcile
from witness.config.schema import Config
from witness.core.ed25519 import PublicKey
from witness.core.errors import Invalid, LocalError
from witness.evidence.pins import Pins
from witness.incidents import outbox
from witness.incidents.channels import channels
from witness.intake import registry_poll, tlogs
from witness.keys import Identity, load_identity
from witness.node import upkeep
from witness.publish import pagefile, publishing, receipts, subscribers
from witness.publish.folder import PublicFiles
from witness.runtime.context import Context
from witness.runtime.jobs import Job, Stage
from witness.signer import gate
from witness.store.connect import open_store, store_exists, store_name
from witness.store.store import Store, Tx
from witness.system.clock import Clock
from witness.system.http import Http

logger = structlog.get_logger()

OWNER = "witness_key"  # the value that says whose store it is; only `init` and a recovery set it

_PARTS: tuple[Callable[[Context], list[Job]], ...] = (
    registry_poll.jobs,
    tlogs.jobs,
    peers.jobs,
    reconcile.jobs,
    upkeep.jobs,
    pagefile.jobs,  # before `publish`, so that the page goes out with the rest
    publishing.jobs,
    outbox.jobs,
    receipts.jobs,
    subscribers.jobs,
)

# Peers come first, since one may remember a signature that a restored store has lost. Publishing comes
# before anything else leaves, and again at the end, to record what was learned and delivered.
_ROUND = (
    *(Stage.PREPARE, Stage.GOSSIP, Stage.FEEDS, Stage.POLL, Stage.MIRROR, Stage.COMPARE, Stage.UPKEEP),
    *(Stage.PUBLISH, Stage.GOSSIP, Stage.COMPARE, Stage.DELIVER, Stage.PUBLISH),
)
_PUBLISH_AFTER = 2.0


class Node:
    def __init__(self, ctx: Context) -> None:
        self.ctx = ctx
        self.jobs = [job for part in _PARTS for job in part(ctx)]

    async def run(self, *stages: Stage) -> None:
        """Run these stages to their end, one after another."""
        for stage in stages:
            self.start(stage)
            # A mirror can take minutes to catch up, and what is signed must not wait for that.
            loop = asyncio.get_running_loop()
            early = (
                loop.call_later(_PUBLISH_AFTER, self.start, Stage.PUBLISH) if stage is Stage.MIRROR else None
            )
            try:
                await self.ctx.workers.idle()
            finally:
                if early:
                    early.cancel()

    def start(self, stage: Stage) -> None:
        for job in self.jobs:
            if job.stage is stage:
                self.ctx.workers.start(job.name, job.work)

    async def once(self) -> None:
        """One whole round. A local fault is raised at its end, so that all that can be published is."""
        faults: list[Exception] = []
        for stage in _ROUND:
            await self.run(stage)
            faults += self.ctx.workers.faults.values()
        if faults:
            raise faults[0]


def pins_of(config: Config) -> Pins:
    try:
        return Pins([entry.pin for entry in config.registry], [entry.pin for entry in config.log])
    except Invalid as error:
        raise LocalError(str(error)) from None


def context(config: Config, store: Store, identity: Identity, clock: Clock, http: Http) -> Context:
    if config.takes_notes and not config.node.watch_only:
        identity.cosigners(clock.now())  # fails now, if it would at the first push
    released = 0 if config.node.publish_first else None
    return Context(
        config, store, identity, pins_of(config), clock, http, channels(config, http), released=released
    )


async def recover(ctx: Context) -> None:
    """Check that the store is ours, and bring it up to the published files. Nothing is signed before this."""
    owner = await ctx.store.read(lambda tx: tx.values.get(OWNER))
    key = ctx.identity.key_at(ctx.clock.now())
    if owner and PublicKey.parse(owner) not in ctx.identity.public_keys:
        raise LocalError(
            f"the store belongs to the witness key {owner}, but {ctx.identity.where} holds {key}. "
            "Put the right key back, or start the other witness in folders of its own."
        )
    await pinned.load_pins(ctx)
    try:
        found = await ctx.part(PublicFiles).read_back(only_record=not owner)
    except Invalid as error:
        raise LocalError(f"cannot compare the store with the published files: {error}") from None
    await pinned.load_pins(ctx)  # the files may record a rotation that the store had not
    if not owner:
        if not found:
            raise no_record(ctx.config)

        def adopt(tx: Tx) -> None:
            tx.values.set(OWNER, str(key))
            gate.hold_back(ctx, tx)

        await ctx.store.write(adopt)
        logger.info("there was no store; going on from the published files")
    ctx.released = await ctx.store.read(lambda tx: gate.released(ctx, tx))


def no_record(config: Config) -> LocalError:
    return LocalError(
        f"there is no store at {store_name(config)}, and nothing that this key signed in "
        f"{config.node.public_dir}. Without either, the key could sign a second history. Restore one of them; "
        "for a key that has never signed, run `witness init`."
    )


def has_files(config: Config) -> bool:
    public = config.node.public_dir
    return (public / "state.json").exists() or any(public.glob("*/*.jsonl"))


@asynccontextmanager
async def opened(config: Config) -> AsyncIterator[Context]:
    """The context of a real node, recovered and ready to sign."""
    from witness.system.client import Client

    identity, clock = load_identity(config), Clock()
    if not store_exists(config) and not has_files(config):
        raise no_record(config)
    async with open_store(config, clock) as store, Client(config.node.timeout) as http:
        ctx = context(config, store, identity, clock, http)
        try:
            await recover(ctx)
            yield ctx
        finally:
            await ctx.workers.stop()
