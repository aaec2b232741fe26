"""Checks of those whom the configuration names: registries, logs, peers and feeds."""

import asyncio

from gossip.exchange import MAX_SKEW
from witness.admin.doctor import outlets
from witness.admin.doctor.results import CLOCK, NETWORK, PEERS, PINS, PUBLISHERS, Probe, Result
from witness.admin.greeting import greet
from witness.c2sp.checkpoint import origin_hash
from witness.compare.monitoring import EVERY_LOG
from witness.config.logs import LogSection
from witness.config.peers import FeedSection, PeerSection
from witness.config.schema import Config, RegistrySection
from witness.core.errors import Invalid, LocalError, Outage
from witness.evidence.pins import Pins
from witness.f916 import directory
from witness.f916.client import Checkpoint
from witness.f916.heads import RegistryPin
from witness.f916.registry_rotation import with_former_keys
from witness.intake import registry_keys
from witness.keys import Identity
from witness.node import node
from witness.system.clock import DAY, Clock, day_of, span
from witness.system.http import Http, Request
from witness.system.urls import origin_of

_AT_ONCE = 16
_LOGS_TRIED = 8  # at a monitoring route
_NOTABLE_SKEW = 30_000


class Probes:
    def __init__(
        self,
        config: Config,
        identity: Identity | None,
        pins: dict[str, RegistryPin],
        http: Http,
        clock: Clock,
    ) -> None:
        self._config = config
        self._identity = identity
        self._pins = pins
        self._http = http
        self._clock = clock
        self._skews: dict[str, int] = {}  # how far ahead of ours each other clock is

    async def run(self) -> list[Result]:
        config, turns = self._config, asyncio.Semaphore(_AT_ONCE)
        ours = self._identity.public_keys if self._identity else ()
        probes = [
            self._whole(),
            *map(self._registry, config.registry),
            *(self._log(section) for section in config.log if section.url),
            *(self._peer(section) for section in config.peer if section.key not in ours),
            *map(self._feed, config.feed),
            outlets.of_publishers(config, self._http),
            outlets.of_channels(config, self._http),
        ]

        async def collect(probe: Probe) -> list[Result]:
            async with turns:
                return [result async for result in probe]

        found = await asyncio.gather(*map(collect, probes))
        return [*(result for results in found for result in results), self._time()]

    async def _whole(self) -> Probe:
        config = self._config
        try:
            node.pins_of(config)
        except LocalError as error:
            yield PINS.failure(error)
        if not (config.registry or config.log or config.log_list or config.trail_owner):
            yield PINS.warning("no log is watched", "Add a [[registry]] or a [[log]].")
        if not (config.peer or config.feed or config.gossip.discover):
            detail = "there is nobody to compare with, so a split view would go unnoticed"
            yield PEERS.warning(detail, "Add a [[peer]] or a [[feed]].")
        if config.gossip.discover:
            yield PEERS.warning("peers from DNS were not checked", "`witness peers` says how they stand.")
        tiled = {section.pin.origin for section in config.log if section.url}
        if (
            config.log_list
            or config.trail_owner
            or any(section.pin.origin not in tiled for section in config.log)
        ):
            detail = "the keys of logs that only push were not checked"
            yield PINS.warning(detail, "`witness status` lists each one once a push has been accepted.")

    def _time(self) -> Result:
        if not self._skews:
            return CLOCK.warning("not compared: nobody told us the time", "Check `timedatectl` yourself.")
        name, skew = min(self._skews.items(), key=lambda item: abs(item[1]))  # one wrong clock is not ours
        if abs(skew) < _NOTABLE_SKEW:
            return CLOCK.ok(f"it is within {abs(skew) // 1000 + 1}s of that of {name}")
        detail = f"it is {span(abs(skew) / 1000)} {'behind' if skew > 0 else 'ahead of'} that of {name}"
        report = CLOCK.fault if abs(skew) > MAX_SKEW / 2 else CLOCK.warning
        return report(detail, "Keep it set, with `timedatectl set-ntp true` or chrony.")

    async def _registry(self, section: RegistrySection) -> Probe:
        origin = str(section.origin)
        client = section.client(self._http, self._clock)
        try:
            answer = await client.checkpoint()
            if type(now := answer.document.get("now")) is int and 0 < now < 2**53:
                self._skews[origin] = now - self._clock.now()
            yield _pinned(self._pins[origin], answer)
            if section.witness_id and self._identity:
                row = await directory.listing(client, section.witness_id)
                yield self._listed(self._identity, section, row)
        except Outage as outage:
            yield PINS.unreached(f"{origin}: {outage}", NETWORK)

    def _listed(self, identity: Identity, section: RegistrySection, row: directory.Listing | None) -> Result:
        whose = f"witness {section.witness_id} at {section.origin}"
        if row and row.key == identity.key_at(self._clock.now()):
            return PUBLISHERS.ok(f"{whose} has our key")
        if row and row.key in identity.public_keys:
            return PUBLISHERS.fault(
                f"{whose} has a key of ours that is not in force", "Run `witness register`."
            )
        return PUBLISHERS.fault(f"{whose} does not have our key", "Correct witness_id.")

    async def _log(self, section: LogSection) -> Probe:
        origin = section.pin.origin
        try:
            note = await section.client(self._http, self._clock).checkpoint()
            keys = [other.pin for other in self._config.log if other.pin.origin == origin]
            head = Pins((), keys).open_note(note)
            yield PINS.ok(f"{origin} signs under the pinned key, at size {head.size}")
        except Outage as outage:
            yield PINS.unreached(f"{origin}: {outage}", NETWORK)
        except Invalid as error:
            yield PINS.fault(f"{origin}: {error}", "Check the log's vkey, origin and url.")

    async def _peer(self, section: PeerSection) -> Probe:
        name = section.name or section.url or str(section.key)
        if not section.url:
            yield PEERS.warning(
                f"{name} was not checked: it only calls us", "`witness peers` says when it last did."
            )
            return
        try:
            greeting = await greet(self._http, section.url, self._identity, self._clock.now())
        except (Outage, Invalid) as error:
            yield PEERS.unreached(f"{name}: {error}", f"{NETWORK} Then ask its operator.")
            return
        sender = greeting.sender
        if not await greeting.is_from(section.key, self._http):
            remedy = "Confirm that key with its operator by another route, then pin it."
            yield PEERS.fault(f"{name} answers under the key {sender}, but we pin {section.key}", remedy)
            return
        self._skews[name] = greeting.answer.time - self._clock.now()
        if greeting.takes_us_for_a_stranger:
            remedy = "Ask its operator to add a [[peer]] with the key that `witness key show` prints."
            yield PEERS.warning(f"{name} answers, but treats us as a stranger", remedy)
        else:
            rotated = "a key that was rotated from " * (sender != section.key)
            yield PEERS.ok(f"{name} answers under {rotated}the pinned key")

    async def _feed(self, section: FeedSection) -> Probe:
        name, status, start = f"the feed {section.name or 'at ' + origin_of(section.url)}", 404, b""
        try:
            for url in self._files_of(section):
                async with self._http.stream(Request(url)) as answer:
                    status, start = answer.status, await anext(answer.chunks, b"")
                if status == 200:
                    break
            if status == 404 and EVERY_LOG in section.url:  # it may cosign only logs that we did not try
                detail = f"{name} has no checkpoint of the logs that were tried"
                yield PEERS.warning(detail, "`witness peers` says how it stands.")
            elif status != 200 or start.lstrip().startswith(b"<"):
                raise Outage("it is a web page, not the raw file" if status == 200 else f"HTTP {status}")
            else:
                yield PEERS.ok(f"{name} can be fetched")
        except Outage as outage:
            yield (PEERS.warning if section.optional else PEERS.unreached)(f"{name}: {outage}", NETWORK)

    def _files_of(self, section: FeedSection) -> list[str]:
        """Any one of them will do. Today's file may not have been begun."""
        if EVERY_LOG in section.url:
            origins = [log.pin.origin for log in self._config.log[:_LOGS_TRIED]]
            return [section.url.replace(EVERY_LOG, origin_hash(origin)) for origin in origins]
        now = self._clock.now()
        return [*dict.fromkeys(section.url.replace("{date}", day_of(at)) for at in (now, now - DAY))]


def _pinned(pin: RegistryPin, answer: Checkpoint) -> Result:
    confirm = "Confirm the key with the registry's operator by another route."
    if answer.key not in (None, str(pin.key)):
        return PINS.fault(f"{pin.origin}: {registry_keys.describe_change(pin, answer, ())}", confirm)
    pin = with_former_keys(pin, answer.document)
    try:
        heads = [pin.open(row) for row in answer.rows]
    except Invalid as error:
        return PINS.fault(f"{pin.origin}: {error}", f"{confirm} Check for a proxy that changes answers.")
    if not heads:
        return PINS.warning(f"{pin.origin} lists no head, so its key was not tried", "Check the URL.")
    return PINS.ok(f"{pin.origin} signs its heads under the pinned key")
