"""The exchange: push and pull in one request, so a node that nobody can call takes full part.

Invariants:
- Only registry-signed heads and evidence reach the listener, each verified under our own pins.
- A cursor passes a page only once all of it is stored, so nothing is lost to a crash or a full quota.
- A caller whose key is not a peer's is a stranger: it may read, and what it tells is hearsay.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Protocol, TypeVar

import msgspec

from gossip import lineage, messages, streams
from gossip.messages import MAX_ITEMS, Message, Page
from gossip.roster import KEYS, Peer
from witness.core.ed25519 import PublicKey, Signer
from witness.core.encoding import printable
from witness.core.errors import Invalid, Outage
from witness.core.head import Head
from witness.core.jsontext import load_object
from witness.evidence.file import Evidence, open_evidence
from witness.evidence.pins import Pins
from witness.f916.witness_rotation import Rotation
from witness.store.store import Store, Tx
from witness.system.clock import Clock, span
from witness.system.http import Http, Request, Response

T = TypeVar("T")

MAX_SKEW = 600_000
_MAX_PAGES = 512  # in one conversation; the cursors carry the rest to the next
_LONGEST_CALL = 30.0  # seconds, after which no further page is begun


class KeyChanged(Outage):
    """A peer's URL answers under another key than the one pinned for it."""

    def __init__(self, text: str, key: PublicKey | None = None, rotations: Sequence[Rotation] = ()) -> None:
        super().__init__(text)
        self.key = key
        self.rotations = rotations  # that came with the answer


class Busy(Outage):
    """The peer asks us to slow down."""


class Contact(msgspec.Struct, frozen=True):
    """What we remember of one peer."""

    have: dict[str, int] = {}  # how far we have read its streams
    acked: dict[str, int] = {}  # how far it has read ours
    pins: str = ""  # our pins when we read them: with other pins, other items count
    heard_at: int | None = None
    called_at: int | None = None  # the time in its newest request


def contact(tx: Tx, key: PublicKey) -> Contact:
    return msgspec.convert(tx.values.get(f"peer/{key}", {}), Contact)


class Listener(Protocol):
    """The node, as gossip sees it. Where `peer` is None, a stranger spoke."""

    @property
    def pins(self) -> Pins: ...

    @property
    def keys(self) -> Collection[PublicKey]: ...

    @property
    def rotations(self) -> Sequence[Rotation]: ...

    async def own_lines(self) -> streams.OwnLines: ...

    def signer(self) -> Signer: ...

    async def pin_accused(self, documents: Sequence[object]) -> None:
        """Before these pieces of evidence are opened."""

    async def hear_evidence(self, evidence: Evidence, peer: Peer | None) -> object: ...

    async def hear_heads(self, heads: Sequence[Head], peer: Peer | None, *, newest: bool) -> bool:
        """False if there was no room for some."""

    async def hear_lines(self, texts: Sequence[str], peer: Peer) -> None: ...

    async def hear_reminder(self, texts: Sequence[str]) -> None: ...


class Exchange:
    def __init__(self, listener: Listener, store: Store, clock: Clock, remind_after: float) -> None:
        self._listener = listener
        self._store = store
        self._clock = clock
        self._remind_after = remind_after
        self._reminded: dict[PublicKey, float] = {}  # when each peer last told us what it remembers
        # One request at a time for each peer, and for all strangers together: a flood gets one share.
        self._turns: dict[PublicKey | None, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._last_time = 0

    async def call(self, peer: Peer, http: Http) -> None:
        """Talk until neither side has more. Raises `Outage`."""
        remind_them, before, began = False, None, self._clock.monotonic()
        for count in range(_MAX_PAGES):
            known = await self._contact(peer)
            if (known.have, known.acked) == before and not remind_them:
                return  # one side has no room; the next round tries again
            if count and self._clock.monotonic() - began > _LONGEST_CALL:
                return
            before = known.have, known.acked
            request = await self._compose(peer.key, known.have, known.acked, peer, remind_them, None)
            body, headers = messages.pack(request, self._listener.signer())
            try:
                answer = self._open_answer(peer, body, await self._post(http, peer, body, headers))
            except Busy:
                if count:  # it has just answered, so it is not silent
                    return
                raise
            await self._take_reminder(answer, peer)
            have = await self._absorb(answer, peer, known.have)
            await self._remember(peer, known.pins, have, answer.have, None)
            unsent = any(
                page.more or answer.have.get(name) != page.upto for name, page in request.pages.items()
            )
            rewound = any(answer.have.get(name, 0) < cursor for name, cursor in known.acked.items())
            remind_them = answer.remind and not remind_them
            if not (unsent or rewound or remind_them or any(page.more for page in answer.pages.values())):
                return

    async def answer(
        self, body: bytes, sender: PublicKey, peer: Peer | None, admit: Callable[[], None]
    ) -> Response:
        """`sender` signed `body`. `admit` raises to refuse a peer's replays and overlapping requests."""
        turn = self._turns[peer.key if peer else None]
        if peer and turn.locked():
            admit()
        async with turn:
            reply = await self._reply(body, sender, peer, admit)
        body, headers = messages.pack(reply, self._listener.signer())
        return Response(200, body, headers)

    async def _reply(
        self, body: bytes, sender: PublicKey, peer: Peer | None, admit: Callable[[], None]
    ) -> Message:
        known = await self._contact(peer) if peer else Contact()
        request, now = messages.unpack(body), self._clock.now()
        for_us = request.to in map(str, self._listener.keys)
        # The content of a replay counts, but it is no sign of life.
        replayed = request.time <= (known.called_at or 0) <= now + MAX_SKEW
        skew = abs(request.time - now)
        fresh = for_us and not replayed and skew <= MAX_SKEW
        if peer and not fresh:
            admit()
        if skew > MAX_SKEW:
            raise Invalid(f"the message's time is {span(skew / 1000)} from ours; check both clocks")
        if not for_us:  # our answer shows who we are
            request = msgspec.structs.replace(request, pages={})
        if peer and fresh:
            await self._take_reminder(request, peer)
        # We keep nothing of a stranger, so it has read whatever it has just sent.
        have = known.have if peer else {name: page.after for name, page in request.pages.items()}
        have = await self._absorb(request, peer, have)
        if peer and fresh:
            await self._remember(peer, known.pins, have, request.have, request.time)
        return await self._compose(sender, have, request.have, peer, request.remind, messages.digest(body))

    async def _take_reminder(self, message: Message, peer: Peer) -> None:
        if message.reminder is not None and self._wants_reminder(peer):
            await self._listener.hear_reminder(message.reminder)
            self._reminded[peer.key] = self._clock.monotonic()

    def want_reminder(self, peer: Peer) -> None:
        self._reminded.pop(peer.key, None)

    def _wants_reminder(self, peer: Peer) -> bool:
        last = self._reminded.get(peer.key)
        return last is None or self._clock.monotonic() - last >= self._remind_after

    async def _contact(self, peer: Peer) -> Contact:
        """With the pins as they are before the reading. They may grow during it."""
        known = await self._store.read(lambda tx: contact(tx, peer.key))
        pins = self._listener.pins.fingerprint()
        return known if known.pins == pins else msgspec.structs.replace(known, have={}, pins=pins)

    async def _remember(
        self, peer: Peer, pins: str, have: dict[str, int], acked: Mapping[str, int], time: int | None
    ) -> None:
        def save(tx: Tx) -> None:
            before = contact(tx, peer.key)
            # A cursor that the peer leaves out is one that it does not keep, since we are a stranger to it.
            theirs = before.acked | {name: acked[name] for name in MAX_ITEMS if name in acked}
            after = Contact(have, theirs, pins, tx.now, time or before.called_at)
            tx.values.set(f"peer/{peer.key}", msgspec.to_builtins(after))

        await self._store.write(save)

    async def _compose(
        self,
        to: PublicKey,
        have: dict[str, int],
        acked: Mapping[str, int],
        peer: Peer | None,
        remind: bool,
        re: str | None,
    ) -> Message:
        own_lines = await self._listener.own_lines()
        pages, reminder = await self._store.read(
            lambda tx: (
                streams.pages(tx, acked, own_lines),
                streams.reminder(tx, {str(to), *(tx.values.get(KEYS + peer.name, []) if peer else ())})
                if remind
                else None,
            )
        )
        now = self._clock.now()
        self._last_time = self._last_time + 1 if now <= self._last_time < now + 1000 else now
        return Message(
            format=messages.FORMAT,
            to=str(to),
            time=self._last_time,
            have=dict.fromkeys(MAX_ITEMS, 0) | have if peer else have,
            pages=pages,
            re=re,
            remind=peer is not None and self._wants_reminder(peer),
            reminder=reminder,
            rotations=[
                rotation.to_json() | {"statements": []}
                for rotation in self._listener.rotations[-lineage.MAX_ROTATIONS :]
            ],
        )

    async def _post(self, http: Http, peer: Peer, body: bytes, headers: Mapping[str, str]) -> Response:
        request = Request(f"{peer.url}{messages.ROUTE}", "POST", body, headers)
        response = await http.fetch(request, messages.MAX_MESSAGE)
        if response.status != 200:
            said = ""
            with suppress(Invalid, KeyError):
                said = f" ({printable(load_object(response.body, 'the answer')['error'], 160)})"
            raise (Busy if response.status == 429 else Outage)(f"it answered HTTP {response.status}{said}")
        return response

    def _open_answer(self, peer: Peer, request: bytes, response: Response) -> Message:
        try:
            sender = messages.sender_of(response.body, response.headers)
            answer = messages.unpack(response.body)
        except Invalid as error:
            raise Outage(f"its answer is unusable: {error}") from None
        if answer.re != messages.digest(request):
            raise Outage("its answer belongs to another request")
        if sender != peer.key:
            text = f"it answers under the key {sender}, but we pin {peer.key}"
            raise KeyChanged(text, sender, lineage.verified(answer.rotations))
        return answer

    async def _absorb(self, message: Message, peer: Peer | None, have: Mapping[str, int]) -> dict[str, int]:
        """Hand the message's content to the listener, and give our cursors after it."""
        cursors = {name: cursor for name, cursor in have.items() if name in MAX_ITEMS}
        for name in MAX_ITEMS:
            page = message.pages.get(name)
            if page and await self._read_page(name, page, peer) and page.after <= cursors.get(name, 0):
                cursors[name] = page.upto
        return cursors

    async def _read_page(self, name: str, page: Page, peer: Peer | None) -> bool:
        listener, pins = self._listener, self._listener.pins
        match name:
            case "evidence":
                await listener.pin_accused(page.items)
                for evidence in await _verified(
                    page.items, partial(open_evidence, pins=pins.with_former_keys())
                ):
                    await listener.hear_evidence(evidence, peer)
            case "heads":
                await listener.hear_heads(
                    await _verified(page.items, pins.open), peer, newest=peer is not None
                )
            case "questions":
                items = [item for item in page.items if isinstance(item, dict)]
                hearsay = await _verified(
                    [item.get("head") for item in items if item.get("hearsay")], pins.open
                )
                asked = await _verified(
                    [item.get("head") for item in items if not item.get("hearsay")], pins.open
                )
                await listener.hear_heads(hearsay, None, newest=False)
                return await listener.hear_heads(asked, peer, newest=False) or peer is None
            case "lines" if peer:
                await listener.hear_lines([item for item in page.items if isinstance(item, str)], peer)
        return True


async def _verified(items: Sequence[Any], open: Callable[[Any], T]) -> list[T]:
    """Those that verify under our pins. The rest are of logs that we do not watch, or are forged."""
    found = []
    for count, item in enumerate(items, 1):
        with suppress(Invalid):
            found.append(open(item))
        if count % 8 == 0:
            await asyncio.sleep(0)
    return found
