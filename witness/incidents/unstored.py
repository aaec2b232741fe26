"""Alerts that the store cannot hold. They go straight to the channels, and each only once.

Who has been told is kept in empty files, which need no room, so that neither a cron job nor a daemon that is
restarted again and again repeats itself.
"""

import asyncio
import os
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import structlog

from witness.config.schema import Config
from witness.core.encoding import printable
from witness.core.errors import WitnessError
from witness.core.findings import NO_LOG, Kind, Level
from witness.core.jsontext import Json
from witness.incidents import wording
from witness.incidents.shown import described
from witness.runtime.context import AlertChannel
from witness.store.incidents import Incident
from witness.system.clock import Clock
from witness.system.pace import Backoff

logger = structlog.get_logger()

ID = "unstored"  # in the place of an incident's

_MOST = 20  # other alerts for one channel, until the store works again
_RETRY = 10.0


class Unstored:
    def __init__(self, config: Config, channels: Sequence[AlertChannel], clock: Clock) -> None:
        self._node = config.node
        self._channels = [channel for channel in channels if not channel.is_ping]
        self._clock = clock
        self._waiting: dict[str, dict[str, Json]] = {channel.name: {} for channel in self._channels}
        self._backoffs = {channel.name: Backoff(clock, _RETRY) for channel in self._channels}
        self._prefix = f".witness-told-{_digest(self._node.state_dir.absolute())}-"
        self._told = {path.name for path in self._markers()}

    @property
    def is_idle(self) -> bool:
        return not (self._told or any(self._waiting.values()))

    def owe(self, channel: str, alert: Json) -> None:
        """One that was lost with its transaction."""
        waiting, name = self._waiting[channel], self._name(channel, alert["title"])
        if name not in self._told and len(waiting) + len(self._told) < _MOST * len(self._channels):
            waiting[name] = alert

    def owe_fault(self, cause: str, since: int) -> None:
        for channel in self._channels:
            if (name := self._name(channel.name)) not in self._told and channel.min_level is Level.OUTAGE:
                self._waiting[channel.name][name] = self._of_fault("opened", cause, since)

    async def deliver(self) -> None:
        await asyncio.gather(*map(self._deliver_to, self._channels))

    async def _deliver_to(self, channel: AlertChannel) -> None:
        waiting = self._waiting[channel.name]
        for name in sorted(waiting, key=lambda name: -Level(waiting[name]["level"]).rank):
            if not await self._send(channel, waiting[name]):
                return
            del waiting[name]
            self._remember(name)

    async def end(self) -> None:
        """The node works again. Those who heard of the fault hear of that."""
        unfinished = set()
        for channel in self._channels:
            self._waiting[channel.name].pop(name := self._name(channel.name), None)
            alert = self._of_fault("recovered", "the node does its work again", self._clock.now())
            if name in self._told and not await self._send(channel, alert):
                unfinished.add(name)
        self._told = unfinished
        for path in self._markers():
            with suppress(OSError):
                if path.name not in unfinished:
                    path.unlink()

    async def _send(self, channel: AlertChannel, alert: Json) -> bool:
        backoff = self._backoffs[channel.name]
        if not backoff.due:
            return False
        try:
            await channel.send(alert)
        except WitnessError as error:
            logger.warning("alert neither stored nor delivered", channel=channel.name, cause=str(error))
            backoff.record(worked=False)
            return False
        backoff.record(worked=True)
        return True

    def _of_fault(self, event: str, cause: str, since: int) -> Json:
        incident = Incident(
            id=ID,
            topic=Kind.JOB_FAILING,
            kind=Kind.JOB_FAILING,
            log=NO_LOG,
            detail=printable(cause, 600),
            opened_at=since,
            closed_at=self._clock.now() if event == "recovered" else None,
        )
        return wording.compose(event, described(incident), self._node.name, self._node.public_url)

    def _name(self, channel: str, title: str = "") -> str:
        return self._prefix + _digest(f"{channel}\n{title}")

    def _folders(self) -> tuple[Path, ...]:
        """The second is for a disk that has turned read-only."""
        with suppress(OSError):
            return self._node.state_dir, Path(tempfile.gettempdir())
        return (self._node.state_dir,)

    def _remember(self, name: str) -> None:
        self._told.add(name)
        for folder in self._folders():
            with suppress(OSError):
                return (folder / name).touch(0o600, exist_ok=False)
        return None

    def _markers(self) -> list[Path]:
        """Only our own count, or another user could silence the alarm."""
        found: list[Path] = []
        for folder in self._folders():
            with suppress(OSError):
                found += [p for p in folder.glob(f"{self._prefix}*") if p.lstat().st_uid == os.geteuid()]
        return found


def _digest(value: object) -> str:
    return sha256(os.fsencode(str(value))).hexdigest()[:12]
