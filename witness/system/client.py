"""Outgoing HTTP on aiohttp: named, polite, bounded in time, and never led to another origin."""

import asyncio
import os
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import cache, cached_property
from typing import Self

import aiohttp
from yarl import URL

from witness import __version__
from witness.core.encoding import printable
from witness.core.errors import Outage
from witness.system.clock import Clock, span
from witness.system.guard import Guarded
from witness.system.home import state_home
from witness.system.hosts import Hosts
from witness.system.http import DEADLINE, Http, Request, Stream
from witness.system.polite import Polite
from witness.system.proxy import Proxies

USER_AGENT = f"witness-node/{__version__}"
_MAX_REDIRECTS = 3


class Client(Http):
    """The product's one client. `contact` is an email address or a URL."""

    def __init__(
        self,
        deadline: float = DEADLINE,
        connector: aiohttp.BaseConnector | None = None,
        *,
        contact: str | None = None,
    ) -> None:
        clock = Clock()
        self._transport = Transport(deadline, connector, contact=contact)
        hosts = Hosts(state_home() / "hosts", clock)
        self._polite = Polite(self._transport, hosts, clock, strangers=isinstance(connector, Guarded))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._transport.__aexit__()

    def stream(self, request: Request) -> AbstractAsyncContextManager[Stream]:
        return self._polite.stream(request)


class Transport(Http):
    """Sends every request at once, whatever its host has said."""

    def __init__(
        self,
        deadline: float = DEADLINE,
        connector: aiohttp.BaseConnector | None = None,
        *,
        contact: str | None = None,
    ) -> None:
        self._deadline = deadline
        self._agent = f"{USER_AGENT} ({'+' * ('://' in contact)}{contact})" if contact else USER_AGENT
        self._proxies = Proxies()
        self._guard = connector if isinstance(connector, Guarded) else None
        self._sessions: list[aiohttp.ClientSession] = []
        # No shared pool limit, so hung requests to one host cannot hold up another.
        self._session = self._open(connector or aiohttp.TCPConnector(limit=0))

    def _open(self, connector: aiohttp.BaseConnector) -> aiohttp.ClientSession:
        session = aiohttp.ClientSession(
            connector=connector,
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": self._agent},
            timeout=aiohttp.ClientTimeout(total=None),
        )
        self._sessions.append(session)
        return session

    @cached_property
    def _unguarded(self) -> aiohttp.ClientSession:
        """For the proxy, whose own address is seldom public. Two names at one address share no connection."""
        return self._open(aiohttp.TCPConnector(limit=0, force_close=True))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for session in self._sessions:
            await session.close()

    @asynccontextmanager
    async def stream(self, request: Request) -> AsyncIterator[Stream]:
        deadline = request.deadline or self._deadline
        try:
            async with asyncio.timeout(deadline), await self._send(request) as answer:
                headers = {name.lower(): value for name, value in answer.headers.items()}
                yield Stream(answer.status, headers, answer.content.iter_chunked(64 << 10))
        except TimeoutError:
            raise Outage(f"no whole answer within {span(deadline)}") from None
        except aiohttp.ClientError as error:
            raise Outage(_explain(error)) from None

    async def _send(self, request: Request) -> aiohttp.ClientResponse:
        try:
            url = URL(request.url)
            for _ in range(_MAX_REDIRECTS + 1):
                answer = await self._ask(request, url)
                location = answer.headers.get("Location")
                follows = request.redirects and request.method == "GET"
                if not follows or answer.status not in (301, 302, 303, 307, 308) or not location:
                    return answer
                answer.close()
                target = url.join(URL(location))
                if (target.scheme, target.host, target.port) != (url.scheme, url.host, url.port):
                    raise Outage(
                        f"it redirects to another origin ({printable(target.host)}), which is refused"
                    )
                url = target
        except aiohttp.ClientError:
            raise
        except ValueError:
            raise Outage("the URL, a header or a redirect is malformed") from None
        raise Outage(f"it redirects more than {_MAX_REDIRECTS} times")

    async def _ask(self, request: Request, url: URL) -> aiohttp.ClientResponse:
        session, headers, name = self._session, dict(request.headers), None
        if (proxy := self._proxies.for_url(url)) and self._guard:
            try:
                address = await self._guard.address_of(url.raw_host or "")
            except OSError as error:
                raise Outage(f"cannot connect: {_cause(error)}") from None
            headers["Host"] = url.host_port_subcomponent or ""
            name = url.raw_host if url.scheme == "https" else None
            session, url = self._unguarded, url.with_host(address)
        encrypted = any(hop and hop.scheme == "https" for hop in (url, proxy))
        answer = await session.request(
            request.method,
            url,
            data=request.body,
            headers=headers,
            allow_redirects=False,
            proxy=proxy,
            server_hostname=name,
            ssl=_tls() if encrypted else True,
        )
        if proxy and answer.status == 407:
            answer.close()
            raise Outage("the proxy answered HTTP 407")
        return answer


@cache
def _tls() -> ssl.SSLContext:
    """Made at the first need, since reading the CA certificates takes as long as a round's own work."""
    context = ssl.create_default_context()
    context.set_alpn_protocols(["http/1.1"])
    return context


def _explain(error: aiohttp.ClientError) -> str:
    """The cause alone: aiohttp's own texts quote the URL."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return f"its TLS certificate is refused: {printable(error.certificate_error)}"
    if isinstance(error, aiohttp.ClientSSLError):
        return "the TLS handshake failed"
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy answered HTTP {error.status}"
    if isinstance(error, aiohttp.ClientProxyConnectionError):
        return f"cannot connect to the proxy: {_cause(error.os_error)}"
    if isinstance(error, aiohttp.ClientConnectorError):
        return f"cannot connect: {_cause(error.os_error)}"
    if isinstance(error, aiohttp.ClientConnectionError):
        return "the connection closed before the answer was whole"
    return "the answer is cut off or is not valid HTTP"


def _cause(fault: OSError) -> str:
    if isinstance(fault, socket.gaierror) or not fault.errno:
        return printable(fault.strerror or fault)
    return os.strerror(fault.errno)
