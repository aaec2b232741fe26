"""`witness alerts test`: send a drill."""

from typing import TYPE_CHECKING

import click

from witness.cli._options import json_option, load_config
from witness.cli._output import say, say_json
from witness.core.errors import LocalError, Outage
from witness.core.findings import Level
from witness.core.jsontext import Json

if TYPE_CHECKING:
    from witness.config.schema import Config
    from witness.incidents.channels import Channel


@click.group()
def command() -> None:
    """Try the alert channels."""


@command.command()
@click.option("--channel", "only", metavar="NAME", help="Only this channel. Default: all.")
@json_option
def test(only: str | None, as_json: bool) -> int:
    """Send each channel an alert that is labelled as a drill. A dead-man service gets one ping.

    Exits 0 if every channel took it, and 3 if not.
    """
    import asyncio

    results = asyncio.run(_drill(load_config(), only))
    if as_json:
        say_json({"channels": results})
    else:
        for result in results:
            level = Level.OK if result["delivered"] else Level.OUTAGE
            say(f"{result['name']}: {result['detail']}", level=level)
    return 0 if all(result["delivered"] for result in results) else Level.OUTAGE.exit_code


async def _drill(config: "Config", only: str | None) -> list[Json]:
    import asyncio

    from witness.incidents.channels import channels
    from witness.incidents.wording import drill
    from witness.system.client import Client
    from witness.system.clock import Clock, iso

    if not config.alert:
        raise LocalError("there is no alert channel. Add an [[alert]] table to the configuration.")
    alert = drill(iso(Clock().now()), config.node.name, config.node.public_url)
    async with Client(config.node.timeout, contact=config.node.contact) as http:
        known = channels(config, http)
        chosen = [channel for channel in known if only in (None, channel.name)]
        if not chosen:
            raise LocalError(f"no channel is called {only}; there are {', '.join(c.name for c in known)}")
        for channel in chosen:
            channel.prepare()
        return await asyncio.gather(*(_attempt(channel, alert) for channel in chosen))


async def _attempt(channel: "Channel", alert: Json) -> Json:
    try:
        await channel.send(alert)
    except Outage as error:
        return {"name": channel.name, "delivered": False, "detail": f"FAILED: {error}"}
    return {"name": channel.name, "delivered": True, "detail": "pinged" if channel.is_ping else "drill sent"}
