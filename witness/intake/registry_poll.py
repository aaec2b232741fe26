"""Polling a 1F916 registry: reading its answer row by row, and handing each log's head on."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from witness import incidents
from witness.compare import pinned, questions
from witness.config.schema import RegistrySection
from witness.core.errors import BadSignature, Invalid, Outage
from witness.core.findings import Finding, Kind
from witness.core.head import Head, LogId, Stamp
from witness.core.judge import Proof, Unproven
from witness.f916.client import Checkpoint
from witness.f916.heads import MAX_LOGS, RegistryPin, head_row
from witness.intake import registry_keys
from witness.intake.frozen import frozen
from witness.intake.mirroring import Mirrors
from witness.intake.proving import Proving, keep_shown, polled_size
from witness.runtime.context import Context
from witness.runtime.jobs import Job, Stage
from witness.store.logs import LogState
from witness.store.questions import REGISTRY
from witness.store.store import Tx
from witness.system.clock import DAY, HOUR
from witness.system.pace import Backoff

_OF_THE_ANSWER = (Kind.UNREACHABLE, Kind.KEY_CHANGED, Kind.BAD_HEAD, Kind.BAD_SIGNATURE, Kind.FROZEN)
_PROOFS_AT_ONCE = 32
_LEAP = 30 * DAY


def jobs(ctx: Context) -> list[Job]:
    return [
        Job(f"{stage.name.lower()} {origin}", stage, watch.section.poll, work)
        for origin, watch in ctx.part(watches).items()
        for stage, work in ((Stage.POLL, watch.poll), (Stage.MIRROR, watch.mirror))
    ]


def watches(ctx: Context) -> dict[str, "RegistryWatch"]:
    found = {str(section.origin): RegistryWatch(ctx, section) for section in ctx.config.registry}
    ctx.provers |= found
    return found


@dataclass
class _Reading:
    """One answer, sorted out."""

    heads: dict[LogId, Head] = field(default_factory=dict)  # the largest of each log
    others: list[Head] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


class RegistryWatch:
    """It is also the registry's `Prover`."""

    def __init__(self, ctx: Context, section: RegistrySection) -> None:
        self._ctx = ctx
        self.section = section
        self.origin = str(section.origin)
        self.client = section.client(ctx.http, ctx.clock)
        self.reachable = False
        self.polled_at = 0
        self.shown: dict[LogId, Head] = {}  # by the last poll that worked
        self.mirrors = Mirrors(ctx, self.origin, self.client, section.poll) if section.mirror else None
        self._proving = Proving(ctx, self, section.poll)
        self._backoff = Backoff(ctx.clock, section.poll)
        self._proofs = asyncio.Semaphore(_PROOFS_AT_ONCE)

    @property
    def pin(self) -> RegistryPin:
        return self._ctx.pins.registries[self.origin]

    def local_proof(self, size: int, larger: Head) -> Proof | None:
        return self.mirrors.proof(size, larger) if self.mirrors else None

    def prefixes(self, heads: Sequence[Head], larger: Head) -> list[Head] | None:
        return self.mirrors.prefixes(heads, larger) if self.mirrors else None

    async def fetch_proof(self, smaller: Head, larger: Head, *, spare: bool = False) -> Proof:
        asking = self._ask(smaller, larger, spare)
        if self.mirrors and not spare and larger == self.shown.get(larger.log):
            return await self.mirrors.proof_beside(asking, smaller, larger)
        return await asking

    async def _ask(self, smaller: Head, larger: Head, spare: bool) -> Proof:
        async with self._proofs:
            return await self.client.proof(self.pin, larger.log.name, smaller.size, larger.size, spare=spare)

    async def poll(self) -> None:
        ctx = self._ctx
        if not self._backoff.due:
            return
        started = ctx.clock.now()
        try:
            answer = await self.client.checkpoint()
            await self._check_clock(answer)
        except Outage as outage:
            self.reachable = False
            self._backoff.record(worked=False)
            finding = Finding(Kind.UNREACHABLE, str(outage), LogId(self.origin))
            await ctx.store.write(lambda tx: incidents.note(ctx, tx, finding))
            return
        self._backoff.record(worked=True)
        await pinned.load_pins(ctx, self.section)
        await registry_keys.learn_former_keys(ctx, self.section, answer)
        known = await ctx.store.read(lambda tx: {state.head.log: state for state in tx.logs.of(self.origin)})
        reading = await self._read(answer, known)
        await ctx.store.write(partial(self._record, reading))
        self.shown, self.reachable, self.polled_at = reading.heads, True, started
        # Each log has a worker, so that a proof which hangs holds up neither other logs nor the next poll.
        for log in reading.heads:
            self._offer(log)

    async def _check_clock(self, answer: Checkpoint) -> None:
        """The registry's clock is a second opinion. It can hold ours back, but never set the time of a line."""
        ctx, theirs, now = self._ctx, answer.document.get("now"), self._ctx.clock.now()
        if type(theirs) is not int or theirs <= 0:
            return
        last = await ctx.store.read(lambda tx: tx.lines.last(self.origin))
        if last and max(theirs, last.at) < now - _LEAP:
            raise Outage("our clock is over 30 days ahead of both its clock and our newest line; set ours")
        if last and last.at > now + HOUR and abs(theirs - now) < HOUR:
            await ctx.store.write(lambda tx: ctx.signer.lines.set_clock_back(tx, self.origin))

    def _offer(self, log: LogId) -> None:
        async def consider() -> None:
            if head := self.shown.get(log):
                await self._proving.consider(head)
                if self._ctx.daemon:
                    self._follow(log)

        self._ctx.workers.start(f"prove {log}", consider)

    async def mirror(self) -> None:
        for log in self.shown:
            self._follow(log)

    def _follow(self, log: LogId) -> None:
        async def follow() -> None:
            head = self.shown.get(log)
            if self.mirrors and head and self.reachable and await self.mirrors.follow(head):
                self._offer(log)

        self._ctx.workers.start(f"mirror {log}", follow, side=True)

    async def _read(self, answer: Checkpoint, known: dict[LogId, LogState]) -> _Reading:
        reading, registry = _Reading(), LogId(self.origin)
        if answer.key is not None and answer.key != str(self.pin.key):
            detail = registry_keys.describe_change(self.pin, answer, known.values())
            offered = {"registry_public_key": answer.key}
            reading.findings.append(Finding(Kind.KEY_CHANGED, detail, registry, offered=offered))
        room = MAX_LOGS - len(known)
        for count, row in enumerate(answer.rows, 1):
            if count % 32 == 0:
                await asyncio.sleep(0)
            try:
                head = self.pin.open(row)
                if head.log not in known and head.log not in reading.heads and (room := room - 1) < 0:
                    raise Invalid(f"it is of a new log, and a registry may have at most {MAX_LOGS:,}")
            except Invalid as error:
                fields = row if isinstance(row, dict) else {}
                # Anybody on the way can make up names, so only a known log gets an incident of its own.
                log = next((log for log in known if log.name == fields.get("log")), registry)
                kind = Kind.BAD_SIGNATURE if isinstance(error, BadSignature) else Kind.BAD_HEAD
                reading.findings.append(Finding(kind, f"a head is refused: {error}", log, offered=fields))
            else:
                both = sorted({head, reading.heads.get(head.log, head)}, key=lambda h: (h.size, h.root))
                reading.heads[head.log] = both.pop()
                reading.others += both
        for log, state in known.items():
            if state.retired and (shown := reading.heads.pop(log, state.head)) != state.head:
                reading.others.append(shown)  # compared, but never signed
                if shown.size > state.head.size:
                    detail = (
                        f"it shows size {shown.size} of a log that was retired at size {state.head.size}. "
                        "If it has not ended, run `witness registry retire --undo` on it"
                    )
                    reading.findings.append(Finding(Kind.BAD_HEAD, detail, log, offered=head_row(shown)))
        return reading

    def _vanished(self, tx: Tx, reading: _Reading) -> Iterator[Finding]:
        named = {*reading.heads, *(finding.log for finding in reading.findings)}
        for state in tx.logs.of(self.origin):
            head = state.head
            if head.log in named or state.retired:
                continue
            if isinstance(head.signed, Stamp) or polled_size(tx, head.log) is not None:  # not only pushed
                detail = f"the answer no longer lists this log, which we have seen at size {head.size}"
                yield Finding(Kind.UNREACHABLE, detail, head.log, becomes=Kind.LOG_VANISHED)

    def _record(self, reading: _Reading, tx: Tx) -> None:
        ctx = self._ctx
        for head in reading.others:
            if not pinned.is_given_up(ctx, tx, head):
                questions.place(ctx, tx, head, Unproven(), REGISTRY, newest=True)
        for head in reading.heads.values():
            keep_shown(ctx, tx, head)
        findings = [
            *reading.findings,
            *self._vanished(tx, reading),
            *frozen(ctx, tx, self.origin, reading.heads),
        ]
        if any(finding.kind is Kind.KEY_CHANGED for finding in findings):
            # That finding says why the signatures fail.
            findings = [finding for finding in findings if finding.kind is not Kind.BAD_SIGNATURE]
        incidents.restate(ctx, tx, self.origin, _OF_THE_ANSWER, findings)
        if not self.mirrors:
            incidents.restate(ctx, tx, self.origin, [Kind.LEAVES_MISMATCH], [])
        tx.values.set(f"polled/{self.origin}", tx.now)
