"""A fork's two branches, and finding where they part."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Self

import msgspec

from witness.core.jsontext import Json
from witness.core.tree import edge_of
from witness.evidence.file import trees_in
from witness.explain.side import LeafOf, Side, Source, Tree

MOST_BYTES = 8 << 20  # of one branch's entries

OursUpTo = Callable[[int], Awaitable[Tree | None]]  # the newest head of our history at or below a size


class Fork(msgspec.Struct):
    """The branches share at least `low` leading entries, and at most `high`."""

    sides: tuple[Side, Side]  # of the evidence's smaller head, and of its larger
    low: int
    high: int
    ours: int | None = None  # which of them holds a head of our history that the other does not
    by_our_heads: bool = False  # what is known rests on our record that our heads are of one history

    @classmethod
    def proved_by(cls, evidence: Json) -> Self:
        """From a stored split view, which was verified when it came."""
        smaller, larger = (Side.of(Tree(size, bytes.fromhex(root))) for size, root in trees_in(evidence))
        proof = [*map(bytes.fromhex, evidence["proof"])]
        larger.take_proof(smaller.head.size, bytes.fromhex(evidence["prefix_root"]), proof)
        return cls((smaller, larger), 0, smaller.head.size - 1)

    @property
    def common(self) -> int | None:
        return self.low if self.low == self.high else None

    def window(self, side: Side, most: int) -> range:
        """The leaves that are compared and kept."""
        first = max(self.low, self.high - most // 2)
        return range(first, min(side.head.size, first + most))

    async def locate(self, heads: Sequence[Tree], ours_up_to: OursUpTo, sources: Sequence[Source]) -> None:
        """Follow each branch to the largest of `heads` that is on it, and narrow down where they part."""
        size = min(side.head.size for side in self.sides)
        for number, side in enumerate(self.sides):
            await self._note_if_ours(number, ours_up_to)
            await side.find(side.head, sources)
            for head in sorted(heads, reverse=True):
                if await side.grow_to(head, sources):
                    break
            await self._note_if_ours(number, ours_up_to)
        await self._descend(size, sources)
        if self.ours is not None:
            await self._by_our_heads(self.sides[self.ours], self.sides[1 - self.ours], ours_up_to, sources)

    async def read(self, sources: Sequence[Source], leaf_of: LeafOf, most: int) -> None:
        for side in self.sides:
            await side.read(window := self.window(side, most), sources, leaf_of, MOST_BYTES)
            side.forget_before(window.start)

    async def _note_if_ours(self, number: int, ours_up_to: OursUpTo) -> None:
        if await ours_up_to((head := self.sides[number].head).size) == head:
            self.ours = number

    async def _descend(self, size: int, sources: Sequence[Source]) -> None:
        async def is_shared(height: int, index: int) -> bool:
            end = index + 1 << height
            if end <= self.low:
                return True
            one, other = [await side.subtree(height, index, sources) for side in self.sides]
            if one and one == other:
                self.low = end
                return True
            if one and other:
                self.high = min(self.high, end - 1)
            return (
                height > 0
                and await is_shared(height - 1, 2 * index)
                and await is_shared(height - 1, 2 * index + 1)
            )

        for place in edge_of(size):
            if not await is_shared(*place):
                return

    async def _by_our_heads(
        self, ours: Side, other: Side, ours_up_to: OursUpTo, sources: Sequence[Source]
    ) -> None:
        """Where no source reaches our branch's head, our earlier heads still pin down parts of it."""
        if await ours.find(ours.head, sources) and self.common is not None:
            return
        before = self.low, self.high, len(ours.nodes)
        for source in sources:
            if (head := await ours_up_to(min(source.size, ours.head.size))) and head.size > self.low:
                await ours.find(head, [source])
        await self._descend(min(ours.head.size, other.head.size), sources)
        searched = self.low  # no head of ours up to here says more
        while searched < self.high:
            middle = (searched + self.high + 1) // 2
            if not (head := await ours_up_to(middle)) or head.size <= searched:
                searched = middle
            elif not (root := await other.root_at(head.size, sources)):
                break
            elif root == head.root:
                self.low, searched = head.size, middle
            else:
                self.high = head.size - 1
        self.by_our_heads |= (self.low, self.high, len(ours.nodes)) != before
