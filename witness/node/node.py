"""A whole node: opening one from its configuration, and running its jobs."""

import asyncio
import gc
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

from witness.compare import peers, pinned, reconcile
from witness.config.schema import Config
from witness.core.errors import Invalid, LocalError
from witness.evidence.pins import Pins
from witness.explain import explaining
from witness.incidents import outbox
from witness.incidents.channels import channels
from witness.incidents.unstored import Unstored
from witness.intake import loglists, registry_poll, tlogs
from witness.keys import Identity, load_identity
from witness.node import upkeep
from witness.node.round import Round
from witness.publish import pagefile, publishing, receipts, records, subscribers
from witness.runtime.context import Context
from witness.runtime.jobs import Cue, Job, Stage, Workers
from witness.signer import journal
from witness.signer.signer import Signer
from witness.store.connect import open_store, store_exists, store_name
from witness.store.store import Store
from witness.system import files
from witness.system.blocking import in_place, on_thread
from witness.system.clock import Clock
from witness.system.http import Http
from witness.watch import following

_LAST_REQUESTS = 3.0  # seconds after a reload, by which those that began before it have mostly ended


def _feed_jobs(ctx: Context) -> list[Job]:
    if not ctx.config.feed:
        return []
    from witness.compare import feeds

    return feeds.jobs(ctx)


_PARTS: tuple[Callable[[Context], list[Job]], ...] = (
    registry_poll.jobs,
    tlogs.jobs,
    peers.jobs,
    _feed_jobs,
    reconcile.jobs,
    upkeep.jobs,
    pagefile.jobs,  # before `publish`, so that the page goes out with the rest
    publishing.jobs,
    outbox.jobs,
    receipts.jobs,
    subscribers.jobs,
    explaining.jobs,
    following.jobs,
)


class Node:
    def __init__(self, ctx: Context) -> None:
        self.ctx = ctx
        self.jobs = [job for part in _PARTS for job in part(ctx)]

    async def run(self, *stages: Stage) -> None:
        """Run these stages to their end, one after another."""
        for stage in stages:
            self.start(stage)
            await self.ctx.workers.idle()

    def start(self, stage: Stage) -> None:
        for job in self.jobs:
            if job.stage is stage:
                self.ctx.workers.start(job.name, job.work, side=job.side)

    async def once(self) -> None:
        await Round(self.ctx, self.start).run()


def pins_of(config: Config) -> Pins:
    try:
        return Pins([entry.pin for entry in config.registry], [entry.pin for entry in config.log])
    except Invalid as error:
        raise LocalError(str(error)) from None


def context(
    config: Config, store: Store, identity: Identity, clock: Clock, http: Http, *, threads: bool = True
) -> Context:
    if config.takes_notes and not config.node.watch_only:
        identity.cosigners(clock.now())  # fails now, if it would at the first push
    pins, blocking = pins_of(config), on_thread if threads else in_place
    signer = Signer(config, store, identity, pins, blocking)
    ctx = Context(
        config, store, identity, signer, pins, clock, http, channels(config, http), blocking, threads=threads
    )
    ctx.workers = Workers(config.node.side_budget)

    def on_line() -> None:
        ctx.cue(Cue.LINES)
        ctx.cue(Cue.RELEASED)

    signer.on_line = on_line
    return ctx


async def start(ctx: Context) -> None:
    """Find out whether the records are the newest, and bring the store up to the files."""
    await pinned.load_pins(ctx)
    try:
        await records.start(ctx)
    except Invalid as error:
        raise LocalError(f"cannot compare the store with the published files: {error}") from None
    await pinned.load_pins(ctx)  # of the trails that only the files knew
    if ctx.config.log_list:  # not as a job, whose head start may end while known logs would still get a 404
        await ctx.part(loglists.LogLists).load()


def no_record(config: Config) -> LocalError:
    return LocalError(
        f"there is no store at {store_name(config)}, and nothing that this key signed in "
        f"{config.node.public_dir}. Restore them with `witness restore FILE`; for a key that has never "
        "signed, run `witness init`."
    )


def has_files(config: Config) -> bool:
    public = config.node.public_dir
    return (
        (public / "state.json").exists() or (public / journal.FILE).exists() or any(public.glob("*/*.jsonl"))
    )


def keep_out_of_git(config: Config) -> None:
    """Where the folders are in a git clone, one `git add .` would otherwise publish the key."""
    ignore = config.node.state_dir / ".gitignore"
    if not ignore.exists() and not config.node.public_dir.is_relative_to(ignore.parent):
        files.write_atomic(ignore, b"*\n")


def in_use(config: Config) -> Path:
    """Each process that has the node open shares this lock."""
    return config.node.state_dir / "node.lock"


class Running:
    """Holds a started node's context. A reload replaces that, so nothing else may keep it for long."""

    def __init__(self, ctx: Context) -> None:
        self.ctx = ctx

    async def replace(self, ctx: Context) -> None:
        await self.stop()
        self.ctx = ctx
        # The old one is full of cycles, and so old that the collector would leave it for hours.
        asyncio.get_running_loop().call_later(_LAST_REQUESTS, gc.collect)

    async def stop(self) -> None:
        await self.ctx.workers.stop()
        await self.ctx.signer.idle()


@asynccontextmanager
async def _running(config: Config) -> AsyncIterator[Running]:
    from witness.system.client import Client

    identity, clock = load_identity(config), Clock()
    async with (
        open_store(config, clock) as store,
        Client(config.node.timeout, contact=config.node.contact) as http,
    ):
        keep_out_of_git(config)
        running = Running(context(config, store, identity, clock, http))
        with files.locked(in_use(config), shared=True):
            try:
                await start(running.ctx)
                yield running
                with suppress(LocalError):  # the database may be away, and this only spares a copy some doubt
                    await store.write(running.ctx.signer.keep_up)
            finally:
                await running.stop()


@asynccontextmanager
async def opened(config: Config) -> AsyncIterator[Context]:
    """The context of a real node, once it has started."""
    async with _running(config) as running:
        yield running.ctx


@asynccontextmanager
async def on_duty(config: Config) -> AsyncIterator[Running]:
    """For a node that nobody is watching: one that cannot start says so to its channels."""
    async with AsyncExitStack() as stack:
        try:
            running = await stack.enter_async_context(_running(config))
        except (LocalError, OSError) as error:
            with suppress(LocalError, OSError):
                await _alert_failed_start(config, error)
            raise
        yield running


async def _alert_failed_start(config: Config, error: Exception) -> None:
    from witness.system.client import Client

    is_set_up = config.node.store or has_files(config) or store_exists(config)
    if config.alert and is_set_up:
        async with Client(config.node.timeout, contact=config.node.contact) as http:
            unstored = Unstored(config, channels(config, http), clock := Clock())
            unstored.owe_fault(f"the node cannot start: {files.cause(error)}", clock.now())
            await unstored.deliver()
