"""Keeping a URL that the operator did not write away from the operator's own network.

The policy is applied as each socket is made, to the very address that it will connect to. So it
covers IP literals and redirects, and a name that resolves differently the second time gains nothing.
A proxy is given the address that was allowed, and never the name.
"""

import socket
from collections.abc import Callable
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult

from witness.core.errors import Outage
from witness.system.dns import Dns

Address = IPv4Address | IPv6Address
Policy = Callable[[Address], bool]

_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
# Some supported Pythons call parts of these global.
_SPECIAL = [ip_network(text) for text in ("192.0.0.0/24", "192.88.99.0/24", "2002::/16", "3fff::/20")]


def is_public(address: Address) -> bool:
    if isinstance(address, IPv6Address):
        if address in _NAT64:  # how an IPv6-only host reaches the IPv4 address in the last four bytes
            return is_public(IPv4Address(address.packed[-4:]))
        if address not in _GLOBAL_UNICAST:
            return False
    return address.is_global and not address.is_multicast and not any(address in net for net in _SPECIAL)


def guarded(policy: Policy = is_public, dns: Dns | None = None) -> "Guarded":
    """A connector for `Client` that reaches only what `policy` allows. Without `dns`, the system resolves."""
    return Guarded(policy, _Through(dns) if dns else aiohttp.ThreadedResolver())


class Guarded(aiohttp.TCPConnector):
    def __init__(self, policy: Policy, names: AbstractResolver) -> None:
        super().__init__(limit=0, resolver=names, socket_factory=self._make_socket)
        self._policy = policy
        self._names = names

    async def address_of(self, host: str) -> str:
        """What to name to a proxy, which would otherwise resolve `host` again. Raises `OSError`."""
        try:
            addresses = [str(ip_address(host))]
        except ValueError:
            addresses = [each["host"] for each in await self._names.resolve(host, 0, socket.AF_UNSPEC)]
        for address in addresses:
            self._require_allowed(address)
        return min(addresses, key=lambda address: ":" in address)  # a proxy may lack IPv6

    def _make_socket(self, info: tuple[Any, ...]) -> socket.socket:
        family, kind, protocol, _, (host, *_) = info
        self._require_allowed(host)
        return socket.socket(family, kind, protocol)

    def _require_allowed(self, host: str) -> None:
        try:
            allowed = self._policy(ip_address(host))
        except ValueError:
            allowed = False
        if not allowed:
            raise OSError(f"{host} is not a public address, and this URL is not in the configuration")


class _Through(AbstractResolver):
    def __init__(self, dns: Dns) -> None:
        self._dns = dns

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_UNSPEC
    ) -> list[ResolveResult]:
        try:
            addresses = await self._dns.addresses(host)
        except Outage as error:
            raise OSError(str(error)) from None
        if not addresses:
            raise OSError("the name has no address")
        return [
            ResolveResult(
                hostname=host,
                host=address,
                port=port,
                family=socket.AF_INET6 if ":" in address else socket.AF_INET,
                proto=0,
                flags=socket.AI_NUMERICHOST,
            )
            for address in addresses
        ]

    async def close(self) -> None:
        """It holds nothing open."""
