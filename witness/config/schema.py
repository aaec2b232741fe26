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
    """What the node is called in alerts, on the status page and in C2SP cosignatures: 1 to 255 bytes of
    printable text. A name that cosigns has no space or `+`, and is no log's name.
    """
    state_dir: Path
    """The private folder: the key, the store (`witness.db`) and the mirror. It may not be inside
    `public_dir`.
    """
    public_dir: Path
    """The folder of published files. The daemon serves it at `/public/`."""
    listen: Listen = Listen("127.0.0.1:7916")
    """Where `witness run` serves its routes, in plain HTTP."""
    patience: Duration = Duration(3600)
    """How long a stale head, a missing proof or a missing log stays an `outage` before it is `suspect`."""
    alert_after: Duration | None = None
    """How long an `outage` lasts before anybody is alerted. Default: 10 minutes, or `patience` if that is
    shorter.
    """
    timeout: Duration = Duration(DEADLINE)
    """The time allowed for a whole request, outgoing or incoming."""
    budget: Duration | None = None
    """The time that each piece of side work, such as reading a feed, the mirror or a watch, has in one
    round. At least twice `timeout`. Default: 1 minute, or twice `timeout` if that is longer.
    """
    public_url: BaseUrl | None = None
    """Where others reach this node. Alerts, the about page, `witness dns` and `witness register` use it."""
    contact: Contact | None = None
    """How a log's operator can reach you. It goes in the User-Agent and on the about page. Some logs
    throttle clients that give none.
    """
    trusted_proxies: tuple[Network, ...] = ()
    """The reverse proxies whose `X-Forwarded-For` is believed."""
    store: str | None = None
    """A libpq `postgresql://` URL, for one witness on several machines. It needs the `postgres` extra.
    Keep the password in `~/.pgpass`, or percent-encode it. Default: SQLite, in `state_dir`.
    """
    cosign: tuple[Literal["ed25519", "ml-dsa-44"], ...] = ("ed25519", "ml-dsa-44")
    """The cosignatures that C2SP logs get; at least one. A key in ssh-agent makes only Ed25519 ones."""
    watch_only: bool = False
    """Make the node a monitor: it checks, compares and alerts, and countersigns nothing."""
    publish_first: bool = False
    """For a machine that keeps only the key and the published files, such as a CI runner. No signature
    leaves before every publisher has it, and C2SP logs get none. A fresh start needs a git publisher. It
    cannot be combined with `store`.
    """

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
    """The registry's origin, which is part of every countersignature."""
    key: PublicKey
    """The registry's public key. Take it from a source other than its API. After `witness registry follow`,
    the node uses the new key even while this is still the old one.
    """
    poll: Duration = Duration(30)
    """How often to ask for its heads. A poll may come up to a tenth early. A route that keeps failing is
    asked less often, down to once in 8 polls or 5 minutes, until it answers or the node restarts.
    """
    url: BaseUrl | None = None
    """Where to fetch, such as a proxy or another name of the registry. Default: `origin`."""
    rate: Rate | None = None
    """The most requests to send it. The node keeps to the stricter of this and four fifths of the
    registry's `RateLimit-Policy`. The founding registry blocks an address above 10 in 10 seconds, so
    machines behind one address must share that. Default: from what it announces.
    """
    mirror: bool = True
    """Keep a copy of each log's tree, built from its rows. Without one, no row is checked, and a registry
    that withholds proofs can keep a fork from being proved.
    """
    witness_id: Annotated[int, msgspec.Meta(ge=1)] | None = None
    """The number that `witness register` prints. With it, the node pushes each new countersignature to the
    registry.
    """
    note_name: str | None = None
    """Also take this registry's heads as C2SP notes, whose origin is this name, a slash and the log's
    name.
    """
    append_to: tuple[Path, ...] = ()
    """Files to which every line is appended too, as `witness.mjs` does."""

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
    """The node itself: its name, folders, address and timing."""
    key: KeySection = KeySection()
    """Where the witness's private key is.

    Set at most one of `file`, `env`, `credential` and `ssh_agent`. With none, the node tries
    `$WITNESS_KEY`, then the systemd credential `witness-key`, then `witness-key.pem` in `state_dir`. The
    key's text is PKCS#8 PEM, an OpenSSH private key, or the `witness-key.json` of `witness.mjs`.
    """
    registry: tuple[RegistrySection, ...] = ()
    """A 1F916 registry to witness.

    Write one entry for each registry, and give an alias as `url`: two entries with one key are one registry,
    and a conflict between them is evidence. No two entries may have the same host and port.
    """
    log: tuple[LogSection, ...] = ()
    """A C2SP log to witness.

    For a log with several keys, write one entry for each, all with the same origin. `witness log add`
    writes the entries of well-known logs. A log's state is kept by origin, even if its entry is removed.
    """
    log_list: tuple[LogListSection, ...] = ()
    """A list of C2SP logs that may push to this node.

    A list only adds logs. The first key and `qpd` that any list gives for an origin stay in force for as
    long as any list is configured. A `[[log]]` or a `note_name` overrides them. A node that has stopped
    signing reads no list.
    """
    trail_owner: tuple[TrailOwnerSection, ...] = ()
    """A key that may start any number of trails under its name.

    It is the key of every trail whose origin begins with the key's name and a slash, unless a `[[log]]`
    has that origin. For an owner's second key, add an entry with the same name; the first entry's limits
    hold.
    """
    watch: tuple[WatchSection, ...] = ()
    """Something to look for in the logs' entries. Each match is an alert.

    Give exactly one of `citizen`, `domain`, `module`, `identity`, `key_hash` and `pattern`. Only `pattern`
    and `keys` tell capitals apart. A watch that could never match is an error: one with no suitable log,
    or on a log with no `url`, or on Rekor v1.
    """
    bastion: tuple[BastionSection, ...] = ()
    """A reverse proxy that the daemon dials, so that logs reach a node with no open port.

    Every route is public by way of a bastion. No two entries may have the same `address`.
    """
    about: AboutSection | None = None
    """The page for logs' operators.

    With this section, the node serves `/about` and writes `about.html` in `public_dir`.
    """
    gossip: GossipSection = GossipSection()
    """How often to compare with peers, and where to find more of them."""
    peer: tuple[PeerSection, ...] = ()
    """Another witness-node with which to exchange heads and evidence.

    `witness peers add` tries one and writes its entry. No two entries may have the same `key`.
    """
    feed: tuple[FeedSection, ...] = ()
    """Another witness's published file, or a C2SP witness's monitoring route, to compare with.

    `witness peers add` tries one and writes its entry. Its heads are checked under your own pins, so a
    feed adds no trust.
    """
    alert: tuple[AlertSection, ...] = ()
    """A channel for alerts.

    Give exactly one of `webhook`, `apprise`, `command` and `ping`. `witness alerts add` tries one and
    writes its entry.
    """
    publish: tuple[PublishSection, ...] = ()
    """A place to which `public_dir` is copied.

    Give exactly one of `git` and `command`. `witness publish add` tries one and writes its entry. The
    first git publisher comes before everything else: a polled head's line leaves by no other way until
    that push has succeeded.
    """
    subscriber: tuple[SubscriberSection, ...] = ()
    """A webhook that gets every line of the day files, in order."""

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
