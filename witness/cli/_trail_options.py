"""What several `witness trail` commands take."""

import functools
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from witness.cli._options import PATH
from witness.core.encoding import printable, quoted
from witness.core.errors import Invalid

if TYPE_CHECKING:
    from witness.trail.folder import Folder
    from witness.trail.runs import Runs
    from witness.trail.settings import Witness

Command = Callable[..., int | None]
Pairs = Sequence[tuple[str, str]]

folder_argument = click.argument("path", metavar="DIR", type=PATH, help="The trail's folder.")
identity_option = click.option(
    "--identity",
    type=PATH,
    metavar="FILE",
    help="Read the payloads with this escrow recipient's private key.",
)


def witness_option(help: str) -> Callable[[Command], Command]:
    return click.option("--witness", "pairs", nargs=2, multiple=True, metavar="URL VKEY", help=help)


def open_folder(path: Path, identity: Path | None = None) -> "Folder":
    from witness.trail.folder import Folder

    return Folder(path, identity=identity)


def read_witnesses(pairs: Pairs) -> list["Witness"]:
    from witness.trail.settings import Witness

    try:
        return [Witness(url, vkey) for url, vkey in pairs]
    except Invalid as error:
        raise Invalid(f"--witness takes a URL and then a vkey: {error}") from None


def reports_broken(function: Command) -> Command:
    """A command that will not act on a broken trail exits 1, as `verify` would."""

    @functools.wraps(function)
    def command(**options: Any) -> int | None:
        from witness.cli._trail_output import show_refusal
        from witness.trail.chain import Broken

        try:
            return function(**options)
        except Broken as broken:
            return show_refusal(broken.fault, options.get("as_json", False))

    return command


def read_runs(words: Sequence[str]) -> "Runs":
    from witness.trail.runs import Runs

    spans = []
    for word in " ".join(words).replace(",", " ").split():
        match = re.fullmatch("([0-9]{1,15})(?:-([0-9]{1,15}))?", word)
        if not match or int(match[1]) > int(match[2] or match[1]):
            raise Invalid(f"an event is a number like 7 or a range like 10-19, not {quoted(word)}")
        spans.append((int(match[1]), int(match[2] or match[1])))
    return Runs(spans)


def note(text: str) -> None:
    click.echo(printable(text, 2000), err=True)


def warn(text: str) -> None:
    note(f"witness: warning: {text}")
