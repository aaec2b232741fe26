"""One branch of a fork, as far as it can be read.

Invariant: each hash and entry that it holds leads to a head that the log signed. No source is trusted.
"""

import asyncio
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, Self

import msgspec

from witness.core import tree
from witness.core.errors import Invalid
from witness.core.merkle import node_hash

Place = tuple[int, int]  # of a complete subtree: its height and its index
LeafOf = Callable[[bytes], bytes]  # an entry's leaf hash. Raises `Invalid`


class Tree(NamedTuple):
    """The size and root of a signed head."""

    size: int
    root: bytes


class Source(Protocol):
    """Somewhere to read one history from. None: it cannot give that."""

    @property
    def size(self) -> int: ...

    async def subtree(self, height: int, index: int) -> bytes | None: ...

    async def entry(self, index: int) -> bytes | None: ...


class Side(msgspec.Struct):
    head: Tree  # the largest that is known to be on it
    nodes: dict[Place, bytes] = {}
    entries: dict[int, bytes] = {}

    @classmethod
    def of(cls, head: Tree) -> Self:
        side = cls(head)
        if head.size.bit_count() == 1:
            side.nodes[tree.edge_of(head.size)[0]] = head.root
        return side

    def take_proof(self, size: int, prefix_root: bytes, proof: Sequence[bytes]) -> None:
        """From a verified consistency proof to its head, the subtrees that make up the prefix."""
        names = {place: repr(place).encode() for place in tree.edge_of(size)}
        wanted = tree.consistency_proof(lambda *place: names.get(place, b""), size, self.head.size)
        given = dict(zip(wanted, proof, strict=True))
        self.nodes |= {place: given[name] for place, name in names.items() if name in given}
        self.nodes |= Side.of(Tree(size, prefix_root)).nodes

    async def find(self, head: Tree, sources: Sequence[Source]) -> bool:
        """Look for the subtrees of a head that is known to be on this branch."""
        for source in sources:
            if all(place in self.nodes for place in tree.edge_of(head.size)):
                break
            found = {}
            for place in tree.edge_of(head.size) if source.size >= head.size else ():
                if len(node := await source.subtree(*place) or b"") != 32:
                    break
                found[place] = node
            if _root_of(found, head.size) == head.root:
                self.nodes |= found
        return _root_of(self.nodes, head.size) == head.root

    async def grow_to(self, head: Tree, sources: Sequence[Source]) -> bool:
        """Take a larger head for its own, if that is proved to extend it."""
        larger = Side.of(head)
        if head.size <= self.head.size or not await larger.find(head, sources):
            return False
        if await larger.root_at(self.head.size, sources) != self.head.root:
            return False
        self.head, self.nodes = head, self.nodes | larger.nodes
        return True

    async def subtree(self, height: int, index: int, sources: Sequence[Source]) -> bytes | None:
        """Any source will do, since two halves are taken only if they give their known parent."""
        if (known := self.nodes.get((height, index))) or (index + 1) << height > self.head.size:
            return known
        if parent := await self.subtree(height + 1, index >> 1, sources):
            for source in (each for each in sources if each.size >= (index | 1) + 1 << height):
                left = await source.subtree(height, index & ~1) or b""
                right = await source.subtree(height, index | 1) or b""
                if len(left) == len(right) == 32 and node_hash(left, right) == parent:
                    self.nodes[height, index & ~1], self.nodes[height, index | 1] = left, right
                    break
        return self.nodes.get((height, index))

    async def root_at(self, size: int, sources: Sequence[Source]) -> bytes | None:
        if size == self.head.size:
            return self.head.root
        for place in tree.edge_of(size):
            await self.subtree(*place, sources)
        return _root_of(self.nodes, size)

    async def read(self, wanted: range, sources: Sequence[Source], leaf_of: LeafOf, most_bytes: int) -> None:
        """Those of its leaves that can be had, and their entries while there is room."""
        held = sum(map(len, self.entries.values()))
        for index in wanted:
            if index % 64 == 0:
                await asyncio.sleep(0)
            leaf = await self.subtree(0, index, sources)
            for source in sources if leaf and index not in self.entries and held < most_bytes else ():
                if source.size > index and await source.subtree(0, index) == leaf:
                    entry = await source.entry(index)
                    if entry is not None and _hashes_to(entry, leaf_of) == leaf:
                        self.entries[index], held = entry, held + len(entry)
                        break

    def forget_before(self, first: int) -> None:
        """Keeps the hashes that link the rest to its head."""
        self.entries = {index: entry for index, entry in self.entries.items() if index >= first}
        self.nodes = {
            (height, index): node
            for (height, index), node in self.nodes.items()
            if (index | 1) + 1 << height > first
        }


def _root_of(nodes: dict[Place, bytes], size: int) -> bytes | None:
    try:
        return tree.root_at(lambda *place: nodes[place], size)
    except KeyError:
        return None


def _hashes_to(entry: bytes, leaf_of: LeafOf) -> bytes | None:
    try:
        return leaf_of(entry)
    except Invalid:
        return None
