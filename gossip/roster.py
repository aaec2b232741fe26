"""Whom a node compares with: its configured peers, those found in DNS, and its feeds."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from hashlib import sha256
from urllib.parse import urlsplit

import msgspec

from gossip.feeds import Cursor
from witness.config.peers import FeedSection
from witness.config.schema import Config
from witness.core.ed25519 import PublicKey
from witness.store.store import Tx
from witness.system.urls import origin_of

DISCOVERED, FEED, KEYS = "discovered/", "feed/", "keys-of-peer/"  # prefixes of stored values
OWN_KEYS = "own-keys"  # for commands that read the store without opening the key


@dataclass(frozen=True, slots=True)
class Peer:
    key: PublicKey
    url: str | None  # None: it only calls us
    name: str
    discovered: bool = False  # its URL came from DNS, so it must lead to a public address
    offered_key: str | None = None  # another key that DNS now names for it


@dataclass(frozen=True, slots=True)
class Feed:
    section: FeedSection
    name: str

    @property
    def id(self) -> str:
        """With another URL or key it is another feed, and is read from its start."""
        return sha256(f"{self.section.url} {self.section.key}".encode()).hexdigest()[:12]

    @property
    def asker(self) -> str:
        return f"the feed {self.name} ({self.id})"


class Discovery(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a domain published. Its first key is pinned."""

    url: str
    key: str
    offered_key: str | None = None
    ours: bool = False


class FeedRecord(msgspec.Struct, frozen=True, omit_defaults=True):
    """What we remember of one feed."""

    cursor: Cursor = msgspec.field(default_factory=Cursor)
    lines: int = 0
    unused: int = 0
    heard_at: int | None = None
    other_key: str | None = None  # of its last countersignature, if that is not the pinned one
    rewritten_at: int | None = None
    pins: str = ""  # the registries' keys under which it was read: with others, other lines count


def discovery(tx: Tx, domain: str) -> Discovery | None:
    return msgspec.convert(stored, Discovery) if (stored := tx.values.get(DISCOVERED + domain)) else None


def feed_record(tx: Tx, feed: Feed) -> FeedRecord:
    return msgspec.convert(tx.values.get(FEED + feed.id, {}), FeedRecord)


def configured(config: Config, own: Collection[PublicKey] = ()) -> list[Peer]:
    """Our `own` keys are left out, so that a network can share one list."""
    names = _names(config)
    return [Peer(e.key, e.url, name) for e, name in zip(config.peer, names, strict=False) if e.key not in own]


def peers(config: Config, tx: Tx, own: Collection[PublicKey] = ()) -> list[Peer]:
    by_key = {peer.key: peer for peer in configured(config, own)}
    for domain in config.gossip.discover:
        if (found := discovery(tx, domain)) and not found.ours:
            key = PublicKey.parse(found.key)
            peer = by_key.get(key, Peer(key, None, str(domain)))
            peer = peer if peer.url else replace(peer, url=found.url, discovered=True)
            by_key[key] = replace(peer, offered_key=found.offered_key or peer.offered_key)
    return list(by_key.values())


def undiscovered(config: Config, tx: Tx) -> list[str]:
    return [str(domain) for domain in dict.fromkeys(config.gossip.discover) if not discovery(tx, domain)]


def feeds(config: Config) -> list[Feed]:
    return list(map(Feed, config.feed, _names(config)[len(config.peer) :]))


def shown_url(url: str) -> str:
    """Without a query or a password, since names and URLs are published."""
    return origin_of(url) + urlsplit(url).path


def _names(config: Config) -> list[str]:
    """Of the peers and then the feeds. Incidents are kept by name, so no two are alike."""
    wanted = [entry.name or entry.url or str(entry.key) for entry in config.peer]
    wanted += [entry.name or shown_url(entry.url) for entry in config.feed]
    names: dict[str, None] = {}
    for number, name in enumerate(map(str, wanted), 1):
        names[f"{name} #{number}" if name in names else name] = None
    return list(names)
