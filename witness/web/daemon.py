"""The running witness: its jobs and its routes, from start through reloads to a clean stop."""

import asyncio
import signal
from collections.abc import Callable
from contextlib import suppress

import structlog

from witness.config.schema import Config
from witness.core.errors import LocalError, WitnessError
from witness.keys import load_identity
from witness.node import node, reloads
from witness.node.schedule import Schedule
from witness.publish.publishing import Publishing
from witness.runtime import presence
from witness.system.files import cause
from witness.system.notify import notify, watchdog_interval
from witness.web.server import listening
from witness.web.site import Site

logger = structlog.get_logger()

_FIXED = ("listen", "state_dir", "public_dir", "store", "timeout", "contact")  # while the process runs


class Daemon:
    def __init__(
        self, load: Callable[[], Config], taken: Callable[[Config], None] = lambda config: None
    ) -> None:
        self._load = load
        self._taken = taken
        self._orders: asyncio.Queue[signal.Signals] = asyncio.Queue()

    def order(self, order: signal.Signals) -> None:
        """SIGHUP reloads; any other stops."""
        self._orders.put_nowait(order)

    async def run(self) -> None:
        async with node.on_duty(self._load()) as running:
            schedule: Schedule | None = Schedule(node.Node(running.ctx))
            site = Site(running.ctx, asyncio.Event())
            async with listening(site) as url:
                logger.info("listening", url=url, key=str(site.ctx.identity.key_at(site.ctx.clock.now())))
                with presence.as_daemon(site.ctx.config):
                    while schedule:
                        site.ctx, site.ready = schedule.ctx, schedule.ready
                        if site.ctx is not running.ctx:
                            await running.replace(site.ctx)
                        self._taken(site.ctx.config)
                        await reloads.in_force(site.ctx)
                        schedule = await self._serve(site, schedule)
                notify("STOPPING=1")
            await site.ctx.part(Publishing).write_files()
        logger.info("stopped")

    async def _serve(self, site: Site, schedule: Schedule) -> Schedule | None:
        """Run until told to stop, or to go on with the schedule that this gives."""
        jobs, reporting = asyncio.create_task(schedule.run()), asyncio.create_task(_report_to_systemd(site))
        jobs.add_done_callback(lambda task: None if task.cancelled() else self.order(signal.SIGABRT))
        try:
            while await self._orders.get() == signal.SIGHUP:
                notify("RELOADING=1")
                if reloaded := await self._reload(site):
                    return reloaded
                notify("READY=1")
            return None
        finally:
            for task in (reporting, jobs):
                task.cancel()
                with suppress(asyncio.CancelledError):
                    await task

    async def _reload(self, site: Site) -> Schedule | None:
        old = site.ctx
        try:
            config = self._load()
            for name in _FIXED:
                if getattr(config.node, name) != getattr(old.config.node, name):
                    raise LocalError(f"`{name}` in [node] changes only with a restart")
            ctx = node.context(config, old.store, load_identity(config), old.clock, old.http)
            await node.start(ctx)
            schedule = Schedule(node.Node(ctx))
        except (WitnessError, OSError) as error:
            logger.error("the configuration was not reloaded; the old one stays in force", cause=str(error))
            notify(f"STATUS=The old configuration stays in force: {error}")
            await reloads.refused(old, cause(error))
            return None
        logger.info("reloaded the configuration")
        return schedule


async def _report_to_systemd(site: Site) -> None:
    await site.ready.wait()
    notify("READY=1", "STATUS=Running")
    while interval := watchdog_interval():
        with suppress(LocalError):
            # SQLite that fails or hangs starves the watchdog. PostgreSQL does not: the node reconnects by
            # itself, and a restart would lift its refusal to sign after lost commits.
            if not site.ctx.config.node.store:
                await site.ctx.store.write(lambda tx: tx.revisions.current)
            notify("WATCHDOG=1")
        await asyncio.sleep(interval)
