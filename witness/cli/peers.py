"""`witness peers`: how each peer and feed stands, and whom to add."""

from contextlib import suppress
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from witness.cli import _peers_add
from witness.cli._options import config_path, json_option, load_config
from witness.cli._output import say, say_json, say_table
from witness.core.encoding import printable
from witness.core.errors import LocalError, Outage
from witness.core.wording import counted
from witness.system.clock import Clock, span

if TYPE_CHECKING:
    from gossip.directory import Suggestion
    from witness.config.schema import Config
    from witness.core.ed25519 import PublicKey


@click.group("peers", invoke_without_command=True)
@json_option
@click.pass_context
def command(ctx: click.Context, as_json: bool) -> None:
    """Show and add the witnesses that this one compares with.

    With no subcommand, it shows each peer and feed: when it was last heard, its lag, and whether it agrees.
    """
    if ctx.invoked_subcommand:
        return
    from witness.cli._node import read_at_rest
    from witness.cli._report import ago
    from witness.report.status import snapshot

    config = load_config()
    status = read_at_rest(config, lambda tx, process: snapshot(config, tx, process=process))
    peers = status["peers"]
    if as_json:
        say_json({"peers": peers})
    elif not peers:
        say("No peers and no feeds, so nothing is compared. See `witness peers suggest`.")
    else:
        rows = []
        for peer in peers:
            lag = "-" if peer["lag_seconds"] is None else span(peer["lag_seconds"])
            rows.append(
                (peer["name"], peer["kind"], ago(peer["heard_at"], status["at"]), lag, peer["agreement"])
            )
        say_table(("NAME", "KIND", "LAST HEARD", "LAG", "RESULT"), rows)
        for peer in peers:
            if peer["notice"]:
                say(f"{peer['name']}: {peer['notice']}")
            if peer["trouble"]:
                optional = " (optional, so no incident)" * peer.get("optional", False)
                say(f"{peer['name']}: {peer['trouble']}{optional}", level="outage")
            elif peer["why_not"]:
                say(f"{peer['name']}: {peer['why_not']}")
            if not peer["trouble"] and peer.get("unused_lines"):
                unused = counted(peer["unused_lines"], "line holds", "lines hold")
                say(f"{peer['name']}: {unused} no signed head, out of {peer['lines']:,}")


command.add_command(_peers_add.add)


@command.command("suggest")
@click.option(
    "--add",
    is_flag=True,
    help="Append the usable entries to the configuration, as optional. Anybody can register a URL, so "
    "review them.",
)
@json_option
def suggest(add: bool, as_json: bool) -> None:
    """Suggest feeds from each registry's directory of witnesses.

    It prints [[feed]] entries for you to review, and fetches none of them. Those without a key or a public
    https file are commented out. Keys that the configuration has are left out, and so are URLs that it has
    even in a comment.
    """
    import asyncio

    from witness.config.append import append

    config = load_config()
    found = asyncio.run(_suggestions(config, _known_keys(config)))
    added = [suggestion for suggestion in found if add and not suggestion.obstacle]
    if added:
        append(config_path(), [line for suggestion in added for line in ("", *suggestion.toml())])
    if as_json:
        say_json({"feeds": [asdict(each) | {"added": each in added} for each in found]})
    elif not found:
        say("# The directory lists no witness that is not in the configuration already.")
    elif add:
        _show_added(found)
    else:
        _show_entries(found)


def _show_added(found: "list[Suggestion]") -> None:
    for each in found:
        if each.obstacle:
            say(f"Left out {each.name}. {each.obstacle}")
        else:
            say(f"Added {each.name}: {each.url}")
            if each.note:
                say(f"  {each.note}")
    if any(not each.obstacle for each in found):
        say("Anybody can register in a directory, and the registry could make entries up.")
        say(f"Review them in {config_path()}: the node fetches those URLs from its next start or SIGHUP.")
    else:
        say(f"Nothing was added to {config_path()}.")


def _show_entries(found: "list[Suggestion]") -> None:
    say("# Anybody can register in a directory, and the registry could make entries up.")
    say("# Keep those whose key their operator confirms elsewhere. --add writes the usable ones.")
    for suggestion in found:
        for line in ("", *suggestion.toml()):
            say(line)


def _known_keys(config: "Config") -> "set[PublicKey]":
    """Ours, and those of our peers and feeds, before and after their rotations."""
    from gossip import roster
    from witness.cli._node import read_store
    from witness.keys import load_identity

    known = {entry.key for entry in config.peer} | {entry.key for entry in config.feed if entry.key}
    with suppress(LocalError):  # without our key, our own row is suggested too
        known |= load_identity(config).public_keys
    with suppress(LocalError):
        known |= read_store(config, lambda tx: roster.keys_in_force(config, tx))
    return known


async def _suggestions(config: "Config", known: "set[PublicKey]") -> "list[Suggestion]":
    from gossip.directory import suggestions, urls_in
    from witness.config.load import MAX_CONFIG
    from witness.f916 import directory
    from witness.system.client import Client
    from witness.system.files import read_text

    if not config.registry:
        raise LocalError("there is no [[registry]] in the configuration, so there is no directory to ask")
    rows, outages = [], []
    async with Client(config.node.timeout, contact=config.node.contact) as http:
        for section in config.registry:
            try:
                rows += await directory.rows(section.client(http, Clock()))
            except Outage as outage:
                outages.append(f"{section.origin}: {outage}")
    if len(outages) == len(config.registry):
        raise Outage("\n".join(outages))
    for problem in outages:
        click.echo(f"witness: {printable(problem)}", err=True)
    text = read_text(config_path(), MAX_CONFIG)
    return suggestions(rows, known, {*urls_in(text), *(entry.url for entry in config.feed)})
