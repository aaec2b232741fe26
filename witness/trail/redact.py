"""Removing payloads. The removal is itself an event, so that nobody can do it in silence."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress

from witness.core.errors import Invalid
from witness.system.clock import Clock, iso
from witness.system.files import sweep_drafts, write_atomic
from witness.trail.chain import REDACTION, Broken
from witness.trail.event import Draft, Event, draft, read_line
from witness.trail.folder import Folder
from witness.trail.journal import Journal, Lines
from witness.trail.runs import Runs
from witness.trail.trust import Trust
from witness.trail.verify import examined


def redact(
    folder: Folder, chosen: Runs, older_than: float | None, actor: str, reason: str | None, clock: Clock
) -> Runs:
    """Remove the payloads of `chosen`, and of all older than that many seconds. Gives those removed now."""
    before = "" if older_than is None else iso(max(0, clock.now() - round(older_than * 1000)))
    removed = Runs()

    def choose(event: Event) -> None:
        if (event.time < before or event.seq in chosen) and not event.redacted and event.kind != REDACTION:
            removed.add(event.seq, event.seq)

    with folder.upkeep(), examined(folder, Trust(), visit=choose) as (report, lines):
        if report.fault:  # removing an edited payload would hide the edit
            raise Broken(report.fault)
        require_events(chosen, report.events)
        sweep_drafts(folder.path)  # a killed redaction leaves a copy of the payloads
        if lines and removed.spans:
            record = draft(REDACTION, actor, (), {"events": removed.spans, "reason": reason})
            _rewrite(folder.journal, lines, removed.__contains__, record, clock)
    return removed


def require_events(chosen: Runs, size: int) -> None:
    if chosen.spans and (chosen.spans[0][0] < 0 or chosen.spans[-1][1] >= size):
        absent = min(chosen.spans[0][0], 0) or chosen.spans[-1][1]
        raise Invalid(f"there is no event {absent}: the trail has {size}, numbered from 0")


def _rewrite(
    journal: Journal, checked: Lines, is_removed: Callable[[int], bool], record: Draft, clock: Clock
) -> None:
    """One rename removes the payloads and records that. Writers wait only from the end of the copy."""
    with ExitStack() as until_renamed:

        def text() -> Iterator[bytes]:
            for seq, line in enumerate(checked.forward()):
                yield (read_line(line).without_payload() if is_removed(seq) else line) + b"\n"
            until_renamed.enter_context(journal.turn())
            now = Lines(until_renamed.enter_context(journal.path.open("rb")))
            for line in now.forward(checked.end):
                yield line + b"\n"
            yield journal.chained(now, [record], clock)[1]

        before = journal.path.stat()
        write_atomic(journal.path.resolve(), text(), mode=before.st_mode & 0o777)
        with suppress(PermissionError):  # after root has redacted, the agent must still be able to write
            os.chown(journal.path, before.st_uid, before.st_gid)
