"""Where a memory file's bytes came from."""

import hashlib
import re
from dataclasses import dataclass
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

_DIGEST = re.compile(r"(?:sha256:)?([0-9a-f]{64})")
_OWN_STEPS = {
    step.kind
    for step in (kinds.ModelCall, kinds.ModelResult, kinds.ToolCall, kinds.SideEffect, kinds.Permission)
} | {kinds.MemoryWrite.kind, kinds.Environment.kind}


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
    sources: tuple[Event, ...] = ()  # what led to the write from outside: inputs, tool results, memory
    steps: tuple[Event, ...] = ()  # the agent's own steps in between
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
    def __init__(self, file: Path, sha256: str) -> None:
        self._file = file.absolute().parts
        self._sha256 = sha256
        self._by_path: dict[tuple[str, ...], tuple[Event, Event | None]] = {}  # a match, and what replaced it
        self._named: tuple[str, ...] = ()  # the longest recorded path that the file's own ends with
        self._last_named: Event | None = None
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
        if written == self._sha256:
            self._by_path[path] = event, None
        elif path and path in self._by_path:
            self._by_path[path] = self._by_path[path][0], event
        if path and len(path) >= len(self._named) and self._file[-len(path) :] == path:
            self._named, self._last_named = path, event
        elif path or written != self._sha256:
            return
        if self.hidden:
            self.hidden, self.cleared_by = False, event.seq

    def result(self) -> tuple[Event | None, Event | None]:
        """The write of these bytes, and the write that the file should hold if that is another."""
        if self._last_named and self._named in self._by_path:
            return self._by_path[self._named]
        if not self._by_path:
            return None, self._last_named
        write, later = max(self._by_path.values(), key=lambda pair: (pair[1] is None, pair[0].seq))
        return write, self._last_named or later


def trace(folder: Folder, file: Path, trust: Trust, answers: Answers | None = None) -> Provenance:
    try:
        with file.open("rb") as content:
            sha256 = hashlib.file_digest(content, "sha256").hexdigest()
    except OSError as error:
        raise Invalid(f"cannot read {cause(error)}") from None
    search = _Search(file, sha256)
    with examined(folder, trust, answers, search.visit) as (report, lines):
        if report.fault or not lines:
            return Provenance("broken", sha256, report)
        write, latest = search.result()
        causes = _causes(lines, write) if write else []
    return Provenance(
        "unknown" if search.hidden else "unrecorded" if not write else "superseded" if latest else "written",
        sha256,
        report,
        write,
        latest,
        tuple(event for event in causes if event.kind not in _OWN_STEPS),
        tuple(event for event in causes if event.kind in _OWN_STEPS),
        search.unreadable,
        max(write.seq, search.cleared_by) + 1 if write else 0,
    )


def _causes(lines: Lines, write: Event) -> list[Event]:
    """Its ancestors. A memory read also leads back to the write of what it read, even in an earlier run."""
    wanted, found = set(write.parents), []
    read: set[str | None] = set()
    for _, line in lines.backward():
        if not wanted and not read:
            break
        event = read_line(line)
        written = digest_in(event.payload) if read and event.kind == kinds.MemoryWrite.kind else None
        if event.seq in wanted or written in read:
            found.append(event)
            read.discard(written)
            wanted.discard(event.seq)
            wanted.update(event.parents)
            if event.kind == kinds.MemoryRead.kind and (digest := digest_in(event.payload)):
                read.add(digest)
    return found[::-1]
