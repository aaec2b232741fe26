"""The node's side of gossip: whom it calls, what it does with what it hears, and who has gone silent."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial

from gossip import messages
from gossip.exchange import Exchange, KeyChanged, Peer, contact
from witness.core.ed25519 import PublicKey, Signer
from witness.core.errors import Outage
from witness.core.findings import Finding, Kind
from witness.core.head import Head
from witness.core.judge import Unproven
from witness.evidence.file import Evidence, heads_of
from witness.evidence.pins import Pins
from witness.f916.lines import COUNTERSIGNED
from witness.node import forks, incidents, questions, recovery
from witness.node.context import Context
from witness.node.lanes import Cue, Job, Stage
from witness.store.questions import STRANGER
from witness.store.store import Tx
from witness.system.clock import span
from witness.system.http import Response

_OF_A_PEER = (Kind.PEER_SILENT, Kind.PEER_KEY_CHANGED)


def jobs(ctx: Context) -> list[Job]:
    return [Job("gossip", Stage.GOSSIP, ctx.config.gossip.interval, ctx.part(Peers).call_all, (Cue.NEWS,))]


class Peers:
    """It is also gossip's `Listener`."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self.known = {
            entry.key: Peer(entry.key, entry.url, entry.name or entry.url or str(entry.key))
            for entry in ctx.config.peer
            if entry.key not in ctx.identity.public_keys  # so that a network can share one list
        }
        self._exchange = Exchange(self, ctx.store, ctx.http, ctx.clock)

    async def call_all(self) -> None:
        for peer in self.known.values():
            self._ctx.lanes.start(f"gossip {peer.key}", partial(self._call, peer))

    async def _call(self, peer: Peer) -> None:
        trouble = None
        try:
            if peer.url:
                await self._exchange.call(peer)
        except Outage as outage:
            trouble = outage
        await self._ctx.store.write(partial(self._report, peer, trouble))

    def _report(self, peer: Peer, trouble: Outage | None, tx: Tx) -> None:
        ctx, known = self._ctx, contact(tx, peer.key)
        if isinstance(trouble, KeyChanged):
            incidents.clear(ctx, tx, [Kind.PEER_SILENT], subject=peer.name)
            return incidents.note(ctx, tx, Finding(Kind.PEER_KEY_CHANGED, str(trouble), subject=peer.name))
        if peer.url:
            still_calls = tx.now - (known.called_at or 0) < 3000 * ctx.config.gossip.interval
            silence = None if trouble is None or still_calls else str(trouble)
        else:
            if not (awaited := tx.values.get(f"awaited/{peer.key}")):
                tx.values.set(f"awaited/{peer.key}", awaited := tx.now)
            quiet = (tx.now - (known.heard_at or awaited)) / 1000
            silence = f"it has not called for {span(quiet)}" if quiet > ctx.config.node.patience else None
        if silence:
            return incidents.note(ctx, tx, Finding(Kind.PEER_SILENT, silence, subject=peer.name))
        return incidents.clear(ctx, tx, _OF_A_PEER, subject=peer.name)

    async def answer(self, body: bytes, headers: Mapping[str, str], admit: Callable[[], None]) -> Response:
        """Serve one request of the exchange. Raises `Invalid`, or whatever `admit` does to refuse a stranger."""
        if headers.get(messages.KEY_HEADER, "") not in map(str, self.known):
            admit()
        sender = messages.sender_of(body, headers)
        peer = self.known.get(sender)
        return await self._exchange.answer(body, sender, peer, admit if peer else lambda: None)

    @property
    def pins(self) -> Pins:
        return self._ctx.pins

    @property
    def keys(self) -> Collection[PublicKey]:
        return self._ctx.identity.public_keys

    @property
    def released(self) -> int | None:
        return self._ctx.released

    def signer(self) -> Signer:
        return self._ctx.identity.signer(self._ctx.clock.now())

    async def hear_evidence(self, evidence: Evidence) -> bool:
        """True if it halts the registry; False if a resolution covers it."""
        ctx, heads = self._ctx, heads_of(evidence)

        def take(tx: Tx) -> bool:
            halts = forks.record(ctx, tx, evidence)
            for head in heads:  # either may be on our history, or on a branch that no resolution covers
                questions.place(ctx, tx, head, Unproven(), STRANGER)
            return halts

        return await ctx.store.write(take)

    async def hear_heads(self, heads: Sequence[Head], peer: Peer | None, *, newest: bool) -> bool:
        asker = str(peer.key) if peer else STRANGER
        return not heads or None not in await questions.hear(self._ctx, heads, asker, newest=newest)

    async def hear_lines(self, texts: Sequence[str], peer: Peer) -> None:
        ctx = self._ctx
        found = [item.line for item in recovery.signed_lines(texts, [peer.key])]

        def keep(tx: Tx) -> None:
            for line in found:
                # Only for logs that we know, so that a peer cannot fill the store with made-up ones.
                if line.log.origin in ctx.pins.registries and len(line.text) <= 8192:
                    countersigned = line.status == COUNTERSIGNED and tx.views.get(str(peer.key), line.log)
                    tx.tips.offer(str(peer.key), line, countersigned=bool(countersigned))

        await ctx.store.write(keep)

    async def hear_reminder(self, texts: Sequence[str]) -> None:
        await recovery.take_reminder(self._ctx, texts)
