"""`witness service`: the systemd service."""

import os
import subprocess
from pathlib import Path
from typing import TYPE_CHECKING

import click

from witness.cli._options import Parsed, config_path
from witness.cli._output import say
from witness.cli._watching import CHOICES, Watching, watching_options
from witness.core.errors import LocalError

if TYPE_CHECKING:
    from witness.admin.service.steps import Step

_dry_run = click.option("--dry-run", is_flag=True, help="List each step, and change nothing.")


def _host(text: str) -> str:
    from witness.system.dns import read_domain

    return read_domain(text.strip().removeprefix("https://").removesuffix("/"))


@click.group("service")
def command() -> None:
    """Install the witness as a systemd service, or remove that."""


@command.command()
@watching_options
@click.option(
    "--host",
    type=Parsed("host", _host),
    help="This machine's public name. It sets `name` and `public_url`, and Caddy serves it. Without "
    "it, the node is reached only at 127.0.0.1:7916.",
)
@click.option("--name", help="The witness's name. Default: the host, or `witness`.")
@click.option(
    "--timer/--daemon",
    default=None,
    help="Run a round every five minutes, with no open port; or run the daemon. Default: the earlier "
    "choice, or else the daemon.",
)
@click.option(
    "--source",
    metavar="URL",
    help="The wheel, folder or URL to install in /opt/witness, if nothing is there. Default: where "
    "this program came from.",
)
@click.option(
    "--new-key", is_flag=True, help="Make a second witness, with a key of its own, beside one that exists."
)
@_dry_run
def install(
    watching: Watching,
    host: str | None,
    name: str | None,
    timer: bool | None,
    source: str | None,
    new_key: bool,
    dry_run: bool,
) -> int:
    """Install the witness as a systemd service, and start it.

    It makes the user, the key, the configuration and the units, and ends with `witness doctor`. Run it as
    root. It can be run again, and never overwrites a key, a configuration or a Caddyfile. It makes no key
    where it finds a witness in or just below the current folder or your home, unless you give --new-key.

    Exits as `witness doctor` does.
    """
    from witness.admin.service import plan
    from witness.admin.service.layout import CONFIG, KEY, WITNESSCTL
    from witness.admin.service.steps import leave
    from witness.admin.templates import configuration

    _require_root_and_systemd(dry_run)
    if not new_key:
        _refuse_second_witness()
    text = None
    if not os.path.lexists(CONFIG):
        if not watching.is_whole:
            raise click.UsageError(f"there is no {CONFIG}, so say what to witness: {CHOICES}.")
        node = {"name": name or host or "witness", "public_url": host and f"https://{host}"}
        text = configuration("service.toml", {**node, "watch_only": watching.watch_only}, watching.tables())
    elif unmet := _unmet(watching, name):
        raise LocalError(
            f"{CONFIG} is never overwritten, and does not have that {unmet}. Edit it, or leave that out."
        )
    steps = plan.installation(text, host, timer, source)
    if not KEY.exists():
        steps.append(leave(f"Copy {KEY} to a safe place: it is the witness's identity."))
    if host and text:
        steps.append(leave(f"Point {host} at this machine, and open ports 80 and 443."))
    _take(steps, dry_run)
    say(f"run     {WITNESSCTL} doctor")
    code = 0 if dry_run else subprocess.run([WITNESSCTL, "doctor"]).returncode
    _say_left(steps, dry_run)
    return code if code in (0, 3) else 2


@command.command()
@_dry_run
def uninstall(dry_run: bool) -> None:
    """Stop the witness, and remove its units.

    The key, the configuration, the data, their user and the program stay.
    """
    from witness.admin.service import plan

    _require_root_and_systemd(dry_run)
    steps = plan.removal()
    _take(steps, dry_run)
    if not any(step.take for step in steps):
        say("The service is not installed.")
    _say_left(steps, dry_run)


def _require_root_and_systemd(dry_run: bool) -> None:
    if dry_run:
        return
    if os.geteuid():
        raise LocalError("this needs root. Run it with sudo, or see the steps with --dry-run.")
    if not Path("/run/systemd/system").is_dir():
        raise LocalError("this machine does not run systemd. Use the container, or `witness run`.")


def _refuse_second_witness() -> None:
    from witness.admin.service.existing import other_configuration
    from witness.admin.service.layout import KEY
    from witness.core.encoding import printable

    if not os.path.lexists(KEY) and (other := other_configuration(config_path())):
        raise LocalError(
            f"{printable(other)} is a witness's configuration, and the service would be a second witness, "
            "with a new key. Nothing was changed. To make that witness the service, follow "
            '"Bring an existing witness" in docs/witness/install-as-a-service.md. For a second one, give --new-key.'
        )


def _unmet(watching: Watching, name: str | None) -> str | None:
    """An option that the existing configuration does not follow."""
    from witness.admin.service.layout import CONFIG
    from witness.catalog import known
    from witness.config.load import load

    config = load(CONFIG)
    pins = [(section.origin, section.key) for section in config.registry]
    urls = [section.url for section in config.registry] + [section.url for section in config.log]
    logs = [section.pin for section in config.log]
    unmet = {
        "registry and key": (watching.origin or watching.key) and (watching.origin, watching.key) not in pins,
        "--log": any(entry.pin not in logs for entry in known.named(watching.logs, None)),
        "--url": watching.url and watching.url not in urls,
        "--watch-only": watching.watch_only and not config.node.watch_only,
        "--name": name and name != config.node.name,
    }
    return next((option for option, is_unmet in unmet.items() if is_unmet), None)


def _take(steps: "list[Step]", dry_run: bool) -> None:
    for step in steps:
        if not step.is_left:
            say(step.text)
        if step.take and not dry_run:
            step.take()


def _say_left(steps: "list[Step]", dry_run: bool) -> None:
    if left := [step.text for step in steps if step.is_left]:
        say()
        say("Left to you:", bold=True)
        for text in left:
            say(f"  {text}")
    if dry_run:
        say()
        say("This was a dry run: nothing was changed.")
