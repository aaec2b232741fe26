"""The node's side of gossip: whom it calls, what it does with what it hears, and who has gone silent."""

import asyncio
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import partial

from gossip import lineage, messages, roster
from gossip.exchange import Exchange, KeyChanged, contact
from gossip.roster import Peer
from gossip.streams import OwnLines
from witness import incidents
from witness.compare import discovery, liveness, own_records, questions, received_evidence, rotations
from witness.compare.owners import Owners
from witness.core.ed25519 import PublicKey, Signer
from witness.core.errors import Invalid, Outage
from witness.core.findings import Finding, Kind
from witness.core.head import Head
from witness.evidence.file import Evidence
from witness.evidence.pins import Pins
from witness.f916.lines import COUNTERSIGNED
from witness.f916.witness_rotation import Rotation
from witness.runtime.context import Context
from witness.runtime.jobs import Cue, Job, Stage
from witness.signer.keys import Purpose
from witness.signer.merge import Record
from witness.signer.signedlines import SignedLine, signed_lines
from witness.store.questions import STRANGER
from witness.store.store import Tx
from witness.system.clock import span
from witness.system.http import Http, Response

_OF_A_PEER = (Kind.PEER_SILENT, Kind.PEER_KEY_CHANGED)
_LONGEST_LINE = 8192
_REMIND_INTERVALS = 10  # a peer is asked that often what it holds of ours, which shows a twin
_ROSTER_INTERVALS = 10  # gossip intervals between two look-ups of a domain


def jobs(ctx: Context) -> list[Job]:
    interval, peers = ctx.config.gossip.interval, ctx.part(Peers)
    return [
        Job(
            "discover",
            Stage.PREPARE,
            interval * _ROSTER_INTERVALS,
            partial(discovery.keep_roster, ctx),
            side=True,
        ),
        Job("gossip", Stage.GOSSIP, interval, peers.call_all, (Cue.NEWS,)),
    ]


class Peers:
    """It is also gossip's `Listener`."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self.known = {peer.key: peer for peer in roster.configured(ctx.config, self.keys)}
        self._exchange = Exchange(self, ctx.store, ctx.clock, ctx.config.gossip.interval * _REMIND_INTERVALS)

    async def call_all(self) -> None:
        for peer in await self.all():
            self._ctx.workers.start(f"gossip {peer.key}", partial(self._call, peer), side=True)

    async def all(self) -> list[Peer]:
        await self._refresh()
        return [*self.known.values()]

    async def recall(self, peer: Peer) -> None:
        """As `ask`, and for what it holds of ours, however lately it has told us."""
        self._exchange.want_reminder(peer)
        await self.ask(peer)

    async def ask(self, peer: Peer) -> None:
        """One conversation. Raises `Outage`."""
        if not peer.url:
            raise Outage("it has no url, so only it can call us")
        await self._ctx.part(Owners).catch_up()  # what it says of a trail is not said again
        async with self.guarded_http() if peer.discovered else nullcontext(self._ctx.http) as http:
            try:
                await self._exchange.call(peer, http)
            except KeyChanged as change:
                # A node of an earlier release has them only among its files.
                offered = change.rotations or await lineage.of_node(http, peer.url)
                if (followed := await self._follow(peer, offered, change.key)).key == peer.key:
                    raise
                await self._exchange.call(followed, http)

    async def _follow(self, peer: Peer, offered: Sequence[Rotation], in_use: PublicKey | None = None) -> Peer:
        keys = await rotations.follow(self._ctx, peer.name, peer.key, offered, in_use)
        await self._refresh()
        return self.known.get(keys.key, peer)

    async def _follow_caller(self, body: bytes, sender: PublicKey) -> None:
        """A peer's first call under a new key looks like a stranger's."""
        if b'"rotations"' not in body:
            return
        items = messages.unpack(body).rotations
        given_up = [item.get("old_public_key") for item in items if isinstance(item, dict)]
        if peer := next((peer for peer in self.known.values() if str(peer.key) in given_up), None):
            await self._follow(peer, lineage.verified(items), sender)

    async def _follow_dns(self, peer: Peer) -> tuple[Peer, bool]:
        """For a peer whose record names another key. True if a rotation explains that, now or once it begins."""
        ctx = self._ctx
        async with self.guarded_http() as http:
            offered = await lineage.of_node(http, *filter(None, (peer.offered_url, peer.url)))
        now = await self._follow(peer, offered)
        coming = await ctx.store.read(lambda tx: rotations.announced(ctx, tx, now.name, now.key, offered))
        return now, now.offered_key in (None, *coming)

    async def _refresh(self) -> None:
        """Another process on this store may have looked a peer up, or followed its rotation."""
        ctx = self._ctx
        if ctx.config.gossip.discover or ctx.config.peer:
            found = await ctx.store.read(lambda tx: roster.peers(ctx.config, tx, self.keys))
            self.known = {peer.key: peer for peer in found}

    def guarded_http(self) -> AbstractAsyncContextManager[Http]:
        """For a URL that came from DNS: it reaches only public addresses."""
        from witness.system.client import Client
        from witness.system.guard import guarded

        config = self._ctx.config
        connector = guarded(dns=config.gossip.dns if config.gossip.resolver else None)
        return Client(config.node.timeout, connector, contact=config.node.contact)

    async def _call(self, peer: Peer) -> None:
        peer, explained = await self._follow_dns(peer) if peer.offered_key else (peer, True)
        trouble = None
        try:
            if peer.url:
                await self.ask(peer)
        except Outage as outage:
            trouble = outage
        peer = next((each for each in self.known.values() if each.name == peer.name), peer)
        if peer.offered_key and not explained:
            trouble = KeyChanged(
                f"DNS now names the key {peer.offered_key}, but we pin {peer.key}. "
                "To accept it, add a [[peer]] with that key and with the domain as its name"
            )

        def report(tx: Tx) -> None:
            self._report(peer, trouble, tx)
            liveness.review(self._ctx, tx)

        await self._ctx.store.write(report)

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
        named = headers.get(messages.KEY_HEADER, "") in map(str, self.known)
        if not named:
            admit()
        try:
            sender = messages.sender_of(body, headers)
        except Invalid:
            if named:  # anybody can write a peer's key into a header
                admit()
            raise
        await self._refresh()
        if sender not in self.known:
            if named:  # under a key that it has given up
                admit()
            await self._follow_caller(body, sender)
        await self._ctx.part(Owners).catch_up()
        return await self._exchange.answer(body, sender, self.known.get(sender), admit)

    @property
    def pins(self) -> Pins:
        return self._ctx.pins

    @property
    def keys(self) -> Collection[PublicKey]:
        return self._ctx.identity.public_keys

    @property
    def rotations(self) -> Sequence[Rotation]:
        return self._ctx.identity.rotations

    async def own_lines(self) -> OwnLines:
        released = await self._ctx.signer.release()
        return lambda tx, after, limit: [(rev, line.text) for rev, line in released.latest(tx, after, limit)]

    def signer(self) -> Signer:
        return self._ctx.signer.bound_to(Purpose.GOSSIP, self._ctx.clock.now())

    async def pin_accused(self, documents: Sequence[object]) -> None:
        await self._ctx.part(Owners).admit_accused(documents)

    async def hear_evidence(self, evidence: Evidence, peer: Peer | None) -> bool | None:
        return await self._ctx.store.write(
            lambda tx: received_evidence.take(self._ctx, tx, evidence, _asker(peer))
        )

    async def hear_heads(self, heads: Sequence[Head], peer: Peer | None, *, newest: bool) -> bool:
        return not heads or None not in await questions.hear(self._ctx, heads, _asker(peer), newest=newest)

    async def hear_lines(self, texts: Sequence[str], peer: Peer) -> None:
        ctx = self._ctx
        found = await _signed_lines(texts, [peer.key])

        def keep(tx: Tx) -> None:
            for line in (item.line for item in found):
                # Only for logs that we know, so that a peer cannot fill the store with made-up ones.
                if line.log.origin in ctx.pins.registries:
                    countersigned = line.status == COUNTERSIGNED and tx.views.get(str(peer.key), line.log)
                    tx.latest_lines.offer(str(peer.key), line, countersigned=bool(countersigned))

        await ctx.store.write(keep)

    async def hear_reminder(self, texts: Sequence[str]) -> None:
        if ours := await _signed_lines(texts, self.keys):
            record = Record("a peer", ours, scattered=True)
            await self._ctx.store.write(partial(own_records.take, self._ctx, record))


def _asker(peer: Peer | None) -> str:
    return str(peer.key) if peer else STRANGER


async def _signed_lines(texts: Sequence[str], keys: Collection[PublicKey]) -> list[SignedLine]:
    """With turns for the event loop, since a peer decides how much work they are."""
    found = []
    for text in dict.fromkeys(texts):
        if len(text) <= _LONGEST_LINE:
            found += signed_lines([text], keys)
            await asyncio.sleep(0)
    return found
