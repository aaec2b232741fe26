"""Diverged incidents, which evidence alone can raise.

One fork yields countless valid pairs of heads. It is still one incident, with a bounded amount of evidence.
Evidence that rests on a registry's former key halts nothing, since a thief of that key could have made it.
"""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial

import structlog
from msgspec.structs import replace

from witness import incidents
from witness.compare import pinned, resolutions
from witness.core.errors import Invalid
from witness.core.findings import Kind
from witness.core.head import Head
from witness.core.judge import Forks, judge
from witness.evidence.chain import ChainBroken
from witness.evidence.file import (
    Evidence,
    evidence_json,
    heads_of,
    kind_of,
    open_evidence,
    same_pair,
    summary,
)
from witness.evidence.pins import Pins
from witness.runtime.context import Context
from witness.runtime.jobs import Cue
from witness.store.heads import Standing
from witness.store.incidents import Incident
from witness.store.store import Tx

logger = structlog.get_logger()

MAX_EVIDENCE = 4  # for each incident; as much again after its resolution
MAX_UNKNOWN_LOGS = 16  # of one registry, with evidence under a former key: its thief can make up any number


def halting(tx: Tx, origin: str) -> list[Incident]:
    return [incident for incident in tx.incidents.diverged(origin) if incident.closed_at is None]


def check(ctx: Context, tx: Tx, head: Head, others: Iterable[Head]) -> Forks | None:
    """Record each fork between `head` and these that needs no proof. Gives one that halts the registry."""
    found = [verdict for other in others if isinstance(verdict := judge(other, head), Forks)]
    found.sort(key=lambda fork: not tx.heads.standing(fork.evidence.smaller).ours)
    halts = [fork for fork in found[:MAX_EVIDENCE] if record(ctx, tx, fork.evidence)]
    return halts[0] if halts else None


def record(ctx: Context, tx: Tx, evidence: Evidence) -> bool | None:
    """Take in evidence. True if it halts the registry: not if it is covered, or is new and under an unpinned key.

    None: a resolution may cover it, depending on which of its heads is on our history.
    """
    heads = heads_of(evidence)
    # A head is stored under the key pinned at the time. Since then that key may have been given up as stolen.
    if unpinned := [head for head in heads if not _counts(ctx, tx, head)]:
        for head in unpinned:  # the other stays a question, for a later head of ours to answer
            if not any(_counts(ctx, tx, asked.head) for asked in tx.questions.about(head)):
                tx.questions.close(head)
        if holders := _holding(tx, evidence):
            return any(incident.closed_at is None for incident in holders)
        if all(map(ctx.pins.with_former_keys().still_opens, heads)):
            _set_aside(ctx, tx, evidence)
        return False
    news = _mark_conflict(ctx.pins, tx, heads)
    for resolution in reversed(resolutions.resolved(tx, heads[0].log, kind_of(evidence))):
        if (covered := resolutions.covers(tx, resolution, evidence)) is None:
            return None
        if covered:
            if news and not _is_kept(tx, resolution, evidence):  # a rebuilt store remembers only the evidence
                _report_repeat(ctx, tx, resolution, evidence)
            return False
    _raise(ctx, tx, evidence)
    return True


def is_set_aside(ctx: Context, tx: Tx, evidence: Evidence) -> bool:
    """Whether it halts nothing because it came only after its key was given up."""
    return not all(_counts(ctx, tx, head) for head in heads_of(evidence)) and not _holding(tx, evidence)


def _holding(tx: Tx, evidence: Evidence) -> list[Incident]:
    """The incidents that took in this very evidence while its key counted."""
    log = heads_of(evidence)[0].log
    return [
        incident
        for incident in tx.incidents.diverged(log.origin)
        if incident.log == log and not incident.former_key and _is_kept(tx, incident, evidence)
    ]


def _is_kept(tx: Tx, incident: Incident, evidence: Evidence) -> bool:
    document = evidence_json(evidence)
    return any(same_pair(document, other) for other in tx.incidents.evidence_of(incident.id))


def _set_aside(ctx: Context, tx: Tx, evidence: Evidence) -> None:
    log = heads_of(evidence)[0].log
    former = {incident.log: incident for incident in tx.incidents.diverged(log.origin) if incident.former_key}
    if log in former:
        _keep(ctx, tx, former[log], evidence, MAX_EVIDENCE)
    elif tx.logs.get(log) or sum(not tx.logs.get(other) for other in former) < MAX_UNKNOWN_LOGS:
        incident = incidents.begin(tx, kind_of(evidence), log, summary(evidence))
        _keep(ctx, tx, incident, evidence, 1)
        incidents.announce(ctx, tx, replace(incident, former_key=True, closed_at=tx.now), "former-key")


def _raise(ctx: Context, tx: Tx, evidence: Evidence) -> None:
    kind, heads = kind_of(evidence), heads_of(evidence)
    log = heads[0].log
    reach = evidence.index if isinstance(evidence, ChainBroken) else evidence.larger.size
    same = [i for i in tx.incidents.open_of(log) if i.kind is kind]
    if incident := next((i for i in same if kind is Kind.SPLIT_VIEW or i.covers == reach), None):
        if reach > incident.covers:
            incident = tx.incidents.save(replace(incident, covers=reach))
        if not _keep(ctx, tx, incident, evidence, MAX_EVIDENCE if kind is Kind.SPLIT_VIEW else 1):
            return
    elif len(same) >= MAX_EVIDENCE:  # further bad rows wait until these are resolved
        return
    else:
        incident = replace(incidents.begin(tx, kind, log, summary(evidence)), covers=reach)
        _keep(ctx, tx, incident, evidence, 1)
        for symptom in tx.incidents.open_of(log):
            if kind is Kind.SPLIT_VIEW and symptom.topic in incidents.SYMPTOMS:
                incidents.close(ctx, tx, symptom, None)
        incidents.announce(ctx, tx, incident, "opened")
    for head in (*heads, *ctx.signer.lines.signed_today(tx, log)):
        ctx.signer.lines.refuse(tx, head, [incident])


def _keep(ctx: Context, tx: Tx, incident: Incident, evidence: Evidence, limit: int) -> bool:
    kept, document = tx.incidents.evidence_of(incident.id), evidence_json(evidence)
    if len(kept) >= limit or any(same_pair(document, other) for other in kept):
        return False
    tx.outdate_copies()
    tx.incidents.add_evidence(incident.id, document)
    ctx.cue(Cue.NEWS, tx)
    return True


def _counts(ctx: Context, tx: Tx, head: Head) -> bool:
    """Under a pinned key; or on our own history, under a key that handed over to the pinned one."""
    if pinned.is_current(ctx, tx, head):
        return True
    return tx.heads.standing(head).ours and pinned.own_pins(ctx.pins).still_opens(head)


def _mark_conflict(pins: Pins, tx: Tx, heads: tuple[Head, ...]) -> bool:
    """Where one head is on our history, remember that the other is not. True if that is news."""
    for ours, other in (heads, heads[::-1]) if len(heads) == 2 else ():
        if tx.heads.standing(ours).ours and tx.heads.standing(other) is Standing.OPEN:
            tx.heads.add(other, Standing.CONFLICTS)
            tx.questions.close(other)
            # Peers would refuse evidence under a key that is not pinned, so they get the head to compare.
            if not pins.still_opens(ours):
                tx.heads.pass_on(other)
            return True
    return False


def _report_repeat(ctx: Context, tx: Tx, incident: Incident, evidence: Evidence) -> None:
    _keep(ctx, tx, incident, evidence, 2 * MAX_EVIDENCE)
    repeated = replace(incident, repeats=incident.repeats + 1)
    if incident.repeats:
        tx.incidents.save(repeated)
        tx.after_commit(partial(logger.info, "incident repeated", id=incident.id, detail=summary(evidence)))
    else:
        incidents.announce(ctx, tx, repeated, "repeated")


def refuse_today(ctx: Context, tx: Tx) -> None:
    """Make today's files refuse the heads of all evidence that is still open, whether or not polls work."""
    for incident in tx.incidents.diverged():
        if incident.closed_at is None and incident.log.name:
            for document in tx.incidents.evidence_of(incident.id):
                with suppress(Invalid):  # its key is no longer pinned
                    for head in heads_of(open_evidence(document, pinned.own_pins(ctx.pins))):
                        ctx.signer.lines.refuse(tx, head, [incident])
