"""The terms in which the JSON that a node serves is typed. Its OpenAPI description is made from those types.

The patterns here only describe: what comes in is checked by the readers in `encoding`. Modules with shapes
postpone their annotations, so that those cost nothing until the description is asked for.
"""

from typing import Annotated

import msgspec
from msgspec import Meta

from witness.core.encoding import MAX_PROOF_HASHES
from witness.core.jsontext import Json

REFERENCE = "#/components/schemas/{name}"


class Shape(msgspec.Struct):
    """A JSON object, with its fields in order. Later releases may add fields, so none is forbidden."""

    def json(self) -> Json:
        found: Json = msgspec.to_builtins(self, enc_hook=_plain)
        return found


def _plain(value: object) -> str:
    """The configuration's origins and URLs are subclasses of `str`, which msgspec does not take for text."""
    if not isinstance(value, str):
        raise TypeError(f"{type(value).__name__} is no JSON value")
    return str(value)


def said(description: str) -> Meta:
    return Meta(description=description)


def among(*words: str) -> Meta:
    return Meta(extra_json_schema={"enum": list(words)})


def built_from(shape: type[Shape]) -> Meta:
    """For a value that is JSON already, as one is that has been stored."""
    return built_from_one_of(shape.__name__, shape)


def built_from_one_of(name: str, *shapes: type) -> Meta:
    """Likewise, under this name. msgspec has no union of objects that lack a tag, or do not begin with it."""
    return Meta(extra_json_schema={"$ref": REFERENCE.format(name=name)}, extra={name: shapes})


Count = Annotated[int, Meta(ge=0)]
Milliseconds = Annotated[Count, said("Milliseconds since the epoch")]
Time = Annotated[str, Meta(extra_json_schema={"format": "date-time"})]
Hash = Annotated[str, Meta(extra_json_schema={"pattern": "^[0-9a-f]{64}$"})]
Key = Annotated[
    str, Meta(extra_json_schema={"pattern": "^[A-Za-z0-9_-]{43}$"}), said("Ed25519, in base64url")
]
Proof = Annotated[list[Hash], Meta(max_length=MAX_PROOF_HASHES)]


class OfLog(Shape):
    """The start of a row that is about one log. `LogId.names` gives both fields."""

    registry: Annotated[str | None, said("The registry's origin; null for a C2SP log")]
    log: Annotated[str, said("The log's name at the registry, or a C2SP log's origin")]
