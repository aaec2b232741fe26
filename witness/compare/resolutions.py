"""What the operator's resolution of a fork means, in one place.

It covers the conflicting heads up to the largest size then known, or the one bad row. More of those are
reported, but halt nothing. A conflicting head beyond that size is a new incident.
"""

from msgspec.structs import replace

from witness import incidents
from witness.core.encoding import printable
from witness.core.errors import LocalError
from witness.core.findings import Kind, Level
from witness.core.head import Head, LogId
from witness.evidence.chain import ChainBroken
from witness.evidence.file import Evidence
from witness.runtime.context import Context
from witness.store.heads import Standing
from witness.store.incidents import Incident
from witness.store.store import Tx


def resolve(ctx: Context, tx: Tx, id: str, words: str) -> Incident:
    """End a diverged incident. From then on we sign again, but only heads that extend our own last."""
    incident = tx.incidents.get(id)
    if incident is None:
        raise LocalError(f"there is no incident {printable(id)}. See `witness incidents list`.")
    if incident.level is not Level.DIVERGED:
        raise LocalError(f"incident {id} is {incident.level}, which ends by itself once the cause is gone.")
    if incident.former_key:
        raise LocalError(f"incident {id} rests on a former key and halts nothing, so it needs no resolution.")
    if incident.closed_at is not None:
        return incident
    if incident.kind is Kind.SPLIT_VIEW:
        incident = replace(incident, covers=max(incident.covers, tx.heads.largest(incident.log)))
        tx.questions.close_log(incident.log)
    incidents.close(ctx, tx, replace(incident, resolution=printable(words, 1000)), "resolved")
    return tx.incidents.get(id) or incident


def resolved(tx: Tx, log: LogId, kind: Kind) -> list[Incident]:
    closed = [i for i in tx.incidents.diverged(log.origin) if i.closed_at and not i.former_key]
    return [i for i in closed if (i.log, i.kind) == (log, kind)]


def may_cover(tx: Tx, head: Head) -> bool:
    """Whether the head would halt nothing, should it prove to conflict."""
    return any(head.size <= incident.covers for incident in resolved(tx, head.log, Kind.SPLIT_VIEW))


def covers(tx: Tx, resolution: Incident, evidence: Evidence) -> bool | None:
    """None: that depends on which of its two heads is off our history, and we do not know yet."""
    if isinstance(evidence, ChainBroken):
        return evidence.index == resolution.covers
    if not evidence.smaller.size <= resolution.covers < evidence.larger.size:
        return evidence.larger.size <= resolution.covers
    # An old conflicting head contradicts every later head of ours too, and that is no news.
    # If the smaller head is ours, though, the other branch has grown since the resolution.
    smaller, larger = tx.heads.standing(evidence.smaller), tx.heads.standing(evidence.larger)
    if smaller.ours or larger is Standing.CONFLICTS:
        return False
    return True if larger.ours or smaller is Standing.CONFLICTS else None
