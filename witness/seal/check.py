"""From a file's bytes to a witness quorum. Every step either holds, or raises a `SealError`.

Which seal is the latest is never taken from `/api/seals`. It is the last one in the signed, complete
dossier; the log itself is read from there on, and it may not be older than one that was seen before.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

from witness.core.ed25519 import PublicKey
from witness.core.errors import Invalid, LocalError, Outage
from witness.core.head import Head
from witness.f916.citizens import key_history
from witness.f916.dossier import EVENTS
from witness.f916.seals import CHECK, CLOCK_SKEW, SEAL, Seal, read_label, read_seal
from witness.seal import tail
from witness.seal.comparing import Found
from witness.seal.content import Source, read_content
from witness.seal.digest import read_digest_key
from witness.seal.domains import check_binding
from witness.seal.memory import Memory, Seen
from witness.seal.network import Network
from witness.seal.outcomes import AskAPerson, Reason, SealError, Stop
from witness.seal.pages import KeptPages
from witness.seal.policy import Policy
from witness.seal.record import require_sound, whole_record
from witness.seal.signatures import Signatures, repetition, signing_key
from witness.system.blocking import on_thread
from witness.system.clock import span
from witness.system.dns import read_domain
from witness.system.files import cause
from witness.verify.bundle import Bundle, require_room
from witness.verify.fetch import Fetcher
from witness.verify.remote import Remote, is_final
from witness.verify.report import Mark, Report, Verdict
from witness.verify.run import Examined, Files, examine
from witness.verify.sources import explained, gather, given_names
from witness.verify.testimony import Testimony

_WORTH_WAITING = (Reason.TOO_NEW, Reason.NO_QUORUM, Reason.NO_ANSWER)


@dataclass(frozen=True, slots=True)
class Outcome:
    report: Report
    failure: SealError | None = None  # None for a match

    @property
    def verdict(self) -> Verdict:
        return self.failure.verdict if self.failure else self.report.verdict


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
        return await _Check(question, found, network, None).outcome()
    remote = network.remote(policy.url)
    async for _ in remote.attempts(wait):
        outcome = await _Check(question, found, network, remote).outcome()
        if not outcome.failure or outcome.failure.reason not in _WORTH_WAITING:
            break
    return outcome


class _Check:
    def __init__(self, question: Question, found: Found, network: Network, remote: Remote | None) -> None:
        self.found = found
        self.question = question
        self.policy = question.policy
        self.network = network
        self.report = Report()
        self.remote = remote

    async def outcome(self) -> Outcome:
        try:
            await self._run()
        except SealError as error:
            return Outcome(self.report, error)
        except Outage as error:
            return Outcome(self.report, Stop(Reason.NO_ANSWER, str(error)))
        except Invalid as error:
            return Outcome(self.report, Stop(Reason.UNUSABLE, str(error)))
        except (LocalError, OSError) as error:
            return Outcome(self.report, Stop(Reason.LOCAL, cause(error)))
        return Outcome(self.report)

    async def _run(self) -> None:
        question, policy = self.question, self.policy
        self.memory = Memory(policy, read_label(question.label))
        if question.bundle:
            bundle = Bundle(question.bundle)
            self.origin = policy.signed_origin or bundle.origin()
            return await self._judge_saved(bundle)
        if question.save_bundle:
            require_room(question.save_bundle)
        if not self.remote:
            raise Stop(Reason.LOCAL, "the registry's URL is missing")
        self.origin = policy.signed_origin or ""
        with TemporaryDirectory(prefix="witness-seal-") as folder:
            fetcher = Fetcher(self.remote, Bundle.create(Path(folder), self.origin, policy.handle))
            # The witnesses come first, so that an honest dossier is at least as new as their heads.
            await fetcher.witnesses(sources := policy.sources)
            names = given_names(fetcher.bundle.witnesses, sources)
            run, target = await self._fetch_dossier(fetcher), question.save_bundle
            try:
                run.report.within(Path(folder), names)
                return await self._judge(run, fetcher.bundle, fetcher.bundle.files(), fetcher.problems)
            except (Stop, Outage, Invalid):  # what a stopped check has must not replace a bundle that works
                target = None if target and Bundle(target).files().dossiers else target
                raise
            finally:
                if target:
                    fetcher.bundle.save_as(target)

    async def _fetch_dossier(self, fetcher: Fetcher) -> Examined:
        """Only its new pages, or all of it where the kept ones do not join up with those."""
        policy, bundle, problems = self.policy, fetcher.bundle, len(fetcher.problems)
        kept = KeptPages(self.memory.dossier)
        for restored, since in dict.fromkeys([kept.restore(bundle), (0, 0)]):
            if not restored:
                bundle.drop_dossier()
                del fetcher.problems[problems:]
            try:
                await fetcher.dossier(policy.handle, restored, since)
            except Outage as error:
                if restored and is_final(error):
                    continue
                raise
            witnessed = await fetcher.bridges(policy.trust)
            run = examine(bundle.files(), policy.trust)
            try:
                record, heads = whole_record(run, policy.handle)
            except Stop:
                if run.report.evidence or fetcher.unanswered:
                    break
                continue
            kept.keep(bundle, record, restored)
            if restored:
                # The witnesses are heard on the heads of today, as if every page had just been fetched.
                sizes = {
                    (page.document.get("checkpoint") or {}).get("tree_size")
                    for page in record.pages[restored:]
                }
                today = {*sizes, *witnessed, record.heads[-1].size}
                heads.known = {place: head for place, head in heads.known.items() if head.size in today}
            if len(record.pages) > 1:
                run.report.sum_up(
                    f"dossier  {len(record.events):,} events on {len(record.pages):,} pages, {restored:,} of them "
                    f"kept here: signed, proved, complete by the registry's count, and of one history {heads.whose}"
                )
            break
        return run

    async def _judge_saved(self, bundle: Bundle) -> None:
        """With the lines of any further witnesses that the caller names."""
        files, sources = bundle.files(), [str(source) for source in self.policy.witnesses]
        with TemporaryDirectory(prefix="witness-seal-") as scratch:
            folder, network = Path(scratch, "given"), self.network
            failed = await gather(network.http, sources, folder, network.clock.now(), [self.origin])
            files = replace(files, witnesses=[*files.witnesses, *[folder] * bool(sources)])
            run = examine(files, self.policy.trust)
            run.report.within(folder.parent, given_names(folder, sources))
            await self._judge(run, bundle, files, explained(failed, sources))

    async def _judge(self, run: Examined, bundle: Bundle, files: Files, problems: list[str]) -> None:
        self.report = report = run.report
        report.not_proved = ["that the content is true or safe: only that the bytes equal those sealed"]
        report.missing(problems)
        self.record, heads = whole_record(run, self.policy.handle)
        testimony = Testimony(files.witnesses, self.policy.trust, heads, report)
        require_sound(report)
        *earlier, seal = self._seals()
        self._require_quorum(seal, testimony)
        await self._require_latest(seal, [*self.record.heads, *testimony.newest(EVENTS).values()], bundle)

        self.signatures = Signatures(self.record, bundle, self.remote, self.memory)
        self.found.require_equal(seal, {each.digest for each in earlier}, self.memory, report)
        doubt = await self._doubt_signature(seal, earlier)
        await self._require_domain()
        # A pin would be worth nothing if not signing got past it.
        if doubt and (not self.policy.allow_unsigned or (self.policy.signers and not seal.signer)):
            raise doubt
        if doubt:
            report.not_proved.append(f"that the key's holder made this seal: {doubt}")
        await self._require_fresh(seal)

    def _events(self, kind: str) -> list[Seal]:
        events = (event for event in self.record.events if event.kind == kind)
        return [seal for event in events if (seal := read_seal(event, self.question.label))]

    def _seals(self) -> list[Seal]:
        """This label's seals, all proved and none older than the one remembered. The last is the latest."""
        seals, label = self._events(SEAL), self.question.label
        with self.memory.changing() as remembered:
            seen = remembered.seal
            if seen and not seen.among(seals):
                raise Stop(
                    Reason.REPLAYED,
                    f"the record lacks the seal of {seen.digest[:12]}… that was seen here before, so it is "
                    f"an older or another one. To forget that seal, delete {self.memory.path}",
                )
            if not seals:
                text = f"{self.record.handle} has no seal labelled {label!r}"
                raise Stop(Reason.NO_SEAL, text, Verdict.UNWITNESSED)
            latest = seals[-1]
            self.made_here = bool(seen and seen.made_here and seen.event and seen.names(latest))
            remembered.advance(Seen(latest.digest, latest.event.hash, latest.signed[1], self.made_here))
            remembered.replaced |= {a.signed for a, b in pairwise(seals) if a.signed != b.signed}
            self.replaced = remembered.replaced
        self.report.facts["seal"] = {
            "handle": self.record.handle,
            "label": label,
            "hash": latest.digest,
            "event": latest.event.id,
            "sealed_at": latest.made_at,
            "key_thumbprint": latest.signer,
        }
        if any(seal.event.id not in self.record.proved_under for seal in seals):
            text = "the latest seal is too new: no checkpoint covers it yet; --wait waits for one"
            raise Stop(Reason.TOO_NEW, text, Verdict.UNWITNESSED)
        return seals

    def _require_quorum(self, seal: Seal, testimony: Testimony) -> None:
        report, pinned = self.report, self.policy.trust.witness_keys
        assert seal.event.leaf_index is not None
        for refusal in testimony.standing_refusals():
            report.fail(refusal)
        verdict = Verdict.UNWITNESSED
        if pinned or self.policy.witnesses:
            verdict = testimony.verdict(self.record.heads[-1], seal.event.leaf_index + 1)
        report.cap(verdict, EVENTS)
        require_sound(report)
        if verdict is Verdict.WITNESS_UNUSABLE or (pinned and verdict is not Verdict.WITNESSED):
            why = report.texts(Mark.UNUSABLE) or ["no countersignature that counts proves continuity"]
            raise Stop(Reason.NO_QUORUM, f"the seal is not witnessed: {'; '.join(why)}", verdict)
        if not pinned:
            report.not_proved.append("that others are shown the same log: no witness is pinned")

    async def _require_latest(self, seal: Seal, heads: list[Head], bundle: Bundle) -> None:
        # A bundle is as old as it is. A registry must account for the log up to the witnesses' heads.
        head = max(heads, key=lambda each: each.size) if self.remote else self.record.heads[-1]
        before = self.memory.read().progress if self.remote else None
        if self.policy.read_log == "none":
            shown, known = self.record.heads[-1].size, max(head.size, before.size if before else 0)
            if shown < known:
                raise Stop(
                    Reason.REPLAYED, f"the dossier is of size {shown}, but the log has reached {known}"
                )
            self.report.not_proved.append("that the registry hides no later seal: the log was not read")
            return
        bound = key_history(self.record.events).bound.get(seal.signer or "")
        first = bound if bound and bound.id < seal.event.id and self.policy.read_log == "key" else seal.event
        progress = tail.starting_at(first, self.record.proved_under[first.id])
        if before and before.start <= progress.start and not self.question.save_bundle:
            progress = before
        try:
            if self.remote:
                await tail.fetch_rows(self.remote, progress, head, bundle.rows, self.network.show)
            progress = tail.read_on(progress, tail.saved_rows(bundle.rows), head, self.record)
        except (Outage, Invalid) as error:
            reason = Reason.NO_ANSWER if isinstance(error, Outage) else Reason.UNUSABLE
            raise Stop(reason, f"a later seal cannot be ruled out (see --read-log): {error}") from None
        self.report.passed(f"latest  the log holds no hidden event from leaf {progress.start} to {head.size}")
        self.report.not_proved.append(f"that nothing was sealed after the head of size {head.size}")
        if self.remote and (not before or progress.start <= before.start):
            with self.memory.changing() as remembered:
                remembered.progress = progress

    async def _doubt_signature(self, seal: Seal, earlier: list[Seal]) -> AskAPerson | None:
        report = self.report
        if not seal.signer:
            text = (
                "the seal is unsigned, so the registry or anybody with the bearer secret could have made it"
            )
            return AskAPerson(Reason.UNSIGNED, text, report.verdict)
        key = await self._require_signed(seal)
        whose = "pinned agent key" if self.policy.signers else "key from the log"
        report.passed(f"seal signature  {'dated' if seal.dated else 'undated'} [{whose} {key}]")
        if not self.policy.signers:
            report.not_proved.append("that the key is the agent's own: a registry can bind any key")
        if ended := key_history(self.record.events).ended.get(seal.signer):
            report.note(f"the key was ended after the seal, by event {ended.id} ({ended.kind})")
        if (repeated := repetition(seal, earlier, self.replaced)) and not self.made_here:
            return AskAPerson(Reason.REPEATED_SIGNATURE, repeated, report.verdict)
        return None

    async def _require_signed(self, seal: Seal) -> PublicKey:
        key = signing_key(seal, self.record, self.origin)
        if self.policy.signers and key not in self.policy.signers:
            text = f"the seal is by {key}, which is not a pinned agent key"
            raise Stop(Reason.WRONG_KEY, text, self.report.verdict)
        await self.signatures.require(seal, key)
        return key

    async def _require_domain(self) -> None:
        if self.policy.domain:
            binding = await check_binding(read_domain(self.policy.domain), self.record, self.network)
            if not binding.holds:
                raise Stop(Reason.WRONG_DOMAIN, binding.text, self.report.verdict)
            self.report.passed(f"domain  {binding.text}")

    async def _require_fresh(self, seal: Seal) -> None:
        if (limit := self.policy.max_age) is None:
            return
        now, newest = self.network.clock.now(), seal
        # Only a dated check says anything new: an undated one repeats the seal's public signature.
        checks = [each for each in self._events(CHECK) if each.dated and each.event.id > seal.event.id]
        if now - seal.made_at > limit * 1000 and checks and checks[-1].digest == seal.digest:
            newest = checks[-1]
            await self._require_signed(newest)
        age = (now - newest.made_at) / 1000
        if age > limit or -age * 1000 > CLOCK_SKEW:
            said = f"is {span(age)} old" if age > 0 else f"is dated {span(-age)} ahead"
            text = f"the bytes are equal, but the seal {said}, and the limit is {span(limit)}"
            raise AskAPerson(Reason.STALE, text, self.report.verdict)
        self.report.passed(f"age  {span(age)}, by event {newest.event.id}")
        if not newest.dated:
            self.report.not_proved.append("the seal's age, which is the registry's word")
