"""Reading a configuration, with errors that name the place and the remedy."""

import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args, get_type_hints

import msgspec

from witness.config.outputs import Command
from witness.config.schema import Config
from witness.config.values import Section, text_of
from witness.core.ed25519 import PublicKey
from witness.core.encoding import printable
from witness.core.errors import Invalid, LocalError
from witness.system.files import read_text
from witness.system.pace import Rate

MAX_CONFIG = 32 << 20  # room for tens of thousands of [[log]] entries
_NODE_DEFAULTS = {"state_dir": "state", "public_dir": "public"}
_TYPE_NAMES = {
    "str": "text in quotes",
    "int": "a whole number",
    "float": "a decimal number",
    "bool": "true or false",
    "array": "a list, or [[double brackets]]",
    "object": "a table in [single brackets]",
}


def load(path: Path) -> Config:
    if not path.exists():
        raise LocalError(
            f"there is no configuration at {path}. Name one with --config, or make one with `witness init`."
        )
    try:
        return parse(read_text(path, MAX_CONFIG), path.absolute().parent)
    except Invalid as error:
        raise LocalError(str(error) if str(path) in str(error) else f"{path}: {error}") from None


def parse(text: str, folder: Path) -> Config:
    """Raises `Invalid`. Relative paths start at `folder`."""
    try:
        document = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError, ValueError) as error:
        raise Invalid(f"not valid TOML: {printable(error)}{_toml_hint(text, str(error))}") from None
    if isinstance(node := document.setdefault("node", {}), dict):
        document["node"] = _NODE_DEFAULTS | node

    readers: dict[type, Callable[[Any], object]] = {
        Path: lambda value: folder / Path(text_of(value)).expanduser(),
        PublicKey: lambda value: PublicKey.pasted(text_of(value), "the key"),
        Rate: Rate.parse,
        Command: lambda value: Command.read(value, folder),
    }

    def read(kind: Any, value: object) -> object:
        try:
            return (readers.get(kind) or kind.read)(value)
        except (Invalid, RuntimeError) as error:
            raise ValueError(str(error)) from None

    try:
        return msgspec.convert(document, Config, dec_hook=read)
    except msgspec.ValidationError as error:
        raise Invalid(_explain(str(error))) from None


def _toml_hint(text: str, error: str) -> str:
    number = re.search(r"line (\d+)", error)
    line = "".join(text.split("\n")[int(number[1]) - 1 :][:1]) if number else ""
    if re.search("[\u2018\u2019\u201c\u201d\u00a0]", line):
        return '. That line has curly quotes or a no-break space; retype them as " and a plain space'
    if "\\" in line:
        return ". Write a path with / or put it in 'single quotes'"
    return ". Text, durations and URLs go in quotes" if "Invalid value" in error or "newline" in error else ""


def _explain(message: str) -> str:
    """One of msgspec's messages, in the words of the TOML file."""
    import difflib

    problem, _, path = message.partition(" - at `$")
    steps = re.findall(r"\.(\w+)(?:\[(\d+)\])?", path)
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        known = _section_at([name for name, _ in steps]).__struct_encode_fields__
        near = difflib.get_close_matches(unknown[1].lower(), known, 1)
        advice = f"did you mean `{near[0]}`?" if near else f"the keys here are {', '.join(known)}"
        problem = f"unknown key `{printable(unknown[1])}`; {advice}"
    elif missing := re.fullmatch(r"Object missing required field `(.*)`", problem):
        problem = f"`{missing[1]}` is missing; add it"
    elif wrong := re.fullmatch(r"Expected `(\w+)[^`]*`, got `\w+`", problem):
        problem = f"this must be {_TYPE_NAMES.get(wrong[1], wrong[1])}"
    if not steps:
        return problem
    (table, index), *inner = steps
    place = f"[[{table}]] number {int(index) + 1}" if index else f"[{table}]"
    return ", ".join([place, *(f"`{name}`" for name, _ in inner)]) + f": {problem}"


def _section_at(names: list[str]) -> type[Section]:
    section: Any = Config
    for name in names:
        hint = get_type_hints(section)[name]
        section = (get_args(hint) or (hint,))[0]
    return section  # type: ignore[no-any-return]
