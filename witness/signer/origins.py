"""One origin, one state, however the configuration changes.

A cosignature names only the note's origin. Our state for it is kept under a `[[log]]` or under a
registry's `note_name`, and a change from one to the other must not start a second history.
"""

from contextlib import suppress
from dataclasses import replace

from witness.compare import forks
from witness.core.encoding import printable
from witness.core.errors import Invalid, LocalError
from witness.core.head import Head, LogId, Note
from witness.evidence.pins import head_json
from witness.runtime.context import Context
from witness.signer import recovery
from witness.store.incidents import Incident
from witness.store.store import Tx


def halting(ctx: Context, tx: Tx, log: LogId) -> list[Incident]:
    """The open forks that halt a log, with those found while any log of its registry was a `[[log]]`."""
    halts, registry = forks.halting(tx, log.origin), ctx.pins.registries.get(log.origin)
    if registry and registry.note_name:
        prefix = f"{registry.note_name}/"
        halts += [i for i in tx.incidents.diverged() if not i.closed_at and i.log.origin.startswith(prefix)]
    return halts


def claim(ctx: Context, tx: Tx, head: Head) -> None:
    """Raises `LocalError` if we have signed for its origin from a state that it is not known to extend."""
    log = head.log
    if not (origin := ctx.pins.note_origin(log)) or not (log.name or tx.values.any_under("noted/")):
        return
    if (registry := tx.values.get(f"noted/{origin}")) and LogId(*registry) != log:
        raise LocalError(
            f"we have signed {printable(origin)} as a log of the registry {registry[0]}. "
            "To go on, give that [[registry]] its note_name again."
        )
    if registry or not log.name:
        return
    former = tx.logs.get(LogId(origin))
    if not former or tx.heads.standing(as_ours := replace(former.head, log=log)).ours:
        tx.values.set(f"noted/{origin}", log, public=True)
    elif isinstance(head.signed, Note) or ctx.pins.still_opens(as_ours):  # else only the name is shared
        raise LocalError(
            f"we have cosigned {printable(origin)} as a [[log]] ({former.head}). "
            "It gets no signature until the registry links that head with its own."
        )


def hand_over(ctx: Context, tx: Tx) -> None:
    """Let each registry with a `note_name` go on from what we cosigned before it had one."""
    for pin in ctx.pins.registries.values():
        for former in tx.logs.under(f"{pin.note_name}/") if pin.note_name else ():
            with suppress(Invalid):  # under another key, it must not become evidence against this one
                head = ctx.pins.open(head_json(former.head))
                if not tx.heads.standing(head).ours:
                    recovery.take_head(ctx, tx, replace(former, head=head))
