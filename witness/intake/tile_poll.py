"""Polling a C2SP log. It gives a proof between any two sizes, and so evidence of a fork at any two."""

from contextlib import suppress
from functools import partial

from witness import incidents
from witness.compare import forks
from witness.config.logs import LogSection
from witness.core.encoding import quoted
from witness.core.errors import BadSignature, Invalid, Outage
from witness.core.findings import Finding, Kind
from witness.core.head import Head
from witness.core.judge import Forks, Proof, Unproven, judge
from witness.intake.frozen import frozen
from witness.intake.proving import Proving, keep_shown
from witness.runtime.context import Context
from witness.runtime.jobs import Job, Stage
from witness.store.store import Tx
from witness.system.pace import Backoff

OF_THE_ANSWER = (Kind.UNREACHABLE, Kind.BAD_HEAD, Kind.BAD_SIGNATURE, Kind.FROZEN)
POLLED = "polled-log/"  # and its origin: the value that says when its last poll ended


def jobs(ctx: Context) -> list[Job]:
    return [Job(f"poll {origin}", Stage.POLL, w.interval, w.poll) for origin, w in ctx.part(watches).items()]


def watches(ctx: Context) -> dict[str, "TileWatch"]:
    found = {entry.pin.origin: TileWatch(ctx, entry) for entry in ctx.config.log if entry.url}
    ctx.provers |= found
    return found


class TileWatch:
    """It is also the log's `Prover`."""

    def __init__(self, ctx: Context, section: LogSection) -> None:
        self._ctx = ctx
        self._log = section.pin.log
        self.interval = section.poll
        self.reachable = False
        self.polled_at = 0
        self._client = section.client(ctx.http, ctx.clock)
        self._proving = Proving(ctx, self, section.poll)
        self._backoff = Backoff(ctx.clock, section.poll)
        self._cleared: Head | None = None  # a smaller head that fits our earlier ones

    def local_proof(self, size: int, larger: Head) -> Proof | None:
        return None

    async def fetch_proof(self, smaller: Head, larger: Head, *, spare: bool = False) -> Proof:
        return await self._client.proof(smaller.size, larger.size, spare=spare)

    async def poll(self) -> None:
        ctx = self._ctx
        if not self._backoff.due:
            return
        started, answer = ctx.clock.now(), await self._read()
        self._backoff.record(worked=isinstance(answer, Head) or answer.kind is not Kind.UNREACHABLE)
        await ctx.store.write(partial(self._record, answer))
        self.reachable = isinstance(answer, Head)
        if isinstance(answer, Head):
            self.polled_at = started
            if isinstance(await self._proving.consider(answer), Unproven):
                await self._compare_with_earlier(answer)

    async def _read(self) -> Head | Finding:
        try:
            note = await self._client.checkpoint()
            if (origin := note.checkpoint.origin) != self._log.origin:
                raise Invalid(f"its origin is {quoted(origin)}; check `origin` and `url` in [[log]]")
            return self._ctx.pins.open_note(note)
        except Outage as outage:
            return Finding(Kind.UNREACHABLE, str(outage), self._log)
        except Invalid as error:
            kind = Kind.BAD_SIGNATURE if isinstance(error, BadSignature) else Kind.BAD_HEAD
            return Finding(kind, f"its checkpoint is refused: {error}", self._log)

    def _record(self, answer: Head | Finding, tx: Tx) -> None:
        ctx, origin = self._ctx, self._log.origin
        tx.values.set(POLLED + origin, tx.now)
        if isinstance(answer, Head):
            keep_shown(ctx, tx, answer)
            incidents.restate(ctx, tx, origin, OF_THE_ANSWER, frozen(ctx, tx, origin, {self._log: answer}))
        elif answer.kind is Kind.UNREACHABLE:  # that does not end a suspicion
            incidents.note(ctx, tx, answer)
        else:
            incidents.restate(ctx, tx, origin, OF_THE_ANSWER, [answer])

    async def _compare_with_earlier(self, shown: Head) -> None:
        """A log that went back to a shorter branch has no tiles for our last head, but has for its own."""
        ctx = self._ctx
        last, below = await ctx.store.read(
            lambda tx: (tx.logs.get(self._log), tx.heads.ours_up_to(self._log, shown.size))
        )
        if not last or not below or not below.size < shown.size < last.head.size or shown == self._cleared:
            return
        with suppress(Outage):
            verdict = judge(below, shown, await self.fetch_proof(below, shown))
            if isinstance(verdict, Forks):
                await ctx.store.write(lambda tx: forks.record(ctx, tx, verdict.evidence))
            self._cleared = None if isinstance(verdict, Unproven) else shown
