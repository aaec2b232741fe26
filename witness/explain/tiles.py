"""A C2SP log's entries: reading them from its tiles, and what each says."""

import asyncio
from base64 import b64encode
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from witness.c2sp.tiles import WIDTH, Tile
from witness.config import watches
from witness.config.watches import Field
from witness.core.errors import Invalid, Outage
from witness.core.merkle import leaf_hash
from witness.core.tree import MemoryTree
from witness.explain.changes import Entry
from witness.watch import entries
from witness.watch.source import Paths
from witness.watch.tiles import Layout, subtree_in

T = TypeVar("T")

_OWNERS = (Field.IDENTITY, Field.DOMAIN, Field.MODULE, Field.KEY_HASH)


class Leaves:
    """The format of a C2SP log."""

    most = 4096  # entries of one branch
    unproved = ""

    def __init__(self, format: watches.Format) -> None:
        self._format = format

    def leaf_of(self, entry: bytes) -> bytes:
        return leaf_hash(entry)

    def describe(self, index: int, leaf: bytes, entry: bytes | None) -> Entry:
        """The same entry has the same leaf anywhere, so leaves alone can be compared."""
        if entry is None:
            return Entry(
                index, leaf, leaf, f"(not read; its leaf hash begins {leaf.hex()[:12]})", whole={"data": None}
            )
        try:
            said = entries.read(self._format, entry)
            text = said.summary()
        except Invalid:
            said = entries.read(watches.Format.OPAQUE, entry)
            text = said.summary()
        who = next((names[0] for field in _OWNERS if (names := said.names.get(field))), None)
        # A module's version has one checksum. Other owners make any number of entries.
        likeness = (*entry.split()[:2],) if Field.MODULE in said.names else leaf
        return Entry(
            index, leaf, leaf, text, who, (likeness,) if who else (), {"data": b64encode(entry).decode()}
        )


class TileServer:
    """One log's tiles. Each is asked for once, and none after `seconds`."""

    def __init__(self, paths: Paths, layout: Layout, seconds: float) -> None:
        self._paths = paths
        self._layout = layout
        self._until = asyncio.get_running_loop().time() + seconds
        self._hashes: dict[Tile, MemoryTree | None] = {}
        self._bundles: dict[Tile, list[bytes]] = {}  # the last that came, and those that did not

    async def hashes(self, tile: Tile) -> MemoryTree | None:
        if tile not in self._hashes:
            self._hashes[tile] = await self._in_time(self._layout.hashes, tile)
        return self._hashes[tile]

    async def bundle(self, tile: Tile) -> list[bytes]:
        if tile not in self._bundles:
            self._bundles = {other: [] for other, found in self._bundles.items() if not found} | {tile: []}
            with suppress(Invalid):
                data = await self._in_time(self._layout.bundle, tile)
                self._bundles[tile] = self._layout.cut(data or b"", tile.width)
        return self._bundles[tile]

    async def _in_time(self, fetch: Callable[[Paths, Tile], Awaitable[T]], tile: Tile) -> T | None:
        if asyncio.get_running_loop().time() < self._until:
            with suppress(Outage, TimeoutError):
                async with asyncio.timeout_at(self._until):
                    return await fetch(self._paths, tile)
        return None


class ServedTree:
    """What a server gives as the tiles of a tree of one size."""

    def __init__(self, server: TileServer, size: int) -> None:
        self._server = server
        self.size = size

    async def subtree(self, height: int, index: int) -> bytes | None:
        hashes = await self._server.hashes(Tile.holding(height, index, self.size))
        return subtree_in(hashes, height, index) if hashes else None

    async def entry(self, index: int) -> bytes | None:
        bundle = await self._server.bundle(Tile.holding(0, index, self.size))
        return bundle[index % WIDTH] if index % WIDTH < len(bundle) else None
