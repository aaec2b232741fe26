"""Following the hash chain, and naming the first place where it fails."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256

import msgspec

from witness.core.errors import Invalid
from witness.trail.cipher import Cipher
from witness.trail.event import CLOSED, REDACTION, Event, read_line
from witness.trail.runs import Runs


@dataclass(frozen=True, slots=True)
class Fault:
    """Why a trail is broken. `event` is the first that cannot be relied on, if the fault is in the events."""

    event: int | None
    code: str
    reason: str

    def __str__(self) -> str:
        return self.reason if self.event is None else f"event {self.event}: {self.reason}"


class Broken(Invalid):
    """The trail does not verify, so what was asked for was not done."""

    def __init__(self, fault: Fault) -> None:
        super().__init__(f"the trail is broken: {fault}")
        self.fault = fault


def earliest(faults: list[Fault]) -> Fault | None:
    return min(faults, key=lambda fault: (fault.event is None, fault.event or 0), default=None)


class Replaced:
    """The ciphertexts that redactions of fields left. No commitment covers them, so each redaction does."""

    def __init__(self) -> None:
        self._digest = sha256()
        self.count = 0
        self.first: int | None = None

    def add(self, event: Event) -> None:
        if event.encrypted and event.encrypted.replaced:
            self._digest.update(event.hash + event.encrypted.replaced)
            self.count += 1
            self.first = event.seq if self.first is None else self.first

    @property
    def digest(self) -> str | None:
        return self._digest.hexdigest() if self.count else None


class Chain:
    """Yields the events as far as they link. Once it is exhausted, `faults` says what was wrong."""

    def __init__(
        self, lines: Iterator[bytes], prev: str, size: int = 0, cipher: Cipher | None = None
    ) -> None:
        self._cipher = cipher
        self._from_start = size == 0
        self._lines = lines
        self._prev = prev
        self.size = size
        self.redacted = 0
        self.locked = 0
        self.replaced = Replaced()
        self.closed_by: int | None = None
        self._stated: object = None  # by the last redaction, of the replaced ciphertexts
        self.faults: list[Fault] = []
        self.whole = False  # whether it linked as far as the last line
        self._unexplained = Runs()  # no payload, and so far no redaction that owns up to it

    def __iter__(self) -> Iterator[Event]:
        for line in self._lines:
            try:
                event = read_line(line)
                if placed := event.seq == self.size and event.prev == self._prev:
                    event = event.decrypted(self._cipher)
            except Invalid as error:
                self.faults.append(Fault(self.size, "edited", str(error)))
                self._read_on()
                break
            if not placed:
                self._explain(event)
                self.faults.append(self._misplaced(event, moved=self._read_on()))
                break
            self._count(event)
            self.size, self._prev = self.size + 1, event.hash.hex()
            yield event
        else:
            self.whole = True
            if self._from_start and self.replaced.digest != self._stated:
                reason = "the payloads with redacted fields are not as the last redaction event left them"
                self.faults.append(Fault(self.replaced.first, "fields-removed", reason))
        if self._unexplained.spans:
            reason = "its payload is gone, and no redaction event records that"
            self.faults.append(Fault(self._unexplained.spans[0][0], "payload-removed", reason))

    def _count(self, event: Event) -> None:
        if event.encrypted:
            self.locked += event.locked
            self.replaced.add(event)
        elif event.redacted:
            self.redacted += 1
            self._unexplained.add(event.seq, event.seq)
        if event.kind == REDACTION:
            self._explain(event)
        elif self.closed_by is not None:
            self.faults.append(Fault(event.seq, "after-close", f"event {self.closed_by} closed the trail"))
            self.closed_by = None
        elif event.kind == CLOSED:
            self.closed_by = event.seq

    def _explain(self, event: Event) -> None:
        if event.kind == REDACTION and not event.encrypted:
            with suppress(Invalid, msgspec.ValidationError):  # then it explains nothing
                self._stated = event.get("ciphertexts")
                for first, last in msgspec.convert(event.get("events"), list[tuple[int, int]]):
                    self._unexplained.remove(first, last)

    def _read_on(self) -> bool:
        """Whether the event that was due comes later. Redactions past a break still explain what is gone."""
        found = False
        for line in self._lines:
            with suppress(Invalid):
                event = read_line(line)
                found |= event.seq == self.size
                self._explain(event)
        return found

    def _misplaced(self, event: Event, moved: bool) -> Fault:
        due = self.size
        if event.seq < due:
            return Fault(due, "inserted", f"a second event {event.seq} stands in its place")
        if moved and event.seq > due:
            return Fault(due, "reordered", f"it was moved: event {event.seq} comes before it")
        if event.seq > due:
            return Fault(due, "deleted", f"it was deleted: event {event.seq} stands in its place")
        if due == 0:
            return Fault(0, "key-swapped", "it was recorded for a trail with another key")
        return Fault(due - 1, "unlinked", f"event {due} does not link to it, so one of the two was replaced")
