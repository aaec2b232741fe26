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
    """A log with several keys has one entry for each, all with the same origin."""

    vkey: Vkey
    origin: str | None = None  # the default is the key's name
    url: BaseUrl | None = None  # the prefix of its paths; without one, the log only pushes
    api: Api = "tiles"  # which paths those are
    poll: Duration = Duration(60)
    max_silence: Duration | None = None
    qpd: Annotated[int, msgspec.Meta(ge=1, le=2**31 - 1)] | None = None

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
    refresh: Duration = Duration(3600)


class TrailOwnerSection(Section, frozen=True, kw_only=True):
    """The key of every trail whose origin begins with the key's name and a slash."""

    vkey: Vkey
    max_silence: Duration | None = None
    max_trails: Annotated[int, msgspec.Meta(ge=1, le=100_000)] = 10_000
    qpd: Annotated[int, msgspec.Meta(ge=1, le=2**31 - 1)] = 86_400  # of all its trails together

    def __post_init__(self) -> None:
        if self.vkey.key.type is not KeyType.ED25519:
            raise ValueError("vkey must be an owner's, as `witness trail init --owner NAME` prints it")

    @property
    def name(self) -> str:
        return self.vkey.key.name
