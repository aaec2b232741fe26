"""Keeping a registry's mirrors up with its heads, and reporting what they find."""

from functools import partial

from witness.core.findings import Finding, Kind
from witness.core.head import Head, LogId
from witness.core.judge import Proof
from witness.f916.client import RegistryClient
from witness.f916.heads import head_row
from witness.f916.rows import has_rows
from witness.node import forks, incidents
from witness.node.context import Context
from witness.node.lanes import Cue
from witness.node.mirror import Broken, Mirror, Mismatch, Outcome, Reproduced, Unavailable
from witness.store.store import Tx
from witness.system.urls import folder_of


class Mirrors:
    def __init__(self, ctx: Context, origin: str, client: RegistryClient) -> None:
        self._ctx = ctx
        self._client = client
        self._folder = ctx.config.node.state_dir / "mirror" / folder_of(origin)
        self._mirrors: dict[LogId, Mirror] = {}

    def _of(self, log: LogId) -> Mirror | None:
        if log not in self._mirrors and has_rows(log.name):
            self._mirrors[log] = Mirror(self._folder, log, self._client)
        return self._mirrors.get(log)

    def proof(self, size: int, head: Head) -> Proof | None:
        mirror = self._of(head.log)
        return mirror.proof(size, head) if mirror else None

    async def follow(self, shown: Head) -> bool:
        """Catch up. True if the mirror has just learned to prove a head that we have not signed."""
        ctx, log = self._ctx, shown.log
        state, resolved = await ctx.store.read(
            lambda tx: (tx.logs.get(log), [i.covers for i in forks.resolved(tx, log, Kind.CHAIN_BROKEN)])
        )
        if not (mirror := self._of(log)) or not state or state.retired:
            return False
        last, learned = state.head, False
        for head in dict.fromkeys((last, shown)) if shown.size < last.size else (shown,):
            held = mirror.proof(head.size, head) is not None
            outcome = await mirror.follow(head, last, resolved)
            await ctx.store.write(partial(self._report, head, outcome))
            if not held and mirror.proof(head.size, head):
                learned = True
                ctx.cue(Cue.QUESTIONS)
        return learned and shown != last

    def _report(self, head: Head, outcome: Outcome, tx: Tx) -> None:
        ctx = self._ctx
        match outcome:
            case Reproduced():
                incidents.clear(ctx, tx, [Kind.LEAVES_MISMATCH], head.log)
            case Broken():
                forks.record(ctx, tx, outcome.evidence)
            case Mismatch():
                finding = Finding(Kind.LEAVES_MISMATCH, outcome.detail, head.log, offered=head_row(head))
                incidents.note(ctx, tx, finding)
        lost = outcome.detail if isinstance(outcome, Mismatch | Unavailable) else None
        tx.values.set(f"mirror/{head.log}", {"size": self._mirrors[head.log].size, "trouble": lost})
