"""Handing recorded results back to a rerun. Nothing here calls a model or a tool."""

from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from witness.core import jsontext
from witness.core.encoding import quoted
from witness.core.errors import WitnessError
from witness.trail.digests import with_keyed_digests
from witness.trail.event import Event, payload_bytes
from witness.trail.folder import Folder
from witness.trail.kinds import ModelCall, ModelResult, ToolCall, ToolResult, fields_of
from witness.trail.values import restore
from witness.trail.verify import sound

_ANSWERS = {ModelResult.kind: ModelCall.kind, ToolResult.kind: ToolCall.kind}


class RerunStopped(WitnessError):
    """The rerun left the recorded run. `event` is the recorded call that was due, if there was one."""

    def __init__(self, event: int | None, reason: str) -> None:
        super().__init__(reason if event is None else f"event {event}: {reason}")
        self.event = event


@dataclass(slots=True)
class _Call:
    event: Event
    result: Event | None = None


class Rerun:
    """Each actor must make its recorded calls in their order; actors may interleave in any way.

    After the first call that differs, every call raises the same `RerunStopped`.
    """

    def __init__(self, folder: Folder, start: int, stop: int | None, types: Iterable[type] = ()) -> None:
        self._cipher, self._types = folder.cipher(required=True), tuple(types)
        self._due: defaultdict[str, deque[_Call]] = defaultdict(deque)
        self._stopped: RerunStopped | None = None
        unanswered: dict[tuple[int, str], _Call] = {}

        def visit(event: Event) -> None:
            if event.kind in _ANSWERS.values() and start <= event.seq and (stop is None or event.seq < stop):
                unanswered[event.seq, event.kind] = call = _Call(event)
                self._due[event.actor].append(call)
            elif event.kind in _ANSWERS:
                for parent in event.parents:
                    if answered := unanswered.pop((parent, _ANSWERS[event.kind]), None):
                        answered.result = event

        with sound(folder, visit):
            pass

    def model(self, call: ModelCall, *, actor: str) -> ModelResult:
        return ModelResult(*self._answer(call, actor))

    def tool(self, call: ToolCall, *, actor: str) -> ToolResult:
        return ToolResult(*self._answer(call, actor))

    def finish(self) -> None:
        """Raises `RerunStopped` if the rerun differed, or left a recorded call unmade."""
        left = [calls[0].event for calls in self._due.values() if calls]
        if left and not self._stopped:
            first = min(left, key=lambda event: event.seq)
            self._stopped = RerunStopped(first.seq, f"{first.actor} never made this {first.kind}")
        if self._stopped:
            raise self._stopped

    def _answer(self, call: ModelCall | ToolCall, actor: str) -> tuple[Any, Any]:
        if not self._stopped:
            try:
                payload = restore(self._result_of(call, actor).payload, self._types)
            except RerunStopped as stopped:
                self._stopped = stopped
            else:
                if isinstance(payload, dict) and payload and payload.keys() <= {"output", "error"}:
                    return payload.get("output"), payload.get("error")
                return payload, None  # another recorder's own shape
        raise self._stopped

    def _result_of(self, call: ModelCall | ToolCall, actor: str) -> Event:
        if not self._due[actor]:
            raise RerunStopped(
                None, f"{actor} made a {call.kind}, and the trail has no further call of theirs"
            )
        due = self._due[actor].popleft()
        seq = due.event.seq
        if due.event.kind != call.kind:
            raise RerunStopped(seq, f"{actor} made a {call.kind} where a {due.event.kind} is recorded")
        if any(event.redacted or event.hidden for event in (due.event, due.result) if event):
            raise RerunStopped(seq, "the call or its result is redacted, in whole or in part")
        made, recorded = jsontext.loads(payload_bytes(fields_of(call)), "the call"), due.event.payload
        made, recorded = (with_keyed_digests(call.kind, each, self._cipher) for each in (made, recorded))
        if not isinstance(recorded, dict):
            raise RerunStopped(
                seq, f"the recorded call is {quoted(recorded)}, which has no fields to compare"
            )
        for name in made | recorded:
            was, now = recorded.get(name), made.get(name)
            if not _same(was, now) and not (was in (None, {}) and now in (None, {})):
                raise RerunStopped(seq, f"{name} differs: recorded {quoted(was)}, now {quoted(now)}")
        if not due.result:
            raise RerunStopped(seq, "no result of this call is recorded")
        return due.result


def _same(one: object, other: object) -> bool:
    """Equal as JSON: 1 is 1.0, but it is not true."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_same(one[name], other[name]) for name in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_same, one, other))
    return one == other and isinstance(one, bool) == isinstance(other, bool)
