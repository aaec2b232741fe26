"""One offline run: from saved files and the caller's keys to a verdict for each log."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from witness.core.ed25519 import PublicKey
from witness.core.errors import Invalid
from witness.core.head import Head
from witness.f916.dossier import EVENTS
from witness.f916.heads import FOUNDING_KEY, FOUNDING_ORIGIN, RegistryPin
from witness.f916.registry_rotation import with_former_keys
from witness.verify import proofs
from witness.verify.heads import Heads
from witness.verify.record import DOSSIER, Record, check_record
from witness.verify.report import Mark, Report, Verdict
from witness.verify.saved import Saved, read_saved
from witness.verify.testimony import Testimony
from witness.verify.trust import Trust


@dataclass(frozen=True, slots=True)
class Files:
    checkpoints: Sequence[Path] = ()
    dossiers: Sequence[Path] = ()
    inclusions: Sequence[Path] = ()
    consistencies: Sequence[Path] = ()
    witnesses: Sequence[Path] = ()  # files or folders


@dataclass(frozen=True, slots=True)
class Examined:
    """A run in which all that the registry said is checked, and the witnesses are not yet heard."""

    report: Report
    heads: Heads | None  # None if there is no registry key at all
    record: Record | None
    subjects: list[Head]  # the heads that the witnesses must cover


def verify(files: Files, trust: Trust, log: str | None = None) -> Report:
    run = examine(files, trust, log)
    report = run.report
    if run.heads and run.subjects and files.witnesses:
        testimony = Testimony(files.witnesses, trust, run.heads, report)
        for head in run.subjects:
            report.cap(testimony.verdict(head, head.size), head.log.name)
        for refusal in testimony.standing_refusals(log):
            report.fail(refusal)
    elif files.witnesses:
        report.note("no witness file was read, because there is no signed head to look for")
        report.cap(Verdict.WITNESS_UNUSABLE)
    else:
        verdict = trust.unwitnessed
        if trust.witness_keys:
            report.add(Mark.UNUSABLE, "a witness is pinned, but none of its lines are given: pass --witness")
            verdict = Verdict.WITNESS_UNUSABLE
        report.cap(verdict)
        for head in run.subjects:
            report.cap(verdict, head.log.name)
    if run.record and not run.record.heads:
        report.cap(trust.unwitnessed)
    if run.record and not trust.registry_key and report.verdict is Verdict.WITNESSED:
        report.note(
            "witnesses vouch for the head, but the handle and its keys rest on an unpinned registry key"
        )
        report.cap(Verdict.UNANCHORED)
    if report.verdict is Verdict.WITNESSED:
        report.not_proved.append("that the witnesses are independent, or that this head is the newest")
    return report


def examine(files: Files, trust: Trust, log: str | None = None) -> Examined:
    report = Report(not_proved=["that any event's content is true", "who holds any private key"])

    every: list[Saved] = []  # of the other logs too

    def read(paths: Iterable[Path], kind: str, members: tuple[str, ...]) -> list[Saved]:
        found = []
        for path in dict.fromkeys(paths):
            try:
                found.append(read_saved(path, kind, members))
            except Invalid as error:
                report.unusable(str(error))
        every.extend(found)
        return [saved for saved in found if log in (None, saved.document.get("log", log))]

    checkpoints = read(files.checkpoints, "a checkpoint", proofs.CHECKPOINT)
    dossiers = read(files.dossiers, "a dossier", DOSSIER)
    if dossiers and log not in (None, EVENTS):
        report.not_proved.append(f"anything in the dossier: it is of {EVENTS}, which --log leaves out")
        dossiers = []
    inclusions = read(files.inclusions, "an inclusion proof", proofs.INCLUSION)
    consistencies = read(files.consistencies, "a consistency proof between signed heads", proofs.CONSISTENCY)

    heads = _heads([*checkpoints, *dossiers], trust, report)
    record = check_record(dossiers, heads, report)
    subjects = list(record.heads) if record else []
    if heads:
        subjects += [
            head for each in checkpoints for head in proofs.check_checkpoint(each, log, heads, report)
        ]
        subjects += [head for each in inclusions for head in proofs.check_inclusion(each, heads, report)]
        bridged = [head for each in consistencies for head in proofs.check_consistency(each, heads, report)]
        subjects = subjects or bridged
        for row in (row for saved in every for row in proofs.rows_in(saved)):
            heads.forks.notice_row(row)
        heads.forks.compare_prefixes()
    elif checkpoints or inclusions or consistencies:
        report.unusable("no file names a registry key: pass --registry-key")
    if not subjects and not record and report.verdict is Verdict.WITNESSED:
        report.unusable(f"the files hold no head of {log!r}" if log else "the files hold no head")
    return Examined(report, heads, record, list(dict.fromkeys(subjects)))


def page_heads(files: Files, trust: Trust) -> tuple[Heads | None, list[int]]:
    """The sizes of the signed heads that a dossier's pages rest on, smallest first. Nothing else is checked."""
    pages = []
    for path in files.dossiers:
        with suppress(Invalid):
            name, document = read_saved(path, "a dossier", DOSSIER)
            pages.append(Saved(name, document | {"events": []}))
    if not (heads := _heads(pages, trust, Report())):
        return None, []
    rows = (row for page in pages if isinstance(row := page.document.get("checkpoint"), dict))
    return heads, sorted({head.size for row in rows if (head := heads.pin.signed(row))})


def _heads(files: list[Saved], trust: Trust, report: Report) -> Heads | None:
    key = trust.registry_key
    for saved in files:
        if not key and (named := saved.named_key) is not None:
            try:
                key = PublicKey.parse(named, "the registry's key")
            except Invalid as error:
                report.unusable(f"{saved.name}: {error}")
    if not key:
        return None
    # The origin is unsigned, and only labels the heads in evidence.
    origin = trust.origin or (FOUNDING_ORIGIN if str(key) == FOUNDING_KEY else "")
    pin = RegistryPin(origin, key)
    for saved in files:  # after a rotation, a quiet log keeps the head that the former key signed
        pin = with_former_keys(pin, saved.document | {"registry_public_key": str(key)})
    return Heads(report, pin, pinned=trust.registry_key is not None)
