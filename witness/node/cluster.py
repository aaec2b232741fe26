"""Several nodes as one witness. All answer requests and write their own public files; one does the rest.

Leading only spares duplicate work. Two nodes that both believe that they lead still keep one history,
because every signature rests on the store's compare-and-swap.
"""

import asyncio
import socket
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from enum import StrEnum
from functools import partial
from typing import TYPE_CHECKING

import structlog

from witness.compare.pinned import load_pins
from witness.core.errors import Invalid, LocalError
from witness.publish import publishing
from witness.runtime.context import Context
from witness.runtime.jobs import Cue, Job, Stage
from witness.store.connect import shared_address
from witness.system.files import cause

if TYPE_CHECKING:
    from witness.node.node import Node
    from witness.store.seat import Seat

logger = structlog.get_logger()

_BEAT = 0.25
_OWN_CUES = (Cue.WRITTEN,)  # of no concern to other nodes


class Role(StrEnum):
    LEADING = "leading"
    FOLLOWING = "following"
    CUT_OFF = "cut off"


class Cluster:
    """A node with a store of its own always leads."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._address = shared_address(ctx.config)
        self.role = None if self._address else Role.LEADING
        self.trouble: LocalError | None = None  # why we are cut off
        self._changed = asyncio.Event()
        self._unsaid: set[str] = set()
        self._thread = ThreadPoolExecutor(1, "store-seat")

    @property
    def leads(self) -> bool:
        return self.role is Role.LEADING

    async def role_changed(self, seconds: float) -> None:
        """Wait for that, but no longer than this."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._changed.wait()
        self._changed.clear()

    @asynccontextmanager
    async def seated(self) -> AsyncIterator[None]:
        """Meanwhile `role` is kept current, and cues pass between the nodes."""
        if not self._address:
            yield
            return
        from witness.store.seat import Seat

        seat = Seat(self._address, f"{socket.gethostname()[:40]}:{self._ctx.config.node.listen.address[1]}")
        self._ctx.listeners.append(self._pass_on)
        beating = None
        try:
            await self._beat(seat)
            beating = asyncio.create_task(self._keep_beating(seat))
            yield
        finally:
            if beating:
                beating.cancel()
            self.role = None
            self._ctx.listeners.remove(self._pass_on)
            await asyncio.wrap_future(self._thread.submit(seat.close))

    async def _keep_beating(self, seat: "Seat") -> None:
        while True:
            await asyncio.sleep(_BEAT)
            await self._beat(seat)

    async def _beat(self, seat: "Seat") -> None:
        words, self._unsaid = self._unsaid, set()
        try:
            if self.trouble or (self.leads and self._ctx.workers.faults):
                await self._ctx.store.read(lambda tx: None)  # a node that cannot use the store must not lead
            leads, heard = await asyncio.wrap_future(self._thread.submit(seat.beat, words))
        except LocalError as error:
            await asyncio.wrap_future(self._thread.submit(seat.close))
            self._become(Role.CUT_OFF, error)
            return
        self._become(Role.LEADING if leads else Role.FOLLOWING)
        for cue in Cue:
            for listener in self._ctx.listeners if cue.name in heard else ():
                if listener != self._pass_on:
                    listener(cue)

    def _become(self, role: Role, trouble: LocalError | None = None) -> None:
        if role is self.role:
            return
        self.role, self.trouble = role, trouble
        self._changed.set()
        if self.leads:
            for publisher in self._ctx.part(publishing.Publishing).publishers:
                publisher.doubt()
        if trouble:
            logger.error("cut off from the store", cause=str(trouble))
        else:
            logger.info(role.value, store=str(self._address))

    def _pass_on(self, cue: Cue) -> None:
        if cue not in _OWN_CUES:
            self._unsaid.add(cue.name)


def following(node: "Node") -> list[Job]:
    """What a node does while another leads."""
    ctx = node.ctx
    if ctx.config.node.store is None:
        return []
    return [
        *(job for job in node.jobs if job.on_every_node),
        Job("keys", Stage.UPKEEP, 1, partial(_refresh_keys, ctx)),
        Job(
            "files",
            Stage.PUBLISH,
            publishing.beat(ctx),
            partial(_write_files, ctx),
            (Cue.LINES, Cue.INCIDENTS),
        ),
    ]


async def _refresh_keys(ctx: Context) -> None:
    """The leader does this as it polls."""
    ctx.identity.refresh()
    await load_pins(ctx)


async def _write_files(ctx: Context) -> None:
    """A failure is this machine's and not the witness's, so it is alerted and opens no incident."""
    try:
        await publishing.update_files(ctx)
    except (OSError, Invalid) as error:
        raise LocalError(f"cannot write the public files: {cause(error)}") from None
    ctx.cue(Cue.WRITTEN)


async def once(node: "Node") -> None:
    """One whole round, unless another node leads: then it only brings our public files up to date."""
    cluster = node.ctx.part(Cluster)
    async with cluster.seated():
        if cluster.trouble:
            raise cluster.trouble
        if cluster.leads:
            await node.once()
        else:
            logger.info("another node is doing the work; only writing the public files")
            await _write_files(node.ctx)
