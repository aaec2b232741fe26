"""Results on standard output. Whatever passes through here stays text."""

import json
from collections.abc import Iterable, Sequence

import click

from witness.core.encoding import printable

_COLOURS = {"ok": "green", "outage": "yellow", "suspect": "magenta", "diverged": "red"}


def say(text: str = "", *, level: str | None = None, bold: bool = False) -> None:
    """Print one line, in the colour of `level` on a terminal."""
    click.secho(printable(text, 10_000), fg=_COLOURS.get(level or ""), bold=bold or None)


def say_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]], indent: str = "") -> None:
    cells = [list(header), *([printable(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        line = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        say(indent + line.rstrip(), bold=row is cells[0])
