"""Removing payloads. The removal is itself an event, so that nobody can do it in silence."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, suppress

from witness.core.errors import Invalid
from witness.system.clock import Clock, iso
from witness.system.files import sweep_drafts, write_atomic
from witness.trail.event import REDACTION, Draft, Event, read_line, redaction
from witness.trail.folder import Folder
from witness.trail.journal import Journal, Lines
from witness.trail.runs import Runs
from witness.trail.verify import sound


def redact(
    folder: Folder, chosen: Runs, older_than: float | None, actor: str, reason: str | None, clock: Clock
) -> Runs:
    """Remove the payloads of `chosen`, and of all older than that many seconds. Gives those removed now."""
    before = "" if older_than is None else iso(max(0, clock.now() - round(older_than * 1000)))
    removed = Runs()

    def choose(event: Event) -> None:
        if (event.time < before or event.seq in chosen) and not event.redacted and event.kind != REDACTION:
            removed.add(event.seq, event.seq)

    # Removing an edited payload would hide the edit, so the trail must be sound.
    with folder.upkeep(), sound(folder, choose) as (size, lines):
        require_events(chosen, size)
        sweep_drafts(folder.path)  # a killed redaction leaves a copy of the payloads
        if removed.spans:
            _rewrite(folder.journal, lines, removed, redaction(actor, removed.spans, reason), clock)
    return removed


def require_events(chosen: Runs, size: int) -> None:
    if chosen.spans and (chosen.spans[0][0] < 0 or chosen.spans[-1][1] >= size):
        absent = min(chosen.spans[0][0], 0) or chosen.spans[-1][1]
        raise Invalid(f"there is no event {absent}: the trail has {size}, numbered from 0")


def _rewrite(journal: Journal, checked: Lines, removed: Runs, record: Draft, clock: Clock) -> None:
    """One rename removes the payloads and records that. Writers wait only from the end of the copy."""
    with ExitStack() as until_renamed:

        def text() -> Iterator[bytes]:
            for seq, line in enumerate(checked.forward()):
                yield (read_line(line).without_payload() if seq in removed else line) + b"\n"
            until_renamed.enter_context(journal.turn())
            now = Lines(until_renamed.enter_context(journal.path.open("rb")))
            for line in now.forward(checked.end):
                yield line + b"\n"
            yield journal.chained(now, [record], clock)[1]

        before = journal.path.stat()
        write_atomic(journal.path.resolve(), text(), mode=before.st_mode & 0o777)
        with suppress(PermissionError):  # after root has redacted, the agent must still be able to write
            os.chown(journal.path, before.st_uid, before.st_gid)
