"""Which of the stored logs are still in the configuration, and when each source last answered."""

from collections.abc import Collection
from dataclasses import dataclass

from witness.config.schema import Config
from witness.core.head import LogId
from witness.intake import tile_poll
from witness.store import history
from witness.store.store import Tx


@dataclass(frozen=True, slots=True)
class Watched:
    logs: Collection[LogId]  # a log's state outlives its entry, and then counts for nothing
    sizes: dict[LogId, int]  # of those that are not retired


@dataclass(frozen=True, slots=True)
class Polled:
    origin: str
    at: int | None
    overdue: bool


def watched(config: Config, tx: Tx) -> Watched:
    registries = {str(section.origin) for section in config.registry}
    others = {section.pin.origin for section in config.log}
    owned = tuple(f"{owner.name}/" for owner in config.trail_owner)
    sizes, retired = dict[LogId, int](), list[LogId]()
    for log, size, is_retired, is_listed in history.sizes(tx.db):
        if log.name:
            kept = log.origin in registries
        else:
            kept = bool(is_listed and config.log_list) or log.origin in others or log.origin.startswith(owned)
        if kept and is_retired:
            retired.append(log)
        elif kept:
            sizes[log] = size
    return Watched({*sizes, *retired} if retired else sizes.keys(), sizes)


def polls(config: Config, tx: Tx) -> list[Polled]:
    """Of the registries, and then of the logs with tiles."""

    def polled(origin: str, at: int | None, interval: float) -> Polled:
        return Polled(origin, at, at is None or abs(tx.now - at) > (config.node.patience + interval) * 1000)

    tiled = {section.pin.origin: section.poll for section in config.log if section.url}
    return [
        *(polled(str(entry.origin), _answered_at(tx, entry.origin), entry.poll) for entry in config.registry),
        *(polled(origin, tx.values.get(tile_poll.POLLED + origin), poll) for origin, poll in tiled.items()),
    ]


def _answered_at(tx: Tx, origin: str) -> int | None:
    """A store that was rebuilt from the files knows only of the polls that gave a line."""
    at: int | None = tx.values.get(f"polled/{origin}")
    return at or history.last_countersigned(tx.db, origin)
