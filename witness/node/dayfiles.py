"""The files in `public_dir`: a projection of the store, repaired whenever they differ from it.

A file is replaced whole or not at all. Before one is replaced, lines in it that the store lacks are taken
in if they are ours, and the file is set aside, so that nothing which was published is lost.
"""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from functools import partial
from hashlib import sha256
from pathlib import Path

import structlog

from witness.core.errors import Invalid, LocalError
from witness.node import recovery, state
from witness.node.context import Context
from witness.node.feedfile import append_missing
from witness.store.lines import Day
from witness.store.store import Tx
from witness.system import files
from witness.system.urls import folder_of

logger = structlog.get_logger()

LATEST = "latest.jsonl"
INDEX = "index.json"

_DAY_FILES = "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9].jsonl"
_MAX_STATE = 1 << 30
_RUNNER_DAYS = 7  # a runner starts afresh each time, and state.json holds all that it needs of older days

_Mark = tuple[int, int, int] | None


def _mark(path: Path) -> _Mark:
    """Its size, then what changes when it is rewritten."""
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_size, status.st_mtime_ns, status.st_ino


class PublicFiles:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._root = ctx.config.node.public_dir
        self._left: dict[Path, _Mark] = {}  # each file as we last checked or wrote it
        self._state_rev: int | None = None
        self._state_digest = b""  # of its body and its signer

    @asynccontextmanager
    async def _exclusive(self) -> AsyncIterator[None]:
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
        ctx = self._ctx
        async with self._exclusive():
            before = await ctx.store.read(lambda tx: tx.revisions.current)
            published = await self._read_state(strict=only_record)
            further = published is not None and published[0] > before
            if published:
                await ctx.store.write(partial(recovery.take_state, ctx, *published, further))
            days = await ctx.store.read(_days_by_folder)
            for folder in sorted({path.parent for path in self._root.glob("*/*.jsonl")}):
                paths = sorted(folder.glob(_DAY_FILES))
                paths = paths[-_RUNNER_DAYS:] if ctx.config.node.publish_first and published else paths
                origin, stored = days.get(folder.name, ("", {}))
                for path in (*paths, folder / LATEST):
                    day = stored.get(path.stem) or stored.get(max(stored, default="") * (path.name == LATEST))
                    if (mark := _mark(path)) and (not day or mark[0] != day.bytes or path in paths[-1:]):
                        await self._take_in(path, origin, day.day if day else "", refusals=not published)
            if published:
                await ctx.store.write(partial(recovery.take_logs, ctx, published[1], further))
            return published is not None or await ctx.store.read(recovery.has_lines)

    async def _read_state(self, *, strict: bool = False) -> tuple[int, state.State] | None:
        path = self._root / state.FILE
        self._left[path], self._state_rev, self._state_digest = _mark(path), None, b""
        if not self._left[path]:
            return None
        try:
            text = await self._ctx.blocking(lambda: files.read_text(path, _MAX_STATE))
            rev, body, content = state.open_state(text, self._ctx.identity.public_keys)
        except Invalid as error:
            if strict:
                raise LocalError(
                    f"there is no store, and {error}. Restore {path} or the store. To go on from the day files "
                    "alone, which hold no incidents and no C2SP heads, remove it."
                ) from None
            self._set_aside(path, str(error))
            return None
        signer = (
            json.loads(text[: text.find("\n")] + "0}")["witness_public_key"] if text.count("\n") == 2 else ""
        )
        self._state_digest = sha256(signer.encode() + body).digest()
        return rev, content

    async def _take_in(self, path: Path, origin: str, day: str, *, refusals: bool = True) -> bool:
        """True if the file holds lines that the store still lacks afterwards."""
        ctx = self._ctx
        held = {text.decode() for text in await ctx.store.read(lambda tx: tx.lines.texts(origin, day))}
        texts = await ctx.blocking(lambda: [text or "" for _, text in files.read_lines(path)])
        strange = [text for text in texts if text not in held]
        if found := recovery.signed_lines(strange, ctx.identity.public_keys):
            await ctx.store.write(lambda tx: recovery.take_lines(ctx, tx, found, refusals=refusals))
            held = {text.decode() for text in await ctx.store.read(lambda tx: tx.lines.texts(origin, day))}
        return any(not any(ours.startswith(text) for ours in held) for text in strange if text not in held)

    def _set_aside(self, path: Path, why: str) -> None:
        content = path.read_bytes()
        kept = (
            self._ctx.config.node.state_dir / "set-aside" / f"{sha256(content).hexdigest()[:12]}-{path.name}"
        )
        if not kept.exists():
            kept.parent.mkdir(exist_ok=True)
            files.write_atomic(kept, content)
            logger.warning(
                "a published file differs from the store", file=str(path), cause=why, copy=str(kept)
            )

    async def write(self) -> int:
        """Make the files match the store, up to at least the revision that it gives. Raises `OSError`."""
        ctx = self._ctx
        if (path := self._root / state.FILE) in self._left and _mark(path) not in (None, self._left[path]):
            await self.read_back(only_record=False)  # another process, or a pull, has been at the files
        async with self._exclusive():
            self._root.mkdir(parents=True, exist_ok=True)
            # First, so that no published refusal is ever without its incident.
            rev = await self._write_state()
            for name, (origin, days) in (await ctx.store.read(_days_by_folder)).items():
                await self._write_folder(self._root / name, origin, days)
            for section in ctx.config.registry:
                for feed in section.append_to:
                    await append_missing(ctx, str(section.origin), feed)
            ctx.identity.publish()
        return rev

    async def _write_state(self) -> int:
        ctx, path = self._ctx, self._root / state.FILE
        intact = _mark(path) is not None and _mark(path) == self._left.get(path)
        if intact and self._state_rev == (rev := await ctx.store.read(lambda tx: tx.revisions.current)):
            return rev
        rev, body = await ctx.store.read(lambda tx: (tx.revisions.current, state.body_of(state.collect(tx))))
        signer = ctx.identity.signer(ctx.clock.now())
        digest = sha256(str(signer.public_key).encode() + body).digest()
        if not intact or digest != self._state_digest:
            files.sweep_drafts(self._root)
            await ctx.blocking(lambda: files.write_atomic(path, state.seal(rev, body, signer)))
        self._left[path], self._state_rev, self._state_digest = _mark(path), rev, digest
        return rev

    async def _write_folder(self, folder: Path, origin: str, days: dict[str, Day]) -> None:
        folder.mkdir(exist_ok=True)
        files.sweep_drafts(folder)
        newest, indexed = max(days), _mark(folder / INDEX)
        for name, day in (*((f"{name}.jsonl", day) for name, day in days.items()), (LATEST, days[newest])):
            path, mark = folder / name, _mark(folder / name)
            # An old file of the right size that nobody has touched since our last write needs no reading.
            settled = mark and indexed and day.day != newest and mark[1] <= indexed[1]
            if not mark or mark[0] != day.bytes or not (settled or mark == self._left.get(path)):
                await self._write_day(
                    path, origin, day.day, ours=mark is None or mark == self._left.get(path)
                )
        days = (await self._ctx.store.read(_days_by_folder))[folder.name][1]
        content = _index(origin, folder, days)
        if not indexed or (folder / INDEX).read_bytes() != content:
            await self._ctx.blocking(lambda: files.write_atomic(folder / INDEX, content))

    async def _write_day(self, path: Path, origin: str, day: str, *, ours: bool) -> None:
        ctx = self._ctx
        if not ours and await self._take_in(path, origin, day) and path.name != LATEST:
            self._set_aside(path, "it holds lines that are damaged, or not ours")
        content = b"".join(
            text + b"\n" for text in await ctx.store.read(lambda tx: tx.lines.texts(origin, day))
        )
        if ours or path.read_bytes() != content:
            await ctx.blocking(lambda: files.write_atomic(path, content))
        self._left[path] = _mark(path)


def _days_by_folder(tx: Tx) -> dict[str, tuple[str, dict[str, Day]]]:
    return {folder_of(o): (o, {day.day: day for day in tx.lines.days(o)}) for o in tx.lines.origins()}


def _index(origin: str, folder: Path, days: dict[str, Day]) -> bytes:
    entries = [
        {"day": path.stem, "file": path.name, "bytes": path.stat().st_size}
        for path in sorted(folder.glob(_DAY_FILES))
    ]
    newest = days[max(days)]
    index = {
        "format": "witness-node.index.v1",
        "registry": origin,
        "witness_public_key": newest.witness_key,
        "latest": f"{newest.day}.jsonl",
        "seq": newest.last_seq,
        "days": entries,
    }
    return json.dumps(index, indent=1).encode() + b"\n"
