"""A registry client for one short command, which waits out a rate limit instead of giving up."""

from collections.abc import AsyncIterator

from witness.core.errors import Outage
from witness.core.jsontext import Json
from witness.f916.client import Refused, RegistryClient, known_rate
from witness.f916.heads import FOUNDING_RATE
from witness.system.clock import Clock, span
from witness.system.http import Http, Request
from witness.system.pace import Pace, Rate
from witness.system.polite import is_quota

MAX_PAGES = 2000  # of one list

_RETRIES = 3
_WORTH_WAITING = 30.0


def is_final(outage: Outage) -> bool:
    """Whether the registry answered, and would refuse the same request again."""
    return isinstance(outage, Refused) and outage.final


class Remote(RegistryClient):
    polls = False

    def __init__(self, http: Http, url: str, clock: Clock) -> None:
        super().__init__(http, url, Pace(clock, known_rate(url)))
        self.http = http
        self.clock = clock

    async def _send(self, route: str, request: Request, spare: bool, secret: str | None = None) -> Json:
        """A 429 says that nothing was done, so a POST can be sent again too."""
        retries = _RETRIES
        while True:
            try:
                return await super()._send(route, request, False, secret)
            except Refused as error:
                spent = is_quota(request.method, error.headers) and "retry-after" not in error.headers
                if error.status != 429 or spent or not retries:
                    raise
                if self.pace.pause > _WORTH_WAITING:
                    raise Outage(f"{error}; try again in {span(self.pace.pause)}") from None
            retries -= 1
            await self.clock.sleep(max(self.pace.pause, 1.0))

    async def attempts(self, seconds: float) -> AsyncIterator[None]:
        """Yields at once, then again after ever longer pauses, for the last time when `seconds` have passed."""
        deadline, pause = self.clock.monotonic() + seconds, 0.5
        yield
        # Whoever waits is in no hurry, and a registry that states no limit may still have this one.
        self.pace.rate = self.pace.rate or Rate.parse(FOUNDING_RATE)
        while (left := deadline - self.clock.monotonic()) > 0:
            await self.clock.sleep(min(max(pause, self.pace.pause), left))
            pause = min(pause * 2, 30.0)
            yield

    async def pages(self, route: str, query: Json, cursor: str, since: int = 0) -> AsyncIterator[Json]:
        """Each page of a list whose answers name the next page as `next_<cursor>`."""
        for _ in range(MAX_PAGES):
            yield (page := await self.get(route, query | ({cursor: since} if since else {})))
            if (following := page.get(f"next_{cursor}")) is None:
                return
            if type(following) is not int or following <= since:
                raise Outage(f"{route} names a next page that does not move on")
            since = following
        raise Outage(f"{route} has more than the limit of {MAX_PAGES:,} pages")
