"""`witness publish add`."""

import re
from contextlib import nullcontext
from typing import TYPE_CHECKING

import click

from witness.cli._adding import refuse_unmet, say_when_it_counts, secret_argument
from witness.cli._options import URL, config_path, json_option, load_config
from witness.cli._output import say, say_json
from witness.core.errors import Outage
from witness.core.findings import Level

if TYPE_CHECKING:
    from witness.runtime.context import Context


@click.group("publish")
def command() -> None:
    """Add a place to which the public files are copied."""


@command.command()
@click.argument(
    "words",
    nargs=-1,
    metavar="[-- COMMAND...]",
    help="A command that copies the files, with {public_dir} for their folder. Give this or --git.",
)
@click.option(
    "--git",
    metavar="REMOTE",
    help="A repository's URL, or a remote's name. `-` reads it from standard input. A URL goes only in "
    "the clone's .git/config.",
)
@click.option(
    "--branch",
    help="With --git: the branch to push to. Default: the one checked out, which is main in a new clone.",
)
@click.option(
    "--read-back",
    type=URL,
    metavar="URL",
    help="The public URL of the copy, where the node checks that it has arrived.",
)
@click.option("--name", help="What the publisher is called. It is public.")
@json_option
def add(
    words: tuple[str, ...],
    git: str | None,
    branch: str | None,
    read_back: str | None,
    name: str | None,
    as_json: bool,
) -> None:
    """Try a git remote or a command, and add it if that works.

    A remote is read, and asked whether we may push, but nothing is pushed; `public_dir` becomes a clone if
    it is in none. A command is run on the real files. A running daemon takes up the new [[publish]] at
    SIGHUP.

    Exits 3 if the trial fails. Exits 2 for a fault on your side, or if the entry is there already with
    other settings.
    """
    from witness.admin.adding.account import as_node
    from witness.admin.adding.clone import Clone
    from witness.admin.adding.publishers import try_last
    from witness.cli._node import with_node
    from witness.config.append import append, preview, settings
    from witness.config.load import parse
    from witness.config.outputs import names_of

    _check_usage(words, git)
    config, path, remote = load_config(), config_path().absolute(), git and secret_argument(git)
    before = path.read_text(encoding="utf-8-sig")
    preview(path, [])

    async def trial(ctx: "Context") -> tuple[str, list[str]]:
        """Its name, and its lines unless it is there already."""
        async with Clone(config).remote(remote, branch) if remote else nullcontext() as named:
            for known, old in zip(names_of(config.publish), config.publish, strict=True):
                if (old.git, old.branch, old.command.words if old.command else ()) == (named, branch, words):
                    refuse_unmet(
                        path, known, {"name": (name, known), "read_back": (read_back, old.read_back)}
                    )
                    return known, []
            values = {"name": name, "git": named, "branch": branch, "command": words, "read_back": read_back}
            lines = ["", "[[publish]]", *settings(values)]
            extended = parse("\n".join([before, *lines]), path.parent)
            await try_last(ctx, extended)
            return names_of(extended.publish)[-1], lines

    try:
        with as_node(config):
            called, lines = with_node(config, trial)
    except Outage as outage:
        raise Outage(f"nothing was added: {outage}") from None
    if lines:
        append(path, lines)
    if as_json:
        return say_json({"added": bool(lines), "name": called})
    if not lines:
        return say(f"Already there: {called}")
    if remote:
        say(
            f"Added {called}: the remote answers, and lets us in to push. Nothing is pushed yet.",
            level=Level.OK,
        )
        if not any(section.git for section in config.publish):
            say("From now on a countersignature leaves only once it is pushed there.")
    elif read_back:
        say(f"Added {called}: it has published the files, and they were read back.", level=Level.OK)
    else:
        say(f"Added {called}: the command ran on the files, and exited 0.", level=Level.OK)
        say("Without --read-back, nothing checks that they arrive, and a restore cannot ask for them.")
    return say_when_it_counts(path)


def _check_usage(words: tuple[str, ...], git: str | None) -> None:
    if bool(words) == bool(git) or (words and re.search(r"://|\.git$", words[0])):
        raise click.UsageError("give either --git with a URL or a remote's name, or a command after --.")
    if any(re.search(r"://[^/@\s]*:[^/@\s]*@", word) for word in words):
        raise click.UsageError(
            "the command holds a password, and the configuration may be committed. Put it in a private "
            "file of that program's own, or in a script."
        )
