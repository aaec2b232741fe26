"""Noticing a log that answers our polls, yet keeps from us a newer head that peers hold."""

from witness.core.findings import Finding, Kind
from witness.core.head import Head, LogId
from witness.f916.heads import head_row
from witness.node.context import Context
from witness.store.questions import REGISTRY
from witness.store.store import Tx


def frozen(ctx: Context, tx: Tx, origin: str, shown: dict[LogId, Head]) -> list[Finding]:
    """After a poll that worked: the logs for which that has outlasted `patience`."""
    findings = {}
    for question in tx.questions.of(origin):
        head, ours = question.head, shown.get(question.head.log)
        if question.hearsay or question.asker == REGISTRY:
            continue
        last = tx.logs.get(head.log)
        if (ours and ours.size >= head.size) or (last and (last.retired or last.head.size >= head.size)):
            if question.unseen_since is not None:
                tx.questions.set_unseen(head, None)
        elif question.unseen_since is None:
            tx.questions.set_unseen(head, tx.now)
        elif tx.now - question.unseen_since >= ctx.config.node.patience * 1000:
            seen = f"size {ours.size}" if ours else "nothing of this log"
            detail = f"it shows us {seen}, although {question.asker} holds a signed head of size {head.size}"
            findings[head.log] = Finding(Kind.FROZEN, detail, head.log, offered=head_row(ours or head))
    return list(findings.values())
