"""Keeping a registry's mirrors up with its heads, and reporting what they find."""

import asyncio
from collections.abc import Awaitable, Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any

import structlog

from witness import incidents
from witness.compare import forks, resolutions
from witness.core.errors import Outage
from witness.core.findings import Finding, Kind
from witness.core.head import Head, LogId
from witness.core.jsontext import Json
from witness.core.judge import Proof
from witness.f916.client import RegistryClient
from witness.f916.heads import head_row
from witness.f916.rows import has_rows
from witness.mirror import Broken, CatchingUp, Mirror, Mismatch, Outcome, Progress, Reproduced, Unavailable
from witness.mirror.folder import mirrors_of
from witness.runtime.context import Context
from witness.runtime.jobs import Cue
from witness.store.store import Tx
from witness.system.pace import Backoff

logger = structlog.get_logger()

# A command sets this before it starts its node. It outlasts a reload, which makes a new `Context`.
PROGRESS: ContextVar[Progress | None] = ContextVar("progress", default=None)

_PROOF_HEAD_START = 1.0  # seconds, before rows are read in place of a proof that is slow
_QUICK_READING = 2.0  # a longer one is left to `follow`, so that it holds up no later head


class Mirrors:
    def __init__(self, ctx: Context, origin: str, client: RegistryClient, interval: float) -> None:
        self._ctx = ctx
        self._interval = interval
        self._tried: dict[LogId, tuple[Head, Backoff]] = {}
        self._client = client
        self._folder = mirrors_of(ctx.config.node.state_dir, origin)
        self._mirrors: dict[LogId, Mirror] = {}
        self._progress = PROGRESS.get()

    def _of(self, log: LogId) -> Mirror | None:
        if log not in self._mirrors and has_rows(log.name):
            self._mirrors[log] = Mirror(
                self._folder, log, self._client, self._progress, clock=self._ctx.clock
            )
        return self._mirrors.get(log)

    def proof(self, size: int, head: Head) -> Proof | None:
        mirror = self._of(head.log)
        return mirror.proof(size, head) if mirror else None

    def prefixes(self, heads: Sequence[Head], larger: Head) -> list[Head] | None:
        mirror = self._of(larger.log)
        return mirror.prefixes(heads, larger) if mirror else None

    async def proof_beside(self, asking: Awaitable[Proof], last: Head, offered: Head) -> Proof:
        """The registry's proof of growth; or ours from a quick reading, if that one fails or is slow."""
        if not (mirror := self._of(last.log)):
            return await asking
        asked = asyncio.ensure_future(asking)
        tasks: list[asyncio.Future[Any]] = [asked]
        try:
            await asyncio.wait(tasks, timeout=_PROOF_HEAD_START)
            if not asked.done() or isinstance(asked.exception(), Outage):
                tasks.append(asyncio.ensure_future(mirror.follow(offered, last)))
                running = [task for task in tasks if not task.done()]
                await asyncio.wait(running, timeout=_QUICK_READING, return_when=asyncio.FIRST_COMPLETED)
                if proof := mirror.proof(last.size, offered):
                    return proof
            return await asked
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def follow(self, shown: Head) -> bool:
        """Catch up. True if the mirror has just learned to prove a head that we have not signed."""
        ctx, log = self._ctx, shown.log
        state, resolved = await ctx.store.read(
            lambda tx: (
                tx.logs.get(log),
                [i.covers for i in resolutions.resolved(tx, log, Kind.CHAIN_BROKEN)],
            )
        )
        if not (mirror := self._of(log)) or not state:
            return False
        if state.retired:
            await ctx.store.write(lambda tx: incidents.clear(ctx, tx, [Kind.LEAVES_MISMATCH], log))
            return False
        last, learned, outcomes = state.head, False, {}
        tried, backoff = self._tried.get(log) or (None, Backoff(ctx.clock, self._interval))
        if shown == last == tried and not backoff.due:
            return False
        # Only our own, larger head can place a smaller one. The smaller's branch can place earlier ones.
        heads = (last, shown) if shown.size < last.size else (shown,)
        seconds = 0.9 * ctx.workers.budget / len(heads)  # the rest is for saying how far it has come
        for head in heads:
            held = _holds(mirror, head)
            outcomes[head] = await mirror.follow(head, last, resolved, seconds)
            if not held and _holds(mirror, head):
                learned = True
                ctx.cue(Cue.QUESTIONS)
        outcome = outcomes[heads[0]]
        backoff.record(worked=isinstance(outcome, CatchingUp) or not isinstance(outcome, Unavailable))
        self._tried[log] = shown, backoff
        report: Json = {"size": mirror.size, "trouble": None}
        if isinstance(outcome, Mismatch | Unavailable) and not _holds(mirror, heads[0]):
            report["trouble"] = outcome.detail
        await ctx.store.write(partial(self._record, log, outcomes, report))
        return learned and shown != last

    def _record(self, log: LogId, outcomes: dict[Head, Outcome], report: Json, tx: Tx) -> None:
        ctx = self._ctx
        for head, outcome in outcomes.items():
            if isinstance(outcome, Broken):
                forks.record(ctx, tx, outcome.evidence)
            elif isinstance(outcome, Mismatch):
                finding = Finding(Kind.LEAVES_MISMATCH, outcome.detail, log, offered=head_row(head))
                incidents.note(ctx, tx, finding)
        # The good rows of a stale head say nothing about those after it.
        if all(isinstance(outcome, Reproduced) for outcome in outcomes.values()):
            incidents.clear(ctx, tx, [Kind.LEAVES_MISMATCH], log)
        before = tx.values.get(f"mirror/{log}", {}).get("trouble")
        tx.values.set(f"mirror/{log}", report)
        if report["trouble"] and not before:
            tx.after_commit(partial(logger.warning, "not mirrored", log=str(log), cause=report["trouble"]))
        elif before and not report["trouble"]:
            tx.after_commit(partial(logger.info, "mirrored again", log=str(log), size=report["size"]))


def _holds(mirror: Mirror, head: Head) -> bool:
    return head.size == 0 or mirror.proof(head.size, head) is not None
