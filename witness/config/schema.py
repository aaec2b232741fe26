"""The whole configuration, with `[node]` and `[[registry]]`."""

from collections import Counter
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from witness.config.key import KeySection
from witness.config.logs import LogListSection, LogSection, TrailOwnerSection
from witness.config.network import AboutSection, BastionSection
from witness.config.outputs import AlertSection, PublishSection, SubscriberSection, names_of
from witness.config.peers import FeedSection, GossipSection, PeerSection
from witness.config.values import BaseUrl, Contact, Duration, Listen, Network, Origin, Section
from witness.config.watches import Target, WatchSection, targets_of
from witness.core.ed25519 import PublicKey
from witness.core.errors import Invalid
from witness.f916.client import RegistryClient
from witness.f916.heads import RegistryPin
from witness.system.clock import Clock
from witness.system.http import DEADLINE, Http
from witness.system.pace import Pace, Rate
from witness.system.urls import folder_of


class NodeSection(Section, frozen=True, kw_only=True):
    name: str = "witness"
    state_dir: Path
    public_dir: Path
    listen: Listen = Listen("127.0.0.1:7916")
    patience: Duration = Duration(3600)
    alert_after: Duration | None = None
    timeout: Duration = Duration(DEADLINE)
    budget: Duration | None = None
    public_url: BaseUrl | None = None
    contact: Contact | None = None
    trusted_proxies: tuple[Network, ...] = ()
    store: str | None = None
    cosign: tuple[Literal["ed25519", "ml-dsa-44"], ...] = ("ed25519", "ml-dsa-44")
    watch_only: bool = False
    publish_first: bool = False

    def __post_init__(self) -> None:
        if not self.name.isprintable() or not 0 < len(self.name.encode()) <= 255:
            raise ValueError("name must be 1 to 255 bytes of printable text")
        if not self.cosign:
            raise ValueError("cosign must name a signature; to sign nothing, set watch_only = true")
        if self.budget and self.budget < 2 * self.timeout:
            raise ValueError("budget must be at least twice timeout, or a host that hangs is never reported")
        if self.state_dir.resolve().is_relative_to(self.public_dir.resolve()):
            raise ValueError(
                "state_dir is inside public_dir, which would publish the private key; keep them apart"
            )

    @property
    def side_budget(self) -> float:
        """For one run of side work, such as reading a feed."""
        return self.budget or max(60.0, 2 * self.timeout)

    @property
    def outage_grace(self) -> float:
        """How long an outage lasts before anybody is alerted."""
        return self.alert_after or min(self.patience, 600.0)


class RegistrySection(Section, frozen=True, kw_only=True):
    origin: Origin
    key: PublicKey
    poll: Duration = Duration(30)
    url: BaseUrl | None = None
    rate: Rate | None = None
    mirror: bool = True
    witness_id: Annotated[int, msgspec.Meta(ge=1)] | None = None
    note_name: str | None = None
    append_to: tuple[Path, ...] = ()  # single-file feeds, as `witness.mjs` keeps, that get every line too

    @property
    def pin(self) -> RegistryPin:
        return RegistryPin(str(self.origin), self.key, self.note_name)

    @property
    def address(self) -> str:
        """Where to fetch."""
        return str(self.url or self.origin)

    def client(self, http: Http, clock: Clock) -> RegistryClient:
        return RegistryClient(http, self.address, Pace(clock, self.rate))


class Config(Section, frozen=True, kw_only=True, dict=True):
    node: NodeSection
    key: KeySection = KeySection()
    registry: tuple[RegistrySection, ...] = ()
    log: tuple[LogSection, ...] = ()
    log_list: tuple[LogListSection, ...] = ()
    trail_owner: tuple[TrailOwnerSection, ...] = ()
    watch: tuple[WatchSection, ...] = ()
    bastion: tuple[BastionSection, ...] = ()
    about: AboutSection | None = None
    gossip: GossipSection = GossipSection()
    peer: tuple[PeerSection, ...] = ()
    feed: tuple[FeedSection, ...] = ()
    alert: tuple[AlertSection, ...] = ()
    publish: tuple[PublishSection, ...] = ()
    subscriber: tuple[SubscriberSection, ...] = ()

    def __post_init__(self) -> None:
        for what, names in (
            ("[[registry]] entries have the host", [folder_of(entry.origin) for entry in self.registry]),
            ("[[bastion]] entries have the address", [str(entry.address) for entry in self.bastion]),
            ("[[peer]] entries have the key", [str(entry.key) for entry in self.peer]),
        ):
            for name, count in Counter(names).items():
                if count > 1:
                    raise ValueError(f"{count} {what} {name}; keep one")
        for entries in (self.alert, self.publish, self.subscriber):
            names_of(entries)
        try:
            _ = self.targets
        except Invalid as error:
            raise ValueError(str(error)) from None

    @cached_property
    def targets(self) -> list[Target]:
        """The logs that are watched."""
        return targets_of(self, self.watch)

    @property
    def takes_notes(self) -> bool:
        return bool(
            self.log or self.log_list or self.trail_owner or any(entry.note_name for entry in self.registry)
        )
