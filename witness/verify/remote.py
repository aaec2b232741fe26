"""A registry client for one short command, which waits out a rate limit instead of giving up."""

from collections.abc import AsyncIterator

from witness.core.errors import Outage
from witness.core.jsontext import Json
from witness.f916.client import Refused, RegistryClient, known_rate
from witness.system.clock import Clock
from witness.system.http import Http
from witness.system.pace import Pace

MAX_PAGES = 2000  # of one list

_RETRIES = 3
_WORTH_WAITING = 30.0


class Remote(RegistryClient):
    def __init__(self, http: Http, url: str, clock: Clock) -> None:
        super().__init__(http, url, Pace(clock, known_rate(url)))
        self.http = http
        self.clock = clock

    async def get(self, route: str, query: Json | None = None, *, spare: bool = False) -> Json:
        for _ in range(_RETRIES):
            try:
                return await super().get(route, query)
            except Refused as error:
                if error.status != 429 or self.pace.pause > _WORTH_WAITING:
                    raise
                await self.clock.sleep(self.pace.pause)
        return await super().get(route, query)

    async def pages(self, route: str, query: Json, cursor: str) -> AsyncIterator[Json]:
        """Each page of a list whose answers name the next page as `next_<cursor>`."""
        since = 0
        for _ in range(MAX_PAGES):
            yield (page := await self.get(route, query | ({cursor: since} if since else {})))
            if (following := page.get(f"next_{cursor}")) is None:
                return
            if type(following) is not int or following <= since:
                raise Outage(f"{route} names a next page that does not move on")
            since = following
        raise Outage(f"{route} has more than the limit of {MAX_PAGES:,} pages")


async def pauses(clock: Clock, seconds: float) -> AsyncIterator[None]:
    """Yields at once, then again after ever longer pauses, for the last time when `seconds` have passed."""
    deadline, pause = clock.monotonic() + seconds, 0.5
    yield
    while (left := deadline - clock.monotonic()) > 0:
        await clock.sleep(min(pause, left))
        pause = min(pause * 2, 30.0)
        yield
