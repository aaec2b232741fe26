"""From an offered head to a signature. Polls, pushes and one-shot runs all come through `decide`.

Invariants:
- A log's state moves only by compare-and-swap from the very head that the verdict was given for.
  Only `recovery.take_head` also moves it: forward, to a head that we have signed already.
- A signature is made only after that swap, in the same transaction, or for a proved prefix of the head
  at which the log stands. `Store.write` gives nothing back before the commit.
- A diverged registry gets no signature on any of its logs, nor does a key that we have given up.
"""

from dataclasses import dataclass, replace
from functools import partial

import structlog

from witness.c2sp.checkpoint import Checkpoint
from witness.compare import forks, pinned
from witness.core.head import Head, Note, Stamp
from witness.core.judge import Behind, Extends, Forks, Proof, Unproven, Verdict, judge
from witness.runtime.context import Context
from witness.signer import gate, origins, succession
from witness.signer import lines as daybook
from witness.store.heads import Standing
from witness.store.logs import LogState
from witness.store.store import Tx
from witness.system.clock import HOUR, iso

logger = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Accepted:
    """The head is now our last."""

    state: LogState
    grew: bool
    cosignatures: str = ""  # the signature lines, if it came as a note


@dataclass(frozen=True, slots=True)
class Halted:
    """The registry is diverged, or the log is retired."""


@dataclass(frozen=True, slots=True)
class Raced:
    """Somebody else moved the log, or its pinned key, since it was read. Nothing was signed."""


Decision = Accepted | Behind | Forks | Halted | Raced | Unproven


def decide(ctx: Context, tx: Tx, last: LogState | None, offered: Head, proof: Proof | None) -> Decision:
    """`proof` links `last`, which the caller read earlier, with `offered`."""
    if pinned.is_given_up(ctx, tx, offered):
        return Raced()
    known = tx.heads.at_size(offered.log, offered.size)
    verdict = _find_forks(ctx, tx, judge(last.head if last else None, offered, proof), offered, known)
    if _is_halted(ctx, tx, last, offered):
        return verdict if isinstance(verdict, Forks) else Halted()
    if not isinstance(verdict, Extends):
        if last and _is_prefix_of_push(tx, last.head, offered, verdict):
            daybook.countersign_prefix(ctx, tx, offered)
        return verdict

    if not ctx.config.node.watch_only:
        origins.claim(ctx, tx, offered)
    if (accepted := _swap(ctx, tx, last, offered)) is None:
        return Raced()
    if accepted.grew:
        tx.heads.add(offered, Standing.SIGNED)
        gate.note_growth(ctx, tx)
        if known:
            tx.questions.close(offered)

    if isinstance(offered.signed, Stamp):
        _countersign(ctx, tx, accepted, offered.signed)
    elif cosigns(ctx) and ctx.released is None:  # while lines are held back, our files may be an old copy
        return Accepted(accepted.state, accepted.grew, _cosign(ctx, tx, offered, offered.signed))
    return accepted


def cosigns(ctx: Context) -> bool:
    """With `publish_first` the store may not outlive the process, and a cosignature cannot wait."""
    return not (ctx.config.node.watch_only or ctx.config.node.publish_first)


def _find_forks(ctx: Context, tx: Tx, verdict: Verdict, offered: Head, known: list[Head]) -> Verdict:
    """Record all evidence. A rival that halts nothing, as after a resolution, leaves the verdict as it is."""
    if isinstance(verdict, Forks):
        forks.record(ctx, tx, verdict.evidence)
        return verdict
    return (known and forks.check(ctx, tx, offered, known)) or verdict


def _is_halted(ctx: Context, tx: Tx, last: LogState | None, offered: Head) -> bool:
    if halts := origins.halting(ctx, tx, offered.log):
        daybook.refuse(ctx, tx, offered, halts)
    return bool(halts or (last and last.retired))


def _swap(ctx: Context, tx: Tx, last: LogState | None, offered: Head) -> Accepted | None:
    if last is None or offered != last.head:
        proved_from = (last.head.size, last.head.root) if last and last.head.size else None
        accepted = Accepted(LogState(offered, proved_from, tx.now), grew=True)
    # A repeat keeps the original's claim of continuity: seeing a head twice proves nothing.
    elif _is_better_signed(ctx, offered, last.head):
        accepted = Accepted(replace(last, head=offered), grew=False)
        tx.heads.replace_signature(offered)
    else:
        return Accepted(last, grew=False) if tx.logs.stands_at(offered) else None
    return accepted if tx.logs.advance(last.head if last else None, accepted.state, in_use=True) else None


def _is_better_signed(ctx: Context, repeat: Head, stored: Head) -> bool:
    """Day files need the JSON form, and evidence needs a key that is pinned now."""
    if isinstance(stored.signed, Note) and isinstance(repeat.signed, Stamp):
        return True
    return repeat.signed != stored.signed and not ctx.pins.still_opens(stored)


def _cosign(ctx: Context, tx: Tx, head: Head, note: Note) -> str:
    origin, _size, _root, *extensions = note.text.rpartition("\n\n")[0].split("\n")
    checkpoint = Checkpoint(origin, head.size, head.root, tuple(extensions))
    lines = "".join([signer.cosign(checkpoint, tx.now // 1000) for signer in ctx.identity.cosigners(tx.now)])
    tx.logs.set_cosigned(head.log, note.text + lines)
    succession.note_cosignature(ctx, tx)
    return lines


def _is_prefix_of_push(tx: Tx, last: Head, offered: Head, verdict: Verdict) -> bool:
    """Whether a JSON head is a proved prefix of a pushed one. A busy registry's polled heads all are."""
    forms = isinstance(offered.signed, Stamp) and isinstance(last.signed, Note)
    return (
        forms and (isinstance(verdict, Behind) or tx.heads.standing(offered).ours) and tx.logs.stands_at(last)
    )


def _countersign(ctx: Context, tx: Tx, accepted: Accepted, stamp: Stamp) -> None:
    head = accepted.state.head
    daybook.countersign(ctx, tx, head, accepted.state.proved_from)
    if accepted.grew:
        event = "accepted" if ctx.config.node.watch_only else "countersigned"
        tx.after_commit(partial(logger.info, event, log=str(head.log), size=head.size, root=head.root.hex()))
        if stamp.created_at > tx.now + HOUR:
            dated = iso(stamp.created_at) if stamp.created_at < 2**47 else str(stamp.created_at)
            warning = "the head is dated in the future; check our clock and the registry's"
            tx.after_commit(partial(logger.warning, warning, log=str(head.log), created_at=dated))
