"""What several `witness trail` commands take."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from witness.cli._options import PATH
from witness.core.encoding import printable
from witness.core.errors import Invalid

if TYPE_CHECKING:
    from witness.trail.folder import Folder
    from witness.trail.settings import Witness

Command = Callable[..., int | None]
Pairs = Sequence[tuple[str, str]]

folder_argument = click.argument("path", metavar="DIR", type=PATH)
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


def note(text: str) -> None:
    click.echo(printable(text, 2000), err=True)


def warn(text: str) -> None:
    note(f"witness: warning: {text}")
