"""Whom we compare with: `[gossip]`, `[[peer]]` and `[[feed]]`."""

from ipaddress import ip_address
from typing import Self

from witness.config.logs import Vkey
from witness.config.values import BaseUrl, Duration, Listen, Section, Url
from witness.core.ed25519 import PublicKey
from witness.system.dns import Dns, read_domain

_DNS_DEADLINE = 4.0  # discovery comes before the first poll, so a dead resolver must fail soon


class Domain(str):
    @classmethod
    def read(cls, value: object) -> Self:
        return cls(read_domain(value))


class GossipSection(Section, frozen=True, kw_only=True):
    interval: Duration = Duration(30)
    """How often to call each peer."""
    discover: tuple[Domain, ...] = ()
    """Domains whose `_witness` TXT record names a peer, as `witness dns` prints it. Each is looked up
    every 10 intervals, and its first key is pinned. DNSSEC is not checked.
    """
    resolver: Listen | None = None
    """The name server for discovery, as an IP address and a port. Default: the system's."""

    def __post_init__(self) -> None:
        try:
            if self.resolver:
                ip_address(self.resolver.address[0])
        except ValueError:
            raise ValueError('resolver must be an IP address and a port, like "127.0.0.1:53"') from None

    @property
    def dns(self) -> Dns:
        return Dns(self.resolver.address if self.resolver else None, _DNS_DEADLINE)


class PeerSection(Section, frozen=True, kw_only=True):
    key: PublicKey
    """The peer's key, as `witness key show` prints it there."""
    url: BaseUrl | None = None
    """Where to call it. Leave it out for a peer that only calls this node."""
    name: str | None = None
    """What it is called in incidents and on the status page. It is public. Default: `url`, or else `key`."""


class FeedSection(Section, frozen=True, kw_only=True):
    url: Url
    """What to read. How it is read depends on its form.

    - With `{date}`: the day files of today and yesterday (UTC), and of up to 7 missed days.
    - Ending in `/latest.jsonl`: a node's newest day file, and missed lines from the day files beside it.
    - Ending in `/checkpoint`: a C2SP witness's monitoring route. `{origin_hash}` stands for each log, 100
      at a reading.
    - Any other: one file that only grows, such as the `countersignatures.jsonl` of `witness.mjs`.
    """
    key: PublicKey | None = None
    """The other witness's key. With it, only the heads that this key countersigned count towards lag and
    agreement.
    """
    name: str | None = None
    """What it is called in incidents and on the status page. It is public. Default: from `url`."""
    poll: Duration | None = None
    """How often to read it. Default: `interval` in `[gossip]`."""
    max_silence: Duration = Duration(86400)
    """A feed with no line newer than this is `peer-silent`. Cron jobs on shared runners skip many hours."""
    optional: bool = False
    """Its faults are shown, but open no incident. Its heads and evidence count like any other's. If every
    peer and feed fails, that is still `no-live-source`.
    """
    vkey: Vkey | None = None
    """For a monitoring route: the C2SP witness whose cosignature must be on what it serves."""

    @property
    def is_monitoring_route(self) -> bool:
        """One log's checkpoint at a C2SP witness, or with `{origin_hash}` that of every log."""
        return self.url.endswith("/checkpoint")
