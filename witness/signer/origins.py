"""One log, one history, under whatever origin the configuration names it.

A registry's heads do not name its origin, so two registries with one key are one. A cosignature names only
the note's origin, and our state for that is kept under a `[[log]]` or under a registry's `note_name`.
"""

from contextlib import suppress
from dataclasses import replace

from witness.core.encoding import printable
from witness.core.errors import Invalid, LocalError
from witness.core.head import Head, LogId, Note, Stamp
from witness.evidence.pins import Pins, head_json
from witness.f916.heads import head_row
from witness.store.incidents import Incident
from witness.store.logs import LogState
from witness.store.store import Tx


def halting(tx: Tx, pins: Pins, log: LogId) -> list[Incident]:
    """The open forks that halt a log: of its registry under any origin, and from when that was a `[[log]]`."""
    if not (registry := pins.registries.get(log.origin)):
        return [incident for incident in tx.incidents.diverged(log.origin) if incident.closed_at is None]
    return [
        incident
        for incident in tx.incidents.diverged()
        if incident.closed_at is None
        and (
            incident.log.origin == log.origin
            or (registry.note_name and incident.log.origin.startswith(f"{registry.note_name}/"))
            or (incident.log.name and _has_our_key(tx, pins, log.origin, incident.log))
        )
    ]


def unlinked_namesakes(tx: Tx, pins: Pins, head: Head) -> list[Head]:
    """Our last heads of this log under other origins, short of those known to be on one history with it."""
    states = tx.logs.named(head.log.name) if head.log.name else []
    return [
        other
        for other in (state.head for state in states)
        if other.log != head.log
        and not tx.heads.standing(replace(other, log=head.log)).ours
        and not tx.heads.standing(replace(head, log=other.log)).ours
        and _has_our_key(tx, pins, head.log.origin, other.log)
    ]


def namesakes(tx: Tx, pins: Pins, head: Head) -> list[LogId]:
    """The same log under other origins, for a head of our own records. Its origin need not be pinned here."""
    logs = (state.head.log for state in (tx.logs.named(head.log.name) if head.log.name else ()))
    return [
        log
        for log in logs
        if log != head.log
        and (
            (log.origin in pins.registries and _opens(pins, log.origin, head))
            or (head.log.origin in pins.registries and _has_our_key(tx, pins, head.log.origin, log))
        )
    ]


def _has_our_key(tx: Tx, pins: Pins, origin: str, other: LogId) -> bool:
    """The other may have left the configuration, and then its last head shows whose it was."""
    pin, theirs = pins.registries[origin], pins.registries.get(other.origin)
    if theirs and theirs.key == pin.key:
        return True
    state = tx.logs.get(other)
    return bool(state and _opens(pins, origin, state.head))


def _opens(pins: Pins, origin: str, head: Head) -> bool:
    if not isinstance(head.signed, Stamp):
        return False
    try:
        return bool(pins.registries[origin].for_own_records().open(head_row(head)))
    except Invalid:
        return False


def claim(tx: Tx, pins: Pins, head: Head) -> None:
    """Raises `LocalError` if we have signed for its origin from a state that it is not known to extend."""
    log = head.log
    if not (origin := pins.note_origin(log)) or not (log.name or tx.values.any_under("noted/")):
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
    elif isinstance(head.signed, Note) or pins.still_opens(as_ours):  # else only the name is shared
        raise LocalError(
            f"we have cosigned {printable(origin)} as a [[log]] ({former.head}). "
            "It gets no signature until the registry links that head with its own."
        )


def cosigned_before(tx: Tx, pins: Pins) -> list[LogState]:
    """What we cosigned of each registry with a `note_name` before it had one, as that registry's heads."""
    found = []
    for pin in pins.registries.values():
        for former in tx.logs.under(f"{pin.note_name}/") if pin.note_name else ():
            with suppress(Invalid):  # under another key, it must not become evidence against this one
                head = pins.open(head_json(former.head))
                found += [] if tx.heads.standing(head).ours else [replace(former, head=head)]
    return found
