"""Recording what passes between an MCP client and a server.

A tool call is on disk before the server sees it, and one that cannot be recorded is refused. A result has
already happened, so it is passed on even if it cannot be recorded, and the recording then has a gap.
"""

import json
import threading
from collections import defaultdict, deque
from dataclasses import dataclass
from typing import Any

from witness.core.errors import WitnessError
from witness.core.jsontext import Json
from witness.system.files import cause
from witness.trail.api import Entry
from witness.trail.kinds import Input, ToolCall, ToolResult
from witness.trail.recording import NoResult, Recording

PARSE_ERROR, INTERNAL_ERROR = -32700, -32603

_CALL = "tools/call"
_INPUTS = ("initialize", "server/discover", "tools/list", "resources/read", "prompts/get")
_TASKS = ("tasks/get", "tasks/result")


@dataclass(slots=True)
class _Request:
    method: str
    params: Json
    call: int | None = None
    cancelled: bool = False


class Session:
    """Each method takes one line, before it is passed on. One thread may serve each direction."""

    def __init__(self, recording: Recording, actor: str) -> None:
        self._recording = recording
        self._actor = actor
        self._lock = threading.Lock()
        self._waiting: defaultdict[str, deque[_Request]] = defaultdict(deque)
        self._tasks: dict[str, int | None] = {}  # the call that began each

    def from_client(self, line: bytes) -> bytes | None:
        """None if the server may have it, and otherwise the answer for the client."""
        try:
            parsed = _parse(line)
        except ValueError:  # a more lenient server might find a call in it
            return refusal(PARSE_ERROR, "it is not JSON")
        messages = _messages(parsed)
        with self._lock:
            try:
                calls = iter(self._record_calls([m for m in messages if m.get("method") == _CALL]))
            except (WitnessError, OSError) as error:
                why = f"it could not be recorded: {cause(error)}"
                self._recording.gap(f"a tool call was refused, since {why}")
                errors = [
                    _error(m["id"], INTERNAL_ERROR, why) for m in messages if "method" in m and "id" in m
                ]
                return _line(errors if isinstance(parsed, list) else errors[0]) if errors else b""
            for message in messages:
                method, params = message.get("method"), _object(message.get("params"))
                call = next(calls) if method == _CALL else None
                if method == "notifications/cancelled":
                    self._cancel(_key(params.get("requestId")))
                elif isinstance(method, str) and "id" in message:
                    self._waiting[_key(message["id"])].append(_Request(method, params, call))
        return None

    def from_server(self, line: bytes) -> None:
        try:
            messages = _messages(_parse(line))
        except ValueError:
            return  # servers log here by mistake. If it was a result, its call stays unanswered
        with self._lock:
            for message in messages:
                if "method" not in message and (key := _key(message.get("id"))) in self._waiting:
                    request = self._waiting[key].popleft()
                    if not self._waiting[key]:
                        del self._waiting[key]
                    self._record_answer(request, message)

    def end(self) -> None:
        with self._lock:
            for requests in self._waiting.values():
                for request in requests:
                    if request.call is not None and not request.cancelled:
                        self._recording.gap(f"no answer to the tool call in event {request.call} was read")
            self._recording.end()

    def _record_calls(self, messages: list[Json]) -> list[int]:
        entries, places = [], []
        for message in messages:
            params, parent = _object(message.get("params")), self._recording.start
            if answers := params.get("inputResponses"):  # the server had asked the user something
                entries.append(Entry(Input("inputResponses", answers), self._actor, [parent]))
                parent = -1
            places.append(len(entries))
            call = ToolCall(params.get("name", ""), params.get("arguments") or {})
            entries.append(Entry(call, self._actor, [parent]))
        events = self._recording.require(entries) if entries else range(0)
        return [events[place] for place in places]

    def _cancel(self, key: str) -> None:
        """It stays waiting, since the server may answer all the same."""
        for request in self._waiting.get(key, ()):
            if request.call is not None and not request.cancelled:
                request.cancelled = True
                self._recording.note(NoResult("the client cancelled it"), self._actor, [request.call])

    def _record_answer(self, request: _Request, answer: Json) -> None:
        result = _object(answer.get("result"))
        if request.method == _CALL:
            if (task := _object(result.get("task", result)).get("taskId")) is not None:
                self._tasks[_key(task)] = request.call
            self._recording.note(_tool_result(answer), self._actor, [request.call])
        elif request.method in _TASKS:
            final = answer if request.method == "tasks/result" else result
            if "result" in final or "error" in final:
                call = self._tasks.get(_key(request.params.get("taskId")), self._recording.start)
                self._recording.note(_tool_result(final), self._actor, [call])
        elif request.method in _INPUTS and "result" in answer:
            source = f"{request.method} {request.params.get('uri') or request.params.get('name') or ''}"
            self._recording.note(
                Input(source.strip(), answer["result"]), self._actor, [self._recording.start]
            )


def refusal(code: int, why: str) -> bytes:
    """For a line whose id is not known."""
    return _line(_error(None, code, why))


def _tool_result(answer: Json) -> ToolResult:
    if (error := answer.get("error")) is not None:
        return ToolResult(error, str(_object(error).get("message") or "error"))
    result = answer.get("result")
    if not _object(result).get("isError"):
        return ToolResult(result)
    content = _object(result).get("content")
    first = _object(content[0]) if isinstance(content, list) and content else {}
    return ToolResult(result, str(first.get("text") or "error"))


def _parse(line: bytes) -> Any:
    """As leniently as any peer: NaN, a BOM and stray bytes pass."""
    try:
        return json.loads(line.decode("utf-8-sig", "surrogateescape"))
    except RecursionError:
        raise ValueError("it is nested too deep") from None


def _messages(parsed: object) -> list[Json]:
    return [each for each in (parsed if isinstance(parsed, list) else [parsed]) if isinstance(each, dict)]


def _object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def _key(identifier: object) -> str:
    """JavaScript answers the id 1.0 with 1."""
    return repr(int(identifier) if isinstance(identifier, float) and identifier.is_integer() else identifier)


def _error(identifier: object, code: int, why: str) -> Json:
    message = f"witness trail wrap did not pass this on, because {why}"
    return {"jsonrpc": "2.0", "id": identifier, "error": {"code": code, "message": message}}


def _line(message: object) -> bytes:
    return json.dumps(message).encode() + b"\n"
