"""Taking in what our own key has signed, and comparing the heads that this leaves unlinked."""

from functools import partial

import structlog

from witness import incidents
from witness.compare import forks, questions
from witness.core.judge import Unproven
from witness.runtime.context import Context
from witness.runtime.jobs import Cue
from witness.signer.merge import Record, Taken
from witness.store.questions import REGISTRY
from witness.store.store import Tx

logger = structlog.get_logger()


def take(ctx: Context, record: Record, tx: Tx) -> None:
    before = tx.custody.get()
    follow_up(ctx, tx, taken := ctx.signer.take(tx, record))
    if taken.repaired:
        event = "repaired damaged lines in the store; check its disk"
        tx.after_commit(partial(logger.warning, event, found_in=record.source, lines=taken.repaired))
    if tx.custody.get() != before:
        ctx.cue(Cue.LINES, tx)


def follow_up(ctx: Context, tx: Tx, taken: Taken) -> None:
    for head in taken.moved:
        forks.check(
            ctx, tx, head, [other for other in tx.heads.at_size(head.log, head.size) if other != head]
        )
    for head in taken.unlinked:
        questions.place(ctx, tx, head, Unproven(), REGISTRY, newest=True)
    if tx.custody.get().stopped:
        incidents.report_fence(ctx, tx)
