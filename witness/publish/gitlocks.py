"""The lock files that git leaves in a clone when it is killed, after which it refuses to work there.

Git does not record whose a lock is. So one is removed only if it is from before this machine started, or was
made while a git of ours ran that never ended by itself. Any other may be that of the operator's open editor.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import structlog

logger = structlog.get_logger()

_PLACES = ("*.lock", "refs/**/*.lock", "objects/maintenance.lock")


class GitLocks:
    def __init__(self, folders: list[Path], name: str, deadline: float) -> None:
        """`folders` are the clone's git directory and, for a linked work tree, the common one."""
        self._folders = folders
        self._running = folders[0] / f"witness-node.{name}.running"
        self._deadline = deadline

    @contextmanager
    def running(self) -> Iterator[None]:
        """Around a git that takes locks. A crash or an exception leaves the note of when it began."""
        self._running.touch()
        yield
        self._running.unlink(missing_ok=True)

    def held(self) -> list[Path]:
        return sorted({path for folder in self._folders for place in _PLACES for path in folder.glob(place)})

    def is_abandoned(self, lock: Path) -> bool:
        with suppress(FileNotFoundError):
            made = lock.stat().st_mtime
            booted = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
            return made < booted or 0 <= made - self._running.stat().st_mtime <= self._deadline
        return False

    def remove_abandoned(self) -> None:
        for lock in filter(self.is_abandoned, self.held()):
            lock.unlink(missing_ok=True)
            logger.warning("removed a lock that an interrupted git had left", file=str(lock))
        self._running.unlink(missing_ok=True)
