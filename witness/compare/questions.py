"""Placing a head that we will not sign: on our history, against it, or as an open question.

A head that comes through here is compared, and never countersigned.
"""

import asyncio
from collections.abc import Sequence

from witness.compare import forks, pinned, resolutions
from witness.core.head import Head
from witness.core.judge import Behind, Extends, Forks, Proof, Unproven, Verdict, judge
from witness.f916.heads import MAX_LOGS
from witness.runtime.context import Context
from witness.runtime.jobs import Cue
from witness.store.heads import Standing
from witness.store.questions import REGISTRY, STRANGER, Question
from witness.store.store import Tx

PEER_QUOTA = 1024  # open questions of one peer or feed about one origin
STRANGER_QUOTA = 256  # of all strangers together
_PROOFLESS_QUOTA = 16  # from one peer, of a log that offers neither proofs nor leaves


async def hear(
    ctx: Context, heads: Sequence[Head], asker: str, *, newest: bool = False, room: int = PEER_QUOTA
) -> list[Standing | None]:
    """Place verified heads, with no request to anybody. None: no room for that question now.

    With `newest`, these are the asker's own latest heads, for which there is always room.
    """
    known = await ctx.store.read(
        lambda tx: [(tx.heads.standing(head), *bearings(tx, head)) for head in heads]
    )
    if not newest and all(standing is not Standing.OPEN for standing, _, _ in known):
        return [standing for standing, _, _ in known]
    verdicts: list[Verdict] = []
    for head, (standing, last, below) in zip(heads, known, strict=True):
        verdicts.append(compare_locally(ctx, head, last, below) if standing is Standing.OPEN else Unproven())
        if len(verdicts) % 8 == 0:
            await asyncio.sleep(0)

    def place_all(tx: Tx) -> list[Standing | None]:
        for head in heads if newest else ():
            tx.views.set(asker, head)
        pairs = zip(heads, verdicts, strict=True)
        return [place(ctx, tx, head, verdict, asker, newest=newest, room=room) for head, verdict in pairs]

    return await ctx.store.write(place_all)


def bearings(tx: Tx, head: Head) -> tuple[Head | None, Head | None]:
    """Our last head, and our newest that is no larger than `head`."""
    last = tx.logs.get(head.log)
    return (last.head if last else None), tx.heads.ours_up_to(head.log, head.size)


def compare_locally(ctx: Context, head: Head, last: Head | None, below: Head | None) -> Verdict:
    """How `head` stands to our last, from the mirror alone."""
    if last is None:
        return Unproven()
    verdict = judge(last, head, _local_proof(ctx, last, head))
    if isinstance(verdict, Unproven) and below and below != last:
        # The mirror may hold only the other branch, which can still contradict an earlier head of ours.
        earlier = judge(below, head, _local_proof(ctx, below, head))
        return earlier if isinstance(earlier, Forks) else verdict
    return verdict


def _local_proof(ctx: Context, one: Head, other: Head) -> Proof | None:
    prover = ctx.provers.get(one.log.origin)
    smaller, larger = (one, other) if one.size < other.size else (other, one)
    return prover.local_proof(smaller.size, larger) if prover and 0 < smaller.size < larger.size else None


def place(
    ctx: Context,
    tx: Tx,
    head: Head,
    verdict: Verdict,
    asker: str,
    *,
    newest: bool = False,
    room: int = PEER_QUOTA,
) -> Standing | None:
    """Act on how `head` stands to a head of ours. Our history only grows, so an older verdict still holds."""
    if (standing := settle(ctx, tx, head, verdict)) is not Standing.OPEN:
        return standing
    if tx.heads.standing(head) is Standing.OPEN and not _ask(ctx, tx, head, asker, newest, room):
        return None
    return Standing.OPEN


def settle(ctx: Context, tx: Tx, head: Head, verdict: Verdict) -> Standing:
    """As `place`, for a head that is a question already."""
    if (standing := tx.heads.standing(head)) is not Standing.OPEN:
        return standing
    rivals = [other for other in tx.heads.at_size(head.log, head.size) if other != head]
    if isinstance(verdict, Behind) or head.size == 0:
        tx.heads.add(head, Standing.SETTLED)
        tx.questions.close(head)
    if isinstance(verdict, Forks):
        forks.record(ctx, tx, verdict.evidence)
    forks.check(ctx, tx, head, rivals)
    return tx.heads.standing(head)


def _ask(ctx: Context, tx: Tx, head: Head, asker: str, newest: bool, room: int) -> bool:
    if asker == REGISTRY:
        room += MAX_LOGS  # each polled head is a question for a moment
    elif pinned.is_given_up(ctx, tx, head):
        return True
    # Heads that a resolution covers may never be provable, and must not age into a new suspicion.
    hearsay, asked = asker == STRANGER or resolutions.may_cover(tx, head), tx.questions.about(head)
    signed_otherwise = [question.head for question in asked if question.head.signed != head.signed]
    if not all(map(ctx.pins.still_opens, signed_otherwise)) and ctx.pins.still_opens(head):
        tx.questions.replace_signature(head)
    if any(question.asker == asker or hearsay for question in asked):
        return True
    if asker == STRANGER:
        if tx.questions.count(STRANGER) >= STRANGER_QUOTA:
            return newest
    elif head.log.origin not in ctx.provers and newest:
        tx.questions.supersede(asker, head)  # with nothing to prove by, one head for each asker
    elif head.log.origin not in ctx.provers:
        # These never settle, so refusing one would stop the peer's questions about every other log.
        if tx.questions.count(asker, head.log.origin) >= _PROOFLESS_QUOTA:
            tx.questions.drop_smallest(asker, head.log)
    elif tx.questions.count(asker, head.log.origin) >= room:
        if not newest:
            return False
        tx.questions.supersede(asker, head)
    already_passed_on = any(not question.hearsay for question in asked)
    tx.questions.add(Question(head, asker, hearsay, tx.now), pass_on=not already_passed_on)
    if not hearsay:
        ctx.cue(Cue.QUESTIONS, tx)
    return True


def is_linked(verdict: Verdict) -> bool:
    return isinstance(verdict, Extends | Behind)
