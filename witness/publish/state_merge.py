"""Merging a `state.json` of ours into the store.

Evidence and the operator's decisions are merged from any copy, in whatever order copies turn up. The rest
is work under way, and is taken only by a store that is itself an older copy.
"""

import json
from dataclasses import replace

from gossip.lineage import SUCCESSOR
from witness.compare import pinned, resolutions
from witness.core.findings import Level
from witness.publish.state import Published, State
from witness.runtime.context import Context
from witness.signer.journal import head_in
from witness.signer.merge import take_back
from witness.store.heads import Standing
from witness.store.incidents import Incident
from witness.store.logs import LogState
from witness.store.questions import Question
from witness.store.store import Tx

_ONCE_TRUE = ("noted/", "listed/", SUCCESSOR)  # values that never change once they are set


def merge(published: Published, tx: Tx) -> list[Question]:
    """Gives the questions that it took, for `restore_questions`."""
    state, custody = published.state, tx.custody.get()
    newer = not custody.is_original and published.rev > custody.state_rev
    # A copy passes for the original if nothing has been signed since it was made.
    ahead = published.rev > tx.revisions.current
    taken = set()  # the incidents that now stand as in this file, and so owe what it says
    for incident in state.incidents:
        if _replaces(incident, ours := tx.incidents.get(incident.id), newer):
            (tx.incidents.restore if newer else tx.incidents.save)(incident)
            taken.add(incident.id)
        elif newer and ours and ours.rev == incident.rev:
            taken.add(incident.id)
    for owed in tx.outbox.all() if newer else ():
        if owed.id <= custody.state_rev and owed.incident in taken:
            tx.outbox.remove(owed)
    for owed in state.alerts:
        if newer or owed.incident in taken:
            tx.outbox.restore(owed)
    for id, texts in state.evidence.items():
        kept = tx.incidents.evidence_of(id)
        for document in map(json.loads, texts):
            if document not in kept:
                tx.incidents.add_evidence(id, document)
    unset = tx.values.unset([name for name in state.values if name.startswith(_ONCE_TRUE)])
    for name, value in state.values.items():
        if name.startswith(pinned.ROTATIONS):
            value = max(tx.values.get(name, []), value, key=pinned.furthest_followed)
        elif not (newer or name in unset):
            continue
        tx.values.set(name, value, public=True)
    restore_questions(questions := [kept.restored() for kept in state.questions if newer or ahead], tx)
    if newer:
        for scan in state.scans:
            tx.scans.save(scan)
        tx.revisions.next(above=published.rev)
        tx.custody.set(replace(tx.custody.get(), state_rev=published.rev))
    return questions


def merge_decisions(ctx: Context, state: State, tx: Tx) -> None:
    """Those about logs and heads, which have to be in the store first."""
    for head in map(head_in, state.retired_unsigned):
        tx.logs.advance(None, LogState(head, None, tx.now))  # only where the log is unknown
    for log, decision in state.retirements:
        tx.logs.merge_retirement(log, decision)
    # A copy may have gone on without knowing of them. Nothing of that has left.
    for accepted in () if tx.custody.get().is_original else tx.marks.unmarked():
        last = tx.logs.get(accepted.head.log)
        if last and (
            (last.retired and tx.marks.get(last.head.log)) or pinned.is_given_up(ctx, tx, last.head)
        ):
            take_back(tx, last.head.log)
    if any(incident.level is Level.DIVERGED and incident.closed_at for incident in state.incidents):
        resolutions.apply(ctx, tx)


def _replaces(theirs: Incident, ours: Incident | None, newer: bool) -> bool:
    if ours is None:
        return newer or theirs.level is Level.DIVERGED
    if theirs.level is Level.DIVERGED and (theirs.closed_at is None) != (ours.closed_at is None):
        return ours.closed_at is None  # a resolution is never taken back
    return newer and theirs.rev > ours.rev


def restore_questions(questions: list[Question], tx: Tx) -> None:
    """With how long each has gone unanswered, which is lost if a line closes it and the journal opens it again."""
    for question in questions:
        if tx.heads.standing(question.head) is Standing.OPEN:
            tx.questions.save(question)
