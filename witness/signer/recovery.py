"""Going on from whichever is further: the store, or something that our own key signed earlier.

That keeps a restored backup, and a runner that has only the key and the published files, on one history.
Nothing here signs, and nothing here moves a log backwards.
"""

import json
from collections.abc import Sequence
from functools import partial
from hashlib import sha256
from pathlib import Path

import structlog

from witness.compare import forks, questions
from witness.core.judge import Unproven
from witness.f916 import lines
from witness.publish.state import State
from witness.runtime.context import Context
from witness.signer import gate
from witness.signer import lines as daybook
from witness.signer.signedlines import SignedLine, signed_lines
from witness.signer.succession import superseded_keys
from witness.store.heads import Standing
from witness.store.lines import OURSELVES, Line
from witness.store.logs import LogState
from witness.store.questions import REGISTRY
from witness.store.store import Tx
from witness.system.clock import day_of
from witness.system.files import write_atomic

logger = structlog.get_logger()

CLASH = "clashing-lines/"  # a value for each origin, set when our key turns out to have written two chains


def keep_lines(ctx: Context, tx: Tx, found: Sequence[SignedLine]) -> list[SignedLine]:
    """Put lines of ours into the chain, and give those whose heads count."""
    superseded, current = superseded_keys(ctx, tx), []
    for item in sorted(found, key=lambda item: item.line.seq):
        line = item.line
        if item.key not in superseded:
            current.append(item)
            if not _is_held(tx, line) and not daybook.keep(ctx, tx, line, item.key):
                tx.values.set(CLASH + line.log.origin, {"seq": line.seq, "at": tx.now}, public=True)
                gate.note_unlinked(ctx, tx, line)
        elif (
            (tip := tx.lines.tip(line.log.origin))
            and line.seq < tip.seq
            and day_of(line.at) <= day_of(tip.at)
        ):
            tx.lines.add(line, str(item.key))
    return current


def take_lines(ctx: Context, tx: Tx, found: Sequence[SignedLine]) -> None:
    """Take in lines of our own, and the heads that they name."""
    for item in keep_lines(ctx, tx, found):
        line, fields = item.line, item.fields
        if line.size is None or "registry_sig" not in fields:
            continue
        head = lines.head_of(fields)
        if line.status == lines.COUNTERSIGNED:
            take_head(ctx, tx, LogState(head, lines.proved_from(fields), line.at), line)
        elif tx.incidents.get(fields["incident"]) is None:  # a refusal is all that is left of its fork
            questions.place(ctx, tx, head, Unproven(), REGISTRY, newest=True)


def take_head(ctx: Context, tx: Tx, state: LogState, line: Line | None = None) -> None:
    """Take in a head that we once signed, perhaps in that `line`."""
    head, last = state.head, tx.logs.get(state.head.log)
    if last is None or head.size > last.head.size:
        rivals = tx.heads.at_size(head.log, head.size)
        tx.logs.advance(last.head if last else None, state)
        tx.heads.forget(head)
        tx.heads.add(head, Standing.SIGNED)
        tx.questions.close(head)
        forks.check(ctx, tx, head, rivals)
        if last and last.head.size and state.proved_from != (last.head.size, last.head.root):
            # The store may have gone its own way meanwhile, so its head has to be linked like any other.
            gate.note_unlinked(ctx, tx)
            tx.heads.forget(last.head)
            questions.place(ctx, tx, last.head, Unproven(), REGISTRY, newest=True)
    elif head != last.head:
        if not tx.heads.standing(head).ours:
            gate.note_unlinked(ctx, tx, line)
        questions.place(ctx, tx, head, Unproven(), REGISTRY, newest=True)


def take_state(ctx: Context, state: State, rev: int, further: bool, tx: Tx) -> None:
    """Take in our `state.json`. With `further`, it was written after all that the store held at the start."""
    keep_lines(ctx, tx, signed_lines(state.tips, ctx.identity.public_keys))
    for incident in state.incidents:
        held = tx.incidents.get(incident.id)
        if (held is None and (further or incident.id in state.evidence)) or (
            held and incident.rev > held.rev
        ):
            tx.incidents.restore(incident)
    for id, texts in state.evidence.items():
        kept = tx.incidents.evidence_of(id)
        for document in map(json.loads, texts):
            if document not in kept:
                tx.incidents.add_evidence(id, document)
    if not further:
        return
    for owed in tx.outbox.all():
        if owed.id <= rev:
            tx.outbox.remove(owed)
    for owed in state.alerts:
        tx.outbox.restore(owed)
    for question in state.open_questions():
        if tx.heads.standing(question.head) is Standing.OPEN:
            tx.questions.add(question)
    for name, value in state.values.items():
        tx.values.set(name, value, public=True)
    tx.revisions.next(above=rev)


def take_logs(ctx: Context, state: State, further: bool, tx: Tx) -> None:
    """The heads in our `state.json`. They come after the day files, which link them to the store's."""
    for published in state.log_states():
        log = published.head.log
        stored = tx.logs.get(log)
        passed = stored and published.head.size <= stored.head.size and tx.heads.standing(published.head).ours
        if not passed:
            take_head(ctx, tx, published)
        if further and stored and published.retired != stored.retired:
            tx.logs.set_retired(log, published.retired)


def _is_held(tx: Tx, line: Line) -> bool:
    return [stored.text for stored in tx.lines.after(line.log.origin, line.seq - 1, 1)] == [line.text]


def take_unknown_lines(ctx: Context, tx: Tx, found: Sequence[SignedLine], source: str) -> None:
    if forgotten := [item for item in found if not _is_held(tx, item.line)]:
        take_lines(ctx, tx, forgotten)
        event = "the store lacked lines that our key signed"
        tx.after_commit(partial(logger.warning, event, found_in=source, lines=len(forgotten)))


async def take_reminder(ctx: Context, texts: Sequence[str]) -> None:
    """Take in what a peer remembers of our day files."""
    if found := signed_lines(texts, ctx.identity.public_keys):
        await ctx.store.write(lambda tx: take_unknown_lines(ctx, tx, found, "a peer's memory"))


def has_lines(tx: Tx) -> bool:
    return bool(tx.tips.changed(OURSELVES, 0, 1))


def set_aside(ctx: Context, path: Path, why: str) -> None:
    """Keep a copy of a published file that is about to be overwritten."""
    content = path.read_bytes()
    kept = ctx.config.node.state_dir / "set-aside" / f"{sha256(content).hexdigest()[:12]}-{path.name}"
    if not kept.exists():
        kept.parent.mkdir(exist_ok=True)
        write_atomic(kept, content)
        logger.warning("a published file differs from the store", file=str(path), cause=why, copy=str(kept))
