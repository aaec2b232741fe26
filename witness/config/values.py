"""The kinds of value that a configuration holds. `load` turns text into each through its `read`."""

import ipaddress
import re
from typing import Self

import msgspec

from witness.core.encoding import quoted
from witness.core.errors import Invalid
from witness.system.clock import read_duration
from witness.system.urls import base_url, canonical_origin, origin_of, read_contact


class Section(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One table. A `ValueError` from `__post_init__` becomes an error that names the table.

    A field of type `Path` is resolved against the configuration's folder. The string under each field is
    its description in docs/reference/configuration.md, which `make docs` writes.
    """


def text_of(value: object) -> str:
    if not isinstance(value, str):
        raise Invalid("this must be text in quotes")
    return value


class Duration(float):
    """Seconds, above zero."""

    @classmethod
    def read(cls, value: object) -> Self:
        if not (seconds := read_duration(value)):
            raise Invalid("a duration must be longer than zero")
        return cls(seconds)


class Origin(str):
    @classmethod
    def read(cls, value: object) -> Self:
        return cls(canonical_origin(text_of(value)))


class BaseUrl(str):
    """A prefix, without its trailing slash."""

    @classmethod
    def read(cls, value: object) -> Self:
        return cls(base_url(text_of(value)))


class Url(str):
    """A whole URL, as typed."""

    @classmethod
    def read(cls, value: object) -> Self:
        origin_of(text_of(value))
        return cls(text_of(value).strip())


class Contact(str):
    @classmethod
    def read(cls, value: object) -> Self:
        return cls(read_contact(text_of(value)))


class Network(str):
    """An address, or a range of them."""

    @classmethod
    def read(cls, value: object) -> Self:
        try:
            return cls(ipaddress.ip_network(text_of(value).strip(), strict=False))
        except ValueError:
            raise Invalid(
                f'this must be an address like "127.0.0.1" or "10.0.0.0/8", not {quoted(value)}'
            ) from None


class Listen(str):
    """`host:port`. Port 0 takes any free port."""

    @classmethod
    def read(cls, value: object) -> Self:
        match = re.fullmatch(r"(\[[0-9a-fA-F:.]+\]|[\w.-]+):([0-9]{1,5})", text_of(value).strip(), re.ASCII)
        if not match or int(match[2]) > 65535:
            raise Invalid(f'this must be a host and a port like "127.0.0.1:7916", not {quoted(value)}')
        return cls(match[0])

    @property
    def address(self) -> tuple[str, int]:
        host, _, port = self.rpartition(":")
        return host.strip("[]"), int(port)
