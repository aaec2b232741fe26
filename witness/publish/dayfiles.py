"""A registry's folder of day files: a projection of the store, repaired whenever it differs from that.

A file is replaced whole or not at all. Before that, lines in it which the store lacks are taken in if
they are ours, and the file is set aside, so that nothing which was published is lost.
"""

import json
import os
import re
from pathlib import Path

from witness.core.errors import Invalid
from witness.runtime.context import Context
from witness.signer import gate, recovery
from witness.signer.signedlines import signed_lines
from witness.store.lines import Day
from witness.system import files
from witness.system.files import Mark, mark_of
from witness.system.urls import folder_of

LATEST = "latest.jsonl"
INDEX = "index.json"

_DAY_FILE = re.compile(r"([0-9]{4}-[0-9]{2}-[0-9]{2})\.jsonl")


class DayFiles:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._root = ctx.config.node.public_dir
        self._left: dict[Path, tuple[str, Mark | None]] = {}  # each file's day and mark, as we left it

    async def read_back(self, *, newest: int = 0) -> None:
        """Take in the lines that the store lacks. With `newest`, look at only that many days."""
        origins = await self._ctx.store.read(lambda tx: {folder_of(o): o for o in tx.lines.origins()})
        due, copies = [], []
        for folder in sorted(path for path in self._root.glob("*/") if any(path.glob("*.jsonl"))):
            origin, found = origins.get(folder.name, ""), [*_day_files(folder).items()][-newest:]
            sizes = {day.day: day.bytes for day in await self._days(origin)}
            for day, mark in found:
                if day == found[-1][0] or mark.size != sizes.get(day):
                    due.append((day, folder / f"{day}.jsonl", origin))
            if (folder / LATEST).exists():
                copies.append((max(sizes, default=""), folder / LATEST, origin))
        # Oldest first across the registries, since a former key's lines stop counting at its successor's first.
        for day, path, origin in (*sorted(due), *copies):
            await self._take_in(path, origin, day)

    async def write(self) -> None:
        for origin in await self._ctx.store.read(lambda tx: tx.lines.origins()):
            await self._write_folder(self._root / folder_of(origin), origin)

    async def _write_folder(self, folder: Path, origin: str) -> None:
        folder.mkdir(exist_ok=True)
        files.sweep_drafts(folder)
        days, indexed = await self._days(origin), mark_of(folder / INDEX)
        marks = _day_files(folder)
        for day in days:
            mark = marks.get(day.day)
            # An old file that nobody has touched since our last write needs no reading.
            untouched = mark and indexed and mark.size == day.bytes and mark.changed <= indexed.changed
            if day is days[-1] or not untouched:
                await self._level(folder / f"{day.day}.jsonl", origin, day)
        await self._level(folder / LATEST, origin, days[-1])
        content = _index(origin, folder, days[-1])
        if not indexed or (folder / INDEX).read_bytes() != content:
            await self._ctx.blocking(lambda: files.write_atomic(folder / INDEX, content))

    async def _level(self, path: Path, origin: str, day: Day) -> None:
        mark = mark_of(path)
        if not mark or mark.size != day.bytes or self._left.get(path) != (day.day, mark):
            await self._write_day(path, origin, day.day)

    async def _write_day(self, path: Path, origin: str, day: str) -> None:
        ctx, mark = self._ctx, mark_of(path)
        unknown = mark is not None and mark != self._left.get(path, ("", None))[1]
        if unknown and await self._take_in(path, origin, day) and path.name != LATEST:
            recovery.set_aside(ctx, path, "it holds lines that are damaged, or not ours")
        content = b"".join(text + b"\n" for text in await self._texts(origin, day))
        if not unknown or path.read_bytes() != content:
            await ctx.blocking(lambda: files.write_atomic(path, content))
        self._left[path] = day, mark_of(path)

    async def _take_in(self, path: Path, origin: str, day: str) -> bool:
        """True if the file holds something that the store still lacks afterwards."""
        ctx, held = self._ctx, {text.decode() for text in await self._texts(origin, day)}
        strange = await ctx.blocking(
            lambda: [text or "?" for _, text in files.read_lines(path) if text not in held]
        )
        if found := signed_lines(strange, ctx.identity.public_keys):
            await ctx.store.write(lambda tx: recovery.take_lines(ctx, tx, found))
            await gate.refuse_if_outrun(ctx)
            held = {text.decode() for text in await self._texts(origin, day)}
        return not held.issuperset(strange)

    async def _days(self, origin: str) -> list[Day]:
        return await self._ctx.store.read(lambda tx: tx.lines.days(origin))

    async def _texts(self, origin: str, day: str) -> list[bytes]:
        """SQLite does not notice a page that the disk dropped, and that must not cut a published file."""
        texts, days = await self._ctx.store.read(
            lambda tx: (tx.lines.texts(origin, day), tx.lines.days(origin, since=day)[:1])
        )
        counted = sum(entry.lines for entry in days if entry.day == day)
        if not len(texts) == len(set(texts)) == counted:
            raise Invalid(
                f"the store is damaged: its lines of {day} do not add up. Stop the node and move the store "
                "aside; it then goes on from its published files."
            )
        return texts


def _day_files(folder: Path) -> dict[str, Mark]:
    """By day, in order. This runs at every write, so it makes no `Path` for each of years of files."""
    found = {}
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if (match := _DAY_FILE.fullmatch(entry.name)) and entry.is_file():
            found[match[1]] = Mark.of(entry.stat())
    return found


def _index(origin: str, folder: Path, newest: Day) -> bytes:
    index = {
        "format": "witness-node.index.v1",
        "registry": origin,
        "witness_public_key": newest.witness_key,
        "latest": f"{newest.day}.jsonl",
        "seq": newest.last_seq,
        "days": [
            {"day": day, "file": f"{day}.jsonl", "bytes": mark.size}
            for day, mark in _day_files(folder).items()
        ],
    }
    return json.dumps(index, indent=1).encode() + b"\n"
