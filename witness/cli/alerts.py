"""`witness alerts`: add a channel, and send a drill."""

from typing import TYPE_CHECKING

import click

from witness.cli._adding import refuse_unmet, say_when_it_counts, secret_argument
from witness.cli._options import config_path, json_option, load_config
from witness.cli._output import say, say_json
from witness.core.errors import LocalError, Outage
from witness.core.findings import Level
from witness.core.jsontext import Json

if TYPE_CHECKING:
    from witness.config.schema import Config
    from witness.incidents.channels import Channel


@click.group()
def command() -> None:
    """Add and test the channels that alerts go to."""


@command.command()
@click.argument(
    "url",
    help="A webhook's HTTP URL, or an Apprise URL. `-` reads it from standard input, which keeps it "
    "out of the shell's history.",
)
@click.option("--ping", is_flag=True, help="The URL is a dead-man service, which alerts when pings stop.")
@click.option("--name", help="What the channel is called. It is public.")
@click.option(
    "--min-level",
    type=click.Choice(["outage", "suspect", "diverged"]),
    help="The least level that the channel is sent. Default: outage.",
)
@click.option(
    "--env",
    "variable",
    metavar="NAME",
    help="Have the node read the URL from this variable, and write no file.",
)
@json_option
def add(
    url: str, ping: bool, name: str | None, min_level: str | None, variable: str | None, as_json: bool
) -> None:
    """Send a drill to a channel, and add it if that works.

    The URL goes in a private file in secrets/, beside the configuration, which only names it. A running
    daemon takes up the new [[alert]] at SIGHUP.

    Exits 3 if the trial fails. Exits 2 for a fault on your side, or if the entry is there already with
    other settings.
    """
    import asyncio

    from witness.admin import github
    from witness.admin.adding import alerts
    from witness.admin.adding.account import as_node
    from witness.config.append import preview
    from witness.config.outputs import names_of

    path, config, url = config_path().absolute(), load_config(), secret_argument(url)
    kind = "ping" if ping else alerts.kind_of(url)
    if holder := alerts.holder_of(config, url):
        channel, old = holder
        asked = {"kind": (kind, old.kind), "name": (name, channel), "min_level": (min_level, old.min_level)}
        refuse_unmet(path, channel, asked | {"env": (variable, alerts.variable_of(old))})
        return say_json({"added": False, "name": channel}) if as_json else say(f"Already there: {channel}")
    place = alerts.place_for(config, path, kind, variable)
    lines = alerts.entry(kind, place, name, min_level)
    channel = names_of(preview(path, lines).alert)[-1]
    trial = preview(path, alerts.entry(kind, url, name, min_level))
    with as_node(config):
        [result] = asyncio.run(_drill(trial, channel))
    if not result["delivered"]:
        raise Outage(f"nothing was added. {channel}: {result['detail']}")
    alerts.save(config, path, lines, place.get("file"), url)
    if as_json:
        return say_json({"added": True, "name": channel} | place)
    say(f"Added {channel}: {result['detail']}", level=Level.OK)
    if "file" in place:
        say(f"Its URL is in {path.parent / place['file']}. Back that up: the node does not start without it.")
    elif github.runs(path):
        say(f"The URL is not saved. Run `gh secret set {place['env']}`, and paste it.")
        if place["env"] not in (github.ALERT_VARIABLE, github.PING_VARIABLE):
            say(f"In {github.WORKFLOW}, hand that secret on beside {github.ALERT_VARIABLE}.")
    else:
        return say(f"The URL is not saved. Set ${place['env']} to it where the node runs, and restart that.")
    return say_when_it_counts(path)


@command.command()
@click.option("--channel", "only", metavar="NAME", help="Only this channel. Default: all.")
@json_option
def test(only: str | None, as_json: bool) -> int:
    """Send a drill to each channel.

    A drill is an alert whose title begins `[DRILL]`. A dead-man service gets one ping.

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
        raise LocalError("there is no alert channel. Add an [[alert]], as `witness alerts add URL` does.")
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
