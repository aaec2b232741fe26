"""Taking in evidence that somebody else made.

After a resolution, whether it halts the registry can depend on which of its heads is on our history. Until
we know, it waits. Each peer has room of its own for that, so that nobody else can push its evidence out.
"""

from enum import StrEnum
from functools import partial
from typing import NamedTuple

from witness.compare import forks, pinned, questions
from witness.core.errors import Invalid, UnknownLog
from witness.core.jsontext import Json
from witness.core.judge import Unproven
from witness.evidence.file import Evidence, evidence_json, heads_of, kind_of, open_evidence, same_pair
from witness.runtime.context import Context
from witness.store.store import Tx

MAX_WAITING = 16  # of one asker about one log
_WAITING = "undecided/"  # and the asker, a slash and the log
_SLASH = "%2F"  # in an asker, which may be a feed's URL

OPERATOR = "the operator"  # the asker of what is imported


class Result(StrEnum):
    DIVERGED = "diverged"
    RESOLVED = "resolved"
    FORMER_KEY = "former key"
    NOT_COMPARED = "not compared"


class Imported(NamedTuple):
    result: Result
    incident: str | None
    known: bool  # that incident was there before


def bring_in(ctx: Context, evidence: Evidence, tx: Tx) -> Imported:
    """As `take`, on the operator's behalf, with what came of it."""
    log = heads_of(evidence)[0].log
    before = {incident.id for incident in tx.incidents.diverged(log.origin)}
    if (halts := take(ctx, tx, evidence, OPERATOR)) is None:
        return Imported(Result.NOT_COMPARED, None, False)
    former = not halts and forks.is_set_aside(ctx, tx, evidence)
    ids = [
        incident.id
        for incident in tx.incidents.diverged(log.origin)
        if (incident.log, incident.former_key, incident.closed_at is None) == (log, former, halts)
        if former or incident.kind is kind_of(evidence)
    ]
    result = Result.DIVERGED if halts else Result.FORMER_KEY if former else Result.RESOLVED
    return Imported(result, ids[-1] if ids else None, bool(ids) and ids[-1] in before)


def take(ctx: Context, tx: Tx, evidence: Evidence, asker: str) -> bool | None:
    """Whether it halts the registry. None: it waits."""
    if (halts := _record(ctx, tx, evidence, asker)) is None:
        name = f"{_WAITING}{asker.replace('/', _SLASH)}/{heads_of(evidence)[0].log}"
        document = evidence_json(evidence)
        others = [other for other in tx.values.get(name, []) if not same_pair(document, other)]
        tx.values.set(name, [*others, document][-MAX_WAITING:], public=True)
    return halts


def review(ctx: Context, tx: Tx) -> None:
    """Try again all that waits."""
    for name, documents in tx.values.under(_WAITING).items():
        asker = name.partition("/")[0].replace(_SLASH, "/")
        if waiting := [*filter(partial(_still_waits, ctx, tx, asker), documents)]:
            tx.values.set(_WAITING + name, waiting, public=True)
        else:
            tx.values.delete(_WAITING + name)


def _still_waits(ctx: Context, tx: Tx, asker: str, document: Json) -> bool:
    try:
        evidence = open_evidence(document, ctx.pins.with_former_keys())
    except Invalid as error:
        return isinstance(error, UnknownLog)  # its log list may not be loaded yet
    return _record(ctx, tx, evidence, asker) is None


def _record(ctx: Context, tx: Tx, evidence: Evidence, asker: str) -> bool | None:
    halts = forks.record(ctx, tx, evidence)
    for head in heads_of(evidence):  # either may be on our history, or on a branch that no resolution covers
        if pinned.is_current(ctx, tx, head):
            questions.place(ctx, tx, head, Unproven(), asker)
    return halts
