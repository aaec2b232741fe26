"""Noticing a log that answers our polls, yet keeps from us a newer head that it has signed."""

from witness.core.findings import Finding, Kind
from witness.core.head import Head, LogId
from witness.f916.heads import head_row
from witness.runtime.context import Context
from witness.store.questions import REGISTRY
from witness.store.store import Tx


def frozen(ctx: Context, tx: Tx, origin: str, shown: dict[LogId, Head]) -> list[Finding]:
    """After a poll that worked: the logs for which that has outlasted `patience`."""
    findings = {}
    for question in tx.questions.of(origin):
        head, ours = question.head, shown.get(question.head.log)
        last, shown_to_us = tx.logs.get(head.log), question.asker == REGISTRY
        if question.hearsay or (shown_to_us and not (last and question.extends(last.head))):
            continue  # the poll reports a head that it was shown without a proof
        if (ours and ours.size >= head.size) or (last and (last.retired or last.head.size >= head.size)):
            if question.unseen_since is not None:
                tx.questions.set_unseen(head, None)
        elif question.unseen_since is None:
            tx.questions.set_unseen(head, tx.now)
        elif tx.now - question.unseen_since >= ctx.config.node.patience * 1000:
            if not (last and question.extends(last.head)) and _is_reported_as_unlinked(tx, head.log):
                continue
            seen = f"size {ours.size}" if ours else "nothing of this log"
            holder = "it has shown us" if shown_to_us else f"{question.asker} holds"
            detail = f"it shows us {seen}, although {holder} a signed head of size {head.size}"
            findings[head.log] = Finding(Kind.FROZEN, detail, head.log, offered=head_row(ours or head))
    return list(findings.values())


def _is_reported_as_unlinked(tx: Tx, log: LogId) -> bool:
    """A head that is neither shown nor linked is one fault. The incident that came first stands for it."""
    topics = {incident.topic for incident in tx.incidents.open_of(log)}
    return Kind.UNRECONCILED in topics and Kind.FROZEN not in topics
