"""Reading the public copy where others look for it: to see that it is ours, and to recover from it."""

from collections import deque
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from urllib.parse import quote

from witness.core.errors import Outage
from witness.f916.witness_rotation import ROTATIONS_FILE
from witness.publish import dayfiles
from witness.signer import journal
from witness.system.clock import Clock, span
from witness.system.http import Http, Request

_MAX_FILE = 256 << 20
_MISSING = (403, 404)  # a bucket that may not be listed answers 403


class ReadBack:
    """Checks that the public copy serves what was sent, or what was current less than `lag` ago."""

    def __init__(
        self, url: str, folder: Path, registries: list[str], lag: float, http: Http, clock: Clock
    ) -> None:
        self._registries = registries  # their folders
        self._url = url
        self._folder = folder
        self._lag = lag
        self._http = http
        self._clock = clock
        self._current: dict[str, bytes] = {}
        self._replaced: deque[tuple[float, str, bytes]] = deque(maxlen=10_000)
        self._unconfirmed: set[str] = set()
        self.expect({})  # a cache may still be serving what the last run left

    def expect(self, overrides: Mapping[str, bytes]) -> None:
        paths = (*self._folder.glob("state.json"), *self._folder.glob("*/latest.jsonl"))
        contents = {path.relative_to(self._folder).as_posix(): path.read_bytes() for path in paths}
        contents |= {name: content for name, content in overrides.items() if name.endswith("/latest.jsonl")}
        for name, content in contents.items():
            digest = sha256(content).digest()
            if (before := self._current.get(name)) != digest:
                if before:
                    self._replaced.append((self._clock.monotonic(), name, before))
                self._current[name] = digest
                self._unconfirmed.add(name)

    async def download(self, into: Path, *, whole: bool) -> None:
        """Its journal or, with `whole`, every record. A missing file is no fault."""
        await self._copy(journal.FILE, into)
        if not whole:
            return
        await self.download_state(into)
        await self._copy(ROTATIONS_FILE, into)
        for folder in sorted(
            {*self._registries, *(path.name for path in dayfiles.registry_folders(self._folder))}
        ):
            await self._copy(f"{folder}/{dayfiles.LATEST}", into)
            for name in dayfiles.listed_in(await self._copy(f"{folder}/{dayfiles.INDEX}", into)):
                await self._copy(f"{folder}/{name}", into, is_due=True)

    async def download_state(self, into: Path) -> None:
        await self._copy("state.json", into, is_due=True)

    async def _copy(self, name: str, into: Path, *, is_due: bool = False) -> bytes:
        """With `is_due`, the copy ought to have the file, so a 403 is a refusal."""
        answer = await self._http.fetch(self._request(name), _MAX_FILE)
        if answer.status in ((404,) if is_due else _MISSING):
            return b""
        if answer.status != 200:
            raise Outage(f"{name}: it answered HTTP {answer.status}")
        (into / name).parent.mkdir(exist_ok=True)
        (into / name).write_bytes(answer.body)
        return answer.body

    def _request(self, name: str) -> Request:
        return Request(f"{self._url}/{quote(name)}", headers={"Cache-Control": "no-cache"})

    async def confirm(self) -> None:
        for name in sorted(self._unconfirmed):
            try:
                await self._confirm(name)
            except Outage as error:
                raise Outage(f"the files were sent, but reading back {name} failed: {error}") from None

    async def _confirm(self, name: str) -> None:
        digest = sha256()
        async with self._http.stream(self._request(name)) as answer:
            if answer.status != 200:
                raise Outage(f"it answered HTTP {answer.status}")
            async for chunk in answer.chunks:
                digest.update(chunk)
        served, since = digest.digest(), self._clock.monotonic() - self._lag
        if served == self._current[name]:
            self._unconfirmed.discard(name)
        elif not any(at > since and old == [name, served] for at, *old in self._replaced):
            raise Outage(f"the public copy is not ours, or is more than {span(self._lag)} behind")
