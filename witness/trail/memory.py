"""Where a memory file's bytes came from."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Literal

from witness.core.errors import Invalid
from witness.system.files import cause
from witness.trail import kinds
from witness.trail.event import Event, read_line
from witness.trail.folder import Folder
from witness.trail.journal import Lines
from witness.trail.report import Report
from witness.trail.trust import Answers, Trust
from witness.trail.verify import examined
from witness.trail.writes import Match, Writes, temporary_writes

_BYTES_EACH = 64 << 10  # of a listed cause, on average
_DIGEST = re.compile(r"(?:sha256:)?([0-9a-f]{64})")
_OWN_STEPS = {
    step.kind
    for step in (kinds.ModelCall, kinds.ModelResult, kinds.ToolCall, kinds.SideEffect, kinds.Permission)
} | {kinds.MemoryWrite.kind, kinds.Environment.kind}


@dataclass(slots=True)
class Causes:
    """The events nearest to a write, latest first, and how many more there are."""

    limit: int = 0
    nearest: list[Event] = field(default_factory=list)
    left_out: int = 0
    _bytes: int = 0

    def add(self, event: Event) -> None:
        if len(self.nearest) < self.limit and self._bytes < self.limit * _BYTES_EACH:
            self.nearest.append(event)
            self._bytes += len(event.line)
        else:
            self.left_out += 1


@dataclass(frozen=True, slots=True)
class Provenance:
    """`superseded` means recorded bytes, but not those that the trail last wrote to this file.

    `unknown` means that a redacted write may be the file's last, and could change the verdict either way.
    """

    verdict: Literal["written", "superseded", "unrecorded", "unknown", "broken"]
    sha256: str
    report: Report
    write: Event | None = None  # the latest event that wrote these bytes
    latest: Event | None = None  # a write of other bytes that this file should hold instead
    sources: Causes = field(default_factory=Causes)  # from outside: inputs, tool results, memory
    steps: Causes = field(default_factory=Causes)  # the agent's own steps in between
    unreadable: int = 0  # writes that are redacted or name no digest, so that any might be the one
    rests_on: int = 0  # this many events, from the first, decide the verdict

    @property
    def proved(self) -> bool:
        """Written, by events that the folder's holder could not have forged."""
        report = self.report
        return self.verdict == "written" and self.rests_on <= report.covered and not report.unanswered


def digest_in(payload: object) -> str | None:
    """The digest of what a memory event read or wrote."""
    match payload:
        case {"sha256": str(stated)} | {"digest": str(stated)} if found := _DIGEST.fullmatch(stated.lower()):
            return found[1]
        case {"content": str(content)}:
            return kinds.digest(content)
    return None


def _parts(path: object) -> tuple[str, ...]:
    return PurePosixPath(path.replace("\\", "/")).parts if isinstance(path, str) else ()


class _Search:
    def __init__(self, file: Path, sha256: str, writes: Writes) -> None:
        self._file = file.absolute().parts
        self._sha256 = sha256
        self._writes = writes
        self._named: tuple[str, ...] = ()  # the longest recorded path that the file's own ends with
        self._last_named: int | None = None
        self.unreadable = 0
        self.hidden = False  # a redacted write is later than any that is known to be of this file
        self.cleared_by = 0  # the last event that was found to be later than a redacted write

    def visit(self, event: Event) -> None:
        if event.kind != kinds.MemoryWrite.kind:
            return
        self.hidden |= event.redacted
        payload = event.payload
        if not (written := digest_in(payload)):
            self.unreadable += 1
            return
        path = _parts(payload.get("path"))
        self._writes.add(event.seq, "/".join(path), written, matches=written == self._sha256)
        if path and len(path) >= len(self._named) and self._file[-len(path) :] == path:
            self._named, self._last_named = path, event.seq
        elif path or written != self._sha256:
            return
        if self.hidden:
            self.hidden, self.cleared_by = False, event.seq

    def result(self) -> Match | tuple[None, int | None]:
        """The write of these bytes, and the write that the file should hold if that is another."""
        if self._named and (match := self._writes.match_at("/".join(self._named))):
            return match
        if not (match := self._writes.best_match()):
            return None, self._last_named
        return match[0], self._last_named if self._named else match[1]


def trace(folder: Folder, file: Path, trust: Trust, answers: Answers | None, limit: int) -> Provenance:
    """It lists at most `limit` sources, and as many steps."""
    try:
        with file.open("rb") as content:
            sha256 = hashlib.file_digest(content, "sha256").hexdigest()
    except OSError as error:
        raise Invalid(f"cannot read {cause(error)}") from None
    sources, steps = Causes(limit), Causes(limit)
    with temporary_writes() as writes:
        search = _Search(file, sha256, writes)
        with examined(folder, trust, answers, search.visit) as (report, lines):
            if report.fault or not lines:
                return Provenance("broken", sha256, report)
            write, latest = (None if seq is None else _event_at(lines, seq) for seq in search.result())
            for event in _ancestors(lines, report.events, write, writes) if write else ():
                (steps if event.kind in _OWN_STEPS else sources).add(event)
    return Provenance(
        "unknown" if search.hidden else "unrecorded" if not write else "superseded" if latest else "written",
        sha256,
        report,
        write,
        latest,
        sources,
        steps,
        search.unreadable,
        max(write.seq, search.cleared_by) + 1 if write else 0,
    )


def _event_at(lines: Lines, seq: int) -> Event:
    return read_line(next(islice(lines.forward(), seq, None)))


def _ancestors(lines: Lines, size: int, write: Event, writes: Writes) -> Iterator[Event]:
    """Latest first. A memory read also leads back to the write of what it read, even in an earlier run."""
    wanted = bytearray(size)
    for parent in write.parents:
        wanted[parent] = True
    for seq, (_, line) in zip(reversed(range(size)), lines.backward(), strict=True):
        if not wanted[seq]:
            continue
        yield (event := read_line(line))
        for parent in event.parents:
            wanted[parent] = True
        read = digest_in(event.payload) if event.kind == kinds.MemoryRead.kind else None
        if read and (written := writes.last_of(read, before=seq)) is not None:
            wanted[written] = True
