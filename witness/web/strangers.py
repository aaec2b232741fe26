"""How much work a stranger may ask for: token buckets for each address, and for all of them together."""

import ipaddress
from collections import OrderedDict
from collections.abc import Sequence

RATE, BURST = 20, 200  # of one address, for one purpose: each second, and at once
CROWD = 5  # all addresses together get this many times that

_REMEMBERED = 10_000


class Strangers:
    """Each purpose has its own buckets, so that a flood of heads cannot keep evidence out."""

    def __init__(self) -> None:
        self._buckets: OrderedDict[tuple[str, str], tuple[float, float]] = OrderedDict()

    def admit(self, address: str, purpose: str, cost: int, now: float) -> bool:
        keys = {(address, purpose): 1, ("everybody", purpose): CROWD}
        left = {key: self._tokens(key, scale, now) - cost for key, scale in keys.items()}
        if min(left.values()) < 0:
            return False
        for key, tokens in left.items():
            self._buckets[key] = tokens, now
            self._buckets.move_to_end(key)
        while len(self._buckets) > _REMEMBERED:
            self._buckets.popitem(last=False)
        return True

    def _tokens(self, key: tuple[str, str], scale: int, now: float) -> float:
        tokens, then = self._buckets.get(key, (BURST * scale, now))
        return min(BURST * scale, tokens + (now - then) * RATE * scale)

    @staticmethod
    def address(remote: str, forwarded: str, proxies: Sequence[str]) -> str:
        """Who is calling: the nearest hop that is not a trusted proxy. An IPv6 /64 is one caller."""
        caller = remote
        for hop in (remote, *reversed(forwarded.split(",")[-16:])):
            try:
                address = ipaddress.ip_address(hop.strip())
            except ValueError:
                break
            address = getattr(address, "ipv4_mapped", None) or address
            caller = str(address) if address.version == 4 else f"{int(address) >> 64:x}/64"
            if not any(address in ipaddress.ip_network(proxy) for proxy in proxies):
                break
        return caller
