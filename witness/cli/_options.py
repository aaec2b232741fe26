"""What several commands take."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from witness.core.ed25519 import PublicKey
from witness.core.errors import Invalid, LocalError
from witness.system.clock import read_duration
from witness.system.files import read_text
from witness.system.urls import base_url, canonical_origin

if TYPE_CHECKING:
    from witness.config.schema import Config, RegistrySection

_UNDECODED = re.compile("[\ud800-\udfff]")  # how Python hands over the bytes of an argument that are not text


class Parsed(click.ParamType[object]):
    """An option whose text one of our own readers turns into a value."""

    def __init__(self, name: str, read: Callable[[str], object]) -> None:
        self.name = name
        self._read = read

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if isinstance(value, str) and _UNDECODED.search(value):
            self.fail("it is not UTF-8 text", param, ctx)
        try:
            return self._read(value) if isinstance(value, str) else value
        except Invalid as error:
            self.fail(str(error), param, ctx)


class _Path(click.Path):
    """`Path("")` is the current folder, but an empty argument is most often a variable that is not set."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value == "":
            self.fail("it is empty", param, ctx)
        if param and (param.metavar or param.human_readable_name) == "FILE" and not Path(value).name:
            self.fail("it is a folder, not a file", param, ctx)
        return super().convert(value, param, ctx)


def _not_empty(text: str) -> str:
    if not text:
        raise Invalid("it is empty")
    return text


KEY = Parsed("key", PublicKey.pasted)
DURATION = Parsed("duration", read_duration)
ORIGIN = Parsed("origin", canonical_origin)
URL = Parsed("url", base_url)
PATH = _Path(path_type=Path, readable=False)
FILE_OR_STDIN = click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path)

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
registry_option = click.option(
    "--registry", "origin", type=ORIGIN, help="Which registry, if several are configured."
)


def require_text(command: click.Command) -> click.Command:
    """Have it refuse an empty URL, and arguments that are not text. Only the name of a file may be any bytes."""
    for param in command.params:
        if param.type is click.STRING and "FILE" not in (param.metavar or ""):
            param.type = Parsed("text", _not_empty if param.metavar == "URL" else str)
    for inner in command.commands.values() if isinstance(command, click.Group) else ():
        require_text(inner)
    return command


def read_file_or_stdin(file: Path) -> str:
    return read_text(Path("/dev/stdin") if str(file) == "-" else file)


def config_path() -> Path:
    path: Path = click.get_current_context().find_root().obj
    return path


def load_config() -> "Config":
    from witness.config.load import load

    return load(config_path())


def choose_registry(config: "Config", origin: str | None) -> "RegistrySection":
    chosen = [entry for entry in config.registry if origin in (None, entry.origin)]
    if len(chosen) == 1:
        return chosen[0]
    if not config.registry:
        raise LocalError("the configuration has no [[registry]]. Add one.")
    known = ", ".join(entry.origin for entry in config.registry)
    raise LocalError(f"name one of the configured registries with --registry: {known}")
