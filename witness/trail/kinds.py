"""The payloads that the API records, one class for each kind of event."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import lru_cache
from hashlib import sha256
from typing import ClassVar, Self

from witness.trail.values import to_json


def digest(content: bytes | str) -> str:
    """SHA-256 in hex, which a trail keys as it records it. Text counts as UTF-8."""
    return sha256(content.encode(errors="surrogatepass") if isinstance(content, str) else content).hexdigest()


@dataclass(frozen=True)
class Payload:
    """Subclass this, as a frozen dataclass with a `kind`, to record a kind of your own."""

    kind: ClassVar[str]


@dataclass(frozen=True)
class Environment(Payload):
    """What the agent ran on: versions of software, and digests of snapshots, each by name."""

    kind = "environment"
    versions: Mapping[str, str]
    snapshots: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Input(Payload):
    """Something that came from outside, such as a user's request."""

    kind = "input"
    source: str
    content: object


@dataclass(frozen=True)
class ModelCall(Payload):
    kind = "model_call"
    model: str
    version: str
    prompt_sha256: str
    context_sha256: str | None = None
    parameters: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class ModelResult(Payload):
    """Name the call as a parent."""

    kind = "model_result"
    output: object = None
    error: str | BaseException | None = None


@dataclass(frozen=True)
class ToolCall(Payload):
    kind = "tool_call"
    tool: str
    arguments: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class ToolResult(Payload):
    """Name the call as a parent."""

    kind = "tool_result"
    output: object = None
    error: str | BaseException | None = None


@dataclass(frozen=True)
class SideEffect(Payload):
    """A change that a tool made in the world."""

    kind = "side_effect"
    action: str
    target: str
    detail: object = None


@dataclass(frozen=True)
class Permission(Payload):
    kind = "permission"
    action: str
    allowed: bool
    decided_by: str
    reason: str | None = None


@dataclass(frozen=True)
class _Memory(Payload):
    path: str
    sha256: str

    @classmethod
    def of(cls, path: str, content: bytes | str) -> Self:
        """`content` is all that the file holds. Only its digest is recorded."""
        return cls(path, digest(content))


class MemoryRead(_Memory):
    kind = "memory_read"


class MemoryWrite(_Memory):
    kind = "memory_write"


KINDS = tuple(
    payload.kind
    for payload in (
        *(Environment, Input, ModelCall, ModelResult, ToolCall, ToolResult),
        *(SideEffect, Permission, MemoryRead, MemoryWrite),
    )
)


def fields_of(payload: Payload) -> dict[str, object]:
    """The JSON object that is recorded."""
    kind: type = type(payload)
    return {name: to_json(getattr(payload, name)) for name in _names(kind)}


@lru_cache
def _names(kind: type) -> list[str]:
    return [each.name for each in fields(kind)]
