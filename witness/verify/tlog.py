"""Checking a C2SP checkpoint or a tlog-proof against a tlog-policy."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from witness.c2sp.heads import open_head
from witness.c2sp.note import SignedNote, Verified
from witness.c2sp.policy import NONE, Policy
from witness.c2sp.proof import TlogProof
from witness.core.errors import BadSignature, Invalid, LocalError
from witness.core.head import Head, LogId
from witness.core.judge import Forks, judge
from witness.core.merkle import leaf_hash
from witness.system.clock import iso
from witness.system.files import cause, read_text
from witness.verify.report import Mark, Report, Verdict

_YEAR_10000 = 253_402_300_800


def verify_tlog(
    policy_file: Path, files: Sequence[Path], entry: Path | bytes | None = None, origin: str | None = None
) -> Report:
    """`entry`, a file or its leaf hash, is what each tlog-proof among the files must prove."""
    try:
        policy = Policy.parse(read_text(policy_file))
    except Invalid as error:
        raise LocalError(f"{policy_file} cannot be used as a policy: {error}") from None
    report = Report(
        not_proved=[
            "that any entry's content is true",
            "that the witnesses are independent, or that this checkpoint is the newest",
        ]
    )
    try:
        leaf = leaf_hash(entry.read_bytes()) if isinstance(entry, Path) else entry
    except OSError as error:
        report.unusable(f"cannot read {cause(error)}")
        return report
    heads: dict[tuple[str, int], Head] = {}
    for path in files:
        try:
            note, proof = _read(path)
            log, size = note.checkpoint.origin, note.checkpoint.size
            if not (head := _check_note(note, policy, origin, report)):
                continue
        except Invalid as error:
            report.unusable(f"{path}: {error}")
            continue
        if isinstance(verdict := judge(heads.setdefault((log, size), head), head), Forks):
            report.forked(verdict.evidence)
        if proof and leaf and proof.includes(leaf):
            report.passed(f"inclusion  {log} leaf={proof.index} under size={size}")
        elif proof and leaf:
            report.fail(f"inclusion  {path} does not prove that this entry is leaf {proof.index}", log)
        elif proof:
            report.unusable(f"{path} is a proof of one entry: name it with --entry or --leaf-hash")
        elif leaf:
            report.unusable(f"{path} is only a checkpoint, and proves no entry")
        if proof and proof.extra is not None:
            report.not_proved.append(f"the `extra` line of {path}, which nobody signs")
    if len(heads) > len({log for log, _ in heads}):
        report.not_proved.append("that the checkpoints of different sizes are of one history")
    return report


def _read(path: Path) -> tuple[SignedNote, TlogProof | None]:
    text = read_text(path).strip("\n ") + "\n"  # editors add and drop newlines at the ends
    proof = TlogProof.parse(text) if text.startswith("c2sp.org/tlog-proof") else None
    return SignedNote.parse(proof.note if proof else text), proof


def _check_note(note: SignedNote, policy: Policy, origin: str | None, report: Report) -> Head | None:
    log = note.checkpoint.origin
    what = f"{log} size={note.checkpoint.size}"
    if not origin and all(key.name != log for key in policy.logs):
        raise Invalid(f"the policy has no log named {log!r}; if its key has another name, pass --log ORIGIN")
    try:
        found = policy.check(note, origin)
    except BadSignature as error:
        report.fail(f"{what}: {error}", log)
        return None
    report.passed(f"log signature  {what} [policy key {found.log.key.name}+{found.log.key.id.hex()}]")
    for name, cosignature in found.cosignatures.items():
        report.passed(f"cosignature  {what}{_when(cosignature)} [policy witness {name}]")
    if note.checkpoint.extensions:
        report.not_proved.append("that a witness vouches for the checkpoint's extension lines")
    if policy.quorum == NONE:
        report.note("the policy asks for no cosignature")
        report.cap(Verdict.UNWITNESSED, log)
    elif found.quorum_met:
        report.passed(f"quorum  {what}: {policy.quorum}")
        report.cap(Verdict.WITNESSED, log)
    else:
        absent = ", ".join(name for name in policy.witnesses if name not in found.cosignatures)
        causes = [f"no cosignature by {absent}"] if absent else []
        names = Counter(each.key.name for each in found.cosignatures.values())
        causes += [
            f"the keys named {name} count as one witness" for name, count in names.items() if count > 1
        ]
        report.add(Mark.UNUSABLE, f"{what} lacks the quorum {policy.quorum}: {'; '.join(causes)}")
        report.cap(Verdict.WITNESS_UNUSABLE, log)
    return open_head(note, LogId(log), [found.log.key])


def _when(cosignature: Verified) -> str:
    time = cosignature.time
    return f" at {iso(time * 1000)}" if time and time < _YEAR_10000 else ""
