"""Checks of publishers, subscribers and alert channels, as far as they go without sending anything."""

import asyncio
from functools import partial

from yarl import URL

from witness.admin.doctor.results import ALERTS, NETWORK, PUBLISHERS, Probe, Result
from witness.config.outputs import AlertSection, SubscriberSection, names_of, reveal
from witness.config.schema import Config
from witness.core.errors import LocalError, Outage
from witness.incidents.channels import Channel, channels
from witness.publish.publishers import Publisher, publishers
from witness.system.files import cause
from witness.system.http import Http
from witness.system.proxy import Proxies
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
    subscribers = map(partial(_subscriber, node.timeout), names_of(config.subscriber), config.subscriber)
    for result in await asyncio.gather(*map(_publisher, found), *subscribers):
        yield result


async def of_channels(config: Config, http: Http) -> Probe:
    if not (sections := config.alert):
        yield ALERTS.warning("there is no channel, so nobody would hear of a fork", "Add an [[alert]].")
    elif all(section.ping for section in sections):
        yield ALERTS.warning(
            "pings go on after a fork, so nobody would hear of one", "Add another [[alert]]."
        )
    found = channels(config, http)
    for result in await asyncio.gather(*map(partial(_channel, config.node.timeout), found, sections)):
        yield result


async def _channel(timeout: float, channel: Channel, section: AlertSection) -> Result:
    try:
        await channel.check()
    except Outage as outage:
        return ALERTS.fault(f"{channel.name}: {outage}", "Correct its [[alert]].")
    try:
        if url := section.webhook or section.ping:
            await _connect(reveal(url, channel.name), timeout)
    except Outage as outage:
        return ALERTS.unreached(f"{channel.name}: {outage}", NETWORK)
    return ALERTS.ok(f"{channel.name} is set up; `witness alerts test` tries a delivery")


async def _publisher(publisher: Publisher) -> Result:
    try:
        await publisher.check()
    except Outage as outage:
        return PUBLISHERS.unreached(
            f"{publisher.name}: {outage}", "Check its [[publish]] and its credentials."
        )
    return PUBLISHERS.ok(f"{publisher.name} is set up; only a run shows whether it may write")


async def _subscriber(timeout: float, name: str, section: SubscriberSection) -> Result:
    try:
        proxied = await _connect(reveal(section.webhook, name), timeout)
    except LocalError as error:
        return PUBLISHERS.failure(error, "Correct its [[subscriber]].")
    except Outage as outage:
        return PUBLISHERS.unreached(f"{name}: {outage}", NETWORK)
    return PUBLISHERS.ok(f"{'the proxy of ' * proxied}{name} accepts a connection")


async def _connect(url: str, timeout: float) -> bool:
    """Any request could count as an alert or a ping, so this only connects. True if that was to a proxy."""
    origin = origin_of(url)
    proxy = Proxies().for_url(URL(origin))
    first = proxy or URL(origin)
    try:
        async with asyncio.timeout(timeout):
            _, writer = await asyncio.open_connection(first.raw_host, first.port, ssl=first.scheme == "https")
    except OSError as error:
        raise Outage(f"cannot connect to {'the proxy' if proxy else origin}: {cause(error)}") from None
    writer.transport.abort()
    return bool(proxy)
