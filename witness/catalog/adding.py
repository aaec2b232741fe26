"""Which of some logs can join a configuration."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from witness.catalog.entry import Entry
from witness.catalog.files import LeftOut
from witness.config.schema import Config
from witness.core.errors import Invalid
from witness.evidence.pins import Pins


@dataclass(slots=True)
class Plan:
    new: list[Entry] = field(default_factory=list)
    present: list[Entry] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)


def plan(config: Config, entries: Iterable[Entry]) -> Plan:
    """A pinned log never gets a second key in this way: that key could speak for the log."""
    pins = Pins([section.pin for section in config.registry], [section.pin for section in config.log])
    polled, found = {section.pin.origin for section in config.log if section.url}, Plan()
    for entry in entries:
        origin, key = entry.pin.origin, entry.pin.key
        try:
            if key not in pins.logs.get(origin, (key,)):
                raise Invalid("the configuration has another key for it, which stays")
            if config.node.name in (origin, key.name):
                raise Invalid("it has this witness's own name")
            is_present = origin in (polled if entry.url else pins.logs)
            pins.add(entry.pin)
        except Invalid as error:
            found.left_out.append(LeftOut(origin, str(error)))
            continue
        (found.present if is_present else found.new).append(entry)
        polled |= {origin} if entry.url else set()
    return found
