"""How each peer and feed stands to us, and how far each log has been compared with them.

"Agrees" is about now. So it takes a source that is still heard, that keeps up with us, and, on a log that has
forked, whose head lies beyond the fork.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal, NamedTuple

from msgspec import UNSET, UnsetType

from gossip import roster
from gossip.exchange import contact
from witness.config.schema import Config
from witness.core.findings import Kind
from witness.core.head import LogId
from witness.core.shapes import Count, Key, OfLog, Shape, Time, said
from witness.evidence.file import tree_of
from witness.report.watched import Watched
from witness.store.store import Tx
from witness.store.views import Agreement
from witness.system.clock import iso, span

_CALLS_MISSED = 12  # gossip intervals: by default, longer than a timer's five minutes
_SHORTEST_WAIT = 30.0

PeerKind = Literal["peer", "discovered", "feed"]

_WhyNot = Annotated[str | None, said("Why it is not compared")]
_Lag = Annotated[Count | None, said("The age of the oldest newer head that it has not signed")]


class Compared(Shape):
    others: Annotated[Count, said("How many peers and feeds agree now")]
    size: Annotated[Count | None, said("Up to which all of them agree")]
    furthest_size: Annotated[Count | None, said("Up to which any agrees")]
    furthest_others: Annotated[Count, said("How many agree up to that")]


class PeerLog(OfLog):
    tree_size: Count | None
    agreement: Agreement
    lag_seconds: _Lag
    why_not: _WhyNot


class Peer(Shape, kw_only=True):
    """Only a feed has `lines`, `unused_lines` and `catching_up`."""

    lines: Count | UnsetType = UNSET
    unused_lines: Count | UnsetType = UNSET
    catching_up: roster.CatchingUp | UnsetType | None = UNSET
    kind: PeerKind
    name: str
    key: Key | None
    url: str | None
    optional: bool
    heard_at: Time | None
    trouble: str | None
    notice: Annotated[str | None, said("News that is no fault, such as a rotation that was followed")]
    agreement: Agreement
    why_not: _WhyNot
    lag_seconds: _Lag
    logs: list[PeerLog]


@dataclass(frozen=True, slots=True)
class Source:
    kind: PeerKind
    name: str
    key: str | None = None
    url: str | None = None
    asker: str = ""
    heard_at: int | None = None
    max_silence: float = 0
    max_lag: float = 0
    trouble: str | None = None
    notice: str | None = None
    optional: bool = False
    record: roster.FeedRecord | None = None

    @property
    def catching_up(self) -> roster.CatchingUp | None:
        return self.record.catching_up if self.record else None


class Result(NamedTuple):
    agreement: Agreement
    size: int | None = None
    lag: int | None = None  # the age of the oldest newer head that it has not signed; a quiet log has none
    why_not: str | None = None


_UNKNOWN = Result(Agreement.NOT_COMPARED)


@dataclass(frozen=True, slots=True)
class _Results:
    """Of one source. Most C2SP logs are level with ours, and share one result."""

    source: Source
    apart: dict[LogId, Result]
    level: set[str]  # by origin
    of_level: Result

    def all(self) -> list[Result]:
        return [*self.apart.values(), *([self.of_level] if self.level else [])]


class Comparison:
    def __init__(self, config: Config, tx: Tx, watched: Watched, *, running: bool = True) -> None:
        self._now = tx.now
        self._watched = watched
        self._running = running
        self._forks = _fork_sizes(tx)
        self._results = [self._of_source(tx, source) for source in _sources(config, tx)]
        own = tx.values.get(roster.OWN_KEYS, [])
        self._of_others = [results for results in self._results if results.source.key not in own]
        level = set[str]().union(*(each.level for each in self._of_others if not each.of_level.why_not))
        apart = set[LogId]().union(*(each.apart for each in self._of_others))
        self.uncompared = [
            log
            for log in watched.sizes
            if (log.name or log.origin not in level) and not (log in apart and self._agreed_sizes(log))
        ]

    @property
    def differing(self) -> list[str]:
        return [
            results.source.name
            for results in self._results
            if any(result.agreement is Agreement.DIFFERS for result in results.all())
        ]

    def of_log(self, log: LogId) -> Compared:
        sizes = self._agreed_sizes(log)
        furthest = max(sizes, default=None)
        return Compared(len(sizes), min(sizes, default=None), furthest, sizes.count(furthest or 0))

    def rows(self, listed: Sequence[LogId]) -> list[Peer]:
        return [self._row(results, listed) for results in self._results]

    def _find(self, results: _Results, log: LogId) -> Result:
        if not log.name and log.origin in results.level:
            return results.of_level._replace(size=self._watched.sizes[log])
        return results.apart.get(log, _UNKNOWN)

    def _agreed_sizes(self, log: LogId) -> list[int]:
        """One witness counts once, though it may be both a peer and a feed."""
        ours, sizes = self._watched.sizes.get(log), dict[str, int]()
        for results in self._of_others:
            result, who = self._find(results, log), results.source.key or results.source.asker
            # Every history begins with the empty tree, so that says nothing of a log that has grown.
            if result.agreement is Agreement.AGREES and ours is not None and (result.size or not ours):
                sizes[who] = max(min(ours, result.size or 0), sizes.get(who, 0))
        return list(sizes.values())

    def _of_source(self, tx: Tx, source: Source) -> _Results:
        views, sizes = tx.views.of(source.asker), self._watched.sizes
        level = {origin for origin in tx.views.level(source.asker) if (origin, "") in sizes}
        for log in self._forks:
            if not log.name and log.origin in level:
                level.remove(log.origin)
                views.append((log, sizes[log], Agreement.AGREES))
        apart = {
            log: self._result(tx, source, log, size, agreement)
            for log, size, agreement in views
            if log in self._watched.logs
        }
        origins = {log.origin for log in apart if log.name}
        for log in sizes if origins else ():  # one log of a registry does not speak for another
            if log.origin in origins and log not in apart:
                apart[log] = Result(Agreement.NOT_COMPARED, why_not="it has shown no head of this log")
        return _Results(source, apart, level, self._now_of(source, None, 0))

    def _result(self, tx: Tx, source: Source, log: LogId, size: int, agreement: Agreement) -> Result:
        ours = self._watched.sizes.get(log, size)
        newer_since = tx.heads.first_seen_above(log, size) if size < ours else None
        lag = max(0, self._now - newer_since) // 1000 if newer_since else 0
        if agreement is Agreement.DIFFERS:
            return Result(agreement, size, lag)
        if agreement is Agreement.NOT_COMPARED:
            return Result(agreement, size, lag, "its head is not linked to ours")
        if min(size, ours) < self._forks.get(log, 0):
            return Result(Agreement.NOT_COMPARED, size, lag, "what we share may be from before the fork")
        return self._now_of(source, size, lag)

    def _now_of(self, source: Source, size: int | None, lag: int) -> Result:
        """What a head on our history is worth now."""
        if not self._running:
            why_not = "this node is not running"
        elif source.trouble:
            why_not = "it is silent, or cannot be read"
        elif source.catching_up:
            why_not = "not all of it has been read"
        elif lag > source.max_lag:
            why_not = "it has not kept up with us"
        else:
            return Result(Agreement.AGREES, size, lag)
        return Result(Agreement.NOT_COMPARED, size, lag, why_not)

    def _row(self, results: _Results, listed: Sequence[LogId]) -> Peer:
        source, found = results.source, results.all()
        why_not = source.catching_up or next((result.why_not for result in found if result.why_not), None)
        return Peer(
            lines=source.record.lines if source.record else UNSET,
            unused_lines=source.record.unused if source.record else UNSET,
            catching_up=source.record.catching_up if source.record else UNSET,
            kind=source.kind,
            name=source.name,
            key=source.key,
            url=source.url,
            optional=source.optional,
            heard_at=None if source.heard_at is None else iso(source.heard_at),
            trouble=source.trouble,
            notice=source.notice,
            agreement=Agreement.overall(result.agreement for result in found),
            why_not=str(why_not) if why_not else None,
            lag_seconds=max((result.lag for result in found if result.lag is not None), default=None),
            logs=[
                PeerLog(*log.names, result.size, result.agreement, result.lag, result.why_not)
                for log in listed
                for result in [self._find(results, log)]
            ],
        )


def _fork_sizes(tx: Tx) -> dict[LogId, int]:
    """For each log with an open fork, the smallest size at which its branches are known to differ."""
    sizes: dict[LogId, int] = {}
    for incident in tx.incidents.diverged():
        if incident.kind is Kind.SPLIT_VIEW and incident.closed_at is None:
            proved = [tree_of(item["smaller"])[0] for item in tx.incidents.evidence_of(incident.id)]
            sizes[incident.log] = min(proved, default=incident.covers)
    return sizes


def _sources(config: Config, tx: Tx) -> Iterator[Source]:
    """A source's silence is taken from its record too, since an incident may come late, or never."""
    troubles, notices = roster.troubles(config, tx), roster.notices(config, tx)
    for source in (*_peers(config, tx), *_feeds(config, tx)):
        quiet = 0 if source.heard_at is None else (tx.now - source.heard_at) / 1000
        silence = f"it has not been heard for {span(quiet)}" if quiet > source.max_silence else None
        yield replace(source, trouble=troubles.get(source.name, silence), notice=notices.get(source.name))


def _peers(config: Config, tx: Tx) -> Iterator[Source]:
    own, patience, interval = tx.values.get(roster.OWN_KEYS, []), config.node.patience, config.gossip.interval
    if_called = patience + 3 * interval + config.node.timeout  # a call that fails is an incident at once
    if_calling = min(patience, max(_CALLS_MISSED * interval, _SHORTEST_WAIT))
    for peer in roster.peers(config, tx):
        if (key := str(peer.key)) not in own:
            kind: PeerKind = "discovered" if peer.discovered else "peer"
            heard_at = contact(tx, peer.key).heard_at
            silence = if_called if peer.url else if_calling
            yield Source(kind, peer.name, key, peer.url, key, heard_at, silence, if_called)
    yield from (Source("discovered", domain) for domain in roster.undiscovered(config, tx))


def _feeds(config: Config, tx: Tx) -> Iterator[Source]:
    for feed in roster.feeds(config):
        record, section = roster.feed_record(tx, feed), feed.section
        yield Source(
            "feed",
            feed.name,
            str(keys.key) if (keys := feed.lineage(tx)) else None,
            roster.shown_url(section.url),
            feed.asker,
            record.heard_at,
            section.max_silence,
            section.max_silence,
            optional=section.optional,
            record=record,
        )
