"""Entries from a 1F916 registry. Its rows are the mirror's or else fetched, and are held to the mirror's tree.

Where there is no mirror of the head, as on a runner, the registry's own proofs link the rows to it.
"""

from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import suppress
from functools import partial
from itertools import dropwhile, takewhile
from pathlib import Path
from typing import NamedTuple

from witness.core.errors import Invalid, Outage
from witness.core.head import Head
from witness.core.jsontext import Json, dumps, load_object
from witness.f916.client import RegistryClient
from witness.f916.paging import rows_after
from witness.f916.rows import hashed_part, row_hash, row_leaf
from witness.mirror.folder import MirrorFolder
from witness.watch import registry_proofs
from witness.watch.kept import KeptRows
from witness.watch.slices import Mapper
from witness.watch.stretch import Mismatch, Span, Stretch, beside

_MOST_PAGES = 100  # for one stretch


class _Run(NamedTuple):
    """Rows that are said to stand from `start` on."""

    start: int
    rows: list[Json]
    around: dict[Span, bytes]


class RowSource:
    """An entry is the JSON of a row's hashed fields. `on_row` sees the whole of each row that is proved."""

    def __init__(
        self, client: RegistryClient, mirror: Path, on_row: Callable[[Json], None], mapper: Mapper
    ) -> None:
        self._client = client
        self._folder = mirror
        self._mirror = MirrorFolder(mirror)
        self._map = mapper
        self._on_row = on_row
        self._after = (0, 0)  # an index, and the id of the row before that entry

    async def read(self, head: Head, start: int, end: int) -> AsyncGenerator[Stretch]:
        kept, name = KeptRows(self._folder, head), head.log.name
        while start < end:
            run = await self._of_mirror(kept, head, start) or await self._by_mirror(head, start)
            run = run or await self._by_proofs(head, start)
            if not all(leaves := await self._map(partial(_leaf, head), run.rows)):
                raise Mismatch(f"a row from entry {run.start:,} on has fields that give no hash")
            entries = await self._map(lambda row: dumps(hashed_part(name, row)), run.rows)
            stretch = Stretch(head, run.start, entries, leaves, run.around)
            for row in run.rows:
                self._on_row(row)
            start = stretch.end
            self._after = start, run.rows[-1]["id"]
            yield stretch

    async def _of_mirror(self, kept: KeptRows, head: Head, start: int) -> _Run | None:
        """So a registry cannot take back a row that it has once served."""
        [texts] = await self._map(kept.starting_at, [start], large=True)
        return await self._held_to_mirror(head, start, await self._map(_kept_row, texts))

    async def _pages(self, head: Head, start: int) -> AsyncIterator[list[Json]]:
        """The sealed rows from that entry on, or from before it: ids ascend from 1, so entry N has one above N."""
        (known, row_id), self._after = self._after, (0, 0)
        since = row_id + start - known if known <= start else start
        for _ in range(_MOST_PAGES):
            page = await rows_after(self._client, head.log.name, since)
            yield [row for row in page.rows if isinstance(row.get("hash"), str) and row["hash"].isascii()]
            if not page.more:
                return
            since = page.rows[-1]["id"]

    async def _by_mirror(self, head: Head, start: int) -> _Run | None:
        """No hash covers an id, so the first row is found by its hash."""
        if not (first := self._mirrored(head, [Span(start, start + 1)])):
            return None
        async for page in self._pages(head, start):
            if rows := list(dropwhile(lambda row: row_leaf(row["hash"]) not in first.values(), page)):
                break
        else:
            raise Outage(f"the registry does not serve the row of entry {start:,}")
        if run := await self._held_to_mirror(head, start, rows):
            return run
        if _leaf(head, rows[0]) not in first.values():
            raise Mismatch(f"the row served as entry {start:,} is not the one under the signed head")
        return None

    async def _held_to_mirror(self, head: Head, start: int, rows: list[Json]) -> _Run | None:
        """Those of the first rows that are the mirror's leaves from `start` on."""
        leaves = [Span(at, at + 1) for at in range(start, min(head.size, start + len(rows)))]
        if not (leaves and (mirrored := self._mirrored(head, leaves))):
            return None
        pairs = zip(await self._map(partial(_leaf, head), rows), mirrored.values(), strict=False)
        if not (rows := rows[: len([*takewhile(lambda pair: pair[0] == pair[1], pairs)])]):
            return None
        around = self._mirrored(head, beside(start, start + len(rows), head.size))
        return None if around is None else _Run(start, rows, around)

    def _mirrored(self, head: Head, spans: list[Span]) -> dict[Span, bytes] | None:
        with suppress(OSError), self._mirror.subtrees(head) as subtrees:
            if subtrees:
                return {span: span.root(subtrees) for span in spans}
        return None

    async def _by_proofs(self, head: Head, start: int) -> _Run:
        """The registry proves only from sizes that it has signed, so the rows have to end at one of those."""
        client, log = self._client, head.log.name
        rows: list[Json] = []
        first, end = None, 0
        async for page in self._pages(head, start):
            if not (rows := rows + page):
                continue
            first = first or await registry_proofs.place_of(client, log, rows[0]["id"])
            reached = first.at + len(rows)
            if reached > start and not end:
                end = head.size
                if reached < head.size:
                    end = min(end, (await registry_proofs.place_of(client, log, rows[-1]["id"])).size)
            if first.at <= start < end <= reached:
                after = await registry_proofs.after(client, head, end)
                return _Run(first.at, rows[: end - first.at], first.before | after)
        raise Outage(f"the registry does not serve all rows from entry {start:,} on")


def _kept_row(text: bytes) -> Json:
    """Empty for one that is damaged."""
    with suppress(Invalid):
        if type((row := load_object(text, "a row")).get("id")) is int:
            return row
    return {}


def _leaf(head: Head, row: Json) -> bytes:
    """Empty for a row whose fields give no hash."""
    try:
        return row_leaf(row_hash(head.log.name, row))
    except Invalid:
        return b""
