"""The interface for outgoing HTTP. `system.client` is the real one; the simulator has another."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field

from witness.core.errors import Outage

MAX_BODY = 8 << 20  # after decompression
DEADLINE = 30.0  # for a whole request, body included


@dataclass(frozen=True, slots=True)
class Request:
    url: str
    method: str = "GET"
    body: bytes | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    deadline: float | None = None  # seconds; the default is the client's
    redirects: bool = True  # within the origin; without, a redirect is the answer
    urgent: bool = False  # a poll or an alert, which no other request's 429 holds back
    account: str = ""  # whose quota it spends, where several post to one URL with no Authorization
    paced: bool = False  # all processes together keep to `rate`, and to the host's RateLimit-Policy
    rate: tuple[int, float] | None = None  # requests, and in how many seconds


@dataclass(frozen=True, slots=True)
class Response:
    status: int
    body: bytes = b""
    headers: Mapping[str, str] = field(default_factory=dict)  # names in lower case


@dataclass(frozen=True, slots=True)
class Stream:
    status: int
    headers: Mapping[str, str]
    chunks: AsyncIterator[bytes]


class Http(ABC):
    """Any status is an answer. Getting none raises `Outage`, whose text never holds the URL's path."""

    @abstractmethod
    def stream(self, request: Request) -> AbstractAsyncContextManager[Stream]: ...

    async def fetch(self, request: Request, limit: int = MAX_BODY) -> Response:
        body = bytearray()
        async with self.stream(request) as stream:
            async for chunk in stream.chunks:
                body += chunk
                if len(body) > limit:
                    raise Outage(f"the answer is larger than the limit of {limit:,} bytes")
        return Response(stream.status, bytes(body), stream.headers)
