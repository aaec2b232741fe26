"""Working through the open questions: by the mirror where it can, and by a few spare requests where not."""

import asyncio
from collections import Counter, defaultdict, deque
from dataclasses import replace
from functools import partial

from witness import incidents
from witness.compare import questions
from witness.core.errors import Invalid, Outage
from witness.core.findings import Finding, Kind
from witness.core.head import Head, LogId
from witness.core.judge import Unproven, Verdict, judge
from witness.f916.heads import head_row
from witness.runtime.context import Context, Prover
from witness.runtime.jobs import Cue, Job, Stage
from witness.store.heads import Standing
from witness.store.questions import REGISTRY, Question
from witness.store.store import Tx
from witness.system.pace import backoff

# Requests to one origin in any 10 s, so that no flood of questions can earn us its 429.
_ALLOWANCE = {False: 16, True: 2}  # by whether the question is hearsay
_WINDOW = 10.0

_Open = tuple[Question, Head | None, Head | None]  # with its `bearings`


def jobs(ctx: Context) -> list[Job]:
    work = ctx.part(Reconciler).start
    return [Job("compare", Stage.COMPARE, min(ctx.config.gossip.interval, 10), work, (Cue.QUESTIONS,))]


class Reconciler:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._sent: dict[tuple[str, bool], deque[float]] = {}

    async def start(self) -> None:
        def troubled(tx: Tx) -> list[str]:
            unreconciled = (i.log.origin for i in tx.incidents.open() if i.topic is Kind.UNRECONCILED)
            return sorted({*tx.questions.origins(), *unreconciled})

        for origin in await self._ctx.store.read(troubled):
            if prover := self._ctx.provers.get(origin):
                self._ctx.workers.start(f"compare {origin}", partial(self._compare, origin, prover))

    async def _compare(self, origin: str, prover: Prover) -> None:
        ctx = self._ctx
        everything = await ctx.store.read(
            lambda tx: [(q, *questions.bearings(tx, q.head)) for q in tx.questions.of(origin)]
        )
        unproven: list[_Open] = []
        verdicts: dict[Head, tuple[Head, Verdict]] = {}
        for count, (question, last, below) in enumerate(everything, 1):
            verdict = questions.compare_locally(ctx, question.head, last, below)
            if last and isinstance(verdict, Unproven):
                unproven += [(question, last, below)] if self._is_due(prover, question, last) else []
            elif last and not question.extends(last):
                verdicts[question.head] = last, verdict
            if count % 32 == 0:
                await asyncio.sleep(0)
        await ctx.store.write(partial(self._conclude, origin, prover, verdicts))
        # Requests have workers of their own: a slow one delays neither the mirror's answers nor peers' questions.
        for hearsay in (False, True):
            if due := _in_turn([item for item in unproven if item[0].hearsay is hearsay]):
                name = f"ask {origin} for {'strangers' if hearsay else 'peers'}"
                ctx.workers.start(name, partial(self._request, origin, prover, hearsay, due), side=True)

    def _is_due(self, prover: Prover, question: Question, last: Head) -> bool:
        if question.head.size > last.size and prover.polled_at < question.asked_at <= self._ctx.clock.now():
            return False  # it is only newer, as a rule, and our next poll settles it for nothing
        if question.tried_size != last.size:
            return True
        wait = backoff(question.failures + 1, self._ctx.config.gossip.interval)
        return question.failures > 0 and not 0 <= self._ctx.clock.now() - question.tried_at < wait * 1000

    async def _request(self, origin: str, prover: Prover, hearsay: bool, due: list[Head]) -> None:
        ctx = self._ctx
        sent = self._sent.setdefault((origin, hearsay), deque(maxlen=_ALLOWANCE[hearsay]))
        for head in due:
            if len(sent) == sent.maxlen and ctx.clock.monotonic() - sent[0] < _WINDOW:
                return
            last = await ctx.store.read(partial(self._last_if_due, prover, head))
            if last is None or not prover.reachable:
                continue
            sent.append(ctx.clock.monotonic())
            try:
                proof = await prover.fetch_proof(*sorted((last, head), key=lambda h: h.size), spare=True)
            except (Outage, Invalid):
                proof = None
            await ctx.store.write(
                partial(self._conclude, origin, prover, {head: (last, judge(last, head, proof))})
            )

    def _last_if_due(self, prover: Prover, head: Head, tx: Tx) -> Head | None:
        state = tx.logs.get(head.log)
        due = state and any(
            self._is_due(prover, question, state.head) for question in tx.questions.about(head)
        )
        return state.head if state and due else None

    def _conclude(
        self, origin: str, prover: Prover, verdicts: dict[Head, tuple[Head, Verdict]], tx: Tx
    ) -> None:
        ctx = self._ctx
        for head, (last, verdict) in verdicts.items():
            if questions.settle(ctx, tx, head, verdict) is Standing.OPEN:
                tx.questions.record_try(head, last.size, linked=questions.is_linked(verdict))
        failing: dict[LogId, list[Question]] = defaultdict(list)
        for question in tx.questions.of(origin):
            if question.failures and not question.hearsay:
                failing[question.head.log].append(question)
                # Whoever can read that head's branch can prove a fork with one of ours that is no larger.
                answer = tx.heads.ours_up_to(question.head.log, question.head.size)
                if answer and tx.heads.pass_on(answer):
                    ctx.cue(Cue.NEWS, tx)
        findings = [finding for log, open in failing.items() if (finding := _unreconciled(tx, log, open))]
        # While a registry cannot be reached at all, it is not withholding anything.
        findings = findings if prover.reachable else [replace(finding, becomes=None) for finding in findings]
        incidents.restate(ctx, tx, origin, [Kind.UNRECONCILED], findings)


def _in_turn(due: list[_Open]) -> list[Head]:
    """Askers take turns, so that one with many questions cannot starve another. Longest untried first."""
    turns: Counter[str] = Counter()
    ranked: list[tuple[int, int, Head]] = []
    for question, _, _ in sorted(due, key=lambda item: (item[0].tried_at, -item[0].head.size)):
        turns[question.asker] += 1
        ranked.append((turns[question.asker], len(ranked), question.head))
    return list(dict.fromkeys(head for _, _, head in sorted(ranked)))


def _unreconciled(tx: Tx, log: LogId, failing: list[Question]) -> Finding | None:
    if any(
        i.topic in (Kind.STALE, Kind.PROOF_UNAVAILABLE, Kind.PROOF_INVALID) for i in tx.incidents.open_of(log)
    ):
        failing = [question for question in failing if question.asker != REGISTRY]  # the poll reports those
    if not failing:
        return None
    oldest = min(failing, key=lambda question: question.failing_since or 0)
    source = "the registry showed us" if oldest.asker == REGISTRY else f"we have from {oldest.asker}"
    detail = f"no proof links our history with a signed head that {source} ({oldest.head})"
    offered = head_row(oldest.head)
    return Finding(Kind.UNRECONCILED, detail, log, "", offered, Kind.PROOF_WITHHELD, oldest.failing_since)
