"""`events.jsonl`: appending durably beside other writers, and reading what is there.

Writers take turns under a lock on the folder, and each batch finds the chain's end in the file itself.
A reader holds the lock only while it notes where the file ends, so it never sees half a batch.
"""

import codecs
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from io import BufferedReader
from pathlib import Path

from witness.core.encoding import printable
from witness.core.errors import Invalid, LocalError
from witness.system.clock import Clock, iso
from witness.system.files import cause, locked
from witness.trail.event import CLOSED, MAX_LINE, REDACTION, Draft, Event, read_line, write_line

EVENTS = "events.jsonl"
_CHUNK = 16 << 10


class UnknownParent(Invalid):
    def __init__(self, index: int, parent: int, seq: int) -> None:
        super().__init__(f"parent {parent} is not an earlier event: this one would be event {seq}")
        self.index = index


class Closed(LocalError):
    def __init__(self, folder: Path, seq: int) -> None:
        super().__init__(
            f"{printable(folder)} was closed by event {seq}, and takes no more. Start another trail"
        )
        self.seq = seq


class Lines:
    """The whole lines that a file held at one moment. Blank ones are left out."""

    def __init__(self, file: BufferedReader) -> None:
        self.file = file
        self.end = os.fstat(file.fileno()).st_size
        start, last = next(self._pieces_backward())
        self.torn = len(last) if _is_torn(last) else 0
        self.unterminated = bool(last) and not self.torn
        if self.torn:
            self.end = start

    def forward(self, start: int = 0) -> Iterator[bytes]:
        """One pass at a time. A line over the limit comes in pieces, none of which is an event."""
        self.file.seek(start)
        left = self.end - start
        while raw := self.file.readline(min(left, MAX_LINE)):
            left -= len(raw)
            if line := _bare(raw):
                yield line

    def backward(self) -> Iterator[tuple[int, bytes]]:
        """Each line with the offset at which it ends."""
        for start, raw in self._pieces_backward():
            if line := _bare(raw):
                yield start + len(raw), line

    def _pieces_backward(self) -> Iterator[tuple[int, bytes]]:
        position, held = self.end, b""
        while position and len(held) <= MAX_LINE:
            length = min(position, max(_CHUNK, len(held)))
            position -= length
            chunk = os.pread(self.file.fileno(), length, position) + held
            end = len(chunk)
            while (newline := chunk.rfind(b"\n", 0, end)) >= 0:
                yield position + newline + 1, chunk[newline + 1 : end]
                end = newline
            held = chunk[:end]
        yield position, held


def _is_torn(last: bytes) -> bool:
    """Whether a crash can have left this after the last newline: a line's beginning, or unwritten blocks.

    The next writer drops it, so it must not hold a whole event, whatever follows that.
    """
    if len(last) > MAX_LINE:
        return False
    text = _bare(last).decode(errors="replace")
    try:
        _, end = json.JSONDecoder().raw_decode(text)
    except (ValueError, RecursionError):
        return True
    return set(text[end:]) == {"\0"}


def _bare(raw: bytes) -> bytes:
    return raw.removeprefix(codecs.BOM_UTF8).strip()


def append_durably(path: Path, lines: Lines, data: bytes) -> None:
    """Add `data` after the last whole line, or leave the lines as they were. The caller holds a lock."""
    with path.open("r+b", buffering=0) as file:
        try:
            if lines.torn:
                file.truncate(lines.end)
            file.seek(lines.end)
            rest = memoryview(b"\n" * lines.unterminated + data)
            while rest:
                rest = rest[file.write(rest) :]
            os.fsync(file.fileno())
        except BaseException:
            file.truncate(lines.end)
            raise


class Journal:
    def __init__(self, folder: Path, genesis: str) -> None:
        self.path = folder / EVENTS
        self.genesis = genesis  # the `prev` of event 0

    def turn(self, *, shared: bool = False) -> AbstractContextManager[None]:
        """The lock is on the folder, which outlives a rewritten file and may be read-only."""
        return locked(self.path.parent, shared=shared, folder=True)

    @contextmanager
    def reading(self) -> Iterator[Lines]:
        with ExitStack() as stack:
            with self.turn(shared=True):
                lines = Lines(stack.enter_context(self.path.open("rb")))
            yield lines

    def append(self, drafts: Sequence[Draft], clock: Clock) -> range:
        """Record all of a batch or, on an error, none. It is on disk when this returns."""
        try:
            with self.turn(), self.path.open("rb") as file:
                lines = Lines(file)
                numbers, data = self.chained(lines, drafts, clock)
                append_durably(self.path, lines, data)
        except OSError as error:
            raise LocalError(f"cannot record in {printable(self.path.parent)}: {cause(error)}") from None
        return numbers

    def chained(self, lines: Lines, drafts: Sequence[Draft], clock: Clock) -> tuple[range, bytes]:
        """The numbers and the text of `drafts` as the events that follow `lines`."""
        last = next(self._backward(lines), None)
        first, prev = (last.seq + 1, last.hash.hex()) if last else (0, self.genesis)
        if last and last.kind in (CLOSED, REDACTION) and any(new.kind != REDACTION for new in drafts):
            self._require_open(lines)
        time, written = iso(clock.now()), []
        for seq, new in enumerate(drafts, first):
            for parent in new.parents:
                if not first - seq <= parent < seq:
                    raise UnknownParent(seq - first, parent, seq)
            parents = tuple({parent if parent >= 0 else seq + parent: None for parent in new.parents})
            line, prev = write_line(Draft(new.kind, new.actor, parents, new.body), seq, time, prev)
            written.append(line)
        return range(first, first + len(drafts)), b"".join(written)

    def closed_by(self, lines: Lines) -> int | None:
        """Only redactions can follow that event."""
        last = next((event for event in self._backward(lines) if event.kind != REDACTION), None)
        return last.seq if last and last.kind == CLOSED else None

    def _require_open(self, lines: Lines) -> None:
        if (seq := self.closed_by(lines)) is not None:
            raise Closed(self.path.parent, seq)

    def _backward(self, lines: Lines) -> Iterator[Event]:
        for _, line in lines.backward():
            try:
                yield read_line(line)
            except Invalid as error:
                raise LocalError(
                    f"nothing can follow the last event of {printable(self.path)}, because {error}. "
                    "Keep this trail for `witness trail verify`, and start another"
                ) from None
