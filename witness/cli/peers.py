"""`witness peers`: how each peer and feed stands, and whom to add."""

from contextlib import suppress
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from witness.cli._options import json_option, load_config
from witness.cli._output import say, say_json, say_table
from witness.core.encoding import printable
from witness.core.errors import LocalError, Outage
from witness.system.clock import Clock, span

if TYPE_CHECKING:
    from gossip.directory import Suggestion
    from witness.config.schema import Config


@click.group("peers", invoke_without_command=True)
@json_option
@click.pass_context
def command(ctx: click.Context, as_json: bool) -> None:
    """Show each peer and feed: last heard, lag, and whether it agrees."""
    if ctx.invoked_subcommand:
        return
    from witness.cli._node import read_store
    from witness.cli._report import ago
    from witness.report.status import snapshot

    config = load_config()
    status = read_store(config, lambda tx: snapshot(config, tx))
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
            if peer["trouble"]:
                say(f"{peer['name']}: {peer['trouble']}", level="outage")
            elif peer.get("unused_lines"):
                say(
                    f"{peer['name']}: {peer['unused_lines']:,} of {peer['lines']:,} lines hold no signed head"
                )


@command.command("suggest")
@json_option
def suggest(as_json: bool) -> None:
    """Print [[feed]] entries from each registry's directory of witnesses, for you to review.

    Nothing is added to the configuration, and no listed URL is fetched.
    """
    import asyncio

    found = asyncio.run(_suggestions(load_config()))
    if as_json:
        say_json({"feeds": [asdict(suggestion) for suggestion in found]})
        return
    if not found:
        say("# The directory lists no witness that is not in the configuration already.")
        return
    say("# Anybody can register in a directory, and the registry could make entries up.")
    say("# Keep those whose key their operator confirms elsewhere.")
    for suggestion in found:
        for line in ("", *suggestion.toml()):
            say(line)


async def _suggestions(config: "Config") -> "list[Suggestion]":
    from gossip.directory import suggestions
    from witness.f916 import directory
    from witness.keys import load_identity
    from witness.system.client import Client

    if not config.registry:
        raise LocalError("there is no [[registry]] in the configuration, so there is no directory to ask")
    known = {entry.key for entry in config.peer} | {entry.key for entry in config.feed if entry.key}
    with suppress(LocalError):  # without our key, our own row is suggested too, and no harm is done
        known |= load_identity(config).public_keys
    found, outages = [], []
    async with Client(config.node.timeout) as http:
        for section in config.registry:
            try:
                found += suggestions(await directory.rows(section.client(http, Clock())), known)
            except Outage as outage:
                outages.append(f"{section.origin}: {outage}")
    if len(outages) == len(config.registry):
        raise Outage("\n".join(outages))
    for problem in outages:
        click.echo(f"witness: {printable(problem)}", err=True)
    return found
