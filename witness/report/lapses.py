"""The stretches in which the node knows that it was not vouching for a log, however short they were."""

from collections.abc import Iterable, Iterator

from witness.config.outputs import names_of
from witness.config.schema import Config
from witness.core.findings import NO_LOG, Kind, Level
from witness.core.head import LogId
from witness.runtime import presence
from witness.store import history
from witness.store.incidents import Incident
from witness.store.store import Tx

Stretch = tuple[int, int]

_OF_THE_NODE = (Kind.SIGNING_STOPPED, Kind.JOB_FAILING)
_OF_A_REGISTRY = (Kind.UNREACHABLE, Kind.KEY_CHANGED)
_OF_A_LOG = (
    *(Kind.UNREACHABLE, Kind.STALE, Kind.PROOF_UNAVAILABLE),
    *(Kind.PROOF_INVALID, Kind.BAD_HEAD, Kind.BAD_SIGNATURE),
)
_FILES = "public_dir"
_PUBLISHING = 120_000  # a line may wait this long for a publisher that is working


def lapses(config: Config, tx: Tx, log: LogId, since: int) -> Iterator[Stretch]:
    holders = _holders(config)
    for incident in history.incidents_since(tx.db, ("", log.origin), since):
        if _interrupts(incident, log, holders):
            yield incident.opened_at, incident.closed_at or tx.now
    known = presence.presence(tx)
    yield from known.absences
    last_at = max(known.last_at or 0, tx.values.get(f"polled/{log.origin}", 0))
    if known.is_absent(config, tx.now) and tx.now - last_at > presence.DAEMON_SILENCE:
        yield last_at, tx.now
    if (held := tx.lines.held(log.origin)) and tx.now - held[0].at > _PUBLISHING:
        yield held[0].at, tx.now


def merged(stretches: Iterable[Stretch], start: int, end: int) -> list[list[int]]:
    """In order, within those bounds, and with no overlap."""
    found: list[list[int]] = []
    for began, ended in sorted((max(began, start), min(ended, end)) for began, ended in stretches):
        if found and began <= found[-1][1]:
            found[-1][1] = max(found[-1][1], ended)
        elif began < ended:
            found.append([began, ended])
    return found


def _holders(config: Config) -> set[str]:
    """Those whose failure keeps every signature from leaving."""
    named = list(zip(names_of(config.publish), config.publish, strict=True))
    first = named if config.node.publish_first else [entry for entry in named if entry[1].git][:1]
    return {_FILES, *(name for name, _ in first)}


def _interrupts(incident: Incident, log: LogId, holders: set[str]) -> bool:
    if incident.level is Level.DIVERGED:
        return not incident.former_key
    if incident.log == NO_LOG:
        held_back = incident.kind is Kind.PUBLISH_FAILED and incident.subject in holders
        return held_back or incident.kind in _OF_THE_NODE
    if incident.log == log:
        return incident.topic in _OF_A_LOG
    return not incident.log.name and incident.topic in _OF_A_REGISTRY
