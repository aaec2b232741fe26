"""The steps from a whole dossier to its latest seal: witnessed, the last in the log, signed and fresh.

Each notes in the report what holds, or raises a `SealError`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from witness.core.errors import Invalid, Outage
from witness.core.head import Head
from witness.f916.citizens import key_history
from witness.f916.dossier import EVENTS
from witness.f916.seals import CHECK, CLOCK_SKEW, SEAL, Seal, Signed, read_seal
from witness.seal import tail
from witness.seal.domains import check_binding
from witness.seal.material import Material
from witness.seal.memory import Memory, Seen
from witness.seal.network import Network, Show
from witness.seal.outcomes import AskAPerson, Reason, Stop
from witness.seal.policy import Policy
from witness.seal.record import require_sound
from witness.seal.signatures import Signatures, repetition
from witness.system.clock import span
from witness.system.dns import read_domain
from witness.verify.record import Record
from witness.verify.report import Mark, Report, Verdict
from witness.verify.testimony import Testimony


@dataclass(frozen=True, slots=True)
class Seals:
    """Those of one label."""

    latest: Seal
    earlier: Sequence[Seal]
    made_here: bool  # the latest was
    replaced: set[Signed]  # all that this machine has seen give way to another


def _of_kind(kind: str, record: Record, label: str) -> list[Seal]:
    return [seal for event in record.events if event.kind == kind and (seal := read_seal(event, label))]


def proved_seals(record: Record, label: str, memory: Memory, report: Report) -> Seals:
    """All proved, and none older than the one remembered. The latest is remembered from now on."""
    seals = _of_kind(SEAL, record, label)
    with memory.changing() as remembered:
        seen = remembered.seal
        if seen and not seen.among(seals):
            raise Stop(
                Reason.REPLAYED,
                f"the record lacks the seal of {seen.digest[:12]}… that was seen here before, so it is "
                f"an older or another one. To forget that seal, delete {memory.path}",
            )
        if not seals:
            raise Stop(Reason.NO_SEAL, f"{record.handle} has no seal labelled {label!r}", Verdict.UNWITNESSED)
        *earlier, latest = seals
        made_here = bool(seen and seen.made_here and seen.event and seen.names(latest))
        remembered.advance(Seen(latest.digest, latest.event.hash, latest.signed[1], made_here))
        remembered.replaced |= {a.signed for a, b in pairwise(seals) if a.signed != b.signed}
    report.facts["seal"] = {
        "handle": record.handle,
        "label": label,
        "hash": latest.digest,
        "event": latest.event.id,
        "sealed_at": latest.made_at,
        "key_thumbprint": latest.signer,
    }
    if any(seal.event.id not in record.proved_under for seal in seals):
        text = "the latest seal is too new: no checkpoint covers it yet; --wait waits for one"
        raise Stop(Reason.TOO_NEW, text, Verdict.UNWITNESSED)
    return Seals(latest, earlier, made_here, remembered.replaced)


def require_quorum(seal: Seal, head: Head, testimony: Testimony, policy: Policy, report: Report) -> None:
    pinned = policy.trust.witness_keys
    assert seal.event.leaf_index is not None
    for refusal in testimony.standing_refusals():
        report.fail(refusal)
    verdict = Verdict.UNWITNESSED
    if pinned or policy.witnesses:
        verdict = testimony.verdict(head, seal.event.leaf_index + 1)
    report.cap(verdict, EVENTS)
    require_sound(report)
    if verdict is Verdict.WITNESS_UNUSABLE or (pinned and verdict is not Verdict.WITNESSED):
        why = report.texts(Mark.UNUSABLE) or ["no countersignature that counts proves continuity"]
        raise Stop(Reason.NO_QUORUM, f"the seal is not witnessed: {'; '.join(why)}", verdict)
    if not pinned:
        report.not_proved.append("that others are shown the same log: no witness is pinned")


def require_no_older(shown: Head, newest: Head, before: tail.Progress | None, report: Report) -> None:
    """All that can be asked of a dossier where the log is not read."""
    if shown.size < (known := max(newest.size, before.size if before else 0)):
        raise Stop(Reason.REPLAYED, f"the dossier is of size {shown.size}, but the log has reached {known}")
    report.not_proved.append("that the registry hides no later seal: the log was not read")


def start_of_reading(seal: Seal, record: Record, policy: Policy) -> tail.Progress:
    bound = key_history(record.events).bound.get(seal.signer or "")
    first = bound if bound and bound.id < seal.event.id and policy.read_log == "key" else seal.event
    return tail.starting_at(first, record.proved_under[first.id])


async def read_log(
    progress: tail.Progress, head: Head, record: Record, material: Material, show: Show | None
) -> tail.Progress:
    """On to `head`, to see that the dossier hides nothing."""
    report, rows = material.run.report, material.bundle.rows
    try:
        if material.remote:
            await tail.fetch_rows(material.remote, progress, head, rows, show)
        progress = tail.read_on(progress, tail.saved_rows(rows), head, record)
    except (Outage, Invalid) as error:
        reason = Reason.NO_ANSWER if isinstance(error, Outage) else Reason.UNUSABLE
        raise Stop(reason, f"a later seal cannot be ruled out (see --read-log): {error}") from None
    report.passed(f"latest  the log holds no hidden event from leaf {progress.start} to {head.size}")
    report.not_proved.append(f"that nothing was sealed after the head of size {head.size}")
    return progress


async def doubt_signature(
    seals: Seals, record: Record, signatures: Signatures, policy: Policy, report: Report
) -> AskAPerson | None:
    """Why the key's holder may not have made the latest seal."""
    seal = seals.latest
    if not seal.signer:
        text = "the seal is unsigned, so the registry or anybody with the bearer secret could have made it"
        return AskAPerson(Reason.UNSIGNED, text, report.verdict)
    key = await signatures.require(seal, policy.signers, report.verdict)
    whose = "pinned agent key" if policy.signers else "key from the log"
    report.passed(f"seal signature  {'dated' if seal.dated else 'undated'} [{whose} {key}]")
    if not policy.signers:
        report.not_proved.append("that the key is the agent's own: a registry can bind any key")
    if ended := key_history(record.events).ended.get(seal.signer):
        report.note(f"the key was ended after the seal, by event {ended.id} ({ended.kind})")
    if (repeated := repetition(seal, seals.earlier, seals.replaced)) and not seals.made_here:
        return AskAPerson(Reason.REPEATED_SIGNATURE, repeated, report.verdict)
    return None


async def require_domain(domain: str, record: Record, network: Network, report: Report) -> None:
    binding = await check_binding(read_domain(domain), record, network)
    if not binding.holds:
        raise Stop(Reason.WRONG_DOMAIN, binding.text, report.verdict)
    report.passed(f"domain  {binding.text}")


def renewal(seal: Seal, record: Record, limit: float, now: int) -> Seal | None:
    """For a seal that is too old, a later check of the same content. Its signature is not verified yet."""
    # Only a dated check says anything new: an undated one repeats the seal's public signature.
    checks = [
        each for each in _of_kind(CHECK, record, seal.label) if each.dated and each.event.id > seal.event.id
    ]
    renews = now - seal.made_at > limit * 1000 and checks and checks[-1].digest == seal.digest
    return checks[-1] if renews else None


def require_fresh(newest: Seal, limit: float, now: int, report: Report) -> None:
    age = (now - newest.made_at) / 1000
    if age > limit or -age * 1000 > CLOCK_SKEW:
        said = f"is {span(age)} old" if age > 0 else f"is dated {span(-age)} ahead"
        text = f"the bytes are equal, but the seal {said}, and the limit is {span(limit)}"
        raise AskAPerson(Reason.STALE, text, report.verdict)
    report.passed(f"age  {span(age)}, by event {newest.event.id}")
    if not newest.dated:
        report.not_proved.append("the seal's age, which is the registry's word")
