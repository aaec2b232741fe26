"""Publishers: they copy `public_dir` to where others read it."""

import math
import os
import shutil
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from witness.config.outputs import PublishSection, names_of
from witness.config.schema import Config
from witness.core.errors import Outage
from witness.keys import secret_variables
from witness.publish.destination import Destination, Edition, Fetched
from witness.publish.readback import ReadBack
from witness.system.blocking import Blocking, on_thread
from witness.system.clock import Clock
from witness.system.files import Mark
from witness.system.http import Http
from witness.system.process import Launcher
from witness.system.urls import folder_of

Listing = dict[str, Mark]  # by relative path


class Publisher:
    """Each call raises `Outage`, or `OSError` for a fault on this machine."""

    def __init__(
        self,
        name: str,
        section: PublishSection,
        folder: Path,
        destination: Destination,
        read_back: ReadBack | None,
        clock: Clock,
        blocking: Blocking,
    ) -> None:
        self.name = name
        self.is_git = section.kind == "git"
        self._folder = folder
        self._destination = destination
        self._read_back = read_back
        self._sent: Listing | None = None  # unknown at the start, so there is always news then
        self._overrides: Mapping[str, bytes] = {}  # sent before the folder had them
        self._rest = section.min_interval
        self._clock = clock
        self._blocking = blocking
        self._rests_until = 0.0
        # A command that a killed node had started can land after ours, so it is run again after that long.
        self._overtaken_within = math.inf if self.is_git else section.timeout
        self._is_first = True  # the next sending is, since the start or a doubt
        self._repeat_at = math.inf

    @property
    def resting(self) -> bool:
        """Whether it has published within its `min_interval`."""
        return self._clock.monotonic() < self._rests_until

    async def has_news(self) -> bool:
        return await self._blocking(self._has_news)

    def _has_news(self) -> bool:
        if self._sent is None or self._clock.monotonic() >= self._repeat_at:
            return True
        listing = _list(self._folder)
        for name, content in self._overrides.items():
            if name in listing and (self._folder / name).read_bytes() == content:
                self._sent[name] = listing[name]
        self._overrides = {}
        return listing != self._sent

    async def fetch(self, into: Path, *, whole: bool = False) -> Fetched | None:
        """What the destination holds now. None: there is no way to ask."""
        found = await self._destination.fetch(into, whole=whole)
        if found is None and self._read_back:
            await self._read_back.download(into, whole=whole)
            return Fetched()
        return found

    async def fetch_state(self, into: Path) -> None:
        """The `state.json` that `fetch` leaves out of a command's copy."""
        if self._read_back:
            await self._read_back.download_state(into)

    async def send(self, overrides: Mapping[str, bytes]) -> None:
        """Returns once all that was in the folder at the call is at the destination."""
        listing = await self._blocking(partial(_list, self._folder))
        self._sent, began = None, self._clock.monotonic()
        if self._read_back:
            self._read_back.expect(overrides)
        if await self._destination.send(Edition(sorted(listing), overrides)):
            self._rests_until = self._clock.monotonic() + self._rest
        self._sent = {name: mark for name, mark in listing.items() if name not in overrides}
        self._overrides = overrides
        if self._is_first:
            self._is_first, self._repeat_at = False, began + self._overtaken_within
        elif began >= self._repeat_at:
            self._repeat_at = math.inf
        if self._read_back:
            self._read_back.expect(overrides)  # the files may have moved on while they were sent

    async def confirm(self) -> None:
        if self._read_back:
            await self._read_back.confirm()

    def doubt(self) -> None:
        """Another node may have published here since we last did."""
        self._sent, self._is_first = None, True

    async def check(self) -> None:
        """Finds what is wrong without publishing anything."""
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

    def __init__(
        self, launcher: Launcher, words: tuple[str, ...], folder: Path, snapshot: Path, blocking: Blocking
    ) -> None:
        self._launcher = launcher
        self._words = words
        self._folder = folder
        self._snapshot = snapshot.absolute()
        self._blocking = blocking

    async def fetch(self, into: Path, *, whole: bool) -> None:
        return None

    async def send(self, edition: Edition) -> bool:
        words = [word.replace("{public_dir}", str(self._snapshot)) for word in self._words]
        try:
            await self._blocking(partial(self._take_snapshot, edition))
            done = await self._launcher.run(words, variables={"WITNESS_PUBLIC_DIR": str(self._snapshot)})
        finally:
            await self._blocking(partial(shutil.rmtree, self._snapshot, ignore_errors=True))
        if done.code:
            raise Outage(f"the command ended with {done.complaint(words[1:])}")
        return True

    def _take_snapshot(self, edition: Edition) -> None:
        shutil.rmtree(self._snapshot, ignore_errors=True)
        names = {*edition.names, *edition.overrides}
        for folder in sorted({Path(), *(parent for name in names for parent in Path(name).parents)}):
            (self._snapshot / folder).mkdir()
            (self._snapshot / folder).chmod(0o755)  # rsync -a gives the public copy this mode
        for name in names - edition.overrides.keys():
            try:
                os.link(self._folder / name, self._snapshot / name)
            except OSError:
                shutil.copy2(self._folder / name, self._snapshot / name)
        for name, content in edition.overrides.items():
            (self._snapshot / name).write_bytes(content)
            (self._snapshot / name).chmod(0o644)

    async def check(self) -> None:
        self._launcher.find(self._words[0])


def publishers(
    config: Config, http: Http, clock: Clock | None = None, blocking: Blocking = on_thread
) -> list[Publisher]:
    """Call it before the first round changes the files."""
    named = zip(names_of(config.publish), config.publish, strict=True)
    return [_publisher(name, section, config, http, clock or Clock(), blocking) for name, section in named]


def _publisher(
    name: str, section: PublishSection, config: Config, http: Http, clock: Clock, blocking: Blocking
) -> Publisher:
    from witness.publish.git import GitRemote

    folder, command = config.node.public_dir, section.command
    launcher = Launcher(command.folder if command else folder, section.timeout, secret_variables(config))
    destination: Destination = (
        Copier(launcher, command.words, folder, config.node.state_dir / f"publishing-{name}", blocking)
        if command
        else GitRemote(launcher, str(section.git), section.branch, config.node.name)
    )
    url = section.read_back
    registries = [folder_of(entry.origin) for entry in config.registry]
    read_back = ReadBack(url, folder, registries, section.read_back_lag, http, clock) if url else None
    return Publisher(name, section, folder, destination, read_back, clock, blocking)
