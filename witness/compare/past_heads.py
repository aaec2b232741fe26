"""Placing the many heads of a feed's past: in bulk where the mirror shows them to be on our history."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Protocol, runtime_checkable

from witness.compare import questions
from witness.core.head import Head, LogId
from witness.runtime.context import Context
from witness.store.heads import Standing
from witness.store.store import Tx

_AT_ONCE = 500
_BATCH = 64  # of those that are placed one by one


@runtime_checkable
class Mirrored(Protocol):
    """A prover that keeps a mirror."""

    def prefixes(self, heads: Sequence[Head], larger: Head) -> list[Head] | None:
        """Those that are proved to be prefixes of `larger`. None if the mirror does not hold it."""


async def place(ctx: Context, heads: Sequence[Head], asker: str, room: int) -> list[Head]:
    """Gives those for which there is no room. The latest go first, since a fork shows in them."""
    by_log: dict[LogId, list[Head]] = defaultdict(list)
    for head in reversed(heads):
        by_log[head.log].append(head)
    left: dict[Head, bool] = {}
    for log, of_log in by_log.items():
        for start in range(0, len(of_log), _AT_ONCE):
            left |= await _settle_prefixes(ctx, log, of_log[start : start + _AT_ONCE])
            await asyncio.sleep(0)
    rest = sorted((head for head in reversed(heads) if head in left), key=lambda head: not left[head])
    waiting = set[Head]()
    for start in range(0, len(rest), _BATCH):
        batch = rest[start : start + _BATCH]
        if waiting and not left[batch[0]]:  # each of the others would need room too
            waiting.update(rest[start:])
            break
        standings = await questions.hear(ctx, batch, asker, room=room)
        waiting.update(head for head, standing in zip(batch, standings, strict=True) if standing is None)
    return [head for head in heads if head in waiting]


async def _settle_prefixes(ctx: Context, log: LogId, heads: list[Head]) -> dict[Head, bool]:
    """Gives the heads that are left, each with whether something that we hold may contradict it."""
    sizes = [head.size for head in heads]
    last, known = await ctx.store.read(lambda tx: (tx.logs.get(log), tx.heads.known_at(log, sizes)))
    heads = [head for head in heads if not known.get(head.size, {}).get(head.root)]
    prover, ours = ctx.provers.get(log.origin), last.head if last else None
    proved = prover.prefixes(heads, ours) if heads and ours and isinstance(prover, Mirrored) else None
    settled = await ctx.store.write(partial(_settle, log, proved)) if proved else set[Head]()
    reach = ours.size if ours and proved is not None else 0
    return {head: head.size in known or head.size <= reach for head in heads if head not in settled}


def _settle(log: LogId, proved: list[Head], tx: Tx) -> set[Head]:
    """One of whose size another head is known is left to `questions`, since the two may be evidence."""
    known = tx.heads.known_at(log, [head.size for head in proved])
    alone = [head for head in proved if head.size not in known]
    tx.heads.add_all(alone, Standing.SETTLED)
    return set(alone)
