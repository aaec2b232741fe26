"""What to do with the head that a poll brought: prove it, decide, and turn the rest into findings."""

from dataclasses import dataclass, field
from functools import partial

from witness import incidents
from witness.compare import forks, pinned, questions
from witness.core.errors import Invalid, Outage
from witness.core.findings import Finding, Kind
from witness.core.head import Head, LogId, Note
from witness.core.judge import Behind, Forks, Proof, Unproven, judge
from witness.f916.heads import head_row
from witness.runtime.context import Context, Prover
from witness.runtime.jobs import Cue
from witness.signer import signing
from witness.store.heads import Standing
from witness.store.logs import LogState
from witness.store.questions import REGISTRY
from witness.store.store import Tx
from witness.system.pace import Backoff

_RACES = 3  # another process that keeps winning is doing our work


@dataclass(frozen=True, slots=True)
class _Attempt:
    proof: Proof | None = None
    trouble: Outage | Invalid | None = None


@dataclass(slots=True)
class _Memory:
    """What spares the proof route: its back-off, its last answer, and the pair that this answered."""

    backoff: Backoff
    attempt: _Attempt = field(default_factory=_Attempt)
    proved: tuple[Head, Head] | None = None


class Proving:
    def __init__(self, ctx: Context, prover: Prover, interval: float) -> None:
        self._ctx = ctx
        self._prover = prover
        self._interval = interval
        self._memory: dict[LogId, _Memory] = {}

    async def consider(self, offered: Head) -> signing.Decision:
        store = self._ctx.store
        for _ in range(_RACES):
            last, standing = await store.read(
                lambda tx: (tx.logs.get(offered.log), tx.heads.standing(offered))
            )
            needs_proof = last and not last.retired and standing is Standing.OPEN
            attempt = await self._prove(last.head, offered) if last and needs_proof else _Attempt()
            decision = await store.write(partial(self._conclude, last, offered, attempt))
            if not isinstance(decision, signing.Raced):
                break
        return decision

    async def _prove(self, last: Head, offered: Head) -> _Attempt:
        if not isinstance(judge(last, offered), Unproven):
            return _Attempt()
        smaller, larger = sorted((last, offered), key=lambda head: head.size)
        local = self._prover.local_proof(smaller.size, larger)
        if local and not isinstance(judge(last, offered, local), Unproven):
            return _Attempt(local)
        memory = self._memory.setdefault(offered.log, _Memory(Backoff(self._ctx.clock, self._interval)))
        if memory.proved == (last, offered):
            return memory.attempt
        if not memory.backoff.due:
            return _Attempt(trouble=memory.attempt.trouble)
        try:
            proof = await self._prover.fetch_proof(smaller, larger)
            if isinstance(judge(last, offered, proof), Unproven):
                raise Invalid("its hashes do not link the two roots")
            memory.attempt, memory.proved = _Attempt(proof), (last, offered)
        except (Outage, Invalid) as trouble:
            memory.attempt, memory.proved = _Attempt(trouble=trouble), None
        # A stale cache that cannot be proved must not hold back the next real growth.
        memory.backoff.record(worked=memory.proved is not None or offered.size < last.size)
        return memory.attempt

    def _conclude(self, last: LogState | None, offered: Head, attempt: _Attempt, tx: Tx) -> signing.Decision:
        ctx, log = self._ctx, offered.log
        decision = signing.decide(ctx, tx, last, offered, attempt.proof)
        if isinstance(decision, signing.Accepted):
            _note_polled(tx, offered)
            self._clear_findings(tx, offered)
            return decision
        if (last and last.retired) or isinstance(decision, signing.Raced):
            return decision
        if last and not tx.logs.stands_at(last.head):  # we would report on a head that is no longer our last
            return signing.Raced()
        verdict = decision if isinstance(decision, Behind | Forks) else Unproven()
        standing = questions.place(ctx, tx, offered, verdict, REGISTRY, newest=True)
        standing = Standing.CONFLICTS if isinstance(verdict, Forks) else standing  # under any key
        if last is None:  # halted before we signed anything of this log
            return decision
        if standing is not Standing.CONFLICTS and _trails_a_push(tx, last.head, offered):
            _note_polled(tx, offered)
            incidents.clear(ctx, tx, [Kind.STALE], log)
        elif not isinstance(decision, signing.Halted) and not forks.halting(tx, log.origin):
            incidents.note(ctx, tx, _finding(last.head, offered, standing, attempt.trouble))
        return decision

    def _clear_findings(self, tx: Tx, accepted: Head) -> None:
        ctx, log = self._ctx, accepted.log
        asked = tx.questions.of_log(log)
        incidents.clear(ctx, tx, (Kind.STALE, Kind.PROOF_INVALID), log)
        # Going back to an older head is no proof of the larger one that it showed.
        unproved = [
            question.head
            for question in asked
            if question.asker == REGISTRY
            and question.head.size > accepted.size
            and not question.extends(accepted)
        ]
        if not unproved:
            incidents.clear(ctx, tx, [Kind.PROOF_UNAVAILABLE], log)
        elif any(incident.topic is Kind.PROOF_UNAVAILABLE for incident in tx.incidents.open_of(log)):
            gone = Outage("it has gone back to our last head without giving one")
            incidents.note(ctx, tx, _finding(accepted, unproved[0], Standing.OPEN, gone))
        if asked:
            ctx.cue(Cue.QUESTIONS, tx)


def keep_shown(ctx: Context, tx: Tx, head: Head) -> None:
    """Store a polled head as a question before its proof is asked for, which may hang or be cut short."""
    is_new = not (last := tx.logs.get(head.log)) or (head != last.head and not last.retired)
    if is_new and not pinned.is_given_up(ctx, tx, head):
        questions.place(ctx, tx, head, Unproven(), REGISTRY, newest=True)


def polled_size(tx: Tx, log: LogId) -> int | None:
    """The largest size that a poll has shown, short of those that we refused."""
    size: int | None = tx.values.get(f"polled-size/{log}")
    return size


def _note_polled(tx: Tx, head: Head) -> None:
    if head.size > (polled_size(tx, head.log) or -1):
        tx.values.set(f"polled-size/{head.log}", head.size, public=True)


def _trails_a_push(tx: Tx, last: Head, offered: Head) -> bool:
    """Anybody can push a signed note, so only a head smaller than an earlier poll's is stale."""
    return isinstance(last.signed, Note) and (polled_size(tx, offered.log) or 0) <= offered.size < last.size


def _finding(last: Head, offered: Head, standing: Standing | None, trouble: Exception | None) -> Finding:
    about = partial(Finding, log=offered.log, offered=head_row(offered))
    sizes = f"from size {last.size} to {offered.size}"
    if standing is Standing.CONFLICTS:
        detail = (
            f"it offers a head that contradicts our history ({offered}), from a resolved fork or under "
            "another key; we will not sign it"
        )
        return about(Kind.PROOF_INVALID, detail)
    if offered.size < last.size:
        detail = f"it shows size {offered.size}, but we have already seen size {last.size}"
        return about(Kind.STALE, detail, becomes=Kind.ROLLBACK)
    if isinstance(trouble, Invalid):
        return about(Kind.PROOF_INVALID, f"the proof {sizes} is wrong: {trouble}")
    return about(Kind.PROOF_UNAVAILABLE, f"no proof {sizes}: {trouble}", becomes=Kind.PROOF_WITHHELD)
