"""`witness dns`: the TXT record by which other witnesses discover this one."""

from urllib.parse import urlsplit

import click

from witness.cli._options import URL, Parsed, json_option, load_config
from witness.cli._output import say, say_json
from witness.core.errors import LocalError, Outage
from witness.system.clock import Clock
from witness.system.dns import read_domain


@click.command()
@click.argument(
    "domain",
    type=Parsed("domain", read_domain),
    required=False,
    help="The domain that is to hold the record. Default: the host of the URL.",
)
@click.option("--url", type=URL, help="Where peers reach this node. Default: `public_url` in [node].")
@click.option("--check", is_flag=True, help="Also look the record up.")
@json_option
def command(domain: str | None, url: str | None, check: bool, as_json: bool) -> None:
    """Print the TXT record that lets peers discover this witness.

    Peers then list the domain under `discover` in [gossip].

    Exits 3 if --check does not find the record published.
    """
    from gossip.discovery import Record, discover, record_name
    from witness.keys import load_identity

    config = load_config()
    if not (url := url or config.node.public_url):
        raise LocalError("the record needs the URL at which peers reach this node; set public_url in [node]")
    record = Record(url, load_identity(config).signer(Clock().now()).public_key)
    domain = domain or read_domain(urlsplit(url).hostname)

    if as_json:
        fields = {"name": record_name(domain), "type": "TXT", "value": str(record)}
        say_json(fields | {"zone": record.zone_line(domain)})
    else:
        say(record.zone_line(domain))
    if check:
        import asyncio

        if (found := asyncio.run(discover(config.gossip.dns, domain, record.key))) != record:
            raise Outage(f"DNS holds another record: {found}")
        if not as_json:
            say("; This record is published.", level="ok")
