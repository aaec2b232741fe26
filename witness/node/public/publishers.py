"""Publishers: they copy `public_dir` to where others read it, and can check that it arrived."""

import asyncio
import os
import shutil
from collections import deque
from hashlib import sha256
from pathlib import Path
from typing import Protocol
from urllib.parse import quote

from witness.config.outputs import PublishSection, names_of
from witness.config.schema import Config
from witness.core.errors import Outage
from witness.keys import secret_variables
from witness.node.public.git import GitRemote
from witness.system.clock import Clock, span
from witness.system.files import Mark, cause
from witness.system.http import Http, Request
from witness.system.process import Launcher

Listing = dict[str, Mark]  # by relative path


class Destination(Protocol):
    async def send(self, files: list[str], /) -> None: ...

    async def check(self) -> None: ...


class Publisher:
    def __init__(
        self,
        name: str,
        folder: Path,
        destination: Destination,
        read_back: "ReadBack | None",
        rest: float,
        clock: Clock,
    ) -> None:
        self.name = name
        self.is_git = isinstance(destination, GitRemote)
        self._folder = folder
        self._destination = destination
        self._read_back = read_back
        self._sent: Listing | None = None  # unknown at the start, so the first call always sends
        self._busy = asyncio.Lock()
        self._rest = rest
        self._clock = clock
        self._rests_until = 0.0

    @property
    def resting(self) -> bool:
        """Whether it has published within its `min_interval`."""
        return self._clock.monotonic() < self._rests_until

    async def publish(self) -> None:
        """Returns once all that was in the folder at the call is at the destination. Raises `Outage`."""
        async with self._busy:
            try:
                listing = await asyncio.to_thread(_list, self._folder)
                if listing != self._sent:
                    if self._read_back:
                        self._read_back.expect()
                    await self._destination.send(sorted(listing))
                    self._sent, self._rests_until = listing, self._clock.monotonic() + self._rest
                    if self._read_back:
                        self._read_back.expect()  # the files may have moved on while they were sent
            except OSError as error:
                raise Outage(f"cannot read {cause(error)}") from None
            if self._read_back:
                await self._read_back.confirm()

    async def check(self) -> None:
        """Raises `Outage` for whatever is found wrong without publishing anything."""
        await self._destination.check()


def _list(folder: Path, prefix: str = "") -> Listing:
    """The files to publish. Names that begin with a dot, such as drafts and `.git`, are not among them."""
    listing: Listing = {}
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith("."):
                continue
            if entry.is_dir(follow_symlinks=False):
                listing |= _list(Path(entry.path), f"{prefix}{entry.name}/")
            elif entry.is_file(follow_symlinks=False):
                listing[prefix + entry.name] = Mark.of(entry.stat())
    return listing


class Copier:
    """Runs a command on a snapshot of the files, which holds no draft and does not change under it."""

    def __init__(self, launcher: Launcher, words: tuple[str, ...], folder: Path, snapshot: Path) -> None:
        self._launcher = launcher
        self._words = words
        self._folder = folder
        self._snapshot = snapshot.absolute()

    async def send(self, files: list[str]) -> None:
        words = [word.replace("{public_dir}", str(self._snapshot)) for word in self._words]
        try:
            await asyncio.to_thread(self._take_snapshot, files)
            done = await self._launcher.run(words, variables={"WITNESS_PUBLIC_DIR": str(self._snapshot)})
        finally:
            await asyncio.to_thread(shutil.rmtree, self._snapshot, ignore_errors=True)
        if done.code:
            raise Outage(f"the command ended with {done.complaint(words[1:])}")

    def _take_snapshot(self, files: list[str]) -> None:
        shutil.rmtree(self._snapshot, ignore_errors=True)
        for folder in sorted({Path(), *(parent for name in files for parent in Path(name).parents)}):
            (self._snapshot / folder).mkdir()
            (self._snapshot / folder).chmod(0o755)  # rsync -a gives the public copy this mode
        for name in files:
            try:
                os.link(self._folder / name, self._snapshot / name)
            except OSError:
                shutil.copy2(self._folder / name, self._snapshot / name)

    async def check(self) -> None:
        self._launcher.find(self._words[0])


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


def publishers(config: Config, http: Http, clock: Clock | None = None) -> list[Publisher]:
    """Call it before the first round changes the files."""
    named = zip(names_of(config.publish), config.publish, strict=True)
    return [_publisher(name, section, config, http, clock or Clock()) for name, section in named]


def _publisher(name: str, section: PublishSection, config: Config, http: Http, clock: Clock) -> Publisher:
    folder, command = config.node.public_dir, section.command
    launcher = Launcher(command.folder if command else folder, section.timeout, secret_variables(config))
    destination = (
        Copier(launcher, command.words, folder, config.node.state_dir / f"publishing-{name}")
        if command
        else GitRemote(
            launcher, str(section.git), section.branch, config.node.name, shared_store=bool(config.node.store)
        )
    )
    url = section.read_back
    read_back = ReadBack(url, folder, section.read_back_lag, http, clock) if url else None
    return Publisher(name, folder, destination, read_back, section.min_interval, clock)
