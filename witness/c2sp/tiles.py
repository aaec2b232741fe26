"""Reading a tlog-tiles log (c2sp.org/tlog-tiles): its checkpoint, and proofs built from its hash tiles.

Tiles are unsigned. A proof built here is only a candidate, which `judge` checks against signed heads.
"""

from typing import NamedTuple

from witness.c2sp.client import LogClient, body_of
from witness.c2sp.fields import read_utf8
from witness.c2sp.note import SignedNote
from witness.core import tree
from witness.core.errors import Outage
from witness.core.judge import Proof
from witness.core.wording import counted

HEIGHT = 8
WIDTH = 1 << HEIGHT


class Tile(NamedTuple):
    level: int
    number: int
    width: int = WIDTH

    @classmethod
    def holding(cls, height: int, index: int, size: int) -> "Tile":
        """The tile of a tree of `size` from which that subtree's root follows."""
        level, above = divmod(height, HEIGHT)
        number = (index << above) // WIDTH
        return cls(level, number, min(WIDTH, (size >> level * HEIGHT) - number * WIDTH))

    @property
    def path(self) -> str:
        groups = [group.zfill(3) for group in f"{self.number:,}".split(",")]
        name = "".join(f"x{group}/" for group in groups[:-1]) + groups[-1]
        return f"tile/{self.level}/{name}" + (f".p/{self.width}" if self.width < WIDTH else "")


class TilesClient(LogClient):
    """A static CT log serves its checkpoint and its hash tiles in the same way."""

    _CHECKPOINT = "checkpoint"

    async def checkpoint(self) -> SignedNote:
        return await self._read(
            self._CHECKPOINT, "a signed checkpoint", lambda body: SignedNote.parse(read_utf8(body, "it"))
        )

    async def proof(self, old: int, new: int, *, spare: bool = False) -> Proof:
        def build(subtrees: tree.Subtrees) -> Proof:
            return Proof(tree.consistency_proof(subtrees, old, new), tree.root_at(subtrees, old))

        tiles: dict[Tile, bytes] = {}

        def note_down(height: int, index: int) -> bytes:
            tiles[Tile.holding(height, index, new)] = b""
            return b""

        def read(height: int, index: int) -> bytes:
            data, count = tiles[Tile.holding(height, index, new)], 1 << height % HEIGHT
            first = index * count % WIDTH
            hashes = tree.MemoryTree(data[at * 32 : at * 32 + 32] for at in range(first, first + count))
            return hashes(height % HEIGHT, 0)

        build(note_down)  # which subtrees a proof reads depends on the sizes alone
        for tile in tiles:
            tiles[tile] = await self._tile(tile, spare)
        return build(read)

    async def _tile(self, tile: Tile, spare: bool) -> bytes:
        response = await self._get(self._path(tile), spare)
        # A log may delete a partial tile once it is full. Object stores say 403 for what is missing.
        if tile.width < WIDTH and response.status in (403, 404, 410):
            full = tile._replace(width=WIDTH)
            if (other := await self._get(self._path(full), spare)).status == 200:
                tile, response = full, other
        if len(data := body_of(self._path(tile), response)) != tile.width * 32:
            raise Outage(f"/{self._path(tile)} has {counted(len(data), 'byte')}, not {tile.width * 32:,}")
        return data

    def _path(self, tile: Tile) -> str:
        return tile.path


class SumdbClient(TilesClient):
    """The Go checksum database (go.dev/ref/mod#checksum-database), whose paths name the tiles' height."""

    _CHECKPOINT = "latest"

    def _path(self, tile: Tile) -> str:
        return f"tile/{HEIGHT}{tile.path.removeprefix('tile')}"
