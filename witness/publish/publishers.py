"""Publishers: they copy `public_dir` to where others read it."""

import asyncio
import os
import shutil
from pathlib import Path
from typing import Protocol

from witness.config.outputs import PublishSection, names_of
from witness.config.schema import Config
from witness.core.errors import Outage
from witness.keys import secret_variables
from witness.publish.git import GitRemote
from witness.publish.readback import ReadBack
from witness.system.clock import Clock
from witness.system.files import Mark, cause
from witness.system.http import Http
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
        read_back: ReadBack | None,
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
