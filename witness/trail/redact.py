"""Removing payloads, or fields of them. The removal is itself an event, so that nobody can do it in silence."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from typing import NamedTuple

from witness.core.errors import Invalid
from witness.core.jsontext import Json
from witness.core.wording import noun_for
from witness.system.clock import Clock, iso
from witness.system.files import sweep_drafts, write_atomic
from witness.trail.chain import Replaced
from witness.trail.choice import FieldChoice
from witness.trail.event import CLOSED, REDACTION, Event, own_event, read_line
from witness.trail.folder import Folder
from witness.trail.journal import Journal, Lines
from witness.trail.runs import Runs
from witness.trail.verify import sound


class Redacted(NamedTuple):
    events: Runs  # those that lost something now
    warnings: list[str]  # what was asked for, and is not gone


def redact(
    folder: Folder,
    chosen: Runs,
    older_than: float | None,
    fields: Sequence[str],
    actor: str,
    reason: str | None,
    clock: Clock,
) -> Redacted:
    """Of `chosen` and of all older than that many seconds, remove the `fields`, or else the whole payloads."""
    before = "" if older_than is None else iso(max(0, clock.now() - round(older_than * 1000)))
    choice, cipher = FieldChoice(without=fields), folder.cipher(required=True) if fields else None
    changed, reasons, warnings = Runs(), Runs(), []

    def choose(event: Event) -> None:
        due = event.time < before or event.seq in chosen
        if not due or event.redacted:
            return
        if event.kind in (REDACTION, CLOSED):
            if event.seq in chosen and not event.locked and event.get("reason"):
                reasons.add(event.seq, event.seq)
        elif not fields or ((less := choice.apply(event)) and list(less.hidden()) != event.hidden):
            changed.add(event.seq, event.seq)

    def shortened(line: bytes) -> bytes:
        event = read_line(line, cipher)
        less = choice.apply(event) if cipher else None
        return event.holding(less, cipher) if cipher and less else event.without_payload()

    # Removing an edited payload would hide the edit, so the trail must be sound.
    with folder.upkeep(), sound(folder, choose) as (size, lines):
        require_events(chosen, size)
        try:
            choice.require_found()
        except Invalid as error:
            if chosen.spans:
                raise
            if changed.spans:  # by age alone, there may be none that is due
                warnings.append(f"{error}. Is it misspelt?")
        sweep_drafts(folder.path)  # a killed redaction leaves a copy of the payloads
        if changed.spans:
            what: Json = (
                {"events": [], "fields": fields, "of": changed.spans} if fields else {"events": changed.spans}
            )
            _rewrite(folder.journal, lines, changed, shortened, actor, what | {"reason": reason}, clock)
    if reasons.spans:
        named = f"{noun_for(len(reasons), 'event')} {reasons}"
        warnings.append(f"the reason given in {named} stays: the trail's own events cannot be redacted.")
    return Redacted(changed, warnings)


def require_events(chosen: Runs, size: int) -> None:
    if chosen.spans and (chosen.spans[0][0] < 0 or chosen.spans[-1][1] >= size):
        absent = min(chosen.spans[0][0], 0) or chosen.spans[-1][1]
        raise Invalid(f"there is no event {absent}: the trail has {size}, numbered from 0")


def _rewrite(
    journal: Journal,
    checked: Lines,
    changed: Runs,
    shortened: Callable[[bytes], bytes],
    actor: str,
    record: Json,
    clock: Clock,
) -> None:
    """One rename removes the payloads and records that. Writers wait only from the end of the copy."""
    with ExitStack() as until_renamed:

        def text() -> Iterator[bytes]:
            replaced = Replaced()
            for seq, old in enumerate(checked.forward()):
                yield (line := shortened(old) if seq in changed else old) + b"\n"
                if b'"was"' in line:
                    replaced.add(read_line(line))
            last = own_event(
                REDACTION, actor, record | ({"ciphertexts": replaced.digest} if replaced.count else {})
            )
            until_renamed.enter_context(journal.turn())
            now = Lines(until_renamed.enter_context(journal.path.open("rb")))
            for line in now.forward(checked.end):
                yield line + b"\n"
            yield journal.chained(now, [last], clock)[1]

        before = journal.path.stat()
        write_atomic(journal.path.resolve(), text(), mode=before.st_mode & 0o777)
        with suppress(PermissionError):  # after root has redacted, the agent must still be able to write
            os.chown(journal.path, before.st_uid, before.st_gid)
