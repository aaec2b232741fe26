"""Keeping every request within what its host has asked for.

A 429, or any error with Retry-After, pauses requests of its own kind for as long as it says: reads
of that folder, or posts to that URL. Other parties may share the host, so the rest of it is paused
for at most a minute, not again by the same kind until that has been served, and never for an urgent
request. Meanwhile the refusal is given again from here, so callers need no second way to handle it.
"""

import math
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import partial
from hashlib import sha256
from urllib.parse import urlsplit

from witness.core.errors import Invalid, Outage
from witness.system.clock import Clock
from witness.system.hosts import Host, Hosts, Pause
from witness.system.http import Http, Request, Stream
from witness.system.pace import WORTH_WAITING, announced_rate, asked_pause
from witness.system.urls import origin_of

_LONGEST_HOST_PAUSE = 60.0
_LONGEST_URGENT_WAIT = 10.0  # for its turn, behind other processes
_NOT_ASKED = b'{"error":"earlier, with a pause that has not ended, so it was not asked again"}'


class Polite(Http):
    """With `strangers`, the URLs are not the operator's, and their answers pause only other such URLs."""

    def __init__(self, http: Http, hosts: Hosts, clock: Clock, *, strangers: bool = False) -> None:
        self._http = http
        self._hosts = hosts
        self._clock = clock
        self._whole_host = "strangers" if strangers else "host"

    @asynccontextmanager
    async def stream(self, request: Request) -> AsyncIterator[Stream]:
        try:
            origin = origin_of(request.url)
        except Invalid as error:
            raise Outage(str(error)) from None
        kind = self._kind(request)
        if pause := await self._wait(origin, request, kind):
            left = math.ceil((pause.until - self._clock.now()) / 1000)
            yield Stream(pause.status, {"retry-after": str(left)}, _chunks(_NOT_ASKED))
            return
        async with self._http.stream(request) as answer:
            await self._heed(origin, request, kind, answer)
            yield answer

    def _kind(self, request: Request) -> str:
        url = urlsplit(request.url)
        place = url.path.rpartition("/")[0] if request.method == "GET" else (url.path, url.query)
        account = request.account or request.headers.get("Authorization")
        kind = self._whole_host, request.urgent, request.method, place, account
        return sha256(ascii(kind).encode()).hexdigest()[:32]

    async def _wait(self, origin: str, request: Request, kind: str) -> Pause | None:
        """Sit out a short pause, and wait for a turn. Gives a pause that is too long for that."""
        scopes = [kind] if request.urgent else [kind, "host", self._whole_host]
        host = self._hosts.read(origin)
        if pause := self._pause(host, scopes):
            if (left := (pause.until - self._clock.now()) / 1000) > WORTH_WAITING:
                return pause
            await self._clock.sleep(left)
        if not request.paced or not (request.rate or host.policy):
            return None
        if not (wait := await self._hosts.change(origin, partial(self._take_turn, request))):
            return None
        await self._clock.sleep(min(wait, _LONGEST_URGENT_WAIT) if request.urgent else wait)
        return self._pause(self._hosts.read(origin), scopes)

    def _pause(self, host: Host, scopes: list[str]) -> Pause | None:
        pauses = [host.pauses[scope] for scope in scopes if scope in host.pauses]
        last = max(pauses, key=lambda pause: pause.until, default=None)
        return last if last and last.until > self._clock.now() else None

    def _take_turn(self, request: Request, host: Host) -> float:
        """Book the next free turn, and give the seconds until then."""
        now = self._clock.now()
        rates = [rate for rate in (request.rate, host.policy) if rate and min(rate) > 0]
        requests, seconds = min(rates, key=lambda rate: rate[0] / rate[1], default=(1, 0.0))
        window = math.ceil(seconds * 1000)
        turns = [turn for turn in host.turns if turn > now - window]
        turn = max(now, turns[-requests] + window) if len(turns) >= requests else now
        host.turns = sorted([*turns, turn])
        return (turn - now) / 1000

    async def _heed(self, origin: str, request: Request, kind: str, answer: Stream) -> None:
        now, known = self._clock.now(), self._hosts.read(origin)
        asked = asked_pause(answer.status, answer.headers, now)
        policy = announced_rate(answer.headers) if request.paced else None

        def note(host: Host) -> None:
            if policy and not (host.policy or request.rate):
                host.turns.append(now)  # this request took no turn, since no rate was known
            host.policy = policy or host.policy
            if asked is None:
                if not self._pause(host, [kind]):  # else it was sent before the refusal came
                    host.pauses.pop(kind, None)
                return
            lengths = {kind: asked}
            if kind not in host.pauses and not is_quota(request.method, answer.headers):
                lengths[self._whole_host] = min(asked, _LONGEST_HOST_PAUSE)
            for scope, seconds in lengths.items():
                pause = Pause(now + round(seconds * 1000), answer.status)
                host.pauses[scope] = max(pause, host.pauses.get(scope, pause), key=lambda each: each.until)

        if asked is not None or kind in known.pauses or policy not in (None, known.policy):
            await self._hosts.change(origin, note)


def is_quota(method: str, headers: Mapping[str, str]) -> bool:
    """Whether a refusal is of one account's writes. An edge that blocks our address does not answer in JSON."""
    return method != "GET" and "json" in headers.get("content-type", "")


async def _chunks(body: bytes) -> AsyncIterator[bytes]:
    yield body
