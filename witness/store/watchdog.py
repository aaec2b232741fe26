"""A deadline for a library that waits on a socket and offers none."""

import os
import socket
import threading
import time
from contextlib import suppress


class Watchdog:
    """Shuts the socket down once a `with` block has lasted `seconds`. The library then finds it closed.

    Entering wakes no thread, since the watcher never sleeps for longer than `seconds`.
    """

    def __init__(self, fileno: int, seconds: float) -> None:
        self.fired = False
        self._seconds = seconds
        self._due: float | None = None
        # The library may close its descriptor at any time, and the number may then be another file's.
        self._socket = socket.socket(fileno=os.dup(fileno))
        self._closed = threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="store-watchdog", daemon=True)
        self._watcher.start()

    def __enter__(self) -> None:
        self._due = time.monotonic() + self._seconds

    def __exit__(self, *_: object) -> None:
        self._due = None

    def close(self) -> None:
        self._closed.set()
        self._watcher.join()
        self._socket.close()

    def _watch(self) -> None:
        while (left := self._seconds if (due := self._due) is None else due - time.monotonic()) > 0:
            if self._closed.wait(left):
                return
        self.fired = True
        with suppress(OSError):  # the other end has gone already
            self._socket.shutdown(socket.SHUT_RDWR)
