"""Checking that what was published can be read where others look for it."""

from collections import deque
from hashlib import sha256
from pathlib import Path
from urllib.parse import quote

from witness.core.errors import Outage
from witness.system.clock import Clock, span
from witness.system.http import Http, Request


class ReadBack:
    """Checks that the public copy serves what was sent, or what was current less than `lag` ago."""

    def __init__(self, url: str, folder: Path, lag: float, http: Http, clock: Clock) -> None:
        self._url = url
        self._folder = folder
        self._lag = lag
        self._http = http
        self._clock = clock
        self._current: dict[str, bytes] = {}
        self._replaced: deque[tuple[float, str, bytes]] = deque(maxlen=10_000)
        self._unconfirmed: set[str] = set()
        self.expect()  # a cache may still be serving what the last run left

    def expect(self) -> None:
        for path in (*self._folder.glob("state.json"), *self._folder.glob("*/latest.jsonl")):
            name, digest = path.relative_to(self._folder).as_posix(), sha256(path.read_bytes()).digest()
            if (before := self._current.get(name)) != digest:
                if before:
                    self._replaced.append((self._clock.monotonic(), name, before))
                self._current[name] = digest
                self._unconfirmed.add(name)

    async def confirm(self) -> None:
        for name in sorted(self._unconfirmed):
            try:
                await self._confirm(name)
            except Outage as error:
                raise Outage(f"the files were sent, but reading back {name} failed: {error}") from None

    async def _confirm(self, name: str) -> None:
        request = Request(f"{self._url}/{quote(name)}", headers={"Cache-Control": "no-cache"})
        digest = sha256()
        async with self._http.stream(request) as answer:
            if answer.status != 200:
                raise Outage(f"it answered HTTP {answer.status}")
            async for chunk in answer.chunks:
                digest.update(chunk)
        served, since = digest.digest(), self._clock.monotonic() - self._lag
        if served == self._current[name]:
            self._unconfirmed.discard(name)
        elif not any(at > since and old == [name, served] for at, *old in self._replaced):
            raise Outage(f"the public copy is not ours, or is more than {span(self._lag)} behind")
