"""Telling the operator what was found: an alert for each entry, and one for many once it is a flood.

A match is news and not an incident. It says what the operator watches, so it is never published.
"""

from collections.abc import Sequence
from functools import partial
from hashlib import sha256

import structlog
from msgspec.structs import replace

from witness.config.schema import NodeSection
from witness.core.encoding import printable
from witness.core.findings import Level
from witness.core.head import LogId
from witness.core.jsontext import Json
from witness.core.wording import noun_for
from witness.incidents.meanings import Meaning
from witness.runtime.context import Context
from witness.runtime.jobs import Cue
from witness.store.store import Tx
from witness.store.watches import Flood, Match
from witness.system.clock import HOUR, iso
from witness.watch.matching import MATCH, UNPARSABLE, Found

logger = structlog.get_logger()

UNREAD = "unread-entries"

PER_TOPIC, IN_ALL = 10, 100  # alerts in an hour
KEPT = 10_000
_KEPT_OF_A_FLOOD = 1000
_MOST_SUMMARIES = 10  # at one time, for one log
_LONGEST_WAIT = 600.0  # for a summary

_PROVED = (
    "That the log's key signed a tree that holds the entry. `witness matches verify` checks that offline."
)
_MEANINGS = {
    MATCH: Meaning(
        "A log holds a new entry that one of your watches names.",
        _PROVED,
        "That anything is wrong, or that what the entry says is true: the log only records it.",
        "If you did not expect it, somebody else may hold your key, secret or account: revoke and replace it. "
        "`witness matches show ID --save FILE` saves the proof.",
    ),
    UNPARSABLE: Meaning(
        "A watched log holds an entry that this node cannot parse. The watch has gone on past it.",
        _PROVED,
        "That the entry is about you, or that it is not.",
        "Look at the entry with `witness matches show`.",
    ),
    UNREAD: Meaning(
        "A log is no longer watched, and some of its entries were never read.",
        "Only that the watches have not seen those entries.",
        "That none of them matches.",
        "Put the log back in the configuration until `witness status` shows it read, or use `witness search`.",
    ),
}
_SUMMARY = Meaning(
    "So many entries were found that this one alert stands for all of them.",
    "That the log's key signed a tree that holds each of them.",
    _MEANINGS[MATCH].does_not_prove,
    "List them with `witness matches`, or all with their proofs with `witness search`.",
)


def id_of(*parts: object) -> str:
    """The same on every node and in every run, so that a receiver can drop a repeat."""
    return sha256(ascii(parts).encode()).hexdigest()[:16]


def match_of(log: LogId, found: Found, now: int) -> Match:
    return Match(
        id=id_of(found.kind, *log, found.at),
        kind=found.kind,
        log=log,
        index=found.at,
        topic=found.topic,
        detail=found.detail,
        found_at=now,
        proof=found.proof,
    )


def record(ctx: Context, tx: Tx, log: LogId, found: Sequence[Found]) -> None:
    """A busy name is summed up by itself, so that it does not bury a quiet one."""
    if not (matches := [match_of(log, each, tx.now) for each in found]):
        return
    known, sent = tx.matches.known([match.id for match in matches]), tx.matches.alerted_since(tx.now - HOUR)
    floods: dict[str, Flood] = {}
    for match in (match for match in matches if match.id not in known):
        if sent.get(match.topic, 0) < PER_TOPIC and sum(sent.values()) < IN_ALL:
            sent[match.topic] = sent.get(match.topic, 0) + 1
            _tell(ctx, tx, match)
            continue
        at = match.index
        flood = floods.get(match.topic) or tx.floods.get(log, match.kind, match.topic)
        flood = flood or Flood(
            log=log, kind=match.kind, topic=match.topic, since=tx.now, first=at, last=at, count=0
        )
        floods[match.topic] = replace(
            flood, first=min(flood.first, at), last=max(flood.last, at), count=flood.count + 1
        )
        if flood.count < _KEPT_OF_A_FLOOD:
            tx.matches.add(replace(match, alerted=False))
    for flood in floods.values():
        tx.floods.save(flood)


def is_summary_due(node: NodeSection, tx: Tx, log: LogId) -> bool:
    wait = min(node.outage_grace, _LONGEST_WAIT) * 1000
    return any(abs(tx.now - flood.since) >= wait for flood in tx.floods.of(log))


def sum_up(ctx: Context, tx: Tx, log: LogId) -> None:
    floods = sorted(tx.floods.of(log), key=lambda flood: flood.count)  # the rarest are the likeliest news
    groups = [[flood] for flood in floods[: _MOST_SUMMARIES - 1]] + [floods[_MOST_SUMMARIES - 1 :]]
    for group in filter(None, groups):
        first, last = min(flood.first for flood in group), max(flood.last for flood in group)
        kind, count = min(flood.kind for flood in group), sum(flood.count for flood in group)
        topic = group[0].topic + (f" and {len(group) - 1:,} more" if group[1:] else "")
        detail = f"{count:,} more between entries {first:,} and {last:,}, with no alert of their own"
        id = id_of("summary", *log, topic, first, last, count)
        about = Match(id=id, kind=kind, log=log, index=first, topic=topic, detail=detail, found_at=tx.now)
        _tell(ctx, tx, replace(about, count=count))
    tx.floods.forget(log)


def tell_unread(ctx: Context, tx: Tx, log: LogId, first: int, count: int) -> None:
    detail = f"{count:,} from entry {first:,} on {noun_for(count, 'was', 'were')} not read"
    id, topic = id_of(UNREAD, *log, first, count), "entries that were never read"
    about = Match(id=id, kind=UNREAD, log=log, index=first, topic=topic, detail=detail, found_at=tx.now)
    _tell(ctx, tx, replace(about, count=count))


def _tell(ctx: Context, tx: Tx, match: Match) -> None:
    """It goes where an outage would. If that is nowhere, it goes everywhere."""
    tx.matches.add(match)
    channels = [channel for channel in ctx.channels if not channel.is_ping]
    for channel in [each for each in channels if each.min_level.rank <= Level.OUTAGE.rank] or channels:
        tx.outbox.add(channel.name, match.id, compose(match, ctx.config.node), tx.now)
    fields = {"id": match.id, "log": str(match.log), "about": match.topic, "detail": match.detail}
    tx.after_commit(partial(logger.warning, match.kind, **fields))
    ctx.cue(Cue.INCIDENTS, tx)


def compose(match: Match, node: NodeSection) -> Json:
    """It has the fields of every alert, as a notice has, and those of the entry."""
    is_summary = match.proof is None and match.kind != UNREAD
    label = f"{match.kind.upper()} x{match.count}" if is_summary else match.kind.upper()
    where = printable(match.log, 80)
    return {
        "id": match.id,
        "event": "notice",
        "level": Level.OK.value,
        "kind": match.kind,
        "registry": match.log.origin,
        "log": match.log.name or None,
        "subject": match.topic,
        "detail": match.detail,
        "opened_at": iso(match.found_at),
        "closed_at": iso(match.found_at),
        "resolution": None,
        "repeats": 0,
        "covers_size": None,
        "former_key": False,
        "evidence": [],
        "drill": False,
        "summary": None,
        "node": node.name,
        "url": node.public_url,
        "title": f"[{label}] {printable(match.topic, 160)} in {where} (seen by {node.name})",
        **(_SUMMARY if is_summary else _MEANINGS[match.kind])._asdict(),
        "index": match.index,
        "count": match.count,
        "proof": match.proof,
    }
