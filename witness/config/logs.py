"""C2SP logs: `[[log]]` and `[[log_list]]`."""

from typing import Annotated, Literal, Self

import msgspec

from witness.c2sp.heads import LogPin
from witness.c2sp.keys import VerifierKey
from witness.config.values import BaseUrl, Duration, Section, Url, text_of
from witness.core.errors import Invalid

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
            _ = self.pin
        except Invalid as error:
            raise ValueError(str(error)) from None

    @property
    def pin(self) -> LogPin:
        return LogPin(self.vkey.key.name if self.origin is None else self.origin, self.vkey.key)


class LogListSection(Section, frozen=True, kw_only=True):
    url: Url
    refresh: Duration = Duration(3600)
