"""Anchoring from a thread of its own, so that no witness can hold up the agent."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import structlog

from witness.core.errors import WitnessError
from witness.trail.report import Anchoring

# Through `logging`, because the agent owns this process's output.
_log = structlog.wrap_logger(
    logging.getLogger("witness.trail"),
    processors=[structlog.processors.KeyValueRenderer(key_order=["event"])],
)


@contextmanager
def anchoring(anchor: Callable[[], Anchoring], every: float) -> Iterator[None]:
    stop = threading.Event()

    def attempt() -> None:
        try:
            for witness, cause in anchor().failed:
                _log.warning("the trail is not anchored at a witness", witness=witness, cause=cause)
        except (WitnessError, OSError) as error:
            _log.error("the trail is not anchored", cause=str(error))
        except Exception:  # the thread must outlive a bug, or no later event would be anchored
            logging.getLogger("witness.trail").exception("the trail is not anchored")

    def run() -> None:
        attempt()
        while not stop.wait(min(every, threading.TIMEOUT_MAX)):
            attempt()
        attempt()

    thread = threading.Thread(target=run, name="witness-trail-anchor", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
