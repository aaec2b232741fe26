"""The newest leaves and entries under our last head of a C2SP log, kept for the day on which it forks.

The file is a cache, like the mirror: what it gives is checked against a signed head when it is used.
"""

from contextlib import suppress
from pathlib import Path

import msgspec

from witness.c2sp.checkpoint import origin_hash
from witness.c2sp.tiles import WIDTH
from witness.core.head import Head
from witness.core.merkle import leaf_hash
from witness.explain.side import Side, Source, Tree

KEPT_LEAVES = 2048
KEPT_BYTES = 1 << 20  # of entries

_NEW_LEAVES = 2 * WIDTH  # that are read at once. Entries are read only while a log grows by a bundle or less


class Recent:
    """It is a `Source`."""

    def __init__(self, state_dir: Path, origin: str) -> None:
        self.path = state_dir / "mirror" / "tiles" / origin_hash(origin)
        self._side = Side(Tree(0, b""))
        with suppress(OSError, msgspec.DecodeError):
            self._side = msgspec.msgpack.decode(self.path.read_bytes(), type=Side)

    @property
    def head(self) -> Tree:
        return self._side.head

    @property
    def size(self) -> int:
        return self.head.size

    async def subtree(self, height: int, index: int) -> bytes | None:
        return self._side.nodes.get((height, index))

    async def entry(self, index: int) -> bytes | None:
        return self._side.entries.get(index)

    async def follow(self, last: Head, served: Source) -> bool:
        """False if the log does not serve that head's tiles."""
        side, before = Side.of(Tree(last.size, last.root)), self._side
        if not await side.find(side.head, [served]):
            return False
        known = before.head.size if before.head.size < last.size else 0
        sources: list[Source] = [self, served] if last.size - known <= KEPT_LEAVES else []
        if known and await side.root_at(known, sources) == before.head.root:
            side.nodes, side.entries = before.nodes | side.nodes, before.entries
        is_slow = not known or last.size - known <= WIDTH
        first = max(known, last.size - (WIDTH if is_slow else _NEW_LEAVES))
        await side.read(range(first, last.size), [served], leaf_hash, 2 * KEPT_BYTES if is_slow else 0)
        side.forget_before(last.size - KEPT_LEAVES)
        room = KEPT_BYTES
        newest_first = sorted(side.entries.items(), reverse=True)
        side.entries = {index: entry for index, entry in newest_first if (room := room - len(entry)) >= 0}
        self._side = side
        return True

    def save(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        draft = self.path.with_suffix(".new")
        draft.write_bytes(msgspec.msgpack.encode(self._side))
        draft.replace(self.path)
