"""Evidence beside the day files and feeds in `public_dir`, for those who only read.

A page is made of the store's evidence and of all that the pages held before, so nothing published is dropped.
"""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from witness.config.schema import Config
from witness.core.errors import Invalid
from witness.core.jsontext import Json, dumps, loads
from witness.evidence.file import FORMAT
from witness.evidence.published import page_name, pages_in, paginate, pieces_in
from witness.publish.setaside import set_aside
from witness.runtime.context import Context
from witness.store.store import Tx
from witness.system import files
from witness.system.files import Mark, mark_of
from witness.system.urls import folder_of

_MAX_PIECE = files.MAX_FILE - 1024  # a reader takes no larger page


class EvidenceFiles:
    """The caller holds the lock of `public_dir`."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._left: dict[Path, tuple[list[Json], list[Mark | None]]] = {}  # what we wrote in each folder

    async def write(self) -> None:
        ctx = self._ctx
        for folder, stored in (await ctx.store.read(partial(_by_folder, ctx.config))).items():
            if self._left.get(folder) != (stored, _marks(folder)):
                await ctx.blocking(partial(_level, ctx.config, folder, stored, []))
                self._left[folder] = stored, _marks(folder)

    def merge(self, copy: Path) -> None:
        """Add what another copy of the published files holds, which ours would otherwise replace."""
        config = self._ctx.config
        for folder in {folder for entry in config.registry for folder in _folders(config, entry.origin)}:
            theirs: list[Json] = []
            for path in pages_in(copy / folder.relative_to(config.node.public_dir.resolve())):
                with suppress(Invalid):
                    theirs += _read(path)
            if theirs:
                _level(config, folder, [], theirs)


def _by_folder(config: Config, tx: Tx) -> dict[Path, list[Json]]:
    """The newest incident's comes first, since a reader takes only so many pages."""
    found: dict[Path, list[Json]] = {}
    for incident in reversed(tx.incidents.diverged()):
        for folder in _folders(config, incident.log.origin) if incident.log.name else ():
            found.setdefault(folder, []).extend(tx.incidents.evidence_of(incident.id))
    return found


def _folders(config: Config, origin: str) -> set[Path]:
    root = config.node.public_dir.resolve()
    feeds = [path for entry in config.registry if entry.origin == origin for path in entry.append_to]
    beside_feeds = (path.parent.resolve() for path in feeds)
    return {root / folder_of(origin), *(folder for folder in beside_feeds if folder.is_relative_to(root))}


def _marks(folder: Path) -> list[Mark | None]:
    return [mark_of(path) for path in pages_in(folder)]


def _read(path: Path) -> list[Json]:
    """Unverified: the key that a piece rests on may have left the configuration."""
    pieces = pieces_in(loads(files.read_text(path), path.name))
    if not (found := [each for each in pieces if isinstance(each, dict) and each.get("format") == FORMAT]):
        raise Invalid("it holds no evidence")
    return found


def _level(config: Config, folder: Path, earlier: Iterable[Json], later: Iterable[Json]) -> None:
    before, kept = pages_in(folder), list[Json]()
    for path in before:
        try:
            kept += _read(path)
        except Invalid as error:
            set_aside(config, path, str(error))
    pieces = {dumps(piece): piece for piece in (*earlier, *kept, *later)}
    contents = paginate(piece for text, piece in pieces.items() if len(text) <= _MAX_PIECE)
    pages = {folder / page_name(number): content for number, content in enumerate(contents, 1)}
    folder.mkdir(parents=True, exist_ok=True)
    files.sweep_drafts(folder, "evidence*.json")
    for path, content in reversed(pages.items()):  # new evidence moves the rest back, so a crash loses none
        if path not in before or path.read_bytes() != content:
            files.write_atomic(path, content)
    for path in set(before) - pages.keys():
        path.unlink()
