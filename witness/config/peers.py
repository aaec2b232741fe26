"""Whom we compare with: `[gossip]`, `[[peer]]` and `[[feed]]`."""

from witness.config.values import BaseUrl, Duration, Section, Url
from witness.core.ed25519 import PublicKey


class GossipSection(Section, frozen=True, kw_only=True):
    interval: Duration = Duration(30)
    discover: tuple[str, ...] = ()


class PeerSection(Section, frozen=True, kw_only=True):
    key: PublicKey
    url: BaseUrl | None = None  # without one, the peer only calls us
    name: str | None = None


class FeedSection(Section, frozen=True, kw_only=True):
    url: Url
    key: PublicKey | None = None
