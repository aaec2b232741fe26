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
    address: BastionAddress
    """Where the node connects to the bastion."""
    url: BaseUrl | None = None
    """Where the bastion's clients connect, without the key hash. Default: `https://` and `address`."""
    ca_file: Path | None = None
    """The certificates to trust for the bastion. Default: the system's authorities."""
    key_file: Path | None = None
    """The Ed25519 key by which the bastion knows the node, in PKCS#8 PEM or OpenSSH form, not encrypted.
    It signs no checkpoint. Its hash is part of the node's URL, so keep it. Default: `bastion-key.pem` in
    `state_dir`, made if it is missing.
    """


class AboutSection(Section, frozen=True, kw_only=True):
    operator: Annotated[str, msgspec.Meta(min_length=1, max_length=255)]
    """The person or the organisation that runs the witness."""
    text: Annotated[str, msgspec.Meta(max_length=2500)] = ""
    """How the witness is run, in plain text. An empty line begins a paragraph."""
    public_lists: tuple[Url, ...] = ()
    """The URLs of `[[log_list]]` to show whole. A URL may hold a secret, so the page otherwise gives only
    the host, except for the witness network's own lists.
    """
