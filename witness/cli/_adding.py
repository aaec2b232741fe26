"""What the commands that add to the configuration share."""

from pathlib import Path

import click

from witness.cli._output import say


def secret_argument(text: str) -> str:
    """`-` is a line of standard input, which stays out of the shell's history and of `ps`."""
    if text != "-":
        return text.strip()
    stdin = click.open_file("-", encoding="utf-8-sig", errors="replace")
    return str(click.prompt("URL", hide_input=True, err=True) if stdin.isatty() else stdin.readline()).strip()


def say_when_it_counts(path: Path) -> None:
    from witness.admin import github

    if github.runs(path):
        say(f"Commit and push {path.name}, and the next run takes this up.")
    else:
        say("A running daemon takes this up at SIGHUP.")
