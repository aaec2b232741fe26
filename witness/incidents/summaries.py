"""Summing up: many incidents of one kind reach a channel as one alert, and end there as one.

A summary is made when the alerts are sent, so each channel has its own. Evidence is never summed up.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from witness.core.findings import Level
from witness.core.jsontext import Json
from witness.incidents import wording
from witness.store.outbox import Owed
from witness.store.store import Tx

FEWEST = 4  # incidents that are summed up

_MEMBERS = "summary/"  # and a channel, a slash and the summary's id: the ids of its incidents
_EVENTS = ("opened", "escalated", *wording.ENDS)


class Batch(NamedTuple):
    """What is sent as one alert."""

    owed: Sequence[Owed]
    summary: str | None = None
    still_open: int = 0  # of the summary's incidents, once the channel has this

    @property
    def alert(self) -> Json:
        alerts = [owed.alert for owed in self.owed]
        return wording.summary(self.summary, alerts, self.still_open) if self.summary else alerts[0]


class Summaries:
    """Those of one channel, which is `owed` these alerts."""

    def __init__(self, tx: Tx, channel: str, owed: Sequence[Owed]) -> None:
        self._members: dict[str, list[str]] = tx.values.under(f"{_MEMBERS}{channel}/")
        self._of = {incident: id for id, members in self._members.items() for incident in members}
        self._open = {incident.id for incident in tx.incidents.open()} if self._members else set()
        self._owed = {each.incident for each in owed}
        self._unfinished = {self._of[id] for id in self._open & self._of.keys()}

    def waits_for_others(self, owed: Owed) -> bool:
        """Whether it ends an incident of a summary that has others open, which may soon end too."""
        return owed.alert["event"] in wording.ENDS and self._of.get(owed.incident) in self._unfinished

    def batch(self, due: Owed, waiting: Iterable[Owed]) -> Batch:
        """With `due` go those that are like it, due or not."""
        event, id = due.alert["event"], self._of.get(due.incident)
        if event not in _EVENTS or due.alert["level"] not in (Level.OUTAGE, Level.SUSPECT):
            return Batch([due])
        alike = [owed for owed in waiting if self._likeness(owed) == self._likeness(due)]
        alike.sort(key=lambda owed: owed.id)
        if id:
            ended = {owed.incident for owed in alike if event in wording.ENDS}
            return Batch(alike, id, len((self._open | self._owed).intersection(self._members[id]) - ended))
        if event == "opened" and len(alike) >= FEWEST:
            return Batch(alike, f"{alike[0].incident}-{alike[0].id}", len(alike))
        return Batch([due])

    def _likeness(self, owed: Owed) -> tuple[object, ...]:
        """One fault of ours can silence every log and peer, but an accusation is of one registry."""
        alert = owed.alert
        accused = alert.get("registry") if alert["level"] == Level.SUSPECT else None
        return alert["event"], alert.get("kind"), accused, self._of.get(owed.incident)


def remember(tx: Tx, batch: Batch) -> None:
    """Once a new summary has been delivered."""
    name = f"{_MEMBERS}{batch.owed[0].channel}/{batch.summary}"
    if batch.summary and batch.owed[0].alert["event"] == "opened" and tx.values.get(name) is None:
        tx.values.set(name, [owed.incident for owed in batch.owed], public=True)


def forget_finished(tx: Tx) -> None:
    if summaries := tx.values.under(_MEMBERS):
        live = {incident.id for incident in tx.incidents.open()} | {owed.incident for owed in tx.outbox.all()}
        for name, members in summaries.items():
            if live.isdisjoint(members):
                tx.values.delete(_MEMBERS + name)
