"""Whom a node compares with: its configured peers, those found in DNS, and its feeds."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from hashlib import sha256
from urllib.parse import urlsplit

import msgspec

from gossip.feeds import Cursor
from gossip.lineage import Lineage, Successions, successions
from gossip.sightings import Refusal
from witness.c2sp.keys import KeyType
from witness.config.peers import FeedSection
from witness.config.schema import Config
from witness.core.ed25519 import PublicKey
from witness.core.findings import NO_LOG, Kind
from witness.core.shapes import Count
from witness.core.wording import counted
from witness.store.store import Tx
from witness.system.clock import DAY, iso
from witness.system.urls import origin_of

DISCOVERED, FEED, KEYS = "discovered/", "feed/", "keys-of-peer/"  # prefixes of stored values
OWN_KEYS = "own-keys"  # for commands that read the store without opening the key

_NEWS = 30 * DAY  # for how long a notice is shown


@dataclass(frozen=True, slots=True)
class Peer:
    key: PublicKey
    url: str | None  # None: it only calls us
    name: str
    discovered: bool = False  # its URL came from DNS, so it must lead to a public address
    offered_key: str | None = None  # another key that DNS now names for it
    offered_url: str | None = None  # and the URL that goes with that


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

    def lineage(self, tx: Tx) -> Lineage | None:
        """Its witness's keys, if the configuration pins one that can be rotated."""
        key, vkey = self.section.key, self.section.vkey
        if vkey:
            key = PublicKey(vkey.key.raw) if vkey.key.type is KeyType.ED25519_COSIGNATURE else None
        return Lineage.of(key, successions(tx)) if key else None


class Discovery(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a domain published. Its first key is pinned, and rotations are followed from there."""

    url: str
    key: str
    offered_key: str | None = None
    ours: bool = False
    offered_url: str | None = None


class CatchingUp(msgspec.Struct, frozen=True):
    """How much of a feed has been read, while that is not all."""

    lines: Count
    percent: Count | None  # of its bytes, where it is one file

    def __str__(self) -> str:
        share = "" if self.percent is None else f" ({self.percent}%)"
        return f"we are catching up with it: {counted(self.lines, 'line')} read{share}"


class FeedRecord(msgspec.Struct, frozen=True, omit_defaults=True):
    """What we remember of one feed."""

    cursor: Cursor = msgspec.field(default_factory=Cursor)
    lines: int = 0
    unused: int = 0
    heard_at: int | None = None
    other_key: str | None = None  # of its last countersignature, if that is not the pinned one
    rewritten_at: int | None = None
    pins: str = ""  # the registries' keys under which it was read: with others, other lines count
    refusals: dict[str, Refusal] = {}  # by log, until its witness countersigns that log again
    trouble: str | None = None  # why its last reading is no agreement
    catching_up: CatchingUp | None = None
    evidence_page: int = 0  # the last that was taken in, of a look beside the feed that has not ended


def discovery(tx: Tx, domain: str) -> Discovery | None:
    return msgspec.convert(stored, Discovery) if (stored := tx.values.get(DISCOVERED + domain)) else None


def feed_record(tx: Tx, feed: Feed) -> FeedRecord:
    return msgspec.convert(tx.values.get(FEED + feed.id, {}), FeedRecord)


def keep_feed_record(tx: Tx, feed: Feed, record: FeedRecord) -> None:
    """That of a monitoring route changes at every reading, and is not worth a publication."""
    tx.values.set(FEED + feed.id, msgspec.to_builtins(record), public=not feed.section.is_monitoring_route)


def configured(config: Config, own: Collection[PublicKey] = ()) -> list[Peer]:
    """Our `own` keys are left out, so that a network can share one list."""
    named = zip(config.peer, _names(config), strict=False)
    return [Peer(entry.key, entry.url, name) for entry, name in named if entry.key not in own]


def peers(config: Config, tx: Tx, own: Collection[PublicKey] = ()) -> list[Peer]:
    """Each under the key that is now in force. Two entries that lead to one key are one peer."""
    known, by_key = successions(tx), dict[PublicKey, Peer]()
    for peer in configured(config, own):
        key = Lineage.of(peer.key, known).key
        if key not in by_key or (peer.url and (key == peer.key or not by_key[key].url)):
            by_key[key] = replace(peer, key=key)
    for domain in config.gossip.discover:
        if (found := discovery(tx, domain)) and not found.ours:
            key, found = _caught_up(found, known)
            peer = by_key.get(key, Peer(key, None, str(domain)))
            peer = peer if peer.url else replace(peer, url=found.url, discovered=True)
            offer = found if found.offered_key else peer
            by_key[key] = replace(peer, offered_key=offer.offered_key, offered_url=offer.offered_url)
    return list(by_key.values())


def _caught_up(found: Discovery, known: Successions) -> tuple[PublicKey, Discovery]:
    """DNS may have named a key before we followed the rotation to it."""
    keys = Lineage.of(PublicKey.parse(found.key), known)
    if found.offered_key and PublicKey.parse(found.offered_key) in keys:
        return keys.key, Discovery(found.offered_url or found.url, found.key)
    return keys.key, found


def undiscovered(config: Config, tx: Tx) -> list[str]:
    return [str(domain) for domain in dict.fromkeys(config.gossip.discover) if not discovery(tx, domain)]


def feeds(config: Config) -> list[Feed]:
    return list(map(Feed, config.feed, _names(config)[len(config.peer) :]))


def names(config: Config, tx: Tx, own: Collection[PublicKey]) -> set[str]:
    """Of every peer and feed."""
    return {
        *(p.name for p in peers(config, tx, own)),
        *(f.name for f in feeds(config)),
        *undiscovered(config, tx),
    }


def keys_in_force(config: Config, tx: Tx) -> set[PublicKey]:
    of_feeds = (keys.key for feed in feeds(config) if (keys := feed.lineage(tx)))
    return {*(peer.key for peer in peers(config, tx)), *of_feeds}


def troubles(config: Config, tx: Tx) -> dict[str, str]:
    """By name: why what a peer or a feed last said is no agreement now."""
    found = {
        incident.subject: incident.detail
        for incident in tx.incidents.open_of(NO_LOG)
        if incident.topic in (Kind.PEER_SILENT, Kind.PEER_KEY_CHANGED)
    }
    return found | {feed.name: text for feed in feeds(config) if (text := feed_record(tx, feed).trouble)}


def notices(config: Config, tx: Tx) -> dict[str, str]:
    """By name: recent news of a peer or a feed, which opened no incident."""
    known, found = successions(tx), {}
    pinned = {peer.name: peer.key for peer in configured(config)}
    pinned |= {str(d): PublicKey.parse(got.key) for d in config.gossip.discover if (got := discovery(tx, d))}
    lineages = {name: Lineage.of(key, known) for name, key in pinned.items()}
    lineages |= {feed.name: keys for feed in feeds(config) if (keys := feed.lineage(tx))}
    for name, keys in lineages.items():
        if keys.last and tx.now - keys.last.followed_at < _NEWS:
            found[name] = [f"followed its rotation of {iso(keys.last.starts_at)} to the key {keys.key}"]
    for feed in feeds(config):
        record = feed_record(tx, feed)
        if feed.section.optional and (at := record.rewritten_at) and tx.now - at < _NEWS:
            found.setdefault(feed.name, []).append(f"it was found rewritten at {iso(at)}")
        if since := max((file.older_since for file in record.cursor.files.values()), default=0):
            text = f"since {iso(since)} it has served an older copy than we have read, as a cache may"
            found.setdefault(feed.name, []).append(text)
    return {name: "; ".join(texts) for name, texts in found.items()}


def shown_url(url: str) -> str:
    """Without a query or a password, since names and URLs are published."""
    return origin_of(url) + urlsplit(url).path


def _names(config: Config) -> list[str]:
    """Of the peers and then the feeds. Incidents are kept by name, so no two are alike."""
    wanted = [entry.name or entry.url or str(entry.key) for entry in config.peer]
    wanted += [entry.name or shown_url(entry.url) for entry in config.feed]
    given: dict[str, None] = {}
    for number, name in enumerate(map(str, wanted), 1):
        given[f"{name} #{number}" if name in given else name] = None
    return list(given)
