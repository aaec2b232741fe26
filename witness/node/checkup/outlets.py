"""Checks of publishers and alert channels, as far as they go without sending anything."""

import asyncio
from functools import partial
from urllib.parse import urlsplit

from witness.config.outputs import AlertSection, reveal
from witness.config.schema import Config
from witness.core.errors import LocalError, Outage
from witness.node.channels import Channel, channels
from witness.node.checkup.results import ALERTS, NETWORK, PUBLISHERS, Probe, Result
from witness.node.publishers import Publisher, publishers
from witness.system.files import cause
from witness.system.http import Http
from witness.system.urls import origin_of


async def of_publishers(config: Config, http: Http) -> Probe:
    node = config.node
    if not (config.publish or node.public_url or node.watch_only):
        remedy = "Add a [[publish]], or set public_url if the node serves them."
        yield PUBLISHERS.warning("nothing says how others get the day files", remedy)
    try:
        found = publishers(config, http)
    except OSError as error:
        yield PUBLISHERS.fault(f"cannot read {cause(error)}", "Run this as the node's user.")
        return
    for result in await asyncio.gather(*map(_publisher, found)):
        yield result


async def of_channels(config: Config, http: Http) -> Probe:
    if not (sections := config.alert):
        yield ALERTS.warning("there is no channel, so nobody would hear of a fork", "Add an [[alert]].")
    try:
        found = channels(config, http)
    except LocalError as error:
        yield ALERTS.failure(error)
        return
    for result in await asyncio.gather(*map(partial(_channel, config.node.timeout), found, sections)):
        yield result


async def _channel(timeout: float, channel: Channel, section: AlertSection) -> Result:
    try:
        await channel.check()
    except Outage as outage:
        return ALERTS.fault(f"{channel.name}: {outage}", "Correct its [[alert]].")
    if url := section.webhook or section.ping:
        # Any request could count as an alert or a ping, so this only connects.
        origin = origin_of(reveal(url, channel.name))
        try:
            await asyncio.wait_for(_connect(origin), timeout)
        except OSError as error:
            return ALERTS.unreached(f"{channel.name}: cannot connect to {origin}: {cause(error)}", NETWORK)
    return ALERTS.ok(f"{channel.name} is set up; `witness alerts test` tries a delivery")


async def _publisher(publisher: Publisher) -> Result:
    try:
        await publisher.check()
    except Outage as outage:
        return PUBLISHERS.unreached(
            f"{publisher.name}: {outage}", "Check its [[publish]] and its credentials."
        )
    return PUBLISHERS.ok(f"{publisher.name} is set up; only a run shows whether it may write")


async def _connect(origin: str) -> None:
    parts = urlsplit(origin)
    tls = parts.scheme == "https"
    _, writer = await asyncio.open_connection(parts.hostname, parts.port or (443 if tls else 80), ssl=tls)
    writer.transport.abort()
