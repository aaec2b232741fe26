"""The dossier that a seal or a name can rest on: signed under the pinned key, and whole."""

from witness.seal.outcomes import Reason, Stop
from witness.verify.heads import Heads
from witness.verify.record import Record
from witness.verify.report import Mark, Report, Verdict
from witness.verify.run import Examined


def whole_record(run: Examined, handle: str) -> tuple[Record, Heads]:
    """Raises `Stop` unless the run holds every page of this citizen's dossier, all in one history."""
    report, record = run.report, run.record
    require_sound(report)
    if report.verdict is Verdict.UNANCHORED:
        raise Stop(Reason.UNANCHORED, "the dossier is not signed", Verdict.UNANCHORED)
    if not record or not run.heads or not record.complete:
        raise Stop(Reason.UNUSABLE, "the dossier is incomplete, so a later event may be missing")
    if record.handle.lower() != handle.lower():
        raise Stop(Reason.UNUSABLE, f"the dossier is of {record.handle!r}, not of {handle}")
    if any(record.heads[-1] not in run.heads.extensions(head) for head in record.heads if head.size):
        raise Stop(Reason.NO_ANSWER, "no proof shows that the dossier's pages are of one history")
    return record, run.heads


def require_sound(report: Report) -> None:
    if report.verdict is Verdict.DIVERGED:
        raise Stop(Reason.DIVERGED, report.texts(Mark.FAIL)[0], Verdict.DIVERGED)
    if report.verdict is Verdict.INPUT_UNUSABLE:
        raise Stop(Reason.UNUSABLE, report.texts(Mark.UNUSABLE)[0])
