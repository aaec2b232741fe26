"""What the operator's resolution of a fork means, in one place.

It covers the one bad row, or the conflicting heads up to the largest size then known. More of those are
reported, but halt nothing. Any other conflicting head is a new incident.

The log's key can sign any size, so only sizes within reach of our own last head count. A conflicting head
beyond that is covered by name, and widens nothing.
"""

from msgspec.structs import replace

from witness import incidents
from witness.core.encoding import printable
from witness.core.errors import LocalError
from witness.core.findings import Kind, Level
from witness.core.head import Head, LogId
from witness.core.jsontext import Json
from witness.evidence.file import Evidence, evidence_json, trees_in
from witness.runtime.context import Context
from witness.store.heads import Standing
from witness.store.incidents import Incident
from witness.store.store import Tx

MAX_NAMED = 256  # heads beyond reach, in one resolution
_LEAST_REACH = 100  # leaves past our last head; or a tenth of its size, if that is more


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
        ours = _our_size(tx, incident.log)
        incident = _scoped(tx, incident, ours, max(ours, tx.heads.largest(incident.log, _reach(ours))))
        tx.questions.close_log(incident.log)
    tx.outdate_copies()
    incidents.close(ctx, tx, replace(incident, resolution=printable(words, 1000)), "resolved")
    return tx.incidents.get(id) or incident


def apply(ctx: Context, tx: Tx) -> None:
    """Close each open incident whose evidence is all covered: a restored store may find a fork again."""
    for incident in tx.incidents.diverged():
        if incident.closed_at is None and (resolution := _resolution_of(tx, incident)):
            for question in tx.questions.of_log(incident.log):
                if may_cover(tx, question.head):
                    tx.questions.close(question.head)
            same = replace(incident, covers=resolution.covers, named=resolution.named)
            incidents.close(ctx, tx, replace(same, resolution=resolution.resolution), "resolved")


def resolved(tx: Tx, log: LogId, kind: Kind) -> list[Incident]:
    closed = [i for i in tx.incidents.diverged(log.origin) if i.closed_at and not i.former_key]
    return [_within_reach(tx, i) for i in closed if (i.log, i.kind) == (log, kind)]


def may_cover(tx: Tx, head: Head) -> bool:
    """Whether the head would halt nothing, should it prove to conflict."""
    return any(_holds(each, head.size, head.root.hex()) for each in resolved(tx, head.log, Kind.SPLIT_VIEW))


def covers(tx: Tx, resolution: Incident, evidence: Evidence) -> bool | None:
    """None: that depends on which of its two heads is off our history, and we do not know yet."""
    return _covers(tx, resolution, evidence_json(evidence))


def _covers(tx: Tx, resolution: Incident, document: Json) -> bool | None:
    if resolution.kind is Kind.CHAIN_BROKEN:
        return bool(document["leaf_index"] == resolution.covers)
    trees = sorted(trees_in(document), key=lambda tree: not _holds(resolution, *tree))
    if (count := sum(_holds(resolution, *tree) for tree in trees)) != 1:
        return count == 2
    # An old conflicting head contradicts every later head of ours too, and that is no news.
    # If the old head is ours, though, the other branch has grown since the resolution.
    old, new = (tx.heads.standing_at(resolution.log, size, bytes.fromhex(root)) for size, root in trees)
    if old.ours or new is Standing.CONFLICTS:
        return False
    return True if new.ours or old is Standing.CONFLICTS else None


def _holds(resolution: Incident, size: int, root: str) -> bool:
    return size <= resolution.covers or (size, root) in (resolution.named or ())


def _resolution_of(tx: Tx, incident: Incident) -> Incident | None:
    """The newest resolution that covers some of an open incident's evidence, if all of it is covered."""
    found, documents = resolved(tx, incident.log, incident.kind), tx.incidents.evidence_of(incident.id)
    covering = [[each for each in found if _covers(tx, each, document)] for document in documents]
    if not covering or not all(covering):
        return None
    if incident.kind is Kind.SPLIT_VIEW:  # its largest head may be in evidence for which there was no room
        known = {size for document in documents for size, _ in trees_in(document)}
        known |= {size for each in found for size, _ in each.named or ()}
        widest = max(_our_size(tx, incident.log), *(each.covers for each in found))
        if incident.covers > widest and incident.covers not in known:
            return None
    return max((each for some in covering for each in some), key=found.index)


def _our_size(tx: Tx, log: LogId) -> int:
    return state.head.size if (state := tx.logs.get(log)) else 0


def _reach(ours: int) -> int:
    return ours + max(_LEAST_REACH, ours // 10)


def _scoped(tx: Tx, incident: Incident, ours: int, largest: int) -> Incident:
    """With what its resolution covers. `largest` is a known size within reach of `ours`."""
    trees = [tree for document in tx.incidents.evidence_of(incident.id) for tree in trees_in(document)]
    sizes = [incident.covers, *(size for size, _ in trees)]
    largest = max([largest, *(size for size in sizes if size <= _reach(ours))])
    others = tx.heads.conflicts_above(incident.log, largest, incident.closed_at, MAX_NAMED)
    trees += [(head.size, head.root.hex()) for head in others]
    named = [tree for tree in dict.fromkeys(trees) if tree[0] > largest]
    return replace(incident, covers=largest, named=tuple(named[:MAX_NAMED]))


def _within_reach(tx: Tx, resolution: Incident) -> Incident:
    """One that an earlier release stored has no `named`, and may cover any size."""
    if resolution.named is not None or resolution.kind is not Kind.SPLIT_VIEW:
        return resolution
    ours = tx.heads.signed_by(resolution.log, resolution.closed_at or 0)
    if ours is None:  # the heads of that time are gone from the store
        sizes = [trees_in(document)[0][0] for document in tx.incidents.evidence_of(resolution.id)]
        ours = min([_our_size(tx, resolution.log), *sizes[:1]])
    return resolution if resolution.covers <= _reach(ours) else _scoped(tx, resolution, ours, ours)
