"""Reading a tlog-tiles log (c2sp.org/tlog-tiles): its checkpoint, and proofs built from its hash tiles.

Tiles are unsigned. A proof built here is only a candidate, which `judge` checks against signed heads.
"""

from typing import NamedTuple

from witness.c2sp.fields import read_utf8
from witness.c2sp.note import MAX_NOTE, SignedNote
from witness.core import tree
from witness.core.errors import Invalid, Outage
from witness.core.judge import Proof
from witness.system.http import Http, Request, Response
from witness.system.pace import Pace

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


class TilesClient:
    """Every method raises `Outage` when it gets no usable answer."""

    def __init__(self, http: Http, url: str, pace: Pace) -> None:
        self._http = http
        self.url = url
        self.pace = pace

    async def checkpoint(self) -> SignedNote:
        """Not verified. What is not even a note, such as a proxy's error page, is an outage."""
        body = _body("checkpoint", await self._get("checkpoint", spare=False))
        try:
            return SignedNote.parse(read_utf8(body, "it"))
        except Invalid as error:
            raise Outage(f"/checkpoint is not a signed checkpoint: {error}") from None

    async def proof(self, old: int, new: int, *, spare: bool = False) -> Proof:
        """From the tiles of the tree of size `new`: its root at size `old`, and the proof between them."""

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
        response = await self._get(tile.path, spare)
        # A log may delete a partial tile once it is full. Object stores say 403 for what is missing.
        if tile.width < WIDTH and response.status in (403, 404, 410):
            full = tile._replace(width=WIDTH)
            if (other := await self._get(full.path, spare)).status == 200:
                tile, response = full, other
        if len(data := _body(tile.path, response)) != tile.width * 32:
            raise Outage(f"/{tile.path} has {len(data):,} bytes, not {tile.width * 32:,}")
        return data

    async def _get(self, path: str, spare: bool) -> Response:
        try:
            await self.pace.turn(spare=spare)
            response = await self._http.fetch(Request(f"{self.url}/{path}", urgent=not spare), MAX_NOTE)
        except Outage as error:
            raise Outage(f"/{path}: {error}") from None
        self.pace.heed(response, spare=spare)
        return response


def _body(path: str, response: Response) -> bytes:
    if response.status != 200:
        raise Outage(f"/{path} answered HTTP {response.status}")
    return response.body
