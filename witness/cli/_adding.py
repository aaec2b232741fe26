"""What the commands that add to the configuration share."""

from collections.abc import Mapping
from pathlib import Path

import click

from witness.cli._output import say
from witness.core.errors import LocalError


def secret_argument(text: str) -> str:
    """`-` is a line of standard input, which stays out of the shell's history and of `ps`."""
    if text != "-":
        return text.strip()
    stdin = click.open_file("-", encoding="utf-8-sig", errors="replace")
    return str(click.prompt("URL", hide_input=True, err=True) if stdin.isatty() else stdin.readline()).strip()


def refuse_unmet(path: Path, entry: str, settings: Mapping[str, tuple[object, object]]) -> None:
    """For an entry that is there already. Each setting comes as it was asked for, if it was, and as it stands."""
    if unmet := [name for name, (wanted, present) in settings.items() if wanted and wanted != present]:
        raise LocalError(
            f"{entry} is in {path} already, but not with that {' or '.join(unmet)}. "
            "An entry is never overwritten: change it there."
        )


def say_when_it_counts(path: Path) -> None:
    from witness.admin import github

    if github.runs(path):
        say(f"Commit and push {path.name}, and the next run takes this up.")
    else:
        say("A running daemon takes this up at SIGHUP.")
