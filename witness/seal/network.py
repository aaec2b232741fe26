"""The clock and the connections of one command. A simulation passes its own."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from witness.core.head import LogId
from witness.system.clock import Clock
from witness.system.dns import Dns
from witness.system.http import Http
from witness.verify.remote import Remote

Show = Callable[[LogId, int, int], None]  # how many of a log's rows are read, and of how many


@dataclass(frozen=True, slots=True)
class Network:
    clock: Clock
    http: Http  # for the URLs that the caller gave
    dns: Dns
    public_http: Http  # for a domain's well-known file: a dossier may name the domain
    show: Show | None = None

    def remote(self, url: str) -> Remote:
        return Remote(self.http, url, self.clock)


@asynccontextmanager
async def real_network(
    name_server: tuple[str, int] | None = None, show: Show | None = None
) -> AsyncIterator[Network]:
    from witness.system.client import Client
    from witness.system.guard import guarded

    dns = Dns(name_server)
    async with Client() as http, Client(connector=guarded(dns=dns)) as public_http:
        yield Network(Clock(), http, dns, public_http, show)
