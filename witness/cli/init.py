import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from witness.cli._adding import refuse_unmet
from witness.cli._options import PATH, config_path, json_option
from witness.cli._output import say, say_json
from witness.cli._watching import CHOICES, Watching, watching_options
from witness.core.errors import Invalid, LocalError
from witness.core.wording import counted

if TYPE_CHECKING:
    from witness.admin.takeover import Takeover
    from witness.config.schema import Config


@click.command("init")
@watching_options
@click.option(
    "--from",
    "folder",
    type=PATH,
    metavar="DIR",
    help="Take over the key and the heads in this state folder of witness.mjs. Stop that first.",
)
@click.option("--alert", metavar="URL", help="Send alerts to this webhook or Apprise URL.")
@click.option(
    "--name", default="witness", show_default=True, help="The witness's name, such as witness.example.org."
)
@click.option(
    "--listen",
    default="127.0.0.1:7916",
    envvar="WITNESS_INIT_LISTEN",
    metavar="HOST:PORT",
    show_default=True,
    show_envvar=True,
    help="Where `witness run` is to serve its routes.",
)
@click.option(
    "--github",
    "on_github",
    is_flag=True,
    help="In the clone of a new repository: also write a workflow, for GitHub Actions to run the witness.",
)
@click.option(
    "--source",
    metavar="URL",
    help="With --github: where the workflow installs witness-node from, like "
    "`git+https://HOST/OWNER/witness-node@COMMIT`. Default: where this program came from.",
)
@json_option
def command(
    watching: Watching,
    folder: Path | None,
    alert: str | None,
    name: str,
    listen: str,
    on_github: bool,
    source: str | None,
    as_json: bool,
) -> None:
    """Make a witness: its key, its store and its configuration.

    Say what to witness with --preset, --log, --from, or --registry and its --registry-key. If there is a
    configuration already, plain `witness init` makes the key and the store for it. Nothing is ever
    overwritten, so an option that disagrees with that file is refused.
    """
    import asyncio
    import logging

    from witness.admin import github, init
    from witness.admin.takeover import FEED, read_folder
    from witness.admin.templates import configuration
    from witness.cli._logging import start_logging
    from witness.config.load import parse
    from witness.keys import has_key
    from witness.system.files import write_atomic

    start_logging(logging.WARNING)
    path = config_path().absolute()
    _refuse_clashes(watching, folder, on_github, source)
    text, workflow = None, {}
    if path.exists():
        config, takeover = _existing(path, watching, folder, writes=bool(alert or on_github))
    else:
        takeover = read_folder(folder, watching.origin, watching.key) if folder else None
        if takeover:
            watching = replace(watching, origin=takeover.pin.origin, key=takeover.pin.key)
        if not watching.is_whole:
            raise click.UsageError(
                f"there is no {path.name}, so say what to witness: {CHOICES}, or --from DIR."
            )
        feeds = [os.path.relpath(folder / FEED, path.parent), f"public/{FEED}"] if folder else []
        text = configuration(
            "runner.toml" if on_github else "local.toml",
            {"name": name, "listen": None if on_github else listen, "watch_only": watching.watch_only},
            watching.tables(feeds, takeover.key.public_key if takeover else None),
        )
        try:
            config = parse(text + _alert(alert), path.parent)
        except Invalid as error:
            raise click.UsageError(str(error)) from None
        text += _alert(alert, github.ALERT_VARIABLE if on_github else None)
        if alert:
            asyncio.run(init.check_alerts(config))
        if on_github:
            workflow = github.files_for(path, source)
        path.parent.mkdir(parents=True, exist_ok=True)

    brought = has_key(config) and not takeover
    github.write(workflow)
    key = asyncio.run(init.found(config, takeover))
    if text:
        write_atomic(path, text.encode(), mode=0o600 if alert else 0o644, overwrite=False)
    node = config.node
    left = github.commands_left([github.ALERT_VARIABLE] if alert else []) if on_github else []
    if as_json:
        places = {"config": path, "state_dir": node.state_dir, "public_dir": node.public_dir}
        made = {"public_key": str(key)} | {name: str(place) for name, place in places.items()}
        return say_json(made | {"commands": left} if left else made)
    role = "monitor" if node.watch_only else "witness"
    say(f"{'Took over' if takeover else 'Made'} the {role} with the public key {key}")
    say(f"  configuration  {path}")
    say(f"  private        {node.state_dir}  (back up the key: it is the {role}'s identity)")
    if node.watch_only:
        say(f"  its reports    {node.public_dir}  (the status page, and any evidence)")
    else:
        say(f"  to publish     {node.public_dir}")
    _say_what_it_lacks(config, watching if text else None)
    if brought:
        say(
            "The key was there already. If it has ever signed, do not run this witness: use `witness restore`."
        )
    if folder:
        say("Stop running witness.mjs now: two programs with one key could sign two histories.")
        say(f"{folder / FEED} keeps growing, and the key file beside it is no longer needed there.")
    if on_github:
        return _say_left(left)
    return say("Next: `witness once` for one round, or `witness run` for the daemon.")


def _refuse_clashes(watching: Watching, folder: Path | None, on_github: bool, source: str | None) -> None:
    if watching.watch_only and folder:
        raise click.UsageError("--from takes over a witness that countersigns; leave out --watch-only.")
    if source and not on_github:
        raise click.UsageError("--source goes only with --github.")
    if on_github and folder:
        raise click.UsageError("--github makes a new witness; leave out --from.")
    if on_github and watching.logs and not watching.watch_only:
        raise click.UsageError("a runner cannot cosign for C2SP logs; leave out --log, or add --watch-only.")


def _existing(
    path: Path, watching: Watching, folder: Path | None, *, writes: bool
) -> "tuple[Config, Takeover | None]":
    from witness.admin.takeover import read_folder
    from witness.config.load import load

    config = load(path)
    if watching.watch_only and not config.node.watch_only:
        raise LocalError(f"{path} exists, and `init` never overwrites. Set watch_only = true in its [node].")
    if ((watching.origin or watching.url) and not folder) or watching.logs or writes:
        raise LocalError(f"{path} exists, and `init` never overwrites. To use it, run plain `witness init`.")
    present = {"name": config.node.name, "listen": config.node.listen}
    refuse_unmet(path, "[node]", {option: (_as_typed(option), value) for option, value in present.items()})
    only = config.registry[0].key if len(config.registry) == 1 else None
    return config, read_folder(folder, watching.origin, watching.key or only) if folder else None


def _as_typed(option: str) -> object:
    """None for a default, and for what the environment gives."""
    command = click.get_current_context()
    is_typed = command.get_parameter_source(option) is click.core.ParameterSource.COMMANDLINE
    return command.params[option] if is_typed else None


def _alert(url: str | None, variable: str | None = None) -> str:
    from witness.admin.adding.alerts import kind_of
    from witness.config.append import settings

    if not url:
        return ""
    return "\n".join(["", "[[alert]]", *settings({kind_of(url): {"env": variable} if variable else url}), ""])


def _say_what_it_lacks(config: "Config", written: Watching | None) -> None:
    if written and written.compares:
        feeds = counted(len(config.feed), "independent witness's feed", "independent witnesses' feeds")
        say(f"It compares with {feeds}; `witness peers` shows them.")
    elif written and written.preset:
        say("The preset's feeds are commented out, since --url is on this machine.")
    elif not (config.peer or config.feed or config.gossip.discover):
        remedy = "see `witness peers suggest`" if config.registry else "add one with `witness peers add URL`"
        say(f"It compares with nobody yet, so it cannot see a split view; {remedy}.")
    if config.node.watch_only and not config.alert:
        say("It alerts nobody yet: add a channel with `witness alerts add URL`.")


def _say_left(commands: list[str]) -> None:
    say("It wrote the workflow, requirements.txt and .gitignore too.")
    say()
    say("GitHub's terms limit its hosted runners to work on the repository's own software, and it may")
    say(
        "disable a repository for other use. If you have any machine, prefer `witness service install --timer`."
    )
    say(
        "So the workflow also pushes to an empty repository on another host. Set COPY_URL to its https:// URL,"
    )
    say("with a token that may push, and run these two in the clone:")
    say()
    for line in commands:
        say(f"  {line}")
    say()
    say("Then move the key to a safe place, delete state/, and forbid force pushes to main in both.")
