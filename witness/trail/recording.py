"""A recorder that works unattended says in the trail itself whether it got everything.

It begins with `recording_started`, owns up to each loss with `recording_gap`, and writes `recording_ended`
only once every gap is on disk. So a crash or a full disk leaves a recording with no end. Kinds and parents
are neither encrypted nor redacted, so anybody can tell.
"""

import logging
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from witness import __version__
from witness.core.encoding import printable
from witness.core.errors import Invalid, WitnessError
from witness.system.files import cause
from witness.trail.api import Entry, Trail
from witness.trail.completeness import ENDED, GAP, STARTED
from witness.trail.kinds import Payload

_log = logging.getLogger("witness.trail")


class Incomplete(WitnessError):
    """A recording lacks something. `gaps` says what."""

    def __init__(self, gaps: Sequence[str]) -> None:
        super().__init__("the recording is incomplete: " + "; ".join(gaps[:5]) + "; …" * (len(gaps) > 5))
        self.gaps = tuple(gaps)


@dataclass(frozen=True)
class _Started(Payload):
    kind = STARTED
    source: str
    recorder: str = f"witness-node {__version__}"


@dataclass(frozen=True)
class _Gap(Payload):
    kind = GAP
    reason: str


@dataclass(frozen=True)
class _Ended(Payload):
    kind = ENDED


@dataclass(frozen=True)
class NoResult(Payload):
    """A call ended, and no result was seen. Name the call as a parent."""

    kind: ClassVar[str] = "no_result"
    reason: str


class Recording:
    """Making one records its start, or raises. Any thread may use it."""

    def __init__(self, trail: Trail, source: str, actor: str) -> None:
        self._trail = trail
        self._actor = actor
        self._lock = threading.RLock()
        self._gaps: dict[str, None] = {}  # each reason once, in order
        self._unwritten: list[str] = []
        self.ended = False
        self.start = trail.record(_Started(source), actor=actor)

    @property
    def gaps(self) -> list[str]:
        with self._lock:
            return list(self._gaps)

    def require(self, entries: Iterable[Entry]) -> range:
        """For what has not happened yet, and need not: if this raises, the caller must not go on."""
        with self._lock:
            if self.ended:
                raise Invalid("the recording has ended")
            self._write_gaps()
            return self._trail.record_many(entries)

    def note(self, payload: Payload, actor: str, parents: Iterable[int | None]) -> int | None:
        """For what has happened: a failure becomes a gap, and gives None, which as a parent is left out."""
        known = sorted({parent for parent in parents if parent is not None})
        try:
            return self.require([Entry(payload, actor, known)])[0]
        except (WitnessError, OSError) as error:
            self.gap(f"an event of the kind {payload.kind} was lost: {cause(error)}")
            return None

    def gap(self, reason: str) -> None:
        with self._lock:
            if self.ended or reason in self._gaps:
                return
            _log.error("the recording is incomplete: %s", printable(reason, 1000))
            self._gaps[reason] = None
            self._unwritten.append(reason)
            try:
                self._write_gaps()
            except (WitnessError, OSError):
                return  # nothing further is recorded before it is

    def end(self) -> None:
        with self._lock:
            if self.ended:
                return
            try:
                self.require([Entry(_Ended(), self._actor, [self.start])])
            except (WitnessError, OSError) as error:
                self.gap(f"its end was not recorded: {cause(error)}")
            self.ended = True

    def _write_gaps(self) -> None:
        if self._unwritten:
            self._trail.record_many(Entry(_Gap(why), self._actor, [self.start]) for why in self._unwritten)
            self._unwritten.clear()
