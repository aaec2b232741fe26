"""Which proxy the environment names for a URL."""

from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib import request

from yarl import URL

from witness.core.errors import Outage
from witness.system.urls import is_loopback


class Proxies:
    """aiohttp's `trust_env` would also send the passwords in ~/.netrc, to any host that a stranger names."""

    def __init__(self) -> None:
        self._named = request.getproxies_environment()

    def for_url(self, url: URL) -> URL | None:
        """Never for this machine, to which a bearer secret may go unencrypted."""
        named = self._named.get(url.scheme, "").strip()
        if not named or is_loopback(str(url)) or self._is_exempt(url):
            return None
        with suppress(ValueError):
            proxy = URL(named if "://" in named else f"http://{named}")
            if proxy.scheme in ("http", "https") and proxy.host and proxy.port:
                return proxy
        raise Outage(f"{url.scheme.upper()}_PROXY must be an http:// or https:// URL")

    def _is_exempt(self, url: URL) -> bool:
        entries = self._named.get("no", "").replace(",", " ").split()
        for entry in entries:
            with suppress(ValueError):
                if ip_address(url.raw_host or "") in ip_network(entry.strip("[]"), strict=False):
                    return True
        names = {"no": ",".join(entry.removeprefix("*.") for entry in entries)}
        host = f"{url.raw_host}:{url.port}"
        return "*" in entries or bool(request.proxy_bypass_environment(host, names))  # type: ignore[attr-defined]
