"""A registry's folder of day files: a projection of the released lines, repaired whenever it differs.

A file is replaced whole or not at all. Recovery has read it by then, and whatever else it holds is set aside.
"""

import json
import os
import re
from collections.abc import Iterator, Mapping
from functools import partial
from hashlib import sha256
from pathlib import Path

from witness.core.errors import Invalid
from witness.core.jsontext import load_object
from witness.publish.setaside import set_aside
from witness.runtime.context import Context
from witness.signer.release import Proposal, Released
from witness.signer.signedlines import is_sound
from witness.store.lines import HELD, Day
from witness.store.store import Tx
from witness.system import files
from witness.system.files import Mark, mark_of
from witness.system.urls import folder_of

LATEST = "latest.jsonl"
INDEX = "index.json"

_DAY_FILE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}\.jsonl")
_RUNNER_DAYS = 7  # a runner starts afresh each time; its journal and git hold what it needs of older days


class DayFiles:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._root = ctx.config.node.public_dir
        # By folder and name: the mark that each file had when we read it, or wrote that day into it.
        self._left: dict[tuple[str, str], tuple[Mark | None, Day | None]] = {}
        self._sound: dict[Path, bytes] = {}  # the digest of each file when it last verified
        self._written: set[str] = set()  # the folders that the store has lines of

    async def unread(self) -> list[Path]:
        """The files that may hold lines which the store lacks, or that it holds back and may yet withdraw."""
        known = await self._ctx.store.read(
            lambda tx: {folder_of(o): tx.lines.days_up_to(o, HELD - 1) for o in tx.lines.origins()}
        )
        due, setup = [], self._ctx.signer.setup
        for folder in registry_folders(self._root):
            sizes = {_name(day): day.bytes for day in known.get(folder.name, ())}
            marks, indexed = day_files(folder), mark_of(folder / INDEX)
            recent = [*marks][-_RUNNER_DAYS if setup.publish_first and setup.git else 0 :]
            names = [
                name
                for name in {*recent, *(marks.keys() & sizes.keys())}
                if name == recent[-1] or not _is_untouched(marks[name], sizes.get(name), indexed)
            ]
            if latest := mark_of(folder / LATEST):
                marks[LATEST] = latest
                names.append(LATEST)
            due += [folder / name for name in names if marks[name] != self._mark_left(folder, name)]
        return in_order(due)

    def were_longer(self, tx: Tx, origin: str) -> bool:
        """Whether a day file that was read, or is gone, holds more than the store has of it, or has held more."""
        folder = self._root / folder_of(origin)
        stored = {_name(day): day.bytes for day in tx.lines.days(origin)}
        listed = listed_in((folder / INDEX).read_bytes()) if mark_of(folder / INDEX) else {}
        sizes = _sizes(folder)
        read = {name for name in sizes if (folder.name, name) in self._left}
        return any(
            stored.get(name, 0) < max(sizes.get(name, 0), listed.get(name, 0), 1)
            for name in read | (listed.keys() - sizes.keys())
        )

    def _mark_left(self, folder: Path, name: str) -> Mark | None:
        return self._left.get((folder.name, name), (None, None))[0]

    def note_read(self, path: Path, mark: Mark | None) -> None:
        self._left[path.parent.name, path.name] = mark, None

    def doubt(self, path: Path) -> None:
        """Have our file of that folder and name read, and compared with the store, at the next write."""
        self._left[path.parent.name, path.name] = None, None

    def check_all(self) -> list[Path]:
        """Doubt our files that do not verify, since a disk can spoil one and leave its size and time alone."""
        ours = {folder_of(origin) for origin in self._ctx.pins.registries} | self._written
        damaged = []
        for path in (path for path in all_in(self._root) if path.parent.name in ours):
            content = path.read_bytes()
            if (digest := sha256(content).digest()) != self._sound.get(path):
                if content and is_sound(content, self._ctx.identity.public_keys):
                    self._sound[path] = digest
                else:
                    self.doubt(path)
                    damaged.append(path)
        return damaged

    async def write(self, released: Released) -> None:
        by_origin = await self._ctx.store.read(
            lambda tx: {o: released.days(tx, o) for o in tx.lines.origins()}
        )
        for origin, days in by_origin.items():
            await self._write_folder(released, origin, days)

    async def _write_folder(self, released: Released, origin: str, days: list[Day]) -> None:
        folder = self._root / folder_of(origin)
        for day in days:
            if not day.lines:  # only the first release wrote lines here that it held back
                (folder / _name(day)).unlink(missing_ok=True)
        if not (days := [day for day in days if day.lines]):
            return
        folder.mkdir(exist_ok=True)
        self._written.add(folder.name)
        files.sweep_drafts(folder)
        marks, indexed, newest = day_files(folder), mark_of(folder / INDEX), _newest(days)
        for day in days:
            name = _name(day)
            seen = day is newest or (folder.name, name) in self._left
            if seen or not _is_untouched(marks.get(name), day.bytes, indexed):
                await self._level(released, folder / name, origin, day)
        await self._level(released, folder / LATEST, origin, newest)
        content = _index(origin, newest, _sizes(folder))
        if not indexed or (folder / INDEX).read_bytes() != content:
            await self._ctx.blocking(lambda: files.write_atomic(folder / INDEX, content))

    async def _level(self, released: Released, path: Path, origin: str, day: Day) -> None:
        ctx, mark = self._ctx, mark_of(path)
        left, written = self._left.get((path.parent.name, path.name), (None, None))
        if mark and (left, written) == (mark, day):
            return
        content = await ctx.store.read(lambda tx: released.day(tx, origin, day))
        before = path.read_bytes() if mark and (left != mark or not written) else None
        if before and path.name != LATEST and not {*before.splitlines()} <= {*content.splitlines()}:
            set_aside(ctx.config, path, "it holds lines that are damaged, or not in our chain")
        if before != content:
            await ctx.blocking(partial(files.write_atomic, path, content))
        self._left[path.parent.name, path.name] = mark_of(path), day

    def proposed(self, proposal: Proposal) -> Iterator[tuple[str, bytes]]:
        """The files that change once the held lines are released, each with its path in `public_dir`."""
        for origin, days in proposal.days.items():
            folder, newest = folder_of(origin), _newest(days)
            changed = {f"{day}.jsonl": text for (of, day), text in proposal.files.items() if of == origin}
            sizes = _sizes(self._root / folder) | {name: len(text) for name, text in changed.items()}
            changed |= {LATEST: changed[_name(newest)], INDEX: _index(origin, newest, sizes)}
            yield from ((f"{folder}/{name}", text) for name, text in changed.items())


def registry_folders(root: Path) -> list[Path]:
    return sorted(path for path in root.glob("*/") if path.name[0] != "." and any(path.glob("*.jsonl")))


def day_files(folder: Path) -> dict[str, Mark]:
    """By name, in order. This runs at every write, so it makes no `Path` for each of years of files."""
    entries = sorted(os.scandir(folder), key=lambda entry: entry.name) if folder.is_dir() else []
    return {e.name: Mark.of(e.stat()) for e in entries if _DAY_FILE.fullmatch(e.name) and e.is_file()}


def all_in(root: Path) -> list[Path]:
    """Every file of lines in a copy of `public_dir`."""
    paths = [folder / name for folder in registry_folders(root) for name in (*day_files(folder), LATEST)]
    return in_order([path for path in paths if path.is_file()])


def listed_in(index: bytes) -> dict[str, int]:
    """The day files that an `index.json` names, with their sizes. Nobody has signed it."""
    try:
        sizes = {entry["file"]: entry["bytes"] for entry in load_object(index, INDEX)["days"]}
        return {name: size for name, size in sizes.items() if _DAY_FILE.fullmatch(name)}
    except (Invalid, KeyError, TypeError):
        return {}


def in_order(paths: list[Path]) -> list[Path]:
    """Oldest first across the registries, since a former key's lines stop counting at its successor's first."""
    return sorted(paths, key=lambda path: (path.name, path))


def _is_untouched(mark: Mark | None, size: int | None, indexed: Mark | None) -> bool:
    """An old file that nobody has changed since our last write needs no reading."""
    return bool(mark and indexed and mark.size == size and mark.changed <= indexed.changed)


def _name(day: Day) -> str:
    return f"{day.day}.jsonl"


def _newest(days: list[Day]) -> Day:
    """That of the last line. After a clock was set back, it is not the last day."""
    return max(days, key=lambda day: day.last_seq)


def _sizes(folder: Path) -> dict[str, int]:
    return {name: mark.size for name, mark in day_files(folder).items()}


def _index(origin: str, newest: Day, sizes: Mapping[str, int]) -> bytes:
    index = {
        "format": "witness-node.index.v1",
        "registry": origin,
        "witness_public_key": newest.witness_key,
        "latest": _name(newest),
        "seq": newest.last_seq,
        "days": [{"day": name[:10], "file": name, "bytes": size} for name, size in sorted(sizes.items())],
    }
    return json.dumps(index, indent=1).encode() + b"\n"
