"""URLs that an operator typed, checked once and given one spelling."""

import re
import socket
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import SplitResult, urlsplit, urlunsplit

from witness.core.errors import Invalid

_DEFAULT_PORTS = {"http": 80, "https": 443}
MAX_HOST = 253  # checked before IDNA too, whose time grows with the square of the length

_HOST = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*|\[[0-9a-f:.]+\]")


def _split(text: str) -> tuple[str, SplitResult]:
    """The canonical origin and the parts. Errors never quote the URL, which may hold a secret."""
    try:
        parts = urlsplit(text.strip())
        host, port = (parts.hostname or "").rstrip("."), parts.port
        if len(host) <= MAX_HOST:
            host = f"[{host}]" if ":" in host else host.encode("idna").decode()
    except ValueError:
        raise Invalid("the URL's host or port is malformed") from None
    if len(host) > MAX_HOST:
        raise Invalid(f"the URL's host is longer than the limit of {MAX_HOST} characters")
    if parts.scheme not in _DEFAULT_PORTS or not host:
        raise Invalid("a URL must begin with https:// or http:// and name a host")
    if not _HOST.fullmatch(host) or not text.strip().isprintable() or " " in text.strip():
        raise Invalid("the URL holds a space or another character that does not belong there")
    suffix = "" if port in (None, _DEFAULT_PORTS[parts.scheme]) else f":{port}"
    return f"{parts.scheme}://{host}{suffix}", parts


def origin_of(url: str) -> str:
    """The scheme, host and port of any URL. Unlike the rest, they are safe to show."""
    return _split(url)[0]


def canonical_origin(text: str) -> str:
    """The one spelling that is signed: lower case, no default port, no trailing slash."""
    origin, parts = _split(text)
    if parts.path.strip("/") or parts.query or parts.fragment or "@" in parts.netloc:
        raise Invalid(f"an origin is only a scheme, a host and a port, like {origin}")
    return origin


def base_url(text: str) -> str:
    """A prefix to which routes are added."""
    origin, parts = _split(text)
    if parts.query or parts.fragment or "@" in parts.netloc:
        raise Invalid("this URL is a prefix, so it takes no query, fragment or password")
    return origin + parts.path.rstrip("/")


def is_private(url: str) -> bool:
    """Whether nobody on the way can read a request to it: it is https, or stays on this machine."""
    parts = urlsplit(url)
    with suppress(ValueError):
        if ip_address(parts.hostname or "").is_loopback:
            return True
    return parts.scheme == "https" or parts.hostname == "localhost"


def is_loopback(url: str) -> bool:
    """Whether its host is this machine, in any of the spellings that a resolver takes."""
    host = (urlsplit(url).hostname or "").rstrip(".")
    with suppress(OSError, ValueError):
        host = socket.inet_ntoa(socket.inet_aton(host))
    with suppress(ValueError):
        address = ip_address(host)
        address = getattr(address, "ipv4_mapped", None) or address
        return address.is_loopback or address.is_unspecified
    return host.rpartition(".")[2] == "localhost"


def beside(url: str, name: str, up: int = 0) -> str:
    """The file `name` in a feed's folder, or `up` folders above. Whatever depends on `{date}` is left out."""
    parts = urlsplit(url)
    folders = parts.path.partition("{date}")[0].split("/")[1:-1]
    path = "/".join(["", *folders[: max(0, len(folders) - up)], name])
    return urlunsplit((parts.scheme, parts.netloc, path, "" if "{date}" in parts.query else parts.query, ""))


def folder_of(origin: str) -> str:
    """`host[_port]`, the name of a registry's published folder."""
    return origin.partition("://")[2].replace(":", "_").replace("[", "").replace("]", "")


def read_contact(text: str) -> str:
    """An email address or a URL, as it can stand in a User-Agent."""
    contact = text.strip().removeprefix("mailto:")
    if not re.fullmatch(r"(?=[!-'*-\[\]-~]{1,200}$)(https?://[^/@]+(/.*)?|[^@:/]+@[^@:/]+)", contact):
        raise Invalid(
            "contact must be an email address or an https:// URL, in ASCII with no spaces or parentheses"
        )
    return contact
