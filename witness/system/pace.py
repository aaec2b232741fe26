"""Being polite to a server: our own pace, its Retry-After, and backing off while it fails."""

import re
from collections import deque
from collections.abc import Mapping
from datetime import UTC
from typing import Self

from witness.core.encoding import quoted
from witness.core.errors import Invalid, Outage
from witness.system.clock import Clock, read_duration, span
from witness.system.http import Response

WORTH_WAITING = 2.0

_DEFAULT_PAUSE = 10.0  # after a 429 that names no time
_LONGEST_PAUSE = 3600.0  # one header must not blind a witness for longer
_LONGEST_WINDOW, _LONGEST_GAP = 60, 10  # a policy with more seconds, or more for each request, is a quota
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


def asked_pause(status: int, headers: Mapping[str, str], now: int) -> float | None:
    """For how many seconds an answer asks us to stay away, if it does."""
    asked = _retry_after(headers.get("retry-after", "").strip(), now) if status >= 400 else None
    if asked is None:
        return _DEFAULT_PAUSE if status == 429 else None
    return min(max(asked, 0.0), _LONGEST_PAUSE)


def _retry_after(header: str, now: int) -> float | None:
    if re.fullmatch(r"[0-9]{1,30}(\.[0-9]+)?", header):
        return float(header)
    if not header:
        return None
    from email.utils import parsedate_to_datetime

    try:
        when = parsedate_to_datetime(header)
        return when.replace(tzinfo=when.tzinfo or UTC).timestamp() - now / 1000
    except (ValueError, OverflowError):
        return None


def announced_rate(headers: Mapping[str, str]) -> tuple[int, float] | None:
    """Four fifths of the strictest `RateLimit-Policy`, since requests do not arrive as evenly as they leave."""
    rates = []
    for policy in headers.get("ratelimit-policy", "").split(","):
        terms = dict(re.findall(r"; *([qw])=([1-9][0-9]{0,5})\b", policy))
        requests, seconds = int(terms.get("q", 0)), int(terms.get("w", 0))
        if 0 < seconds <= min(_LONGEST_WINDOW, requests * _LONGEST_GAP) and "qu=" not in policy:
            rates.append((max(1, requests * 4 // 5), float(seconds)))
    return min(rates, key=lambda rate: rate[0] / rate[1], default=None)


class Pace:
    """Orders one caller's requests to one server. Spare ones leave room for the urgent, and never pause them.

    `system.polite` then holds all callers and processes together to what the host has asked for.
    """

    def __init__(self, clock: Clock, rate: Rate | None = None) -> None:
        self._clock = clock
        self.rate = rate
        self._sent: deque[float] = deque(maxlen=max(rate.requests if rate else 0, 100))
        self._paused_until = {False: 0.0, True: 0.0}  # by whether a request is spare
        self._urgent = 0

    @property
    def pause(self) -> float:
        """How much longer the server has asked us to stay away."""
        return self._pause(spare=True)

    def _pause(self, spare: bool) -> float:
        return max(0.0, self._paused_until[spare] - self._clock.monotonic())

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
        if (pause := self._pause(spare)) > WORTH_WAITING:
            raise Outage(f"it asked us to wait (Retry-After); {span(pause)} to go")
        if pause or not self.rate:
            return pause
        requests, seconds = self.rate.requests, self.rate.seconds
        if spare and self._urgent:
            return seconds / requests
        # One poll of two logs takes three requests, and spare ones leave those free.
        allowed = max(requests - 3, (requests + 1) // 2) if spare else requests
        if len(self._sent) < allowed:
            return 0.0
        return self._sent[-allowed] + seconds - self._clock.monotonic()

    def heed(self, response: Response, *, spare: bool = False) -> None:
        if (asked := asked_pause(response.status, response.headers, self._clock.now())) is not None:
            for paused in {True, spare}:
                self._paused_until[paused] = max(self._paused_until[paused], self._clock.monotonic() + asked)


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
