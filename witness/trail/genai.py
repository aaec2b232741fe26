"""Turning spans of OpenTelemetry's GenAI conventions into events.

Spans nest by time, and events link by cause. So within one agent's run, a model call follows the results
that were there when it began, and a tool call follows the model's answer that asked for it.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from witness.core import jsontext
from witness.core.encoding import printable
from witness.core.errors import Invalid
from witness.trail.kinds import Input, ModelCall, ModelResult, Payload, ToolCall, ToolResult
from witness.trail.recording import NoResult, Recording

Attributes = Mapping[str, Any]

_OPERATION, _TOOL, _MODEL = "gen_ai.operation.name", "gen_ai.tool.name", "gen_ai.request.model"
_ARGUMENTS, _RESULT = "gen_ai.tool.call.arguments", "gen_ai.tool.call.result"
_INPUT, _OUTPUT = "gen_ai.input.messages", "gen_ai.output.messages"
_AGENTS = ("invoke_agent", "invoke_workflow")
_MODELS = ("chat", "text_completion", "generate_content")
_CAPTURE = (
    "Turn on the framework's capture of content; for OpenTelemetry's own instrumentations, "
    "set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY"
)


@dataclass(frozen=True)
class AgentCall(Payload):
    kind = "agent_call"
    operation: str
    conversation: str | None
    trace: str


@dataclass(frozen=True)
class AgentResult(Payload):
    kind = "agent_result"
    output: object
    error: str | None


@dataclass(frozen=True)
class ToolStarted(Payload):
    """A tool is about to run, and its span does not have the arguments yet."""

    kind = "tool_started"
    tool: str


@dataclass(frozen=True)
class Prompt(Payload):
    """A model call. What it shares with the call that it `continues` is left out, or a run would grow squared."""

    kind = ModelCall.kind
    model: str | None
    version: str | None
    messages: object
    instructions: object  # None: as before
    tools: object
    parameters: Attributes
    continues: int | None
    repeated: int | None  # this many of that call's messages come before `messages`


@dataclass(frozen=True)
class Operation(Payload):
    """Any other GenAI span, such as a retrieval or an embedding."""

    kind = "operation"
    operation: str | None
    attributes: Attributes
    error: str | None


@dataclass(frozen=True, slots=True)
class _Sent:
    event: int | None = None
    messages: tuple[object, ...] = ()
    instructions: object = None
    tools: object = None


@dataclass(slots=True)
class _Scope:
    """What has happened inside an agent's run, or a tool's."""

    actor: str
    tips: set[int | None]  # the events that nothing has followed yet
    operation: str | None = None
    sent: _Sent = _Sent()
    answer: int | None = None  # the model's last
    asked: dict[str, int | None] = field(default_factory=dict)  # the answer behind each tool call's id


@dataclass(slots=True)
class Step:
    """An open span. One that is not of the conventions only passes its scope on."""

    trace: str
    outer: _Scope
    inner: _Scope
    causes: set[int | None]
    call: int | None = None
    called: bool = False


def is_genai(attributes: Attributes) -> bool:
    return any(name in attributes for name in (_OPERATION, _TOOL, _MODEL))


class Steps:
    """The caller takes turns."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording

    def start(self, attributes: Attributes, trace: str, parent: Step | None) -> Step:
        outer = parent.inner if parent else _Scope("agent", {self._recording.start})
        step = Step(trace, outer, outer, set(outer.tips))
        operation = attributes.get(_OPERATION)
        if operation in _AGENTS:
            self._call_agent(step, attributes)
        elif operation == "execute_tool":
            self._call_tool(step, attributes, last_chance=False)
        if operation:
            step.inner = _Scope(_actor(step, attributes), {step.call} if step.call else set(step.causes))
            step.inner.operation = operation
        return step

    def end(self, step: Step, attributes: Attributes, error: str | None) -> None:
        operation = attributes.get(_OPERATION)
        if operation in _AGENTS:
            result = self._end_agent(step, attributes, error)
        elif operation == "execute_tool":
            result = self._end_tool(step, attributes, error)
        elif operation in _MODELS:
            result = self._end_model(step, attributes, error)
        else:
            other = Operation(operation, _under("gen_ai.", attributes), error)
            result = self._recording.note(other, _actor(step, attributes), step.causes | _within(step))
        if result is not None:
            step.outer.tips = step.outer.tips - step.causes | {result}

    def _call_agent(self, step: Step, attributes: Attributes) -> None:
        call = AgentCall(attributes[_OPERATION], attributes.get("gen_ai.conversation.id"), step.trace)
        step.call, step.called = self._recording.note(call, _actor(step, attributes), step.causes), True

    def _end_agent(self, step: Step, attributes: Attributes, error: str | None) -> int | None:
        if not step.called:
            self._call_agent(step, attributes)
        result = AgentResult(_value(attributes.get(_OUTPUT)), error)
        return self._recording.note(result, _actor(step, attributes), {step.call} | _within(step))

    def _call_tool(self, step: Step, attributes: Attributes, last_chance: bool) -> None:
        """Something is on disk before the tool runs, since the tool may be what kills the process."""
        tool, outer = attributes.get(_TOOL, ""), step.outer
        if (asker := outer.asked.get(attributes.get("gen_ai.tool.call.id", ""), outer.answer)) is not None:
            step.causes = {asker}
        step.called = last_chance or _ARGUMENTS in attributes
        call = ToolCall(tool, _value(attributes.get(_ARGUMENTS))) if step.called else ToolStarted(tool)
        step.call = self._recording.note(call, _actor(step, attributes), {step.call} - {None} or step.causes)

    def _end_tool(self, step: Step, attributes: Attributes, error: str | None) -> int | None:
        within = _within(step)
        if not step.called:
            self._call_tool(step, attributes, last_chance=True)
        if _ARGUMENTS not in attributes and _RESULT not in attributes:
            self._lacks_content(step, attributes)
        result: Payload = NoResult("the span ended with neither a result nor an error")
        if _RESULT in attributes or error:
            result = ToolResult(_value(attributes.get(_RESULT)), error)
        return self._recording.note(result, _actor(step, attributes), {step.call} | within)

    def _end_model(self, step: Step, attributes: Attributes, error: str | None) -> int | None:
        scope, actor = step.outer, _actor(step, attributes)
        if _INPUT not in attributes or (_OUTPUT not in attributes and not error):
            self._lacks_content(step, attributes)
        before, messages = scope.sent, tuple(_listed(_value(attributes.get(_INPUT))))
        instructions = _value(attributes.get("gen_ai.system_instructions", []))
        tools = _value(attributes.get("gen_ai.tool.definitions", []))
        same = [now == then for now, then in zip(messages, before.messages, strict=False)]
        repeated = [*same, False].index(False)
        inputs = {
            self._recording.note(Input("user", said), actor, step.causes)
            for said in map(_said_by_user, messages[repeated:])
            if said
        }
        prompt = Prompt(
            attributes.get(_MODEL),
            attributes.get("gen_ai.response.model"),
            messages[repeated:],
            None if instructions == before.instructions else instructions,
            None if tools == before.tools else tools,
            {name: value for name, value in _under("gen_ai.request.", attributes).items() if name != "model"},
            before.event,
            None if before.event is None else repeated,
        )
        call = self._recording.note(prompt, actor, inputs - {None} or step.causes)
        if call is not None:
            scope.sent = _Sent(call, messages, instructions, tools)
        answered = _value(attributes.get(_OUTPUT))
        output = {"messages": answered, "usage": _under("gen_ai.usage.", attributes)}
        result = ModelResult(output | _under("gen_ai.response.", attributes), error)
        scope.answer = self._recording.note(result, actor, {call} | _within(step))
        for message in _listed(answered):
            for part in _parts(message):
                if part.get("type") == "tool_call" and isinstance(part.get("id"), str):
                    scope.asked[part["id"]] = scope.answer
        return scope.answer

    def _lacks_content(self, step: Step, attributes: Attributes) -> None:
        # A client library's span inside the framework's own is the same call again, and that one is judged.
        if (operation := attributes[_OPERATION]) != step.outer.operation:
            self._recording.gap(f"a span of the operation {operation} came without its content. {_CAPTURE}")


def _within(step: Step) -> set[int | None]:
    """The last events of the spans inside this one."""
    return set() if step.inner is step.outer else step.inner.tips - step.causes - {step.call}


def _actor(step: Step, attributes: Attributes) -> str:
    name = attributes.get("gen_ai.agent.name") or attributes.get("gen_ai.workflow.name")
    return printable(name)[:200] if name else step.outer.actor


def _value(value: Any) -> Any:
    """The conventions allow a structure, or its JSON text."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(Invalid):
            return jsontext.loads(value, "it")
    return value


def _under(prefix: str, attributes: Attributes) -> dict[str, Any]:
    return {name.removeprefix(prefix): _value(v) for name, v in attributes.items() if name.startswith(prefix)}


def _listed(value: object) -> list[object]:
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]


def _parts(message: object) -> list[Attributes]:
    parts = _listed(message.get("parts")) if isinstance(message, Mapping) else []
    return [part for part in parts if isinstance(part, Mapping)]


def _said_by_user(message: object) -> object:
    """Some frameworks send tools' results in the user's role."""
    if not isinstance(message, Mapping) or message.get("role") != "user":
        return None
    parts = [part for part in _parts(message) if part.get("type") != "tool_call_response"]
    return parts[0].get("content") if len(parts) == 1 and parts[0].get("type") == "text" else parts
