"""`witness peers add`."""

from typing import TYPE_CHECKING

import click

from witness.cli._adding import refuse_unmet, say_when_it_counts
from witness.cli._options import KEY, config_path, json_option, load_config
from witness.cli._output import say, say_json
from witness.core.ed25519 import PublicKey
from witness.core.findings import Level

if TYPE_CHECKING:
    from witness.admin.adding.peers import Found


@click.command("add")
@click.argument("url", help="Another node, or a witness's feed.")
@click.option(
    "--key",
    type=KEY,
    metavar="KEY",
    help="Its public key, from its operator. Plain http to another machine needs this. Default: the "
    "one that it signs with now.",
)
@click.option("--name", help="What it is called. It is public.")
@json_option
def add(url: str, key: PublicKey | None, name: str | None, as_json: bool) -> None:
    """Try another witness, and add it if it answers.

    A node must sign its answer, and is added as a [[peer]]. A feed must hold a head of a registry that you
    witness, and is added as a [[feed]] that is read every five minutes. A running daemon takes it up at
    SIGHUP.

    Exits 3 if neither answers. Exits 2 for an unexpected key or a fault on your side, or if the entry is
    there already with other settings.
    """
    import asyncio

    from witness.admin.adding import peers
    from witness.admin.adding.account import as_node
    from witness.config.append import append, preview, settings
    from witness.system.client import Client
    from witness.system.clock import Clock

    config, path = load_config(), config_path().absolute()
    preview(path, [])

    async def ask() -> "Found":
        async with Client(config.node.timeout, contact=config.node.contact) as http:
            return await peers.find(config, url.strip(), key, http, Clock().now())

    with as_node(config):
        found = asyncio.run(ask())
    pinned = str(found.key) if found.key else None
    if old := found.entry_in(config):
        refuse_unmet(path, found.url, {"name": (name, old.name), "key": (key and found.key, old.key)})
    else:
        poll = "5m" if found.kind == "feed" else None  # hosts of static files cache them about as long
        values = {"name": name, "url": found.url, "key": pinned, "poll": poll}
        append(path, ["", f"[[{found.kind}]]", *settings(values)])
    if as_json:
        return say_json({"added": not old, "kind": found.kind, "url": found.url, "key": pinned})
    if old:
        return say(f"Already there: {found.url}")
    say(f"Added the {found.kind} {found.url}" + (f" with the key {pinned}" if pinned else ""), level=Level.OK)
    if not pinned:
        say("Its last lines hold signed heads, but no countersignature, so no key is pinned.")
    elif not key:
        say("That key is its own word. Confirm it with its operator by another route.")
    if found.ours:
        if ours := config.node.public_url:
            say(f"It does not list us yet. Its operator can run: witness peers add {ours} --key {found.ours}")
        else:
            say(f'It does not list us yet. Its operator can add a [[peer]] with key = "{found.ours}"')
    return say_when_it_counts(path)
