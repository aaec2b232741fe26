"""Where a log's entries come from."""

from collections.abc import AsyncGenerator
from typing import Protocol

from witness.core.errors import Outage
from witness.core.head import Head
from witness.system.clock import Clock
from witness.system.http import Http, Request, Response
from witness.system.pace import Pace
from witness.watch.stretch import Stretch

MAX_BUNDLE = 32 << 20  # 256 entries of the largest size take half

_TRIES = 5
_LONGEST_PAUSE = 60.0


class NotYet(Outage):
    """There is nothing for this process to read now."""


class Source(Protocol):
    def read(self, head: Head, start: int, end: int) -> AsyncGenerator[Stretch]:
        """These entries in order, perhaps with some before and after them. Raises `Outage`."""


class Paths:
    """The paths under a log's prefix."""

    def __init__(self, http: Http, url: str, clock: Clock) -> None:
        self._http = http
        self._url = url
        self._clock = clock
        self._pace = Pace(clock)

    async def answer(self, path: str) -> Response:
        """Logs throttle a long reading as a matter of course, so a short pause is sat out."""
        for _ in range(_TRIES):
            if 0 < self._pace.pause <= _LONGEST_PAUSE:
                await self._clock.sleep(self._pace.pause)
            try:
                await self._pace.turn(spare=True)
                response = await self._http.fetch(Request(f"{self._url}/{path}"), MAX_BUNDLE)
            except Outage as error:
                raise Outage(f"/{path}: {error}") from None
            self._pace.heed(response, spare=True)
            if response.status != 429:
                break
        return response

    async def body(self, path: str, otherwise: str | None = None) -> bytes:
        """Object stores say 403 for what is missing."""
        response = await self.answer(path)
        if otherwise and response.status in (403, 404, 410):
            other = await self.answer(otherwise)
            response = other if other.status == 200 else response
        if response.status != 200:
            raise Outage(f"/{path} answered HTTP {response.status}")
        return response.body
