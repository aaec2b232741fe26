"""Python's values as JSON, and back. A trail can name a class, but only one that the caller brought is used.

What JSON lacks becomes an object with the key `$python`. Tuples, and keys that are numbers, are plain JSON,
except within such an object, which would otherwise not come back equal.
"""

import builtins
import dataclasses
import json
import math
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import cache
from pathlib import Path, PurePath, PurePosixPath, PureWindowsPath
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo, available_timezones

from witness.core.errors import Invalid
from witness.core.jsontext import MAX_DEPTH, Json

TAG = "$python"

# Each is written as text. A subclass comes before its base.
_TEXTS: dict[str, tuple[type, Callable[[Any], str], Callable[[str], object]]] = {
    "float": (float, float.__repr__, float),
    "bytes": (bytes, lambda data: b64encode(data).decode(), b64decode),
    "bytearray": (bytearray, lambda data: b64encode(data).decode(), lambda text: bytearray(b64decode(text))),
    "datetime": (datetime, datetime.isoformat, datetime.fromisoformat),
    "date": (date, date.isoformat, date.fromisoformat),
    "time": (time, time.isoformat, time.fromisoformat),
    "decimal": (Decimal, str, Decimal),
    "uuid": (UUID, str, UUID),
    "path": (Path, str, Path),
    "windows_path": (PureWindowsPath, str, PureWindowsPath),
    "pure_path": (PurePath, str, PurePosixPath),
}
_COLLECTIONS: dict[str, Any] = {"tuple": tuple, "set": set, "frozenset": frozenset, "dict": dict}
_BUILT_IN = {
    f"builtins.{name}": kind
    for name, kind in vars(builtins).items()
    if isinstance(kind, type) and issubclass(kind, Exception)
}
_PLAIN = {str, int, bool, type(None)}
_TEXT = {str}
_MICROSECOND = timedelta(microseconds=1)
_zones = cache(available_timezones)


class Recorded:
    """Stands in for a dataclass or an enum whose class was not brought. It equals what was recorded."""

    def __init__(self, stored: Json, attributes: Mapping[str, object]) -> None:
        self.__stored = stored
        self.__attributes = dict(attributes)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name not in vars(self).get("_Recorded__attributes", ()):
            raise AttributeError(f"no {name!r} was recorded. For methods, bring the class in `types`")
        return self.__attributes[name]

    def __json__(self) -> Json:
        return self.__stored

    def __eq__(self, other: object) -> bool:
        with suppress(Invalid):
            return bool(_encode(other, 0, True) == self.__stored)
        return False

    def __hash__(self) -> int:
        return hash(self.__stored["class"])

    def __repr__(self) -> str:
        return f"<recorded {self.__stored['class']} {self.__attributes}>"


class RecordedError(Recorded, Exception):
    """Stands in for an exception whose class is not built in, and was not brought."""

    def __str__(self) -> str:
        return str(self.__json__().get("message"))


def to_json(value: object) -> Any:
    """A copy in JSON's own types, with no subclass. Raises `Invalid` for what could not be given back."""
    return _encode(value, 0, False)


def _name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def _encode(value: Any, depth: int, exact: bool) -> Any:
    if type(value) in _PLAIN:
        return value
    if depth > MAX_DEPTH:
        raise Invalid(f"the payload is nested deeper than the limit of {MAX_DEPTH}, or holds itself")
    if type(value) is dict and TAG not in value and _TEXT.issuperset(map(type, value)):
        return {  # the usual case, with no call for a plain member
            key: member if type(member) in _PLAIN else _encode(member, depth + 1, exact)
            for key, member in value.items()
        }
    if _is_scalar(value):
        return _tagged(value, depth + 1) if exact and isinstance(value, Enum) else _base(value)
    if isinstance(value, list if exact else (list, tuple)):
        return [_encode(member, depth + 1, exact) for member in value]
    if isinstance(value, Mapping):
        names = [_key(key, exact) for key in value]
        if len(set(names) - {None, TAG}) == len(names):  # 1 and "1" must not become one key
            return _encode(dict(zip(names, value.values(), strict=True)), depth, exact)
    return _tagged(value, depth + 1)


def _is_scalar(value: object) -> bool:
    return math.isfinite(value) if isinstance(value, float) else isinstance(value, (str, int))


def _base(value: Any) -> Any:
    """Without its subclass, whatever that overrides."""
    if isinstance(value, float):
        return float.__float__(value)
    return str.__str__(value) if isinstance(value, str) else int.__int__(value)


def _key(key: object, exact: bool) -> str | None:
    """The text that JSON makes of it, if any."""
    if isinstance(key, str):
        return str.__str__(key)
    with suppress(ValueError):  # an integer too long to print
        return json.dumps(key) if not exact and (key is None or _is_scalar(key)) else None
    return None


def _tagged(value: Any, depth: int) -> Json:
    def each(members: Iterable[object]) -> list[Any]:
        return [_encode(member, depth, True) for member in members]

    if isinstance(value, Recorded):
        return value.__json__()
    if isinstance(value, Enum):
        return {TAG: "enum", "class": _name(type(value)), "name": value.name, "value": each([value.value])[0]}
    if isinstance(value, BaseException):
        return _exception(value, depth)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = [field.name for field in dataclasses.fields(value) if hasattr(value, field.name)]
        fields = dict(zip(names, each(getattr(value, name) for name in names), strict=True))
        return {TAG: "dataclass", "class": _name(type(value)), "fields": fields}
    if isinstance(value, timedelta):
        return {TAG: "timedelta", "microseconds": value // _MICROSECOND}
    if isinstance(value, datetime) and isinstance(value.tzinfo, ZoneInfo) and value.tzinfo.key:
        return {TAG: "datetime", "value": datetime.isoformat(value), "zone": _base(value.tzinfo.key)}
    for tag, (kind, write, _) in _TEXTS.items():
        if isinstance(value, kind):
            return {TAG: tag, "value": _base(write(value))}
    if isinstance(value, Mapping):
        return {TAG: "dict", "items": [each(pair) for pair in value.items()]}
    if isinstance(value, tuple):
        return {TAG: "tuple", "items": each(value)}
    if isinstance(value, set | frozenset):
        return {TAG: "set" if isinstance(value, set) else "frozenset", "items": sorted(each(value), key=repr)}
    raise Invalid(f"a {_name(type(value))} cannot be recorded. Turn it into a dict, a dataclass or text")


def _exception(error: BaseException, depth: int) -> Json:
    """A failure must be recordable whatever it carries, such as an open connection."""
    arguments, fields = [], {}
    with_file = isinstance(error, OSError) and error.filename is not None
    for argument in OSError.__reduce__(error)[1] if with_file and isinstance(error, OSError) else error.args:
        try:
            arguments.append(_encode(argument, depth, True))
        except Invalid:
            arguments.append(_printed(repr, argument))
    for name, attribute in vars(error).items():
        if not name.startswith("_") and not isinstance(attribute, BaseException):
            with suppress(Invalid):
                fields[_base(name)] = _encode(attribute, depth, True)
    kind, message = _name(type(error)), _printed(str, error)
    return {TAG: "exception", "class": kind, "message": message, "args": arguments, "fields": fields}


def _printed(write: Callable[[object], str], value: object) -> str:
    with suppress(Exception):
        return str.__str__(write(value))
    return f"<unprintable {_name(type(value))}>"


def restore(payload: Any, types: Iterable[type] = ()) -> Any:
    """The values that were recorded. Dataclasses, enums and exceptions of `types` come back as such."""
    return _decode(payload, _BUILT_IN | {_name(kind): kind for kind in types})


def _decode(value: Any, types: Mapping[str, type]) -> Any:
    if isinstance(value, list):
        return [_decode(member, types) for member in value]
    if not isinstance(value, dict):
        return value
    decoded = {name: _decode(member, types) for name, member in value.items()}
    if TAG in value:
        with suppress(ValueError, TypeError, ArithmeticError, AttributeError):  # then it is only JSON
            return _rebuild(value, decoded, types)
    return decoded


def _rebuild(stored: Json, decoded: Json, types: Mapping[str, Any]) -> object:
    match decoded[TAG], decoded:
        case "datetime", {"value": str(text), "zone": str(zone)} if zone in _zones():
            moment = datetime.fromisoformat(text)
            zoned = (moment.replace(tzinfo=ZoneInfo(zone), fold=fold) for fold in (0, 1))
            return next((each for each in zoned if each.utcoffset() == moment.utcoffset()), moment)
        case str(tag), {"value": str(text)} if tag in _TEXTS:
            return _TEXTS[tag][2](text)
        case str(tag), {"items": list(items)} if tag in _COLLECTIONS:
            return _COLLECTIONS[tag](items)
        case "timedelta", {"microseconds": int(count)}:
            return count * _MICROSECOND
        case "enum", {"class": str(name), "name": member, "value": value}:
            if issubclass(kind := types.get(name, object), Enum):
                return kind(value)
            return Recorded(stored, {"name": member, "value": value})
        case "dataclass", {"class": str(name), "fields": dict(fields)}:
            if not dataclasses.is_dataclass(kind := types.get(name, object)):
                return Recorded(stored, fields)
            return _filled(object.__new__(types[name]), fields, [f.name for f in dataclasses.fields(kind)])
        case "exception", {"class": str(name), "args": list(arguments), "fields": dict(fields)}:
            if issubclass(kind := types.get(name, object), BaseException):
                with suppress(TypeError):
                    return _filled(_raised(kind, arguments), fields, [f for f in fields if f[:1] != "_"])
            error = RecordedError(stored, fields)
            error.args = tuple(arguments)
            return error
    return decoded


def _raised(kind: type[BaseException], arguments: list[Any]) -> BaseException:
    """Through its built-in base, since its own constructor may take other arguments than it keeps."""
    base: Any = next(base for base in kind.__mro__ if base.__module__ == "builtins")
    error: BaseException = base.__new__(kind, *arguments)
    base.__init__(error, *arguments)
    return error


def _filled(instance: object, fields: Mapping[str, object], allowed: Iterable[str]) -> object:
    for name in allowed:
        if name in fields:
            object.__setattr__(instance, name, fields[name])
    return instance
