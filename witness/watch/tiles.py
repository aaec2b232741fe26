"""Entries from tiles: of tlog-tiles, static CT or the checksum database. Hash tiles link them to the head."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Callable
from functools import partial
from itertools import islice
from typing import NamedTuple

from witness.c2sp.tiles import HEIGHT, WIDTH, Tile
from witness.core import tree
from witness.core.errors import Invalid, Outage
from witness.core.head import Head
from witness.core.merkle import leaf_hash
from witness.core.wording import counted
from witness.watch import bundles
from witness.watch.slices import LONGEST_ENTRY, Mapper
from witness.watch.source import Paths
from witness.watch.stretch import Span, Stretch, beside

_AHEAD = 8  # bundles on their way
_USUAL = 4 << 20  # the most bytes of a bundle that is cut on the event loop


class Layout(NamedTuple):
    root: str
    entries: str  # in the place of a tile's level
    cut: Callable[[bytes, int], list[bytes]]

    def path(self, tile: Tile, level: object) -> str:
        return f"{self.root}/{level}/{tile.path.split('/', 2)[2]}"

    async def _fetch(self, paths: Paths, tile: Tile, level: object) -> bytes:
        """A log may delete a partial tile once it is full."""
        full = self.path(tile._replace(width=WIDTH), level) if tile.width < WIDTH else None
        return await paths.body(self.path(tile, level), full)

    async def hashes(self, paths: Paths, tile: Tile) -> tree.MemoryTree:
        data, length = await self._fetch(paths, tile, tile.level), tile.width * 32
        if len(data) < length:
            raise Outage(f"/{self.path(tile, tile.level)} has {counted(len(data), 'byte')}, not {length:,}")
        return tree.MemoryTree(data[at : at + 32] for at in range(0, length, 32))

    async def bundle(self, paths: Paths, tile: Tile) -> bytes:
        return await self._fetch(paths, tile, self.entries)


LAYOUTS = {
    "tiles": Layout("tile", "entries", bundles.prefixed),
    "static-ct": Layout("tile", "data", bundles.tile_leaves),
    "sumdb": Layout(f"tile/{HEIGHT}", "data", bundles.records),
}


class TileSource:
    def __init__(self, paths: Paths, layout: Layout, mapper: Mapper) -> None:
        self._paths = paths
        self._layout = layout
        self._map = mapper

    async def read(self, head: Head, start: int, end: int) -> AsyncGenerator[Stretch]:
        numbers = range(start // WIDTH, -(-end // WIDTH))
        wanted = (Tile.holding(0, number * WIDTH, head.size) for number in numbers)
        coming: deque[tuple[Tile, asyncio.Task[bytes]]] = deque()
        hashes: dict[Tile, tree.MemoryTree] = {}
        try:
            for _ in numbers:
                for tile in islice(wanted, _AHEAD - len(coming)):
                    coming.append((tile, asyncio.create_task(self._layout.bundle(self._paths, tile))))
                bundle, data = coming[0][0], await coming[0][1]
                coming.popleft()
                first = bundle.number * WIDTH
                spans = beside(first, first + bundle.width, head.size)
                hashes = {
                    tile: hashes.get(tile) or await self._layout.hashes(self._paths, tile)
                    for tile in _holding(spans, head.size)
                }
                around = {span: span.root(partial(_subtree, hashes, head.size)) for span in spans}
                [entries] = await self._map(partial(self._cut, bundle), [data], large=len(data) > _USUAL)
                leaves = await self._map(leaf_hash, entries, large=max(map(len, entries)) > LONGEST_ENTRY)
                [stretch] = await self._map(partial(Stretch, head, first, entries, leaves), [around])
                yield stretch
        finally:
            for _, task in coming:
                task.cancel()
            await asyncio.gather(*(task for _, task in coming), return_exceptions=True)

    def _cut(self, bundle: Tile, data: bytes) -> list[bytes]:
        try:
            if len(entries := self._layout.cut(data, bundle.width)) < bundle.width:
                raise Invalid(f"it has {counted(len(entries), 'entry', 'entries')}, not {bundle.width}")
        except Invalid as error:
            raise Outage(f"/{self._layout.path(bundle, self._layout.entries)} is refused: {error}") from None
        return entries


def _holding(spans: list[Span], size: int) -> list[Tile]:
    """The hash tiles from which these roots follow."""
    tiles: dict[Tile, None] = {}

    def note(height: int, index: int) -> bytes:
        tiles[Tile.holding(height, index, size)] = None
        return b""

    for span in spans:
        span.root(note)
    return list(tiles)


def _subtree(hashes: dict[Tile, tree.MemoryTree], size: int, height: int, index: int) -> bytes:
    return subtree_in(hashes[Tile.holding(height, index, size)], height, index)


def subtree_in(hashes: tree.MemoryTree, height: int, index: int) -> bytes:
    """From the hashes of the tile that holds it."""
    above = height % HEIGHT
    return hashes(above, index % (WIDTH >> above))
