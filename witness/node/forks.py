"""Diverged incidents: raised by evidence alone, ended by the operator alone.

One fork yields countless valid pairs of heads. It is still one incident, with a bounded amount of evidence.
"""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial

import structlog
from msgspec.structs import replace

from witness.core.encoding import printable
from witness.core.errors import Invalid, LocalError
from witness.core.findings import Kind, Level
from witness.core.head import Head, LogId
from witness.core.judge import Forks, judge
from witness.evidence.chain import ChainBroken
from witness.evidence.file import Evidence, evidence_json, heads_of, kind_of, open_evidence, summary
from witness.node import daybook, incidents, repinning
from witness.node.context import Context
from witness.node.lanes import Cue
from witness.store.heads import Standing
from witness.store.incidents import Incident
from witness.store.store import Tx

logger = structlog.get_logger()

MAX_EVIDENCE = 4  # for each incident


def against(head: Head, others: Iterable[Head]) -> Forks | None:
    """A fork between `head` and any of these that needs no proof."""
    return next((verdict for other in others if isinstance(verdict := judge(other, head), Forks)), None)


def halting(tx: Tx, origin: str) -> list[Incident]:
    return [incident for incident in tx.incidents.diverged(origin) if incident.closed_at is None]


def resolved(tx: Tx, log: LogId, kind: Kind) -> list[Incident]:
    return [i for i in tx.incidents.diverged(log.origin) if (i.log, i.kind) == (log, kind) and i.closed_at]


def record(ctx: Context, tx: Tx, evidence: Evidence) -> bool:
    """Take in evidence. True if the registry is halted by it; False if a resolution covers it."""
    kind, heads = kind_of(evidence), heads_of(evidence)
    log = heads[0].log
    covering = next((i for i in resolved(tx, log, kind) if _covers(tx, i, evidence)), None)
    news = _mark_conflict(tx, heads)
    if covering:
        if news:
            _report_repeat(ctx, tx, covering, evidence)
        return False

    reach = evidence.index if isinstance(evidence, ChainBroken) else evidence.larger.size
    same = [i for i in tx.incidents.open_of(log) if i.kind is kind]
    if incident := next((i for i in same if kind is Kind.SPLIT_VIEW or i.covers == reach), None):
        if reach > incident.covers:
            incident = tx.incidents.save(replace(incident, covers=reach))
        kept, document = tx.incidents.evidence_of(incident.id), evidence_json(evidence)
        if (
            kind is Kind.CHAIN_BROKEN
            or len(kept) >= MAX_EVIDENCE
            or any(map(partial(_alike, document), kept))
        ):
            return True
        tx.incidents.add_evidence(incident.id, document)
    elif len(same) >= MAX_EVIDENCE:  # further bad rows wait until these are resolved
        return True
    else:
        incident = replace(incidents.begin(tx, kind, log, summary(evidence)), covers=reach)
        tx.incidents.add_evidence(incident.id, evidence_json(evidence))
        for symptom in tx.incidents.open_of(log):
            if kind is Kind.SPLIT_VIEW and symptom.topic in incidents.SYMPTOMS:
                incidents.close(ctx, tx, symptom, None)
        incidents.announce(ctx, tx, incident, "opened")
    for head in (*heads, *daybook.signed_today(tx, log)):
        daybook.refuse(ctx, tx, head, [incident])
    ctx.cue(Cue.NEWS, tx)
    return True


def _alike(one: dict[str, object], other: dict[str, object]) -> bool:
    """Whether two pieces of evidence rest on the same two heads, in either order."""
    pair = [one["smaller"], one["larger"]]
    return [other["smaller"], other["larger"]] in (pair, pair[::-1])


def _covers(tx: Tx, resolution: Incident, evidence: Evidence) -> bool:
    if isinstance(evidence, ChainBroken):
        return evidence.index == resolution.covers
    if evidence.larger.size <= resolution.covers:
        return True
    # An old conflicting head contradicts every later head of ours too, and that is no news.
    # If the smaller head is ours, though, the other branch has grown since the resolution.
    return evidence.smaller.size <= resolution.covers and not tx.heads.standing(evidence.smaller).ours


def _mark_conflict(tx: Tx, heads: tuple[Head, ...]) -> bool:
    """Where one head is on our history, remember that the other is not. True if that is news."""
    if len(heads) == 2:
        for ours, other in (heads, heads[::-1]):
            if tx.heads.standing(ours).ours and tx.heads.standing(other) is Standing.OPEN:
                tx.heads.add(other, Standing.CONFLICTS)
                tx.questions.close(other)
                return True
    return False


def _report_repeat(ctx: Context, tx: Tx, incident: Incident, evidence: Evidence) -> None:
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
                    for head in heads_of(open_evidence(document, repinning.own_pins(ctx))):
                        daybook.refuse(ctx, tx, head, [incident])


def resolve(ctx: Context, tx: Tx, id: str, words: str) -> Incident:
    """End a diverged incident. From then on we sign again, but only heads that extend our own last."""
    incident = tx.incidents.get(id)
    if incident is None:
        raise LocalError(f"there is no incident {printable(id)}. See `witness incidents list`.")
    if incident.level is not Level.DIVERGED:
        raise LocalError(f"incident {id} is {incident.level}, which ends by itself once the cause is gone.")
    if incident.closed_at is not None:
        return incident
    if incident.kind is Kind.SPLIT_VIEW:
        incident = replace(incident, covers=max(incident.covers, tx.heads.largest(incident.log)))
        tx.questions.close_log(incident.log)
    incidents.close(ctx, tx, replace(incident, resolution=printable(words, 1000)), "resolved")
    return tx.incidents.get(id) or incident
