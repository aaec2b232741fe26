"""Entries from a Sigsum log. The proofs of the first and the last of a batch link all of it to the head."""

import re
from collections.abc import AsyncGenerator

from witness.core.errors import Outage
from witness.core.head import Head
from witness.core.merkle import leaf_hash
from witness.watch.source import Paths
from witness.watch.stretch import Mismatch, Span, Stretch, beside

_BATCH = 512  # a log may serve fewer
_LEAF = re.compile(rb"leaf=([0-9a-f]{64}) ([0-9a-f]{128}) ([0-9a-f]{64})", re.IGNORECASE)
_NODE = re.compile(rb"^node_hash=([0-9a-f]{64})$", re.IGNORECASE | re.MULTILINE)


class SigsumSource:
    def __init__(self, paths: Paths) -> None:
        self._paths = paths

    async def read(self, head: Head, start: int, end: int) -> AsyncGenerator[Stretch]:
        while start < end:
            entries = await self._leaves(start, min(end, start + _BATCH))
            leaves = [*map(leaf_hash, entries)]
            around: dict[Span, bytes] = {}
            for at in sorted({0, len(leaves) - 1}):
                around |= await self._siblings(head, start + at, leaves[at])
            yield Stretch(head, start, entries, leaves, around)
            start += len(entries)

    async def _leaves(self, start: int, end: int) -> list[bytes]:
        path, count = f"get-leaves/{start}/{end}", end - start
        lines = (await self._paths.body(path)).rstrip(b"\n").split(b"\n", count)[:count]
        leaves = [leaf for line in lines if (leaf := _LEAF.fullmatch(line))]
        if len(leaves) < len(lines):
            raise Outage(f"/{path} is not a list of leaves")
        return [bytes.fromhex(b"".join(leaf.groups()).decode()) for leaf in leaves]

    async def _siblings(self, head: Head, index: int, leaf: bytes) -> dict[Span, bytes]:
        if not (spans := beside(index, index + 1, head.size)):
            return {}
        nodes = _NODE.findall(await self._paths.body(f"get-inclusion-proof/{head.size}/{leaf.hex()}"))
        if len(nodes) != len(spans):
            raise Mismatch(f"the proof of entry {index:,} does not fit the signed head ({head})")
        return {span: bytes.fromhex(node.decode()) for span, node in zip(spans, nodes, strict=True)}
