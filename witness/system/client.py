"""Outgoing HTTP on aiohttp: named, bounded in time, and never led to another origin."""

import asyncio
import os
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Self

import aiohttp
from yarl import URL

from witness import __version__
from witness.core.encoding import printable
from witness.core.errors import Outage
from witness.system.clock import span
from witness.system.http import DEADLINE, Http, Request, Stream

USER_AGENT = f"witness-node/{__version__}"
_MAX_REDIRECTS = 3


class Client(Http):
    def __init__(self, deadline: float = DEADLINE, connector: aiohttp.BaseConnector | None = None) -> None:
        self._deadline = deadline
        self._session = aiohttp.ClientSession(
            # No shared pool limit, so hung requests to one host cannot hold up another.
            connector=connector or aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": USER_AGENT},
            timeout=aiohttp.ClientTimeout(total=None),
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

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
                answer = await self._session.request(
                    request.method, url, data=request.body, headers=request.headers, allow_redirects=False
                )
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


def _explain(error: aiohttp.ClientError) -> str:
    """The cause alone: aiohttp's own texts quote the URL."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return f"its TLS certificate is refused: {printable(error.certificate_error)}"
    if isinstance(error, aiohttp.ClientSSLError):
        return "the TLS handshake failed"
    if isinstance(error, aiohttp.ClientConnectorError):
        fault = error.os_error
        if isinstance(fault, socket.gaierror) or not fault.errno:
            return f"cannot connect: {printable(fault.strerror or fault)}"
        return f"cannot connect: {os.strerror(fault.errno)}"
    if isinstance(error, aiohttp.ClientConnectionError):
        return "the connection closed before the answer was whole"
    return "the answer is cut off or is not valid HTTP"
