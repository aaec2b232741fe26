"""Handing a verified head to the signer, and acting on its answer: evidence, refusals and the log."""

from functools import partial

import structlog

from witness.compare import forks, pinned
from witness.core.head import Head, Stamp
from witness.core.judge import Forks
from witness.runtime.context import Context
from witness.signer import origins
from witness.signer.signer import Accepted, Decision, Offer, Raced
from witness.store.store import Tx
from witness.system.clock import HOUR, iso

logger = structlog.get_logger()


def accept(ctx: Context, tx: Tx, offer: Offer) -> Decision:
    head = offer.head
    if pinned.is_given_up(ctx, tx, head):
        return Raced()
    known = tx.heads.at_size(head.log, head.size)
    # A rival that halts nothing, as after a resolution, is no reason to refuse.
    rival = forks.check(ctx, tx, head, known) if known else None
    halts = origins.halting(tx, ctx.pins, head.log)
    decision = ctx.signer.offer(tx, offer, halted=bool(halts))
    if isinstance(decision, Accepted):
        if decision.grew and known:
            tx.questions.close(head)
        if decision.grew and isinstance(head.signed, Stamp):
            _log(tx, head, head.signed, "countersigned" if decision.signed else "accepted")
        return decision
    if isinstance(decision, Forks):
        forks.record(ctx, tx, decision.evidence)
        halts = origins.halting(tx, ctx.pins, head.log)
    ctx.signer.lines.refuse(tx, head, halts)
    return decision if isinstance(decision, Forks) else rival or decision


def _log(tx: Tx, head: Head, stamp: Stamp, event: str) -> None:
    tx.after_commit(partial(logger.info, event, log=str(head.log), size=head.size, root=head.root.hex()))
    if stamp.created_at > tx.now + HOUR:
        dated = iso(stamp.created_at) if stamp.created_at < 2**47 else str(stamp.created_at)
        warning = "the head is dated in the future; check our clock and the registry's"
        tx.after_commit(partial(logger.warning, warning, log=str(head.log), created_at=dated))
