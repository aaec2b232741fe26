"""`witness register`: list this witness in a registry's directory, or tell it of a new key."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from witness.cli._options import PATH, choose_registry, json_option, load_config, registry_option
from witness.cli._output import say, say_json

if TYPE_CHECKING:
    from witness.keys.listing import Outcome


@click.command("register")
@click.option(
    "--secret-file",
    type=PATH,
    required=True,
    metavar="FILE",
    help="The file that holds your citizen's bearer secret, which is sent only over https or loopback.",
)
@registry_option
@click.option(
    "--url", metavar="URL", help="Where your lines are published. Default: under `public_url` in [node]."
)
@click.option("--name", help="The name to be listed under. Default: the node's name.")
@json_option
def command(secret_file: Path, origin: str | None, url: str | None, name: str | None, as_json: bool) -> None:
    """List this witness in a registry's directory.

    It prints the `witness_id` for the [[registry]]. It is safe to run again, and after a rotation it gives
    the registry the new key.
    """
    import asyncio

    from witness.keys import load_identity
    from witness.keys.listing import Registrar, default_url, read_bearer
    from witness.system.client import Client
    from witness.system.clock import Clock

    config = load_config()
    entry = choose_registry(config, origin)
    identity, secret = load_identity(config), read_bearer(config, secret_file)

    async def register() -> "Outcome":
        async with Client(config.node.timeout, contact=config.node.contact) as http:
            registrar = Registrar(config, entry, entry.client(http, Clock()), identity, secret, Clock().now())
            return await registrar.run(name or config.node.name, url or default_url(config, entry))

    outcome = asyncio.run(register())
    if as_json:
        say_json({"registry": entry.origin, **outcome._asdict()})
        return
    done = {"registered": "now lists", "rotated": "now has the new key of", "unchanged": "already lists"}
    say(f"{entry.origin} {done[outcome.action]} this witness: number {outcome.witness_id}, {outcome.url}")
    if entry.witness_id != outcome.witness_id:
        say(f"To push countersignatures to it, add `witness_id = {outcome.witness_id}` to its [[registry]].")
