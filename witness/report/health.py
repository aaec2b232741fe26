"""The one judgement of a node's health. The page, the commands, the metrics and the exit code only repeat it.

Open incidents are part of it. The rest are concerns: what a node cannot report because it is not running, and
what has not been checked although nothing failed. With any concern, the verdict is not plain green.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated

from witness.config.schema import Config
from witness.core.findings import Kind, Level
from witness.core.shapes import Shape, among, said
from witness.f916.rows import has_rows
from witness.incidents.wording import some
from witness.report.comparison import Comparison
from witness.report.history import LONGEST_PAUSE
from witness.report.watched import Polled, Watched, polls, watched
from witness.runtime import presence
from witness.signer import fence as fences
from witness.signer.fence import Fence, Stopped
from witness.signer.furthest import furthest_countersigned
from witness.signer.release import custody_of
from witness.signer.signer import setup_of
from witness.store.incidents import Incident
from witness.store.store import Tx
from witness.system.clock import iso
from witness.watch.progress import Progress


class Concern(StrEnum):
    # Gravest first.
    SIGNING_STOPPED = "signing-stopped"
    NOT_RUNNING = "not-running"
    JOB_FAILING = "job-failing"
    NOT_POLLING = "not-polling"
    NOT_COUNTERSIGNING = "not-countersigning"
    WATCH_BEHIND = "watch-behind"

    NOTHING_WITNESSED = "nothing-witnessed"
    WATCH_CATCHING_UP = "watch-catching-up"
    PEER_DIFFERS = "peer-differs"
    NOT_COMPARED = "not-compared"
    NOT_WITNESSED = "not-witnessed"
    PUSHES_UNANSWERED = "pushes-unanswered"
    ROWS_UNCHECKED = "rows-unchecked"
    ALERTS_UNDELIVERED = "alerts-undelivered"

    @property
    def level(self) -> Level:
        return Level.OK if self in _RESERVATIONS else Level.OUTAGE


class RaisedConcern(Shape):
    kind: Concern
    level: Annotated[Level, among(Level.OK, Level.OUTAGE)]
    detail: str


class Verdict(Shape):
    tone: Annotated[str, among(*Level, "unchecked"), said("The level, or `unchecked` for ok with a concern")]
    headline: str
    meaning: str
    concerns: list[RaisedConcern]


# The headline of each concern that is no outage.
_RESERVATIONS = {
    Concern.NOTHING_WITNESSED: "Nothing witnessed yet",
    Concern.WATCH_CATCHING_UP: "Some entries not yet read",
    Concern.PEER_DIFFERS: "A peer differs",
    Concern.NOT_COMPARED: "Compared with nobody",
    Concern.NOT_WITNESSED: "Some logs not yet witnessed",
    Concern.PUSHES_UNANSWERED: "Pushes go unanswered",
    Concern.ROWS_UNCHECKED: "Rows not checked",
    Concern.ALERTS_UNDELIVERED: "Alerts not delivered",
}
_MEANINGS = {
    Level.OK: "Each head that this node accepted extends the one before, and no incident is open.",
    Level.OUTAGE: "Something could not be checked or delivered. That accuses nobody.",
    Level.SUSPECT: "A registry's answer is wrong, though a stranger would have only this node's word.",
    Level.DIVERGED: "A log's own key has signed the evidence against it. "
    "This node signs nothing more for that registry.",
}
_OVERDUE = (Kind.PROOF_WITHHELD, Kind.LOG_VANISHED, Kind.FROZEN, Kind.ROLLBACK)  # suspect only by lasting
_TOO_LONG = (
    "A registry has gone too long without a proof or a head that it owes. "
    "A lasting fault looks the same as hiding something."
)
_STOPPED = "This node signs and publishes nothing until its operator acts. It still watches and alerts."
_RESOLVED = "A log has misbehaved before, and this node's operator resolved that. The evidence still holds."
_FORMER_KEY = (
    "There is evidence against a key that a registry has given up. "
    "A thief of that key could have made it, so it halts nothing."
)


@dataclass(frozen=True, slots=True)
class Process:
    """What the caller knows and the store does not."""

    serving: bool | None = None  # whether a daemon is running; None leaves that to its last beat
    failing: Sequence[str] = ()  # the kinds of its own work that fail
    fence: Fence | None = None  # of a node at rest, whose store may have been replaced since it ran


UNKNOWN = Process()


class Health:
    def __init__(self, config: Config, tx: Tx, process: Process = UNKNOWN) -> None:
        self.fence = process.fence or fences.fence(custody_of(tx), setup_of(config))
        self.incidents = tx.incidents.open()
        self.watched = watched(config, tx)
        self.polls = polls(config, tx)
        serving, absence = _presence(config, tx, process, self.polls)
        self.comparison = Comparison(config, tx, self.watched, running=not absence)
        self.watches = Progress(config, tx)
        self._past_evidence = [incident for incident in tx.incidents.diverged() if incident.closed_at]

        outages = {
            Concern.SIGNING_STOPPED: self.fence.advice if isinstance(self.fence, Stopped) else None,
            Concern.NOT_RUNNING: absence,
            Concern.JOB_FAILING: process.failing
            and f"Part of this node's own work is failing: {', '.join(process.failing)}",
            Concern.NOT_POLLING: None if absence else _not_polling(self.polls, self.incidents),
        }
        if not (self.incidents or any(outages.values())):  # else those say why
            outages[Concern.NOT_COUNTERSIGNING] = _not_countersigning(config, tx, self.watched)
        if behind := self.watches.outages:
            outages[Concern.WATCH_BEHIND] = f"A watched entry may go unnoticed in {some(behind)}"
        found = outages | dict(self._reservations(config, tx, serving=serving or bool(absence)))
        self.concerns = {concern: str(detail) for concern, detail in found.items() if detail}
        levels = [Level.OK, *(each.level for each in self.incidents), *(each.level for each in self.concerns)]
        self.level = max(levels, key=lambda level: level.rank)

    def verdict(self) -> Verdict:
        concerns = [RaisedConcern(kind, kind.level, detail) for kind, detail in self.concerns.items()]
        return Verdict(*self._verdict(), concerns)

    def _verdict(self) -> tuple[str, str, str]:
        level, stopped = self.level, Concern.SIGNING_STOPPED in self.concerns
        meaning = _MEANINGS[level]
        if level is Level.OK:
            return self._verdict_without_fault()
        if level is Level.OUTAGE:
            return (level.value, "Stopped signing", _STOPPED) if stopped else (level.value, "Outage", meaning)
        if all(incident.kind in _OVERDUE for incident in self.incidents if incident.level is level):
            meaning = _TOO_LONG
        return level.value, level.title() + (", and stopped signing" if stopped else ""), meaning

    def _verdict_without_fault(self) -> tuple[str, str, str]:
        past = None
        if self._past_evidence:
            past = _FORMER_KEY if all(incident.former_key for incident in self._past_evidence) else _RESOLVED
        if not self.concerns:
            return "ok", "No open incident" if past else "No fault found", past or _MEANINGS[Level.OK]
        headline = _RESERVATIONS[first := next(iter(self.concerns))]
        if first is Concern.NOT_COMPARED and len(self.comparison.uncompared) < len(self.watched.sizes):
            headline = "Some logs compared with nobody"
        return "unchecked", headline, past or "No incident is open, but that is not an all-clear."

    def _reservations(self, config: Config, tx: Tx, *, serving: bool) -> Iterator[tuple[Concern, str]]:
        if not self.watched.logs:
            yield Concern.NOTHING_WITNESSED, "This node holds no head of any log in its configuration"
        if delays := self.watches.delays:
            yield Concern.WATCH_CATCHING_UP, f"The watches have yet to read {some(delays)}"
        if differing := self.comparison.differing:
            yield Concern.PEER_DIFFERS, f"Another history than ours is held by {some(differing)}"
        if alone := self.comparison.uncompared:
            names = some(sorted(log.name or log.origin for log in alone))
            yield Concern.NOT_COMPARED, f"A history shown only to others would go unnoticed in {names}"
        named = {
            *(str(entry.origin) for entry in config.registry),
            *(entry.pin.origin for entry in config.log),
        }
        if self.watched.logs and (unseen := named.difference(log.origin for log in self.watched.logs)):
            yield Concern.NOT_WITNESSED, f"This node holds no head of {some(sorted(unseen))}"
        if not serving and _awaits_pushes(config):
            yield Concern.PUSHES_UNANSWERED, "No daemon is running, so logs that only push are not witnessed"
        mirrored = {str(section.origin) for section in config.registry if section.mirror}
        unread = [
            log.name
            for log in self.watched.sizes
            if log.origin in mirrored and has_rows(log.name)
            if tx.values.get(f"mirror/{log}", {"trouble": "not begun"})["trouble"]
        ]
        if unread:
            yield Concern.ROWS_UNCHECKED, f"The mirror has not checked all rows of {some(sorted(unread))}"
        if owed := sorted({alert.channel for alert in tx.outbox.all() if alert.error}):
            yield Concern.ALERTS_UNDELIVERED, f"Delivery to {some(owed)} is failing"


def _presence(config: Config, tx: Tx, process: Process, polled: Sequence[Polled]) -> tuple[bool, str | None]:
    """Whether a daemon is running, and why the node is not, if it should be."""
    if process.serving:
        return True, None
    known = presence.presence(tx)
    beating = known.daemon_at is not None and abs(tx.now - known.daemon_at) <= presence.DAEMON_SILENCE
    serving = beating and process.serving is None
    if not serving and not polled and _awaits_pushes(config):
        return False, "No daemon is running, so no log can push a head to this node"
    polled_since = any(not poll.overdue and (poll.at or 0) > (known.last_at or 0) + 60_000 for poll in polled)
    if known.last_at and known.is_absent(config, tx.now) and not polled_since:
        return False, f"This node last ran at {iso(known.last_at)}, and is not running now"
    if known.last_at is None and not polled:
        return False, "This node has never run"
    return serving, None


def _awaits_pushes(config: Config) -> bool:
    tiled = {section.pin.origin for section in config.log if section.url}
    pushing = (
        config.log_list
        or config.trail_owner
        or any(section.pin.origin not in tiled for section in config.log)
    )
    return bool(pushing) and setup_of(config).cosigns


def _not_polling(polled: Sequence[Polled], incidents: Sequence[Incident]) -> str | None:
    """One that is asked, and does not answer, has an incident instead."""
    asked = {i.log.origin for i in incidents if i.topic is Kind.UNREACHABLE and not i.log.name}
    late = [
        f"{poll.origin} ({f'last at {iso(poll.at)}' if poll.at else 'never'})"
        for poll in polled
        if poll.overdue and poll.origin not in asked
    ]
    return f"Is the node running? It is not polling {some(late)}" if late else None


def _not_countersigning(config: Config, tx: Tx, found: Watched) -> str | None:
    node, late = config.node, []
    intervals = {} if node.watch_only else {str(entry.origin): entry.poll for entry in config.registry}
    for log in found.sizes:
        line = furthest_countersigned(tx, log) if log.name and log.origin in intervals else None
        if line and tx.now - line[1] > LONGEST_PAUSE + (node.patience + intervals[log.origin]) * 1000:
            late.append(log.name)
    return f"The day files have no recent line for {some(sorted(late))}" if late else None
