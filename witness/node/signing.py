"""From an offered head to a signature. Polls, pushes and one-shot runs all come through `decide`.

Invariants:
- A log's state moves only by compare-and-swap from the very head that the verdict was given for.
- A signature is made only after that swap, in the same transaction, and `Store.write` gives nothing
  back before the commit.
- A diverged registry gets no signature on any of its logs.
"""

from dataclasses import dataclass
from functools import partial

import structlog

from witness.c2sp.checkpoint import Checkpoint
from witness.core.head import Head, Note, Stamp
from witness.core.judge import Behind, Extends, Forks, Proof, Unproven, judge
from witness.node import daybook, forks, origins
from witness.node.context import Context
from witness.store.heads import Standing
from witness.store.logs import LogState
from witness.store.store import Tx
from witness.system.clock import iso

logger = structlog.get_logger()

_FUTURE = 3_600_000  # a head dated further ahead than this earns a warning


@dataclass(frozen=True, slots=True)
class Accepted:
    """The head is now our last. Whoever holds this may sign it."""

    state: LogState
    grew: bool
    cosignatures: str = ""  # the signature lines, if it came as a note


@dataclass(frozen=True, slots=True)
class Halted:
    """The registry is diverged, or the log is retired."""


@dataclass(frozen=True, slots=True)
class Raced:
    """Somebody else moved the log since `last` was read. Nothing was signed."""


Decision = Accepted | Behind | Forks | Halted | Raced | Unproven


def decide(ctx: Context, tx: Tx, last: LogState | None, offered: Head, proof: Proof | None) -> Decision:
    """`proof` links `last`, which the caller read earlier, with `offered`."""
    verdict = judge(last.head if last else None, offered, proof)
    known = tx.heads.at_size(offered.log, offered.size)
    if isinstance(verdict, Forks):
        forks.record(ctx, tx, verdict.evidence)
    elif rival := forks.against(offered, known):
        unresolved = forks.record(ctx, tx, rival.evidence)
        if unresolved or not isinstance(verdict, Extends):  # our own history goes on past a resolved fork
            verdict = rival

    if halts := forks.halting(tx, offered.log.origin):
        daybook.refuse(ctx, tx, offered, halts)
        return verdict if isinstance(verdict, Forks) else Halted()
    if last and last.retired:
        return Halted()
    if not isinstance(verdict, Extends):
        return verdict

    accepted = _swap(tx, last, offered)
    if accepted is None:
        return Raced()
    if accepted.grew:
        tx.heads.add(offered, Standing.SIGNED)
        if known:
            tx.questions.close(offered)
    if isinstance(offered.signed, Stamp):
        _countersign(ctx, tx, accepted, offered.signed)
    elif cosigns(ctx):
        return Accepted(accepted.state, accepted.grew, _cosign(ctx, tx, last, offered, offered.signed))
    return accepted


def cosigns(ctx: Context) -> bool:
    """With `publish_first` the store may not outlive the process, and a cosignature cannot wait."""
    return not (ctx.config.node.watch_only or ctx.config.node.publish_first)


def _swap(tx: Tx, last: LogState | None, offered: Head) -> Accepted | None:
    if last is None or offered != last.head:
        proved_from = (last.head.size, last.head.root) if last and last.head.size else None
        state = LogState(offered, proved_from, tx.now)
        return Accepted(state, grew=True) if tx.logs.advance(last.head if last else None, state) else None
    # A repeat keeps the original's claim of continuity: seeing a head twice proves nothing.
    if isinstance(last.head.signed, Note) and isinstance(offered.signed, Stamp):
        state = LogState(offered, last.proved_from, last.grown_at)  # the form that day files need
        return Accepted(state, grew=False) if tx.logs.advance(last.head, state) else None
    return Accepted(last, grew=False) if tx.logs.stands_at(offered) else None


def _cosign(ctx: Context, tx: Tx, last: LogState | None, head: Head, note: Note) -> str:
    checkpoint = Checkpoint.parse(note.text.rpartition("\n\n")[0] + "\n")
    if last is None or head.log.name:
        origins.claim(ctx, tx, checkpoint.origin, head.log)
    lines = "".join([signer.cosign(checkpoint, tx.now // 1000) for signer in ctx.identity.cosigners(tx.now)])
    tx.logs.set_cosigned(head.log, note.text + lines)
    return lines


def _countersign(ctx: Context, tx: Tx, accepted: Accepted, stamp: Stamp) -> None:
    head = accepted.state.head
    daybook.countersign(ctx, tx, accepted.state)
    if accepted.grew:
        event = "accepted" if ctx.config.node.watch_only else "countersigned"
        tx.after_commit(partial(logger.info, event, log=str(head.log), size=head.size, root=head.root.hex()))
        if stamp.created_at > tx.now + _FUTURE:
            dated = iso(stamp.created_at) if stamp.created_at < 2**47 else str(stamp.created_at)
            warning = "the head is dated in the future; check our clock and the registry's"
            tx.after_commit(partial(logger.warning, warning, log=str(head.log), created_at=dated))
