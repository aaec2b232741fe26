"""Where a memory file's bytes came from."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Literal

from witness.trail import kinds
from witness.trail.cipher import Cipher
from witness.trail.digests import digest_in, file_digest
from witness.trail.event import Event, read_line
from witness.trail.folder import Folder
from witness.trail.journal import Lines
from witness.trail.report import Report
from witness.trail.trust import Answers, Trust
from witness.trail.verify import examined
from witness.trail.writes import Match, Writes, temporary_writes

_BYTES_EACH = 64 << 10  # of a listed cause, on average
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

    `unknown` means that the file's last write may be one that is redacted, or that names no digest.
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
        """Written, by events that the folder's holder could not have forged, in a trail that lost none."""
        return self.verdict == "written" and self.suffices(False, False) and not self.report.unanswered

    def suffices(self, allow_unanchored: bool, allow_incomplete: bool) -> bool:
        """What a recording lost may be a later write, or a source."""
        covered = allow_unanchored or self.rests_on <= self.report.covered
        return covered and (allow_incomplete or not self.report.incomplete)


def _parts(path: object) -> tuple[str, ...]:
    return PurePosixPath(path.replace("\\", "/")).parts if isinstance(path, str) else ()


class _Search:
    def __init__(self, file: Path, sha256: str, writes: Writes, cipher: Cipher | None) -> None:
        self._file = file.absolute().parts
        self._sha256 = cipher.keyed(sha256) if cipher else sha256
        self._writes = writes
        self._cipher = cipher
        self._named: tuple[str, ...] = ()  # the longest recorded path that the file's own ends with
        self._last_named: int | None = None
        self.unreadable = 0
        self.hidden = False  # a write that cannot be compared is later than any of this file that can
        self.cleared_by = 0  # the last event that was found to be later than such a write

    def visit(self, event: Event) -> None:
        if event.kind != kinds.MemoryWrite.kind:
            return
        payload, hidden = event.payload, event.hidden
        path = _parts(payload.get("path")) if isinstance(payload, dict) else ()
        names_file = bool(path) and len(path) >= len(self._named) and self._file[-len(path) :] == path
        if not (written := digest_in(payload, self._cipher)) or ("path",) in hidden:
            self.hidden |= event.redacted or bool(hidden) or names_file
            self.unreadable += 1
            return
        self._writes.add(event.seq, "/".join(path), written, matches=written == self._sha256)
        if names_file:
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
    sha256, cipher = file_digest(file), folder.cipher(required=True)
    sources, steps = Causes(limit), Causes(limit)
    with temporary_writes() as writes:
        search = _Search(file, sha256, writes, cipher)
        with examined(folder, trust, answers, search.visit) as (report, lines):
            if report.fault or not lines:
                return Provenance("broken", sha256, report)
            write, latest = (
                None if seq is None else _event_at(lines, seq, cipher) for seq in search.result()
            )
            for event in _ancestors(lines, report.events, write, writes, cipher) if write else ():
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


def _event_at(lines: Lines, seq: int, cipher: Cipher | None) -> Event:
    return read_line(next(islice(lines.forward(), seq, None)), cipher)


def _ancestors(
    lines: Lines, size: int, write: Event, writes: Writes, cipher: Cipher | None
) -> Iterator[Event]:
    """Latest first. A memory read also leads back to the write of what it read, even in an earlier run."""
    wanted = bytearray(size)
    for parent in write.parents:
        wanted[parent] = True
    for seq, (_, line) in zip(reversed(range(size)), lines.backward(), strict=True):
        if not wanted[seq]:
            continue
        yield (event := read_line(line, cipher))
        for parent in event.parents:
            wanted[parent] = True
        read = digest_in(event.payload, cipher) if event.kind == kinds.MemoryRead.kind else None
        if read and (written := writes.last_of(read, before=seq)) is not None:
            wanted[written] = True
