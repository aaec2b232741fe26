"""The add-checkpoint call (c2sp.org/tlog-witness), from a request's body to its outcome.

A push gets an answer, or yields evidence. It never causes any other finding, since anybody can replay one.
"""

from collections import Counter
from dataclasses import dataclass
from functools import partial

from witness.c2sp.note import SignedNote
from witness.c2sp.protocol import AddCheckpoint
from witness.compare import questions
from witness.compare.owners import Owners
from witness.core.errors import Invalid
from witness.core.head import Head
from witness.core.judge import Extends, Forks, Proof, Unproven, judge
from witness.intake.accepting import accept
from witness.intake.loglists import LogLists
from witness.runtime.context import Context
from witness.signer import origins
from witness.signer.fence import Stopped
from witness.signer.signer import Accepted, Offer
from witness.store.logs import LogState
from witness.store.questions import STRANGER
from witness.store.store import Tx
from witness.system.clock import DAY


@dataclass(frozen=True, slots=True)
class Conflict:
    """The request does not start from our last head, which has this size."""

    size: int


@dataclass(frozen=True, slots=True)
class Inconsistent:
    reason: str


@dataclass(frozen=True, slots=True)
class OverQuota:
    qpd: int
    wait: float  # seconds


@dataclass(frozen=True, slots=True)
class Cosigned:
    lines: str


@dataclass(frozen=True, slots=True)
class NotSigning:
    reason: str


_Refusal = Conflict | Inconsistent | OverQuota | NotSigning
Outcome = Cosigned | _Refusal


class Pushes:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._qpd = {entry.pin.origin: entry.qpd for entry in ctx.config.log if entry.qpd}
        self._listed_qpd = ctx.part(LogLists).qpd
        self.answers: Counter[int] = Counter()  # by HTTP status
        self._owners = ctx.part(Owners)

    async def add_checkpoint(self, body: bytes) -> Outcome:
        """Raises `UnknownLog`, `BadSignature`, `BadEmptyTree`, or `Invalid` for a malformed request."""
        ctx, request = self._ctx, AddCheckpoint.parse(body)
        await self._owners.admit(note := SignedNote.parse(request.note))
        head = ctx.pins.open_note(note)
        brief = ctx.config.key.ssh_agent is None  # an agent may take seconds to sign
        outcome = await ctx.store.write(partial(self._consider, request, head), brief=brief)
        if request.old_size > head.size:  # only now, so that its head has been compared
            raise Invalid("the old size is larger than the checkpoint's")
        if not isinstance(outcome, Accepted):
            return outcome
        if waiting := outcome.cosignatures:
            released = await ctx.signer.release(waiting.position)
            if lines := released.text(waiting):
                return Cosigned(lines)
        return NotSigning("the witness cannot record this head yet; see /v1/status")

    def _consider(self, request: AddCheckpoint, head: Head, tx: Tx) -> Accepted | _Refusal:
        """A node that has stopped signing still compares."""
        outcome = self._weigh(request, head, tx)
        signed = isinstance(outcome, Accepted) and outcome.signed
        stopped = not signed and isinstance(self._ctx.signer.fence(tx), Stopped)
        return NotSigning("the witness has stopped signing; see /v1/status") if stopped else outcome

    def _weigh(self, request: AddCheckpoint, head: Head, tx: Tx) -> Accepted | _Refusal:
        """The read, the checks and the swap are one transaction, so no other request comes between them."""
        ctx, last = self._ctx, tx.logs.get(head.log)
        outcome = self._objection(tx, request, head, last)
        if outcome is None:
            decision = accept(ctx, tx, Offer(last, head, Proof(request.proof), pushed=True))
            if isinstance(decision, Accepted):
                if decision.grew:  # a replay does not spend the log's allowance
                    self._spend(tx, head)
                return decision
            outcome = Inconsistent("the checkpoint is not proved to extend the one that we last signed")
        if origins.halting(tx, ctx.pins, head.log):
            outcome = Inconsistent("this log is halted by evidence of misbehaviour; see /v1/evidence")
        elif last and last.retired:
            outcome = Inconsistent("this witness's operator has retired this log")
        self._compare(tx, request, head, last)
        return outcome

    def _objection(
        self, tx: Tx, request: AddCheckpoint, head: Head, last: LogState | None
    ) -> _Refusal | None:
        size = last.head.size if last else 0
        if request.old_size != size or size > head.size:
            return Conflict(size)
        if request.proof and size in (0, head.size):
            return Inconsistent("the proof must be empty when the old size is 0 or the checkpoint's own")
        if (qpd := self._qpd_of(head)) and head.size > size:
            wait = _paid_until(tx, self._account(head)) + DAY / qpd - (tx.now + DAY)
            if wait >= 1 and judge(last.head if last else None, head, Proof(request.proof)) == Extends():
                return OverQuota(qpd, wait / 1000)
        return None

    def _compare(self, tx: Tx, request: AddCheckpoint, head: Head, last: LogState | None) -> None:
        """The log signed this head, so it may be evidence, although we refuse it."""
        start = tx.heads.ours_up_to(head.log, min(request.old_size, head.size))
        verdict = judge(start, head, Proof(request.proof))
        known = verdict if isinstance(verdict, Forks) else Unproven()
        # A 409 is routine, so these leave half of the strangers' quota to those who ask us to compare.
        if last and tx.questions.count(STRANGER) < questions.STRANGER_QUOTA // 2:
            questions.place(self._ctx, tx, head, known, STRANGER)
        else:
            questions.settle(self._ctx, tx, head, known)

    def _qpd_of(self, head: Head) -> int | None:
        if head.log.name:
            return None
        owner = self._owners.trails.get(origin := head.log.origin)
        return owner.qpd if owner else self._qpd.get(origin) or self._listed_qpd.get(origin)

    def _account(self, head: Head) -> str:
        """An owner's trails share one."""
        owner = self._owners.trails.get(head.log.origin)
        return f"owner-qpd/{owner.name}" if owner else f"qpd/{head.log.origin}"

    def _spend(self, tx: Tx, head: Head) -> None:
        if qpd := self._qpd_of(head):
            tx.values.set(account := self._account(head), _paid_until(tx, account) + DAY / qpd)


def _paid_until(tx: Tx, account: str) -> float:
    """A bucket of `qpd` that refills in a day, as one number: each growth books a share of the next day."""
    booked: float = tx.values.get(account, 0)
    return min(max(booked, tx.now), tx.now + DAY)
