"""Being polite to a server: our own pace, its Retry-After, and backing off while it fails."""

import re
from collections import deque
from datetime import UTC
from typing import Self

from witness.core.encoding import quoted
from witness.core.errors import Invalid, Outage
from witness.system.clock import Clock, read_duration, span
from witness.system.http import Response

_DEFAULT_PAUSE = 10.0  # after a 429 that names no time
_LONGEST_PAUSE = 3600.0  # one header must not blind a witness for longer
_WORTH_WAITING = 2.0
_LONGEST_BACKOFF = 300.0


class Rate:
    def __init__(self, requests: int, seconds: float) -> None:
        self.requests = requests
        self.seconds = seconds

    @classmethod
    def parse(cls, value: object) -> Self:
        match = re.fullmatch(r"([1-9][0-9]{0,5}) */ *([0-9.]*) *([a-z]+)", str(value).strip())
        if not match or not (seconds := read_duration((match[2] or "1") + match[3])):
            raise Invalid(f'a rate is text like "8/10s", not {quoted(value)}')
        return cls(int(match[1]), seconds)


class Pace:
    """Spaces the requests to one server. Spare requests leave room for the urgent ones."""

    def __init__(self, clock: Clock, rate: Rate | None = None) -> None:
        self._clock = clock
        self._rate = rate
        self._sent: deque[float] = deque(maxlen=rate.requests if rate else 0)
        self._paused_until = 0.0
        self._urgent = 0

    @property
    def pause(self) -> float:
        """How much longer the server has asked us to stay away."""
        return max(0.0, self._paused_until - self._clock.monotonic())

    async def turn(self, *, spare: bool = False) -> None:
        """Wait until a request may go. Raises `Outage` rather than sit out a long Retry-After."""
        self._urgent += not spare
        try:
            while (wait := self._wait(spare)) > 0:
                await self._clock.sleep(wait)
        finally:
            self._urgent -= not spare
        self._sent.append(self._clock.monotonic())

    def _wait(self, spare: bool) -> float:
        if self.pause > _WORTH_WAITING:
            raise Outage(f"it asked us to wait (Retry-After); {span(self.pause)} to go")
        if self.pause or not self._rate:
            return self.pause
        requests, seconds = self._rate.requests, self._rate.seconds
        if spare and self._urgent:
            return seconds / requests
        # One poll of two logs takes three requests, and spare ones leave those free.
        allowed = max(requests - 3, (requests + 1) // 2) if spare else requests
        if len(self._sent) < allowed:
            return 0.0
        return self._sent[-allowed] + seconds - self._clock.monotonic()

    def heed(self, response: Response) -> None:
        asked = self._retry_after(response.headers.get("retry-after", "")) if response.status >= 400 else None
        if asked is None and response.status == 429:
            asked = _DEFAULT_PAUSE
        if asked is not None:
            until = self._clock.monotonic() + min(asked, _LONGEST_PAUSE)
            self._paused_until = max(self._paused_until, until)

    def _retry_after(self, header: str) -> float | None:
        if re.fullmatch(r"[0-9]{1,30}(\.[0-9]+)?", header.strip()):
            return float(header.strip())
        from email.utils import parsedate_to_datetime

        try:
            when = parsedate_to_datetime(header)
            return when.replace(tzinfo=when.tzinfo or UTC).timestamp() - self._clock.now() / 1000
        except (ValueError, OverflowError):
            return None


def backoff(failures: int, interval: float) -> float:
    """How long to leave a failing route alone: not at all at first, then up to 8 intervals or 5 minutes."""
    return 0.0 if failures < 2 else min(interval * 2 ** min(failures - 2, 3), _LONGEST_BACKOFF)


class Backoff:
    """Counts the failures of one repeated request."""

    def __init__(self, clock: Clock, interval: float) -> None:
        self._clock = clock
        self._interval = interval
        self._failures = 0
        self._until = 0.0

    @property
    def due(self) -> bool:
        return self._clock.monotonic() >= self._until

    def record(self, *, worked: bool) -> None:
        self._failures = 0 if worked else self._failures + 1
        self._until = self._clock.monotonic() + backoff(self._failures, self._interval)
