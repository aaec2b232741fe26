"""From a file's bytes to a witness quorum. Every step either holds, or raises a `SealError`.

Which seal is the latest is never taken from `/api/seals`. It is the last one in the signed, complete
dossier; the log itself is read from there on, and it may not be older than one that was seen before.
"""

from dataclasses import dataclass
from pathlib import Path

from witness.core.errors import Invalid, LocalError, Outage
from witness.f916.dossier import EVENTS
from witness.f916.seals import read_label
from witness.seal import steps
from witness.seal.comparing import Found
from witness.seal.content import Source, read_content
from witness.seal.digest import read_digest_key
from witness.seal.material import Material, fetched, saved
from witness.seal.memory import Memory
from witness.seal.network import Network
from witness.seal.outcomes import Reason, SealError, Stop
from witness.seal.pages import KeptPages
from witness.seal.policy import Policy
from witness.seal.record import require_sound, whole_record
from witness.seal.signatures import Signatures
from witness.system.blocking import on_thread
from witness.system.files import cause
from witness.verify.bundle import Bundle
from witness.verify.remote import Remote
from witness.verify.report import Check, Mark, Report, Verdict
from witness.verify.testimony import Testimony

_WORTH_WAITING = (Reason.TOO_NEW, Reason.NO_QUORUM, Reason.NO_ANSWER)

# The step at which a check ends. UNUSABLE: it could not be made, which says nothing against the seal.
_STEPS = {
    Reason.MISMATCH: (Mark.FAIL, "hash"),
    Reason.STALE: (Mark.FAIL, "age"),
    Reason.UNSIGNED: (Mark.FAIL, "seal signature"),
    Reason.REPEATED_SIGNATURE: (Mark.FAIL, "seal signature"),
    Reason.WRONG_KEY: (Mark.FAIL, "seal signature"),
    Reason.REPLAYED: (Mark.FAIL, "latest"),
    Reason.HIDDEN_EVENT: (Mark.FAIL, "latest"),
    Reason.WRONG_DOMAIN: (Mark.FAIL, "domain"),
    Reason.NO_SEAL: (Mark.FAIL, "seal"),
    Reason.DIVERGED: (Mark.FAIL, "log"),
    Reason.NO_DIGEST_KEY: (Mark.UNUSABLE, "hash"),
    Reason.NO_SIGNATURE: (Mark.UNUSABLE, "seal signature"),
    Reason.TOO_NEW: (Mark.UNUSABLE, "seal"),
    Reason.NO_QUORUM: (Mark.UNUSABLE, "quorum"),
}


@dataclass(frozen=True, slots=True)
class Outcome:
    report: Report
    failure: SealError | None = None  # None for a match

    @property
    def verdict(self) -> Verdict:
        return self.failure.verdict if self.failure else self.report.verdict

    @property
    def checks(self) -> list[Check]:
        """Those of the report, and then the one that ended it, unless the report has that."""
        checks = list(self.report.checks)
        if not self.failure or not checks:
            return checks
        mark, step = _STEPS.get(self.failure.reason, (Mark.UNUSABLE, "stopped"))
        if any(text in str(self.failure) for text in self.report.texts(mark)):
            return checks
        return [*checks, Check(mark, f"{step}  {self.failure}")]


@dataclass(frozen=True, slots=True)
class Question:
    data: Source
    label: str
    policy: Policy
    bundle: Path | None = None  # check against it, and ask no registry
    save_bundle: Path | None = None
    agent_key: Path | None = None  # to derive a digest's key from


async def check(question: Question, network: Network, wait: float = 0) -> Outcome:
    policy = question.policy
    try:
        key = read_digest_key(Path(policy.digest_key)) if policy.digest_key else None
        found = Found(
            await on_thread(lambda: read_content(question.data, key, policy)), key, question.agent_key
        )
    except LocalError as error:
        return Outcome(Report(), Stop(Reason.LOCAL, str(error)))
    except Invalid as error:
        return Outcome(Report(), Stop(Reason.UNUSABLE, str(error)))
    except OSError as error:
        return Outcome(Report(), Stop(Reason.UNUSABLE, f"cannot read {cause(error)}"))
    if question.bundle or not policy.registry:
        return await _attempt(question, found, network, None)
    remote = network.remote(policy.url)
    async for _ in remote.attempts(wait):
        outcome = await _attempt(question, found, network, remote)
        if not outcome.failure or outcome.failure.reason not in _WORTH_WAITING:
            break
    return outcome


async def _attempt(question: Question, found: Found, network: Network, remote: Remote | None) -> Outcome:
    policy, report = question.policy, Report()
    try:
        memory = Memory(policy, read_label(question.label))
        async with (
            saved(Bundle(question.bundle), policy, network)
            if question.bundle
            else fetched(remote, policy, KeptPages(memory.dossier), question.save_bundle)
        ) as material:
            report = material.run.report
            await _judge(question, found, material, memory, network)
    except SealError as error:
        return Outcome(report, error)
    except Outage as error:
        return Outcome(report, Stop(Reason.NO_ANSWER, str(error)))
    except Invalid as error:
        return Outcome(report, Stop(Reason.UNUSABLE, str(error)))
    except (LocalError, OSError) as error:
        return Outcome(report, Stop(Reason.LOCAL, cause(error)))
    return Outcome(report)


async def _judge(
    question: Question, found: Found, material: Material, memory: Memory, network: Network
) -> None:
    policy, report = question.policy, material.run.report
    report.not_proved = ["that the content is true or safe: only that the bytes equal those sealed"]
    report.missing(material.problems)
    record, heads = whole_record(material.run, policy.handle)
    testimony = Testimony(material.witnesses, policy.trust, heads, report)
    require_sound(report)
    seals = steps.proved_seals(record, question.label, memory, report)
    seal = seals.latest
    steps.require_quorum(seal, record.heads[-1], testimony, policy, report)

    # A bundle is as old as it is. A registry must account for the log up to the witnesses' heads.
    head, before = record.heads[-1], None
    if material.remote:
        head = max([*record.heads, *testimony.newest(EVENTS).values()], key=lambda each: each.size)
        before = memory.read().progress
    if policy.read_log == "none":
        steps.require_no_older(record.heads[-1], head, before, report)
    else:
        start = steps.start_of_reading(seal, record, policy)
        if before and before.start <= start.start and not question.save_bundle:
            start = before
        progress = await steps.read_log(start, head, record, material, network.show)
        if material.remote and (not before or progress.start <= before.start):
            with memory.changing() as remembered:
                remembered.progress = progress

    signatures = Signatures(record, material, memory)
    found.require_equal(seal, {each.digest for each in seals.earlier}, memory, report)
    doubt = await steps.doubt_signature(seals, record, signatures, policy, report)
    if policy.domain:
        await steps.require_domain(policy.domain, record, network, report)
    # A pin would be worth nothing if not signing got past it.
    if doubt and (not policy.allow_unsigned or (policy.signers and not seal.signer)):
        raise doubt
    if doubt:
        report.not_proved.append(f"that the key's holder made this seal: {doubt}")

    if policy.max_age is not None:
        now = network.clock.now()
        if renewal := steps.renewal(seal, record, policy.max_age, now):
            await signatures.require(renewal, policy.signers, report.verdict)
        steps.require_fresh(renewal or seal, policy.max_age, now, report)
