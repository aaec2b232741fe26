"""`public_dir` as a whole: reading it back at the start, and keeping it level with the store."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from functools import partial

from witness.core.errors import Invalid, LocalError
from witness.publish import state
from witness.publish.dayfiles import DayFiles
from witness.publish.feedfile import FeedFiles
from witness.runtime.context import Context
from witness.signer import gate, recovery, signing
from witness.signer.succession import superseded_keys
from witness.system import files
from witness.system.files import Mark, mark_of

_RUNNER_DAYS = 7  # a runner starts afresh each time, and state.json holds all that it needs of older days


class PublicFiles:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._days = DayFiles(ctx)
        self._feeds = FeedFiles(ctx)
        self._state = ctx.config.node.public_dir / state.FILE
        # state.json as we last read or wrote it
        self._mark: Mark | None = None
        self._digest = b""
        self._rev: int | None = None  # the store's, when that matched it

    @asynccontextmanager
    async def exclusive(self) -> AsyncIterator[None]:
        """Held while reading the store and writing a file, so that no process writes an older view last."""
        with ExitStack() as stack:
            while True:
                try:
                    stack.enter_context(
                        files.locked(self._ctx.config.node.state_dir / "files.lock", wait=False)
                    )
                    break
                except BlockingIOError:
                    await asyncio.sleep(0.02)
            yield

    async def read_back(self, *, only_record: bool) -> bool:
        """Bring the store up to the files. True if they hold anything that we signed.

        With `only_record` the store is empty, and a state.json that cannot be used is then an error.
        """
        async with self.exclusive():
            return await self._read_back(only_record)

    async def _read_back(self, only_record: bool) -> bool:
        ctx, mark = self._ctx, mark_of(self._state)
        published = await self._read_state(only_record) if mark else None
        if published is None:
            if only_record and ctx.config.takes_notes and signing.cosigns(ctx):
                raise LocalError(
                    f"there is no store and no {self._state}, and day files do not record C2SP cosignatures. "
                    "The key could cosign a second history. Restore either, or start a new witness for those logs."
                )
            await self._days.read_back()
        else:
            further = published.rev > await ctx.store.read(lambda tx: tx.revisions.current)
            await ctx.store.write(partial(recovery.take_state, ctx, published.state, published.rev, further))
            await self._days.read_back(newest=_RUNNER_DAYS if ctx.config.node.publish_first else 0)
            await ctx.store.write(partial(recovery.take_logs, ctx, published.state, further))
        await self._feeds.read_back()
        await gate.refuse_if_outrun(ctx)
        self._mark, self._digest, self._rev = mark, published.digest if published else b"", None
        return published is not None or await ctx.store.read(recovery.has_lines)

    async def _read_state(self, only_record: bool) -> state.Published | None:
        ctx, path = self._ctx, self._state
        superseded = await ctx.store.read(lambda tx: superseded_keys(ctx, tx))
        try:
            return await ctx.blocking(lambda: state.read_state(path, ctx.identity.public_keys - superseded))
        except Invalid as error:
            if only_record:
                raise LocalError(
                    f"there is no store, and {error}. Restore {path} or the store. To go on from the day files "
                    "alone, which hold no resolutions and no C2SP heads, remove it."
                ) from None
            recovery.set_aside(ctx, path, str(error))
            return None

    async def catch_up(self) -> None:
        """Take in what another process, or a pull, has written since we last did."""
        async with self.exclusive():
            await self._catch_up()

    async def _catch_up(self) -> None:
        if mark_of(self._state) != self._mark:
            await self._read_back(only_record=False)
        await gate.refuse_if_outrun(self._ctx)  # a peer may have reminded us

    async def write(self) -> int:
        """Make the files match the store, up to at least the revision that it gives. Raises `OSError`."""
        ctx = self._ctx
        async with self.exclusive():
            await self._catch_up()
            self._state.parent.mkdir(parents=True, exist_ok=True)
            rev = await self._write_state()
            await self._days.write()
            await self._feeds.write()
            ctx.identity.publish()
        return rev

    async def _write_state(self) -> int:
        ctx, intact = self._ctx, self._state.exists()
        rev = await ctx.store.read(lambda tx: tx.revisions.current)
        if intact and rev == self._rev:
            return rev
        rev, body = await ctx.store.read(lambda tx: (tx.revisions.current, state.body_of(state.collect(tx))))
        signer = ctx.identity.signer(ctx.clock.now())
        digest = state.digest_of(body, signer.public_key)
        if not intact or digest != self._digest:
            files.sweep_drafts(self._state.parent)
            await ctx.blocking(lambda: files.write_atomic(self._state, state.seal(rev, body, signer)))
        self._mark, self._digest, self._rev = mark_of(self._state), digest, rev
        return rev
