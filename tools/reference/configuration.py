"""docs/reference/configuration.md, from the structs in `witness.config` and the string under each field."""

import ast
import inspect
import json
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import msgspec
from msgspec.structs import fields

from tools.reference.markdown import paragraphs, render, split_default
from witness.config import key, logs, network, outputs, peers, values, watches
from witness.config.load import parse
from witness.config.schema import Config
from witness.core.ed25519 import PublicKey
from witness.system.clock import read_duration, span
from witness.system.pace import Rate

# What the page calls each type. Its table of types explains those that need it.
_TYPE_NAMES: dict[object, str] = {
    str: "text",
    int: "integer",
    bool: "boolean",
    Path: "path",
    PublicKey: "key",
    Rate: "rate",
    key.AgentKey: "SSH key",
    logs.Vkey: "vkey",
    network.BastionAddress: "host, with a port if it is not 443",
    outputs.Command: "command",
    outputs.Source: "secret URL",
    peers.Domain: "domain",
    values.BaseUrl: "URL prefix",
    values.Contact: "email address or URL",
    values.Duration: "duration",
    values.Listen: "host and port",
    values.Network: "IP address or range",
    values.Origin: "origin",
    values.Url: "URL",
    watches.Texts: "text, or a list of texts",
}


@dataclass(frozen=True)
class Key:
    name: str
    type: str
    default: str
    description: str
    details: list[str]  # further paragraphs, which go below the table


@dataclass(frozen=True)
class Section:
    name: str
    header: str  # as in the file: [node], or [[registry]]
    description: list[str]
    keys: list[Key]


def page() -> str:
    return render("configuration.md.jinja", sections=sections(), secret=keys_of(outputs.Source))


def sections() -> list[Section]:
    empty, descriptions, found = parse("", Path()), _descriptions(Config), []
    for field in fields(Config):
        name, repeats = field.encode_name, get_origin(field.type) is tuple
        struct = (get_args(field.type) or (field.type,))[0]
        keys = keys_of(struct, getattr(empty, field.name) or None)
        found.append(Section(name, f"[[{name}]]" if repeats else f"[{name}]", descriptions[field.name], keys))
    return found


def keys_of(struct: type[msgspec.Struct], unwritten: object = None) -> list[Key]:
    """`unwritten` is what a file without the section gets: the loader has defaults of its own."""
    descriptions, found = _descriptions(struct), []
    for field in fields(struct):
        first, *details = descriptions[field.name]
        description, in_words = split_default(first)
        default = in_words or _default(getattr(unwritten, field.name, field.default))
        found.append(Key(field.encode_name, _type_name(field.type), default, description, details))
    return found


def _descriptions(struct: type[msgspec.Struct]) -> dict[str, list[str]]:
    """Python drops the string under a field, so it is read from the source."""
    [definition] = ast.parse(inspect.getsource(struct)).body
    written: dict[str, str] = {}
    for pair in pairwise(ast.iter_child_nodes(definition)):
        match pair:
            case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                written[name] = text
    return {
        name: paragraphs(written.get(name), f"{struct.__name__}.{name}") for name in struct.__struct_fields__
    }


def _default(value: object) -> str:
    if value is msgspec.NODEFAULT:
        return "required"
    if value in (None, (), ""):
        return ""
    if isinstance(value, values.Duration):
        value = span(value) if read_duration(span(value)) == value else f"{value:g}s"
    return f"`{json.dumps(value, default=str)}`"


def _type_name(hint: Any) -> str:
    inner = [each for each in get_args(hint) if each is not type(None)]
    if hint in _TYPE_NAMES:
        return _TYPE_NAMES[hint]
    if get_origin(hint) is Annotated:
        return f"{_type_name(inner[0])}, {_limits(inner[1])}"
    if get_origin(hint) is Literal:
        *others, last = (f'`"{each}"`' for each in inner)
        return f"{', '.join(others)} or {last}"
    if get_origin(hint) is tuple:
        return f"list of {_type_name(inner[0])}"
    if outputs.Source in inner:
        return _TYPE_NAMES[outputs.Source]
    if not inner:
        raise ValueError(f"the type {hint} has no name in {__name__}")
    return " or ".join(map(_type_name, inner))


def _limits(meta: msgspec.Meta) -> str:
    if meta.max_length:
        return f"{meta.min_length or 'up'} to {meta.max_length:,} characters"
    return f"{meta.ge:,} or more" if meta.le is None else f"{meta.ge:,} to {meta.le:,}"
