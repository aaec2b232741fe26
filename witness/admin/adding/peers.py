"""A new `[[peer]]` or `[[feed]]`, whichever is found at a URL."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from gossip.feeds import read_newest
from gossip.sightings import Sightings
from gossip.tail import DEFAULT_TIMEOUTS
from witness.admin.greeting import Greeting, greet
from witness.config.peers import FeedSection, PeerSection
from witness.config.schema import Config
from witness.core.ed25519 import PrivateKey, PublicKey
from witness.core.errors import Invalid, LocalError, Outage
from witness.keys import Identity, load_identity
from witness.node import node
from witness.system.http import Http
from witness.system.urls import base_url, is_private, origin_of


@dataclass(frozen=True, slots=True)
class Found:
    kind: Literal["peer", "feed"]
    url: str
    key: PublicKey | None  # a feed may hold heads and no countersignature
    ours: PublicKey | None = None  # the key that a peer has yet to list

    def entry_in(self, config: Config) -> PeerSection | FeedSection | None:
        """Raises `LocalError` if it is there under another key, which only the operator may change."""
        for section in config.peer if self.kind == "peer" else config.feed:
            if section.url == self.url:
                if section.key and self.key and section.key != self.key:
                    raise LocalError(
                        f"the configuration pins {section.key} there, and it now signs with {self.key}. "
                        "`witness peers` says whether a rotation leads there; if none does, ask its operator."
                    )
                return section
        return None


async def find(config: Config, url: str, key: PublicKey | None, http: Http, now: int) -> Found:
    """`key` is what the operator expects. Raises `Outage` unless a witness is there."""
    origin_of(url)
    if not (key or is_private(url)):
        raise LocalError("over plain http, anybody on the way could name the key. Give it with --key.")
    identity = None
    with suppress(LocalError):  # a runner's clone has no key
        identity = load_identity(config)
    try:
        greeting = await greet(http, base_url(url), identity, now)
    except (Outage, Invalid) as as_peer:
        try:
            found = await _feed(config, url, key, http, now)
        except Outage as as_feed:
            raise Outage(f"nothing was added.\nAs a peer: {as_peer}\nAs a feed: {as_feed}") from None
    else:
        found = await _peer(greeting, key, identity, http, now)
    if identity and found.key in identity.public_keys:
        raise LocalError("that is this witness itself, and a comparison with itself shows nothing.")
    return found


async def _peer(
    greeting: Greeting, key: PublicKey | None, identity: Identity | None, http: Http, now: int
) -> Found:
    if key and not await greeting.is_from(key, http):
        raise _another_key(greeting.sender, key)
    ours = identity.key_at(now) if identity and greeting.takes_us_for_a_stranger else None
    return Found("peer", greeting.url, greeting.sender, ours)


async def _feed(config: Config, url: str, key: PublicKey | None, http: Http, now: int) -> Found:
    # Countersignatures are checked only where some key is pinned, and then under the key that each names.
    seen = Sightings(node.pins_of(config), key or PrivateKey().public_key)
    await read_newest(http, url, seen, now, DEFAULT_TIMEOUTS)
    if not seen.head_count:
        what = "none of its last lines has a head of a registry that we witness"
        raise Outage(what if seen.objects else "there is no file of JSON lines at that URL")
    if key and seen.last_signer != key:
        raise _another_key(seen.last_signer, key)
    return Found("feed", url, seen.last_signer)


def _another_key(found: PublicKey | None, expected: PublicKey) -> LocalError:
    return LocalError(
        f"nothing was added: it signs with {found or 'no key'}, not {expected}. Ask its operator."
    )
