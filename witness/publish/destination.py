"""What a publisher needs of the place to which it copies `public_dir`."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from witness.core.custody import Remote
from witness.core.errors import Outage


@dataclass(frozen=True, slots=True)
class Edition:
    """What to publish, by relative path."""

    names: Sequence[str]  # of the files in `public_dir`
    overrides: Mapping[str, bytes]  # in their place, or beside them


@dataclass(frozen=True, slots=True)
class Fetched:
    changed: frozenset[str] = frozenset()  # there by somebody else, where that can be known
    remote: str = ""  # as in `Custody`
    # Whether its branch is the configured one, the remote's HEAD, or the only one with a witness's files.
    is_default: Callable[[], Awaitable[bool]] | None = None
    # The records at another place in the same repository, into a folder.
    fetch_from: Callable[[Remote, Path], Awaitable[None]] | None = None


class Moved(Outage):
    """Somebody else has published since the fetch."""


class Destination(Protocol):
    async def fetch(self, into: Path, *, whole: bool) -> Fetched | None:
        """Copy its records into an empty folder; without `whole`, enough to show news. None: it cannot be read."""

    async def send(self, edition: Edition, /) -> bool:
        """False if it had all of that already."""

    async def check(self) -> None: ...
