"""Recording JSON lines from a stream, in batches as large as what has arrived."""

import codecs
import difflib
import io
from array import array
from collections.abc import Callable, Iterator

from witness.core import jsontext
from witness.core.encoding import quoted
from witness.core.errors import Invalid
from witness.system.clock import Clock
from witness.system.files import NOT_UTF8, require_text
from witness.trail import fastjson
from witness.trail.digests import digest_in
from witness.trail.event import MAX_PAYLOAD, Draft
from witness.trail.journal import UnknownParent
from witness.trail.kinds import KINDS, MemoryWrite
from witness.trail.recorder import Recorder

FIELDS = ("kind", "actor", "parents", "payload")
MAX_LINE = MAX_PAYLOAD + (256 << 10)
_READ = 256 << 10
_MAX_KINDS = 100  # that are checked for a misspelling


class Intake:
    """One stream's events. A negative parent counts back through this stream, whoever else writes."""

    def __init__(self, recorder: Recorder, clock: Clock, warn: Callable[[str], None]) -> None:
        self._recorder = recorder
        self._clock = clock
        self._warn = warn
        self._kinds = set(KINDS)
        self._warned_of_memory = False
        self.recorded = array("q")

    def record(self, stream: io.BufferedIOBase) -> Iterator[list[tuple[int, int]]]:
        """Yield the line and event numbers of each batch once it is on disk. Stops at a malformed line."""
        for batch in _batches(stream):
            drafts: list[Draft] = []
            fault: tuple[int, Invalid] | None = None
            for number, line in batch:
                try:
                    drafts.append(self._read(line, number, pending=len(drafts)))
                except Invalid as error:
                    fault = number, error
                    break
            try:
                events = self._append(drafts)
            except UnknownParent as error:
                fault = batch[error.index][0], error
                events = self._append(drafts[: error.index])
            yield [(number, seq) for (number, _), seq in zip(batch, events, strict=False)]
            if fault:
                raise Invalid(
                    f"line {fault[0]}: {fault[1]}\n"
                    f"All before that line is recorded ({len(self.recorded):,}), and nothing from it on."
                )

    def _append(self, drafts: list[Draft]) -> range:
        events = self._recorder.journal.append(drafts, self._clock) if drafts else range(0)
        self.recorded.extend(events)
        return events

    def _read(self, line: str, number: int, pending: int) -> Draft:
        if len(line) > MAX_LINE:
            raise Invalid(f"it is longer than the limit of {MAX_LINE:,} characters. Record a digest instead")
        require_text(line, "it")
        try:
            fields = jsontext.as_object(fastjson.loads(line.encode(), "it"), "it")
        except UnicodeEncodeError:
            raise Invalid(f"it {NOT_UTF8}") from None
        for name in fields:
            if name not in FIELDS:
                raise Invalid(
                    f"{quoted(name)} is not a field: use kind, actor and parents, and put the rest in payload"
                )
        parents, payload = fields.get("parents"), fields.get("payload", {})
        # Some languages write every number with a point.
        if isinstance(parents, list) and float in map(type, parents):
            parents = [
                int(each) if isinstance(each, float) and each.is_integer() else each for each in parents
            ]
        parents = () if parents is None else parents
        new = self._recorder.draft(fields.get("kind"), fields.get("actor"), parents, payload)
        self._advise(new.kind, payload, number)
        if new.parents and min(new.parents) < -pending:
            return Draft(
                new.kind, new.actor, tuple(self._resolve(each, pending) for each in new.parents), new.body
            )
        return new

    def _resolve(self, parent: int, pending: int) -> int:
        """Turn a count that reaches back past this batch into an event's number."""
        if parent >= -pending:
            return parent
        if -parent > pending + len(self.recorded):
            raise Invalid(f"parent {parent} counts back past the first line of this input")
        return self.recorded[parent + pending]

    def _advise(self, kind: str, payload: object, number: int) -> None:
        """These are recorded all the same: a doubtful event is worth more than none."""
        if kind not in self._kinds and len(self._kinds) < _MAX_KINDS:
            self._kinds.add(kind)
            for near in difflib.get_close_matches(kind.lower(), KINDS, 1, 0.8):
                self._warn(f"line {number}: {kind!r} is recorded as a kind of your own; is it {near!r}?")
        if kind == MemoryWrite.kind and not self._warned_of_memory and not digest_in(payload):
            self._warned_of_memory = True
            self._warn(
                f'line {number}: this payload has neither "sha256" (64 hex digits) nor "content" (text), '
                "so `witness trail memory` cannot match it to a file"
            )


def _batches(stream: io.BufferedIOBase) -> Iterator[list[tuple[int, str]]]:
    """The numbered lines that are not blank. It never waits for more while it holds a whole line."""
    data = stream.read1(_READ)
    decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")  # bad bytes fail only their own line
    text = io.IncrementalNewlineDecoder(decoder, translate=True)
    count, held = 0, ""
    while True:
        *lines, held = (held + text.decode(data, final=not data)).split("\n")
        if not data or len(held) > MAX_LINE:
            lines.append(held)
        bare = (line if len(line) > MAX_LINE else line.strip(" \t\ufeff\x1a") for line in lines)
        if batch := [(number, line) for number, line in enumerate(bare, count + 1) if line]:
            yield batch
        if not data:
            return
        count, data = count + len(lines), stream.read1(_READ)
