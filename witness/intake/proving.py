"""What to do with the head that a poll brought: prove it, decide, and turn the rest into findings."""

from dataclasses import dataclass, field, replace
from functools import partial

from witness import incidents
from witness.compare import pinned, questions, resolutions
from witness.core.errors import Invalid, Outage
from witness.core.findings import Finding, Kind
from witness.core.head import Head, LogId, Note
from witness.core.judge import Behind, Forks, Proof, Unproven, judge
from witness.f916.heads import head_row
from witness.intake.accepting import accept
from witness.runtime.context import Context, Prover
from witness.runtime.jobs import Cue
from witness.signer import origins
from witness.signer.furthest import forget_old_link, needs_new_link
from witness.signer.rule import Halted, Unlinked
from witness.signer.signer import Accepted, Decision, Offer, Raced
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
        self._memory: dict[tuple[LogId, LogId], _Memory] = {}

    async def consider(self, offered: Head) -> Decision:
        ctx, log = self._ctx, offered.log
        for _ in range(_RACES):
            await self._link_day_files(log)
            last, standing, namesakes = await ctx.store.read(
                lambda tx: (
                    tx.logs.get(log),
                    tx.heads.standing(offered),
                    origins.unlinked_namesakes(tx, ctx.pins, offered),
                )
            )
            needs_proof = last and not last.retired and standing is Standing.OPEN
            attempt = (
                await self._prove(self._prover, last.head, offered, log)
                if last and needs_proof
                else _Attempt()
            )
            links = {other: await self._link(other, offered) for other in namesakes}
            decision = await ctx.store.write(partial(self._conclude, last, offered, attempt, links))
            if not isinstance(decision, Raced):
                break
        return decision

    async def _link_day_files(self, log: LogId) -> None:
        """A recovery can leave their last head unlinked, and no line follows it until a proof has placed it."""
        ctx = self._ctx
        if await ctx.store.read(lambda tx: needs_new_link(tx, log)):
            await ctx.store.write(lambda tx: forget_old_link(tx, log))
        last, head = await ctx.store.read(lambda tx: (tx.logs.get(log), ctx.signer.lines.unlinked(tx, log)))
        if not (last and head) or last.retired:
            return
        attempt = await self._prove(self._prover, head, last.head, LogId(log.origin))

        def place(tx: Tx) -> None:
            proof = attempt.proof if tx.logs.stands_at(last.head) else None
            if proof or not (resolutions.may_cover(tx, head) or pinned.is_given_up(ctx, tx, head)):
                questions.place(ctx, tx, head, judge(last.head, head, proof), REGISTRY, newest=True)
            else:  # the operator has given up its branch or its key, so it may never be provable
                tx.questions.close(head)

        await ctx.store.write(place)

    async def _link(self, other: Head, offered: Head) -> _Attempt:
        """With our head of this log under another origin. Where the larger one was shown, it can be proved."""
        theirs = self._ctx.provers.get(other.log.origin)
        if theirs and other.size > offered.size:
            return await self._prove(theirs, replace(offered, log=other.log), other, offered.log)
        return await self._prove(self._prover, replace(other, log=offered.log), offered, other.log)

    async def _prove(self, prover: Prover, last: Head, offered: Head, of: LogId) -> _Attempt:
        """One of the two heads was seen in the log `of`."""
        if not isinstance(judge(last, offered), Unproven):
            return _Attempt()
        smaller, larger = sorted((last, offered), key=lambda head: head.size)
        local = prover.local_proof(smaller.size, larger)
        if local and not isinstance(judge(last, offered, local), Unproven):
            return _Attempt(local)
        memory = self._memory.setdefault((offered.log, of), _Memory(Backoff(self._ctx.clock, self._interval)))
        if memory.proved == (last, offered):
            return memory.attempt
        if not memory.backoff.due:
            return _Attempt(trouble=memory.attempt.trouble)
        try:
            proof = await prover.fetch_proof(smaller, larger)
            if isinstance(judge(last, offered, proof), Unproven):
                raise Invalid("its hashes do not link the two roots")
            memory.attempt, memory.proved = _Attempt(proof), (last, offered)
        except (Outage, Invalid) as trouble:
            memory.attempt, memory.proved = _Attempt(trouble=trouble), None
        # A stale cache that cannot be proved must not hold back the next real growth.
        memory.backoff.record(worked=memory.proved is not None or offered.size < last.size)
        return memory.attempt

    def _conclude(
        self, last: LogState | None, offered: Head, attempt: _Attempt, links: dict[Head, _Attempt], tx: Tx
    ) -> Decision:
        ctx, log = self._ctx, offered.log
        if not links.keys() >= {*origins.unlinked_namesakes(tx, ctx.pins, offered)}:
            return Raced()
        proofs = {other: link.proof for other, link in links.items() if link.proof}
        decision = accept(ctx, tx, Offer(last, offered, attempt.proof, proofs))
        if isinstance(decision, Accepted):
            _note_polled(tx, offered)
            self._clear_findings(tx, offered)
            return decision
        if (last and last.retired) or isinstance(decision, Raced):
            return decision
        if last and not tx.logs.stands_at(last.head):  # we would report on a head that is no longer our last
            return Raced()
        verdict = decision if isinstance(decision, Behind | Forks) else Unproven()
        standing = questions.place(ctx, tx, offered, verdict, REGISTRY, newest=True)
        standing = Standing.CONFLICTS if isinstance(verdict, Forks) else standing  # under any key
        if isinstance(decision, Unlinked):
            other = next(other for other in links if other.root == decision.other.root)
            incidents.note(ctx, tx, _unlinked(offered, other, links[other].trouble))
            return decision
        if last is None:  # halted before we signed anything of this log
            return decision
        if standing is not Standing.CONFLICTS and _trails_a_push(tx, last.head, offered):
            _note_polled(tx, offered)
            # Where it is not proved to be a prefix, it is an open question, and is reported as one.
            incidents.clear(ctx, tx, (Kind.STALE, Kind.PROOF_UNAVAILABLE, Kind.PROOF_INVALID), log)
        elif not isinstance(decision, Halted) and not origins.halting(tx, ctx.pins, log):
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


def _unlinked(offered: Head, other: Head, trouble: Exception | None) -> Finding:
    detail = (
        f"{other.log.origin} has the same key, so it is the same registry, and no proof links its head "
        f"({other}) with this one of size {offered.size}: {trouble}"
    )
    return Finding(Kind.PROOF_UNAVAILABLE, detail, offered.log, "", head_row(offered), Kind.PROOF_WITHHELD)
