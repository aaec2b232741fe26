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
    discover: tuple[Domain, ...] = ()
    resolver: Listen | None = None  # the name server for discovery; the default is the system's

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
    url: BaseUrl | None = None  # without one, the peer only calls us
    name: str | None = None


class FeedSection(Section, frozen=True, kw_only=True):
    url: Url
    key: PublicKey | None = None
    name: str | None = None
    poll: Duration | None = None  # the default is the gossip interval
    max_silence: Duration = Duration(86400)  # cron jobs on shared runners skip many hours
    optional: bool = False  # its faults are shown, and open no incident
    vkey: Vkey | None = None  # of a C2SP witness: its cosignature must be on what it serves

    @property
    def is_monitoring_route(self) -> bool:
        """One log's checkpoint at a C2SP witness, or with `{origin_hash}` that of every log."""
        return self.url.endswith("/checkpoint")
