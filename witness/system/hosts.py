"""What each host has asked of us, in files that every process of this user shares."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import ClassVar, TypeVar

import msgspec

from witness.system.blocking import exclusive
from witness.system.clock import HOUR, Clock

T = TypeVar("T")

KEPT = 2 * HOUR  # after a pause has ended, or a file was last written

_LOCK_WAIT = 1.0  # a process that was stopped while it held the lock must not stop the others


class Pause(msgspec.Struct, frozen=True):
    until: int
    status: int  # of the answer that asked for it


class Host(msgspec.Struct):
    changed_at: int = 0
    pauses: dict[str, Pause] = {}  # by a hash of what each covers, since a URL may be a secret
    policy: tuple[int, float] | None = None  # the requests and seconds that it says it allows
    turns: list[int] = []  # when the latest paced requests went, or are to go


class Hosts:
    """A full or read-only disk must not stop a poll or an alert, so then this process alone remembers."""

    _unsaved: ClassVar[dict[Path, Host]] = {}

    def __init__(self, folder: Path, clock: Clock) -> None:
        self._folder = folder
        self._clock = clock

    def read(self, origin: str) -> Host:
        path, now = self._path(origin), self._clock.now()
        known = [self._unsaved[path]] if path in self._unsaved else []
        with suppress(OSError, msgspec.DecodeError, UnicodeError):
            known.append(msgspec.json.decode(path.read_bytes(), type=Host))
        # One from the future was written before the clock was set back.
        current = (host for host in known if -1000 <= now - host.changed_at <= KEPT)
        return max(current, key=lambda host: host.changed_at, default=Host())

    async def change(self, origin: str, change: Callable[[Host], T]) -> T:
        path = self._path(origin)
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            async with asyncio.timeout(_LOCK_WAIT), exclusive(self._folder, folder=True):
                result = self._apply(origin, change)
                with suppress(OSError):
                    self._save(path)
                return result
        except OSError:
            return self._apply(origin, change)

    def _apply(self, origin: str, change: Callable[[Host], T]) -> T:
        host, now = self.read(origin), self._clock.now()
        result = change(host)
        host.changed_at = now
        host.pauses = {scope: pause for scope, pause in host.pauses.items() if now - pause.until < KEPT}
        self._unsaved[self._path(origin)] = host
        return result

    def _save(self, path: Path) -> None:
        """Whole, but not durably: a power cut may as well end a pause."""
        if not path.exists():
            for other in self._folder.glob("*.json"):
                if self._clock.now() - other.stat().st_mtime * 1000 > KEPT:
                    other.unlink()
        draft = self._folder / "draft"
        draft.write_bytes(msgspec.json.encode(self._unsaved[path]))
        draft.replace(path)
        del self._unsaved[path]

    def _path(self, origin: str) -> Path:
        return self._folder / f"{sha256(origin.encode()).hexdigest()[:32]}.json"
