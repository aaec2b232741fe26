"""C2SP logs: `[[log]]`, `[[log_list]]` and `[[trail_owner]]`."""

from typing import Annotated, Literal, Self

import msgspec

from witness.c2sp.client import LogClient
from witness.c2sp.heads import LogPin
from witness.c2sp.keys import KeyType, VerifierKey
from witness.c2sp.tiles import SumdbClient, TilesClient
from witness.c2sp.untiled import RekorClient, SigsumClient, rekor_tree
from witness.config.values import BaseUrl, Duration, Section, Url, text_of
from witness.core.errors import Invalid
from witness.system.clock import Clock
from witness.system.http import Http
from witness.system.pace import Pace

Api = Literal["tiles", "sumdb", "static-ct", "sigsum", "rekor-v1"]


class Vkey:
    __slots__ = ("key",)

    def __init__(self, key: VerifierKey) -> None:
        self.key = key

    @classmethod
    def read(cls, value: object) -> Self:
        return cls(VerifierKey.pasted(text_of(value)))


class LogSection(Section, frozen=True, kw_only=True):
    vkey: Vkey
    """The log's key, of type 0x01 (Ed25519), 0x02 (ECDSA), 0x04 (timestamped Ed25519), 0x05 (CT tree
    heads) or 0x06 (ML-DSA-44).
    """
    origin: str | None = None
    """The first line of its checkpoints, at most 255 bytes. Default: the key's name."""
    url: BaseUrl | None = None
    """The prefix of its paths. With it the node polls the log; without it the log must push."""
    api: Api = "tiles"
    """Which paths the log serves.

    - `tiles`, `static-ct`: `/checkpoint`, with proofs built from its tiles.
    - `sumdb`: `/latest`, with proofs built from `/tile/8/`.
    - `sigsum`: `/get-tree-head` and `/get-consistency-proof`. The vkey is of type 0x01, and its name is
      `sigsum.org/v1/tree/` and the key's SHA-256 in hex.
    - `rekor-v1`: `/api/v1/log` and `/api/v1/log/proof`. Each shard is a log, with an `origin` like
      `"rekor.example.org - 1234"` that ends in its `treeID`.
    """
    poll: Duration = Duration(60)
    """How often to poll a log that has a `url`."""
    max_silence: Duration | None = None
    """A log that has not grown for this long is `log-silent`, unless it was closed. Default: no limit."""
    qpd: Annotated[int, msgspec.Meta(ge=1, le=2**31 - 1)] | None = None
    """How many pushes a day may grow the log. The whole allowance can be used at once, and refills evenly.
    Default: no limit.
    """

    def __post_init__(self) -> None:
        try:
            pin = self.pin
            if self.api == "rekor-v1":
                rekor_tree(pin.origin)
            if self.api == "sigsum" and pin.key.type is not KeyType.ED25519:
                raise Invalid("a Sigsum log's key is of type 0x01")
        except Invalid as error:
            raise ValueError(str(error)) from None

    @property
    def pin(self) -> LogPin:
        return LogPin(self.vkey.key.name if self.origin is None else self.origin, self.vkey.key)

    def client(self, http: Http, clock: Clock) -> LogClient:
        """For a log that has a `url`."""
        url, pace = str(self.url), Pace(clock)
        match self.api:
            case "tiles" | "static-ct":
                return TilesClient(http, url, pace)
            case "sumdb":
                return SumdbClient(http, url, pace)
            case "sigsum":
                return SigsumClient(http, url, pace, self.pin)
            case "rekor-v1":
                return RekorClient(http, url, pace, self.pin)


class LogListSection(Section, frozen=True, kw_only=True):
    url: Url
    """Where the list is. It has the witness network's format, `logs/v0`, and at most 100 MiB and 500,000
    logs.
    """
    refresh: Duration = Duration(3600)
    """How often to read it."""


class TrailOwnerSection(Section, frozen=True, kw_only=True):
    vkey: Vkey
    """The owner's Ed25519 key, as `witness trail init --owner NAME` prints it."""
    max_silence: Duration | None = None
    """A trail that has not grown for this long is `log-silent`. It counts from the trail's first head
    until it is closed. Default: no limit.
    """
    max_trails: Annotated[int, msgspec.Meta(ge=1, le=100_000)] = 10_000
    """How many trails it may start, closed ones included. A further one gets 404."""
    qpd: Annotated[int, msgspec.Meta(ge=1, le=2**31 - 1)] = 86_400
    """How many pushes a day may grow its trails, all together."""

    def __post_init__(self) -> None:
        if self.vkey.key.type is not KeyType.ED25519:
            raise ValueError("vkey must be an owner's, as `witness trail init --owner NAME` prints it")

    @property
    def name(self) -> str:
        return self.vkey.key.name
