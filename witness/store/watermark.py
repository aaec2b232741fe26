"""Noticing that a database has lost commits under a running process, which then uses it no more.

Two numbers never go down, and each shows a loss that the other can hide:
- The revision follows the clock, so one change by another process lifts it past all that was lost.
- The count of commits, which only PostgreSQL keeps, is made up only by as many commits as were lost. But those
  may be commits that change nothing, and it stays as it was if only the other tables are put back.

Only this process remembers them. What was lost before it started is for `witness.signer.copies` to notice.
"""

import threading
from typing import NamedTuple

from witness.core.errors import LocalError
from witness.store.driver import Connection

_RESTORED = (
    "the store has lost changes that this process committed, as after a restored backup. "
    "Restart the node: it then goes on from its published files."
)
_SHARED = (
    "the store has lost commits, as after a restore or a switch to a standby that was behind. "
    "Nothing is signed. Stop every node, and see docs/witness/run-on-several-machines.md before you start them."
)


class Seen(NamedTuple):
    revision: int = 0  # at this process's last commit
    commits: int = 0  # by any process


class Watermark:
    """Shared by the reading thread and the writing thread."""

    def __init__(self) -> None:
        self.seen = Seen()
        self._went_back = False
        self._lock = threading.Lock()

    def check(self, db: Connection, revision: int, before: Seen) -> None:
        """For each transaction. `before` is `seen` from before its snapshot, which no later commit reaches."""
        commits = db.commits()
        with self._lock:
            if db.is_copy():  # the fence knows, and has to be able to alert
                self.seen = Seen(0, commits or 0)
            elif revision < before.revision or (commits or 0) < before.commits:
                self._went_back = True
            if self._went_back:
                raise LocalError(_RESTORED if commits is None else _SHARED)
            self._rise(self.seen.revision, commits)

    def committed(self, db: Connection, revision: int) -> None:
        with self._lock:
            self._rise(revision, db.commits())

    def _rise(self, revision: int, commits: int | None) -> None:
        self.seen = Seen(revision, max(self.seen.commits, commits or 0))
