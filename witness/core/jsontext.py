"""JSON as the 1F916 tools read and write it, which is JavaScript's dialect.

The standard library does the work, because signed data may hold lone surrogates: JavaScript
escapes them, and the faster parsers and the RFC 8785 packages refuse them.
"""

import json
import math
import re
from decimal import Decimal
from typing import Any, NoReturn

from witness.core.encoding import MAX_SAFE_INTEGER, printable
from witness.core.errors import Invalid

MAX_DEPTH = 64
MAX_VALUES = 500_000  # of a fetched answer

Json = dict[str, Any]

_SURROGATE = re.compile("[\ud800-\udfff]")
_BRACKETS = bytes.maketrans(b"{}", b"[]")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_NOT_COUNTED = bytes(set(range(256)) - set(b'"[{,'))
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False).encode


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


def _finite(text: str) -> float:
    """1e999 would become infinity, which nothing can write back. JavaScript never sends one."""
    if math.isinf(number := float(text)):
        raise ValueError("a number is out of range")
    return number


_decode = json.JSONDecoder(parse_constant=_refuse_constant, parse_float=_finite).decode


def loads(data: bytes | str, what: str) -> Any:
    """Parse untrusted JSON. `what` names it in the error."""
    try:
        raw = data.encode() if isinstance(data, str) else data
        if _too_deep(raw):
            raise Invalid(f"{what} is nested deeper than the limit of {MAX_DEPTH}")
        return _decode(raw.decode().removeprefix("\ufeff"))
    except ValueError as error:
        start = data[:40].decode(errors="replace") if isinstance(data, bytes) else data[:40]
        found = f"it begins {printable(start.strip())!r}" if start.strip() else "it is empty"
        raise Invalid(f"{what} is not JSON: {found} ({printable(error, 100)})") from None


def load_object(data: bytes | str, what: str) -> Json:
    return as_object(loads(data, what), what)


def load_answer(data: bytes, what: str) -> Json:
    """As `load_object`, for a fetched body. Parsed, a few megabytes of `[],` would fill hundreds."""
    if len(data) > MAX_VALUES:
        marks = _without_escapes(data).translate(None, _NOT_COUNTED)
        strings = marks.count(b'"') // 2
        if strings > 2 * MAX_VALUES or sum(map(len, marks.split(b'"')[::2])) > MAX_VALUES:
            raise Invalid(f"{what} holds more than the limit of {MAX_VALUES:,} values")
    return load_object(data, what)


def as_object(value: object, what: str) -> Json:
    if not isinstance(value, dict):
        raise Invalid(f"{what} must be a JSON object")
    return value


def _without_escapes(raw: bytes) -> bytes:
    """Each quote that is left begins or ends a string."""
    return raw.replace(b"\\\\", b"").replace(b'\\"', b"")


def _too_deep(raw: bytes) -> bool:
    if raw.count(b"[") + raw.count(b"{") <= MAX_DEPTH:
        return False
    marks = _without_escapes(raw).translate(_BRACKETS, _NOT_STRUCTURE)
    brackets = b"".join(marks.replace(b'""', b"").split(b'"')[::2])
    brackets += b"]" * (brackets.count(b"[") - brackets.count(b"]"))  # a cut-off text is as deep as it got
    for _ in range(MAX_DEPTH):  # each pass removes the innermost level
        brackets = brackets.replace(b"[]", b"")
    return b"[]" in brackets


def dumps(value: object) -> bytes:
    """Compact UTF-8 JSON. For all but floats, byte for byte what `JSON.stringify` writes."""
    return _utf8(_encode(value))


def indented(value: object) -> bytes:
    """For a file that people read: ASCII, with a newline at its end."""
    return json.dumps(value, indent=2).encode() + b"\n"


def canonical(value: object) -> bytes:
    """RFC 8785 canonical JSON, with lone surrogates escaped as JavaScript does."""
    return _utf8(_canonical(value))


def _utf8(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:
        return _SURROGATE.sub(lambda match: f"\\u{ord(match[0]):04x}", text).encode()


def _canonical(value: object) -> str:
    if isinstance(value, dict):
        names = sorted(value, key=lambda name: name.encode("utf-16-be", "surrogatepass"))
        return "{" + ",".join(f"{_encode(name)}:{_canonical(value[name])}" for name in names) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(_canonical, value)) + "]"
    if isinstance(value, float) or (isinstance(value, int) and abs(value) > MAX_SAFE_INTEGER):
        return _number(float(Decimal(value)))
    return _encode(value)


def _number(value: float) -> str:
    """ECMAScript's Number::toString (RFC 8785, section 3.2.2.3)."""
    if not math.isfinite(value):
        return "null"
    if value == 0:
        return "0"
    shortest = Decimal(repr(value)).normalize()
    return format(shortest, "f" if 1e-6 <= abs(value) < 1e21 else "e")
