"""Looking after the C2SP logs as a set: which are silent, what we cosigned, and how much is kept of each."""

import asyncio
from collections import ChainMap
from functools import partial

from witness import incidents
from witness.c2sp.checkpoint import origin_hash
from witness.c2sp.closing import is_closed
from witness.compare import forks, monitoring, own_records
from witness.compare.owners import Owners
from witness.core.encoding import printable
from witness.core.errors import LocalError
from witness.core.findings import Finding, Kind
from witness.core.head import LogId
from witness.intake import loglists, tile_poll
from witness.runtime.context import Context
from witness.runtime.jobs import Job, Stage
from witness.signer import origins
from witness.signer.merge import Record
from witness.signer.release import Unreleased
from witness.store.heads import FEWEST_KEPT
from witness.store.incidents import Incident
from witness.store.store import Tx
from witness.system.clock import iso, span

KEPT_HEADS = 2_000_000  # of all C2SP logs together, shared evenly
MOST_KEPT = 10_000  # of one log

_AT_ONCE = 64  # logs in one transaction, so that pushes do not wait long behind it
_HASHED_AT_ONCE = 2000
_OF_A_POLL = (
    *tile_poll.OF_THE_ANSWER,
    Kind.STALE,
    Kind.PROOF_UNAVAILABLE,
    Kind.PROOF_INVALID,
    Kind.UNRECONCILED,
)


def jobs(ctx: Context) -> list[Job]:
    logs = ctx.part(Tlogs)
    limits = [*logs.max_silence.values(), *(owner.max_silence for owner in ctx.config.trail_owner)]
    interval = max(min([60.0, *(limit / 4 for limit in limits if limit)]), 0.1)
    return [
        Job("logs prepare", Stage.PREPARE, 3600, logs.prepare),
        Job("logs silence", Stage.UPKEEP, interval, logs.check_silence),
        Job("logs trim", Stage.UPKEEP, 60, logs.trim),
        *loglists.jobs(ctx),
        *tile_poll.jobs(ctx),
        *monitoring.jobs(ctx),
    ]


def _short(digest: str) -> int:
    """The first 128 bits, which take a third of the memory."""
    return int(digest[:32], 16)


class Tlogs:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._owners = ctx.part(Owners)
        configured: dict[str, float] = {e.pin.origin: e.max_silence for e in ctx.config.log if e.max_silence}
        self.max_silence = ChainMap(configured, self._owners.max_silence)
        self._closed: dict[str, tuple[int, bool]] = {}  # of each overdue log, with when it last grew
        self._by_hash: dict[int, str] = {}  # by `_short` hash
        self._hashed = 0  # how many of the pins are in it
        self._hashing = asyncio.Lock()
        self._trimmed = 0  # the revision up to which that is done
        name = ctx.config.node.name
        if name in ctx.pins.logs or any(entry.vkey.key.name == name for entry in ctx.config.log):
            raise LocalError(f"a [[log]] has this witness's own name, {printable(name)}; rename the witness.")

    async def cosigned(self, wanted: str) -> str | None:
        """Our newest cosigned note of the log with that origin hash."""
        pins, signer = self._ctx.pins, self._ctx.signer
        origin = await self._origin_of(wanted)
        noted = [pin.origin for pin in pins.registries.values() if pin.note_name]

        def read(tx: Tx) -> Unreleased | None:
            if origin:
                return signer.cosigned(tx, LogId(origin))
            logs = [state.head.log for registry in noted for state in tx.logs.of(registry)]
            log = next((log for log in logs if origin_hash(pins.note_origin(log) or "") == wanted), None)
            return signer.cosigned(tx, log) if log else None

        note = await self._ctx.store.read(read) if origin or noted else None
        return (await signer.release(note.position)).text(note) if note else None

    async def _origin_of(self, wanted: str) -> str | None:
        if _short(wanted) not in self._by_hash:
            await self._owners.catch_up()
            async with self._hashing:
                logs = self._ctx.pins.logs  # pins are only ever added
                new = logs.origins()[self._hashed :] if self._hashed < len(logs) else []
                for start in range(0, len(new), _HASHED_AT_ONCE):
                    part = new[start : start + _HASHED_AT_ONCE]
                    self._by_hash |= {_short(origin_hash(origin)): origin for origin in part}
                    self._hashed += len(part)
                    await asyncio.sleep(0)
        origin = self._by_hash.get(_short(wanted))
        return origin if origin and origin_hash(origin) == wanted else None

    async def prepare(self) -> None:
        """Catch up with a changed configuration."""
        ctx, polled = self._ctx, self._ctx.part(tile_poll.watches)
        await self._owners.catch_up()

        def is_orphan(tx: Tx, incident: Incident) -> bool:
            log = incident.log
            if incident.subject.startswith(loglists.SUBJECT):
                return incident.subject not in map(loglists.subject_of, ctx.config.log_list)
            if incident.topic is Kind.LOG_SILENT:
                return log.origin not in self.max_silence
            was_polled = tx.values.get(tile_poll.POLLED + log.origin) and log.origin not in polled
            return bool(was_polled) and incident.topic in _OF_A_POLL

        def work(tx: Tx) -> None:
            if earlier := origins.cosigned_before(tx, ctx.pins):
                own_records.take(ctx, Record("the store", heads=earlier, expected=True), tx)
            for incident in filter(partial(is_orphan, tx), tx.incidents.open()):
                incidents.close(ctx, tx, incident, "recovered")

        await ctx.store.write(work)

    async def check_silence(self) -> None:
        """Only growth ends a silence, since anybody can replay the newest head."""
        await self._owners.catch_up()
        limits = dict(self.max_silence)  # pushes add to it meanwhile
        changed = await self._ctx.store.read(partial(self._silence_changes, limits)) if limits else []
        for start in range(0, len(changed), _AT_ONCE):
            await self._ctx.store.write(partial(self._report_silence, changed[start : start + _AT_ONCE]))

    def _silence_changes(self, limits: dict[str, float], tx: Tx) -> list[str]:
        since = tx.values.under("expected/") | tx.logs.grown_at()
        reported = {
            incident.log.origin for incident in tx.incidents.open() if incident.topic is Kind.LOG_SILENT
        }
        return [
            origin
            for origin, limit in limits.items()
            if origin not in since
            or self._is_silent(tx, origin, since[origin], limit) != (origin in reported)
        ]

    def _is_silent(self, tx: Tx, origin: str, since: int, limit: float) -> bool:
        if tx.now - since <= limit * 1000:
            return False
        if self._closed.get(origin, (None,))[0] != since:
            state = tx.logs.get(LogId(origin))
            self._closed[origin] = since, bool(state and is_closed(state.head))
        return not self._closed[origin][1]

    def _report_silence(self, changed: list[str], tx: Tx) -> None:
        for origin in changed:
            log, limit = LogId(origin), self.max_silence[origin]
            state = tx.logs.get(log)
            since = state.grown_at if state else tx.values.get(f"expected/{origin}", tx.now)
            if state is None:
                tx.values.set(f"expected/{origin}", since, public=True)
            refused = (state and state.retired) or forks.halting(tx, origin)  # then the silence is ours
            if self._is_silent(tx, origin, since, limit) and not refused:
                what = "it has not grown" if state else "we have had no head of it"
                detail = f"{what} since {iso(since)}; its max_silence is {span(limit)}"
                incidents.note(self._ctx, tx, Finding(Kind.LOG_SILENT, detail, log))
            else:
                incidents.clear(self._ctx, tx, [Kind.LOG_SILENT], log)

    async def trim(self) -> None:
        """Forget the older heads of busy logs. A log's last head is its state, which is never forgotten."""
        store, logs = self._ctx.store, len(self._ctx.pins.logs)
        if not logs:
            return
        keep = max(FEWEST_KEPT, min(MOST_KEPT, KEPT_HEADS // logs))

        def forget(chosen: list[LogId], tx: Tx) -> None:
            for log in chosen:
                tx.heads.keep_newest(log, keep)

        def step(tx: Tx) -> int:
            changed = tx.logs.changed(self._trimmed, _AT_ONCE)
            forget([head.log for _, head in changed if not head.log.name], tx)
            return changed[-1][0] if changed else end

        end = await store.read(lambda tx: tx.revisions.current)
        if not self._trimmed:  # every log counts as changed, and few have too many heads
            full = await store.read(lambda tx: tx.heads.more_than(keep))
            for start in range(0, len(full), _AT_ONCE):
                await store.write(partial(forget, full[start : start + _AT_ONCE]))
            self._trimmed = end
        while self._trimmed < end:
            self._trimmed = await store.write(step)
