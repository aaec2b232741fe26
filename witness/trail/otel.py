"""Recording a trail from OpenTelemetry's GenAI spans. It needs the extra `witness-node[otel]`.

with record_spans("run"):
    agent.run_sync("When can we sail?")
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Self
from weakref import WeakKeyDictionary

from witness.core.errors import LocalError
from witness.system.files import StrPath
from witness.trail.api import Trail
from witness.trail.genai import Step, Steps, is_genai
from witness.trail.recording import Incomplete, Recording

try:
    from opentelemetry import trace
    from opentelemetry.context import Context
    from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor, TracerProvider
    from opentelemetry.sdk.trace.sampling import Decision, Sampler, SamplingResult
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"{error}: install witness-node with its [otel] extra", name=error.name
    ) from None

__all__ = ["Incomplete", "SpanRecording", "record_spans"]

_SpanId = tuple[int, int]

_current: ContextVar["SpanRecording | None"] = ContextVar("witness.trail.otel", default=None)
_processors: WeakKeyDictionary[TracerProvider, "_Processor"] = WeakKeyDictionary()
_attaching = threading.Lock()


def record_spans(trail: Trail | StrPath, provider: TracerProvider | None = None) -> "SpanRecording":
    """Record GenAI spans from now until the `with` block ends, or else until the provider shuts down.

    `provider` is the global one by default, which is made if there is none.
    """
    trail = trail if isinstance(trail, Trail) else Trail(trail)
    with _attaching:
        if provider is None and isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
            trace.set_tracer_provider(TracerProvider())
        chosen = provider or trace.get_tracer_provider()
        if not isinstance(chosen, TracerProvider):
            raise LocalError(
                f"the tracer provider is a {type(chosen).__name__}, not the OpenTelemetry SDK's. "
                "Give one `TracerProvider` to both `record_spans` and the framework"
            )
        if chosen not in _processors:
            _processors[chosen] = _attach(chosen)
    recording = SpanRecording(trail, _processors[chosen])
    _current.set(recording)
    return recording


def _attach(provider: TracerProvider) -> "_Processor":
    # The SDK has no public way to the tracers that it has handed out, each with the sampler of that time, or
    # to a limit that was set in code. Should it rename either, this raises before anything is recorded.
    provider.sampler = _NeverDrop(provider.sampler)
    for tracer in list(provider._tracers.values()):
        tracer.sampler = provider.sampler
    processor = _Processor(provider._span_limits.max_span_attribute_length)
    provider.add_span_processor(processor)
    os.register_at_fork(after_in_child=processor.forked)
    return processor


class _NeverDrop(Sampler):
    """A dropped span reaches no processor. One that is only recorded reaches us, and no exporter."""

    def __init__(self, sampler: Sampler) -> None:
        self._sampler = sampler

    def should_sample(self, *arguments: Any, **named: Any) -> SamplingResult:
        result = self._sampler.should_sample(*arguments, **named)
        if result.decision is not Decision.DROP:
            return result
        return SamplingResult(Decision.RECORD_ONLY, result.attributes, result.trace_state)

    def get_description(self) -> str:
        return f"NeverDrop{{{self._sampler.get_description()}}}"


class SpanRecording:
    """What `record_spans` gives. Its `with` block raises `Incomplete` at the end if anything was lost."""

    def __init__(self, trail: Trail, processor: "_Processor") -> None:
        self._trail = trail
        self._processor = processor
        self._outer = _current.get()
        self._reset()
        self._begun()
        processor.recordings.append(self)

    def _reset(self) -> None:
        self._lock = threading.RLock()
        self._recording: Recording | None = None  # None in a forked child, until it has a GenAI span
        self._open: dict[_SpanId, tuple[Step, bool]] = {}  # with whether it is a GenAI span
        self._saw_genai = False

    def _begun(self) -> Recording:
        self._recording = self._recording or Recording(self._trail, "opentelemetry", "recorder")
        return self._recording

    @property
    def gaps(self) -> list[str]:
        """What has been lost so far."""
        return self._recording.gaps if self._recording else []

    def end(self) -> None:
        """Stop recording. Raises `Incomplete` if anything was lost."""
        self._stop()
        if _current.get() is self:
            _current.set(self._outer)
        if gaps := self.gaps:
            raise Incomplete(gaps)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, raised: type[BaseException] | None, *_: object) -> None:
        try:
            self.end()
        except Incomplete:
            if raised is None:  # the agent's own exception matters more, and the trail has the gaps
                raise

    def _stop(self) -> None:
        with self._lock:
            if self in self._processor.recordings:
                self._processor.recordings.remove(self)
            if recording := self._recording:
                if still := sum(genai for _, genai in self._open.values()):
                    recording.gap(f"GenAI spans were still open at the end: {still}")
                if not self._saw_genai:
                    recording.gap("no GenAI span arrived. Is the framework's instrumentation on?")
                recording.end()
            self._open.clear()

    @contextmanager
    def _turn(self) -> Iterator[Recording]:
        """The SDK would log an exception and go on, and the trail would look whole."""
        with self._lock:
            recording = self._begun()
            try:
                yield recording
            except Exception as error:
                recording.gap(f"a span could not be recorded: {error!r}")

    def _start(self, span: ReadableSpan) -> None:
        attributes = dict(span.attributes or {})
        genai, own = is_genai(attributes), _id(span.context)
        if self._recording or genai:
            with self._turn() as recording:
                self._saw_genai |= genai
                parent, _ = self._open.get(_id(span.parent), (None, False))
                self._open[own] = Steps(recording).start(attributes, f"{own[0]:032x}", parent), genai

    def _end(self, span: ReadableSpan) -> None:
        attributes = dict(span.attributes or {})
        _, began_as_genai = self._open.get(_id(span.context), (None, False))
        if not began_as_genai and not is_genai(attributes):  # past the SDK's limit, the oldest are dropped
            self._open.pop(_id(span.context), None)
            return
        with self._turn() as recording:
            self._saw_genai = True
            if _id(span.context) not in self._open:
                self._start(span)
            step, _ = self._open.pop(_id(span.context))
            Steps(recording).end(step, attributes, _error(span))
            if span.dropped_attributes:
                recording.gap("a span lost attributes. Raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT")
            for name, value in attributes.items():
                if name.startswith("gen_ai.") and _reaches(value, self._processor.longest):
                    recording.gap(f"{name} was cut short. Raise OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT")


class _Processor(SpanProcessor):
    """One for each provider, which can never remove it. It hands each span to the recording that it is in."""

    def __init__(self, longest: int | None) -> None:
        self.longest = longest  # of an attribute's text
        self.recordings: list[SpanRecording] = []

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        if recording := self._owner(span):
            recording._start(span)

    def on_end(self, span: ReadableSpan) -> None:
        if recording := self._holder(span.context):
            recording._end(span)
        elif is_genai(span.attributes or {}) and (recording := self._owner(span)):
            with recording._turn() as record:
                record.gap("a GenAI span had begun before the recording did")
            recording._end(span)

    def _holder(self, span: trace.SpanContext | None) -> SpanRecording | None:
        return next((each for each in tuple(self.recordings) if _id(span) in each._open), None)

    def _owner(self, span: ReadableSpan) -> SpanRecording | None:
        """A new thread inherits no context, so the only recording takes its spans.

        A task that has outlived its own recording is another matter: its spans may be another customer's.
        """
        recordings = tuple(self.recordings)
        if (current := _current.get()) in recordings:
            return current
        if len(recordings) == 1 and not (current and current._processor is self):
            return recordings[0]
        if not (holder := self._holder(span.parent)) and is_genai(span.attributes or {}):
            for each in recordings:
                with each._turn() as recording:
                    recording.gap("a GenAI span was left out, as it may belong to another run")
        return holder

    def forked(self) -> None:
        """The parent's recording is the parent's to end."""
        for recording in self.recordings:
            recording._reset()

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return not any(recording.gaps for recording in tuple(self.recordings))

    def shutdown(self) -> None:
        for recording in tuple(self.recordings):
            recording._stop()


def _id(span: trace.SpanContext | None) -> _SpanId:
    return (span.trace_id, span.span_id) if span else (0, 0)


def _error(span: ReadableSpan) -> str | None:
    kind = (span.attributes or {}).get("error.type")
    text: object = span.status.description
    if span.status.is_ok and not kind:
        return None
    for event in span.events:
        if event.name == "exception" and event.attributes:
            kind, text = event.attributes.get("exception.type"), event.attributes.get("exception.message")
    return ": ".join(str(part) for part in (kind, text) if part) or "error"


def _reaches(value: object, longest: int | None) -> bool:
    """Whether the SDK may have cut any text in it, which it does without a mark."""
    if longest is None:
        return False
    if isinstance(value, dict):
        value = tuple(value.values())
    if isinstance(value, tuple):
        return any(_reaches(each, longest) for each in value)
    return isinstance(value, str | bytes) and len(value) >= longest
