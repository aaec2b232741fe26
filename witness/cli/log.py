"""`witness log`: adding real logs to the configuration. It makes no request."""

from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from witness.cli._adding import refuse_unmet
from witness.cli._options import PATH, URL, config_path, json_option, load_config
from witness.cli._output import say, say_json, say_table
from witness.core.encoding import printable
from witness.core.errors import Invalid, LocalError

if TYPE_CHECKING:
    from witness.catalog.adding import Plan
    from witness.catalog.entry import Entry
    from witness.catalog.files import LeftOut


@click.group("log")
def command() -> None:
    """Add C2SP logs to the configuration, by name or from a list."""


@command.command("list")
@json_option
def list_known(as_json: bool) -> None:
    """Show the well-known logs that can be added by name.

    With --json, it also gives each key and where that is from.
    """
    from witness.catalog.known import KNOWN

    if as_json:
        say_json({"logs": [{"name": name} | entry.json() for name, entry in KNOWN.items()]})
    else:
        say_table(("NAME", "API", "URL"), [(name, entry.api, entry.url) for name, entry in KNOWN.items()])


@command.command("add")
@click.argument(
    "names",
    nargs=-1,
    help="Names from `witness log list`. A name's first word, such as `sigsum`, stands for all that "
    "begin with it. With --from: take only the logs whose origin or URL holds one of these.",
)
@click.option(
    "--from",
    "file",
    type=PATH,
    metavar="FILE",
    help="Take the logs from a Sigstore trusted root, a CT log list or a tlog-policy. No signature on "
    "it is checked.",
)
@click.option("--url", type=URL, metavar="URL", help="Where to fetch one named log, such as a proxy.")
@click.option("--dry-run", is_flag=True, help="Only say what would be added.")
@json_option
def add(names: tuple[str, ...], file: Path | None, url: str | None, dry_run: bool, as_json: bool) -> int:
    """Write a [[log]] for each log to the end of the configuration.

    It makes no request. A running daemon takes the logs up at SIGHUP.

    Exits 2 if none of the logs is in the configuration afterwards, or if the log is there already with
    another --url.
    """
    from witness.c2sp.keys import read_name
    from witness.catalog import adding, known
    from witness.config.append import append

    if (file and url) or not (file or names):
        raise click.UsageError(
            "give names from `witness log list`, or --from FILE; --url goes only with a name."
        )
    config = load_config()
    entries, left_out = _from_file(file, names) if file else (known.named(names, url), [])
    try:
        plan = adding.plan(config, entries)
        if not config.node.watch_only:
            read_name(config.node.name)
    except Invalid as error:
        raise LocalError(f"{config_path()} cannot take a C2SP log as it is: {error}") from None
    polled = {section.pin.origin: section.url for section in config.log if section.url}
    for entry in plan.present:
        refuse_unmet(config_path(), entry.pin.origin, {"url": (url, polled.get(entry.pin.origin))})
    plan.left_out += left_out
    if plan.new and not dry_run:
        append(config_path(), [line for entry in plan.new for line in entry.toml()])
    if as_json:
        lists = {"added": plan.new, "present": plan.present}
        found = {name: [entry.json() for entry in listed] for name, listed in lists.items()}
        say_json(found | {"left_out": [each._asdict() for each in plan.left_out]})
    else:
        _print(plan, dry_run)
    return 0 if plan.new or plan.present else 2


def _from_file(file: Path, wanted: tuple[str, ...]) -> "tuple[list[Entry], list[LeftOut]]":
    from witness.catalog.files import read_logs
    from witness.system.clock import Clock
    from witness.system.files import read_text

    text = read_text(file)
    try:
        entries, left_out = read_logs(text, file.name, Clock().now())
    except Invalid as error:
        raise LocalError(f"{printable(file)}: {error}") from None

    def is_wanted(name: str, parts: tuple[str, ...] = wanted) -> bool:
        return not parts or any(part.lower() in name.lower() for part in parts)

    names = [
        *(f"{entry.pin.origin} {entry.url or ''}" for entry in entries),
        *(each.log for each in left_out),
    ]
    for part in wanted:
        if not any(is_wanted(name, (part,)) for name in names):
            raise LocalError(f"no log in {printable(file)} has {printable(part)} in its origin or URL.")
    return (
        [entry for entry, name in zip(entries, names, strict=False) if is_wanted(name)],
        [each for each in left_out if is_wanted(each.log)],
    )


def _print(plan: "Plan", dry_run: bool) -> None:
    from witness.incidents.wording import some

    for entry in plan.new:
        how = f"polled at {entry.url}" if entry.url else "which has no URL, and so must push"
        say(f"{'Would add' if dry_run else 'Added'} {entry.pin.origin}, {how}")
    for entry in plan.present:
        say(f"Already there: {entry.pin.origin}")
    by_reason = defaultdict(list)
    for log, reason in plan.left_out:
        by_reason[reason].append(log)
    for reason, logs in by_reason.items():
        say(f"Left out {some(logs)}: {reason}", level="outage")
    if plan.new and not dry_run:
        say("A running daemon takes this up at SIGHUP. `witness doctor` checks each key against its log.")
