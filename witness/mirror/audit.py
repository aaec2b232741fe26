"""Replaying a registry's logs from their first rows, with nothing taken from an earlier reading."""

from collections.abc import AsyncIterator, Collection
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from witness.core.encoding import printable
from witness.core.errors import Invalid, Outage
from witness.core.head import Head, LogId
from witness.f916.client import Checkpoint, RegistryClient
from witness.f916.heads import RegistryPin
from witness.f916.registry_rotation import with_former_keys
from witness.mirror.mirror import Mirror, Progress
from witness.mirror.outcomes import Mismatch, Outcome, Unavailable
from witness.system.clock import Clock

_TRIES = 3  # in a row that read nothing new
_LONGEST_WAIT = 60.0


@dataclass(frozen=True, slots=True)
class Audited:
    log: LogId  # with an empty name, the whole registry
    head: Head | None
    outcome: Outcome


@dataclass(frozen=True, slots=True)
class Auditor:
    pin: RegistryPin
    client: RegistryClient
    clock: Clock
    progress: Progress | None = None

    async def audit(self, names: Collection[str] = ()) -> AsyncIterator[Audited]:
        """The named logs, or all that the registry lists."""
        registry = LogId(self.pin.origin)
        try:
            checkpoint = await self._checkpoint()
        except Outage as error:
            yield Audited(registry, None, Unavailable(str(error)))
            return
        listed, pin = checkpoint.rows, with_former_keys(self.pin, checkpoint.document)
        if not listed and not names:
            yield Audited(registry, None, Unavailable("the registry lists no log"))
        seen = []
        for row in listed:
            name = printable(row.get("log", "") if isinstance(row, dict) else "")
            seen.append(name)
            if name in names or not names:
                yield await self._audit(pin, LogId(registry.origin, name), row)
        for name in names:
            if name not in seen:
                detail = f"the registry lists no such log, only: {printable(', '.join(seen)) or 'none'}"
                yield Audited(LogId(registry.origin, name), None, Unavailable(detail))

    async def _checkpoint(self) -> Checkpoint:
        try:
            return await self.client.checkpoint()
        except Outage:
            if not await self._sat_out_pause():
                raise
        return await self.client.checkpoint()

    async def _audit(self, pin: RegistryPin, log: LogId, row: object) -> Audited:
        try:
            head = pin.open(row)
        except Invalid as error:
            return Audited(log, None, Mismatch(str(error)))
        with TemporaryDirectory(prefix="witness-audit-") as folder:
            mirror, tries = Mirror(Path(folder), head.log, self.client, self.progress, clock=self.clock), 0
            while True:
                before = mirror.size
                outcome = await mirror.follow(head)
                tries = 0 if mirror.size > before else tries + 1
                if not isinstance(outcome, Unavailable) or tries == _TRIES:
                    break
                if not await self._sat_out_pause() and tries:
                    break
        return Audited(head.log, head, outcome)

    async def _sat_out_pause(self) -> bool:
        """Wait, if the registry has asked for a short pause. A node would rather come back later."""
        pause = self.client.pace.pause
        if not 0 < pause <= _LONGEST_WAIT:
            return False
        await self.clock.sleep(pause)
        return True
