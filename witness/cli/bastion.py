"""`witness bastion`: what a bastion's operator needs of us."""

import click

from witness.cli._options import json_option, load_config
from witness.cli._output import say, say_json
from witness.core.errors import LocalError


@click.command("bastion")
@json_option
def command(as_json: bool) -> None:
    """Print the key hash and the URL at each bastion.

    It makes the node's bastion key, if there is none yet, and connects to nothing.
    """
    from witness.keys import bastion, load_identity

    config = load_config()
    if not config.bastion:
        raise LocalError(
            "the configuration has no [[bastion]]. Add one with its address; "
            "see docs/witness/join-the-witness-network.md."
        )
    ours = load_identity(config).public_keys
    found = [
        {
            "address": str(section.address),
            "key_hash": bastion.key_hash(key),
            "public_key": key.raw.hex(),
            "key_file": str(bastion.path_of(config, section)),
            "url": bastion.prefix_of(section, key),
        }
        for section in config.bastion
        for key in [bastion.own_key(config, section, ours).public_key]
    ]
    if as_json:
        say_json({"bastions": found})
        return
    for each in found:
        say(f"Bastion     {each['address']}", bold=True)
        say(f"Key hash    {each['key_hash']}")
        say(f"Public key  {each['public_key']}")
        say(f"Kept in     {each['key_file']}")
        say(f"Our URL     {each['url']}")
    say("Give the key hash to the bastion's operator, and our URL to logs.")
