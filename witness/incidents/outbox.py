"""Delivering the alerts that are owed: gravest first, at least once, and for as long as it takes."""

import asyncio
from contextlib import suppress
from functools import partial

import structlog
from msgspec.structs import replace

from witness.core.errors import LocalError, Outage
from witness.core.findings import Kind, Level
from witness.core.jsontext import Json
from witness.incidents import summaries
from witness.incidents.summaries import Batch, Summaries
from witness.runtime.context import AlertChannel, Context
from witness.runtime.jobs import Cue, Job, Stage
from witness.store.outbox import Owed
from witness.store.store import Tx
from witness.system.pace import Backoff

logger = structlog.get_logger()

_LONGEST_WAIT = 300_000
_FAILURES_PER_ROUND = 3
_RETRY = 10.0  # where the store cannot count the attempts
_RECORDING = 5.0  # for which a folder that hangs may hold up the news of a stop
_MAX_OWED = 1000  # for one channel; beyond it, the oldest outages that are over are dropped


def jobs(ctx: Context) -> list[Job]:
    for channel in ctx.channels:
        channel.prepare()
    return [
        Job(f"alert {channel.name}", Stage.DELIVER, 1, Courier(ctx, channel).deliver, (Cue.INCIDENTS,))
        for channel in ctx.channels
    ]


class Courier:
    def __init__(self, ctx: Context, channel: AlertChannel) -> None:
        self._ctx = ctx
        self._channel = channel
        self._tried: set[int] = set()  # by this process; it owes an earlier one's failures no wait
        self._delivered: list[Batch] = []  # which the store has not let go of
        self._backoff = Backoff(ctx.clock, _RETRY)

    async def deliver(self) -> None:
        try:
            await self._strike_off()
            await self._deliver_in_turn()
        except LocalError:
            if not self._channel.is_ping:  # a node that cannot write must look dead
                await self._deliver_unrecorded()
            raise

    async def _strike_off(self) -> None:
        for batch in list(self._delivered):
            await self._ctx.store.write(partial(_remove, batch))
            self._delivered.remove(batch)
            self._tried -= {owed.id for owed in batch.owed}

    async def _deliver_unrecorded(self) -> None:
        """A full disk can still be read, and what it owes must not wait for room."""
        while self._backoff.due and (batch := await self._ctx.store.read(self._next)):
            try:
                await self._tell(batch.alert)
            except Outage as outage:
                self._failed(outage)
                self._backoff.record(worked=False)
                return
            self._backoff.record(worked=True)
            self._delivered.append(batch)

    def _failed(self, outage: Outage) -> None:
        logger.warning("alert not delivered; it stays owed", channel=self._channel.name, cause=str(outage))

    async def _deliver_in_turn(self) -> None:
        failures = 0
        while failures < _FAILURES_PER_ROUND and (batch := await self._ctx.store.read(self._next)):
            failures += not await self._send(batch)

    def _next(self, tx: Tx) -> Batch | None:
        delivered = {owed.id for batch in self._delivered for owed in batch.owed}
        left = [owed for owed in tx.outbox.of_channel(self._channel.name) if owed.id not in delivered]
        if not left:
            return None
        first = {owed.incident: owed for owed in reversed(left)}.values()
        summed = Summaries(tx, self._channel.name, left)
        due = min(
            (owed for owed in first if self._is_due(owed, tx.now, summed)),
            key=lambda owed: (owed.attempts, -Level(owed.alert["level"]).rank, owed.id),
            default=None,
        )
        return summed.batch(due, first) if due else None

    def _is_due(self, owed: Owed, now: int, summed: Summaries) -> bool:
        if owed.attempts:
            return owed.id not in self._tried or not 0 < owed.due_at - now <= _LONGEST_WAIT
        grace = self._ctx.config.node.outage_grace * 1000
        held = grace * summed.waits_for_others(owed)
        waits = owed.alert["level"] == Level.OUTAGE or owed.alert["event"] == "recovered"
        # Further off than that, the clock has jumped.
        return not 0 < owed.due_at + held - now <= grace * waits + held

    async def _send(self, batch: Batch) -> bool:
        store = self._ctx.store
        self._tried |= {owed.id for owed in batch.owed}
        if not await store.write(partial(_claim, batch)):
            return True
        try:
            await self._tell(batch.alert)
        except Outage as outage:
            self._failed(outage)
            await store.write(partial(_record_failure, batch, str(outage)))
            return False
        self._delivered.append(batch)
        await self._strike_off()
        return True

    async def _tell(self, alert: Json) -> None:
        """A stop's alert says that only the operator can end it, so first it has to be in both records."""
        if alert.get("kind") == Kind.SIGNING_STOPPED:
            with suppress(TimeoutError, LocalError):
                async with asyncio.timeout(_RECORDING):
                    await self._ctx.signer.release()
        await self._channel.send(alert)


def _claim(batch: Batch, tx: Tx) -> bool:
    """All of it, unless one was withdrawn or another process got there first."""
    current = {(owed.id, owed.attempts) for owed in tx.outbox.of_channel(batch.owed[0].channel)}
    wait = min(1000 << min(max(owed.attempts for owed in batch.owed), 10), _LONGEST_WAIT)
    unchanged = all((owed.id, owed.attempts) in current for owed in batch.owed)
    return unchanged and all(tx.outbox.claim(owed, tx.now + wait) for owed in batch.owed)


def _remove(batch: Batch, tx: Tx) -> None:
    summaries.remember(tx, batch)
    for owed in batch.owed:
        tx.outbox.remove(owed)


def _record_failure(batch: Batch, error: str, tx: Tx) -> None:
    for owed in batch.owed:
        tx.outbox.failed(owed, error)


def owe_pings(ctx: Context, tx: Tx) -> None:
    """One for each dead-man channel, in the place of any that it has not taken yet."""
    level = tx.incidents.worst_level()
    for channel in ctx.channels:
        if channel.is_ping:
            for stale in tx.outbox.of_channel(channel.name):
                tx.outbox.remove(stale)
            tx.outbox.add(channel.name, "", {"event": "ping", "level": level.value}, tx.now)


def forget_removed_channels(ctx: Context, tx: Tx) -> None:
    """If one comes back, it is new, and hears of what is still open."""
    names = {channel.name for channel in ctx.channels}
    for channel, count in tx.outbox.counts().items():
        if channel not in names:
            for owed in tx.outbox.of_channel(channel):
                tx.outbox.remove(owed)
            event = "dropped the alerts owed to a channel that left the configuration"
            tx.after_commit(partial(logger.warning, event, channel=channel, alerts=count))
    for incident in tx.incidents.open():
        if (told := tuple(name for name in incident.told if name in names)) != incident.told:
            tx.incidents.save(replace(incident, told=told))


def trim(tx: Tx) -> None:
    summaries.forget_finished(tx)
    for channel, count in tx.outbox.counts().items():
        if count > _MAX_OWED:
            owed = tx.outbox.of_channel(channel)
            over = [
                o.incident
                for o in owed
                if (o.alert["level"], o.alert["event"]) == (Level.OUTAGE, "recovered")
            ]
            dropped = set(over[: count - _MAX_OWED])
            for alert in owed:
                if alert.incident in dropped:
                    tx.outbox.remove(alert)
