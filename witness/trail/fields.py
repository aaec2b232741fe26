"""A payload as a tree of salted hashes, so that one field can be hidden and the rest still proved.

Each value has a salt, from which those of its members are derived. To hide a member, its container's salt
gives way to the salts of the other members and the hash of the hidden one. This never changes.
"""

import re
from collections.abc import Iterator, Sequence
from hashlib import sha256, shake_128
from typing import Any, NamedTuple, Self, TypeAlias

from witness.core import jsontext
from witness.core.encoding import quoted, read_hash
from witness.core.errors import Invalid
from witness.trail import fastjson
from witness.trail.values import TAG

SALT = 16  # bytes
MAX_MEMBERS, MAX_DEPTH = 256, 8  # a container that is larger or lies deeper is one field
HIDDEN = {"$hidden": True}  # what a reader finds in a hidden field's place

Field = tuple[str, ...]  # names and positions, from the payload down
Salts: TypeAlias = "str | dict[str, str] | list[Salts]"  # a salt, {"hidden": hash}, or those of each member

_CONTAINERS = {dict, list}
_WORDS: dict[object, bytes] = {None: b"null", True: b"true", False: b"false"}
_FIELD = re.compile(r"(?:[^.\\]|\\.)+", re.S)
_SALT = re.compile("[0-9a-f]{32}")


def read_field(text: str) -> Field:
    """Like `arguments.cards.*.number`. A backslash goes before a dot that is part of a name."""
    if not isinstance(text, str) or not text or ".".join(names := _FIELD.findall(text)) != text:
        raise Invalid(f"a field is names joined by dots, like arguments.card, not {quoted(text)}")
    return tuple(re.sub(r"\\(.)", r"\1", name, flags=re.S) for name in names)


def field_text(field: Field) -> str:
    return ".".join(re.sub(r"([.\\])", r"\\\1", name) for name in field)


def holds(value: object, field: Field) -> bool:
    """Whether the field is there, or may have been before something was hidden."""
    if not field or value == HIDDEN:
        return True
    return any(
        holds(member, rest) for name, member in _members(value) for rest in _within(value, name, [field])
    )


def _within(container: Any, name: str, fields: Sequence[Field]) -> list[Field]:
    """What `fields` name inside one member. A dataclass or a tuple takes the paths of a dict or a list too."""
    wrapper = name in ("fields", "items") and TAG in container
    return [field[1:] for field in fields if field[0] in (name, "*")] + list(fields if wrapper else ())


def hash_of(value: Any, salt: bytes, depth: int = 0) -> bytes:
    """`value` is as `jsontext.loads` gives it."""
    if not _divides(value, depth):
        return _leaf(value, salt)
    salts, start, hashes = shake_128(salt).digest(SALT * len(value)), 0, []
    for member in value.values() if type(value) is dict else value:
        salt = salts[start : (start := start + SALT)]
        hashes.append(
            hash_of(member, salt, depth + 1) if type(member) in _CONTAINERS else _leaf(member, salt)
        )
    return _joined(value, hashes)


def _leaf(value: object, salt: bytes) -> bytes:
    if type(value) is str:
        text = b'"' + value.encode("utf-8", "surrogatepass")
    elif type(value) is int or type(value) is float:
        text = repr(value).encode()
    else:
        text = jsontext.dumps(value) if type(value) in _CONTAINERS else _WORDS[value]
    return sha256(b"\0" + salt + text).digest()


def _divides(value: Any, depth: int) -> bool:
    return type(value) in _CONTAINERS and depth < MAX_DEPTH and 0 < len(value) <= MAX_MEMBERS


def _joined(container: dict[str, Any] | list[Any], hashes: list[bytes]) -> bytes:
    parts = [b"\1"]
    if type(container) is dict:
        for name in container:
            parts += name.encode("utf-8", "surrogatepass"), b"\xff"
    parts.append(b"\xfe")
    return sha256(b"".join(parts + hashes)).digest()


def _members(value: object) -> list[tuple[str, Any]]:
    if isinstance(value, list):
        return [(str(place), member) for place, member in enumerate(value)]
    return list(value.items()) if isinstance(value, dict) else []


class Opening(NamedTuple):
    """A payload, perhaps with hidden fields, and what it takes to compute its hash."""

    value: Any
    salts: Salts
    depth: int = 0

    @classmethod
    def parse(cls, data: bytes) -> Self:
        salts, _, value = data.partition(b"\n")
        return cls(fastjson.loads(value, "its payload"), fastjson.loads(salts, "its list of salts"))

    def __bytes__(self) -> bytes:
        return jsontext.dumps(self.salts) + b"\n" + jsontext.dumps(self.value)

    def hash(self) -> bytes:
        """Raises `Invalid` unless the salts have the payload's shape."""
        match self.salts:
            case str(salt) if _SALT.fullmatch(salt):
                return hash_of(self.value, bytes.fromhex(salt), self.depth)
            case {"hidden": digest} if self.value == HIDDEN:
                return read_hash(digest, "the hash of a hidden field")
            case list(salts) if _divides(self.value, self.depth) and len(salts) == len(self.value):
                return _joined(self.value, [member.hash() for _, member in self._divided()])
        raise Invalid("its salts do not fit its payload")

    def hidden(self) -> Iterator[Field]:
        if isinstance(self.salts, dict):
            yield ()
        elif isinstance(self.salts, list):
            for name, member in self._divided():
                yield from ((name, *field) for field in member.hidden())

    def without(self, fields: Sequence[Field]) -> "Opening":
        return self._choose(fields, keep=False)

    def only(self, fields: Sequence[Field]) -> "Opening":
        return self._choose(fields, keep=True)

    def _choose(self, fields: Sequence[Field], keep: bool) -> "Opening":
        fields = [field for field in fields if holds(self.value, field)]
        if isinstance(self.salts, dict):
            return self
        if not fields or () in fields:
            return (
                self if bool(fields) == keep else Opening(HIDDEN, {"hidden": self.hash().hex()}, self.depth)
            )
        if not _divides(self.value, self.depth):
            raise Invalid(
                f"{quoted(field_text(fields[0]))} lies in a value that has over {MAX_MEMBERS} members or is "
                f"{MAX_DEPTH} deep, and so is one field. Name that value"
            )
        members = {
            name: member._choose(_within(self.value, name, fields), keep) for name, member in self._divided()
        }
        values = {name: member.value for name, member in members.items()}
        value = values if isinstance(self.value, dict) else list(values.values())
        return Opening(value, [member.salts for member in members.values()], self.depth)

    def _divided(self) -> Iterator[tuple[str, "Opening"]]:
        salts = self.salts
        if isinstance(salts, str):
            derived = shake_128(bytes.fromhex(salts)).digest(SALT * len(self.value))
            salts = [derived[start : start + SALT].hex() for start in range(0, len(derived), SALT)]
        for (name, member), salt in zip(_members(self.value), salts, strict=True):
            yield name, Opening(member, salt, self.depth + 1)
