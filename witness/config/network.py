"""Taking part in the public witness network: `[[bastion]]` and `[about]`."""

from pathlib import Path
from typing import Annotated, Self

import msgspec

from witness.config.values import BaseUrl, Listen, Section, Url, text_of
from witness.core.encoding import quoted
from witness.core.errors import Invalid


class BastionAddress(Listen):
    """`host:port`. The port may be left out, and is then 443."""

    @classmethod
    def read(cls, value: object) -> Self:
        text = text_of(value).strip().lower()
        try:
            found = super().read(text if ":" in text.rpartition("]")[2] else f"{text}:443")
            found.address[0].encode("idna")
        except (Invalid, UnicodeError):
            found = None
        if not found or not found.address[1]:
            raise Invalid(
                f'this must be a host and a port like "bastion.example.org:443", not {quoted(value)}'
            )
        return found


class BastionSection(Section, frozen=True, kw_only=True):
    address: BastionAddress  # where back ends connect
    url: BaseUrl | None = None  # where its clients do, if that is elsewhere
    ca_file: Path | None = None  # in the place of the system's authorities
    key_file: Path | None = None  # the default is in state_dir


class AboutSection(Section, frozen=True, kw_only=True):
    operator: Annotated[str, msgspec.Meta(min_length=1, max_length=255)]
    text: Annotated[str, msgspec.Meta(max_length=2500)] = ""
    public_lists: tuple[Url, ...] = ()  # of [[log_list]], those whose URL is no secret
