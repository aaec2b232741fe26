"""Collecting for a registry: follow its witnesses, link their heads, and say where each log stands."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable
from math import inf
from typing import Any

from gossip.lineage import verified
from witness.collect.checking import in_order, line_of, windowed
from witness.collect.cover import Cover, cover, newest_of
from witness.collect.following import Follower, Shared
from witness.collect.gatherer import Gatherer
from witness.collect.history import History
from witness.collect.lag import behind_since, thinned
from witness.collect.output import Contents
from witness.collect.refusals import Refusal, has_ended, refusals
from witness.collect.roster import Member, Roster
from witness.collect.sources import reader_of, source_id
from witness.collect.standing import Standing, Timing, standing
from witness.collect.state import Memory, Said
from witness.collect.status import Kind, LogStatus, Outcome, State, Status, Trouble
from witness.collect.terms import Registry
from witness.core.head import Head, Stamp
from witness.core.wording import counted, noun_for
from witness.evidence.file import evidence_json, kind_of, summary
from witness.f916.heads import RegistryPin, head_row
from witness.system.clock import Clock, iso
from witness.system.http import Http
from witness.system.urls import base_url, origin_of
from witness.verify.collected import Collected
from witness.verify.remote import Remote
from witness.verify.report import Verdict

_LIVE = (State.CURRENT, State.BEHIND)


class RegistryGatherer(Gatherer):
    def __init__(
        self, terms: Registry, memory: Memory, http: Http, clock: Clock, interval: float, patience: float
    ) -> None:
        self._terms, self._memory, self._clock = terms, memory, clock
        self._interval, self._patience = interval, patience
        trust, url = terms.trust, base_url(terms.registry)
        assert trust.registry_key
        self._origin = origin = trust.origin or origin_of(url)
        if memory.pin != (pin := f"{trust.registry_key} {trust.origin}"):  # other lines may count now
            memory.pin, memory.sources, memory.checkpoint, memory.born = pin, {}, {}, {}
        self._history = History(memory, RegistryPin(origin, trust.registry_key), Remote(http, url, clock))
        roster = Roster(trust, terms.pinned, verified(memory.rotations))
        self._shared = Shared(memory, self._history, roster, trust.origin, clock)
        self._followers = [
            Follower(source_id(each), reader_of(each, http, origin, only=bool(trust.origin)), self._shared)
            for each in terms.sources
        ]
        memory.sources = {each.id: each.source for each in self._followers}
        memory.said = [each for each in memory.said if each.key or each.source in memory.sources]
        self._contents: Contents | None = None
        self._history.compare(self._signed().values())

    def recall(self, collected: Collected) -> None:
        """Take over from the last file, so that losing the state drops no refusal or evidence from it."""
        shared = self._shared
        self._history.take_evidence(collected.evidence)
        if not self._memory.said:
            shared.follow(collected.rotations)
            for number, each in enumerate(self._followers, 1):
                last = each is self._followers[-1]  # it takes those of sources that are gone
                each.recall(
                    e for e in collected.excerpts if e.feed == number or (last and not 0 < e.feed < number)
                )

    async def look(self) -> None:
        await self._history.poll()
        await asyncio.gather(*(each.read() for each in self._followers))

    def loops(self, changed: Callable[[], None]) -> list[Coroutine[Any, Any, None]]:
        known = asyncio.Event()  # the registry's answer names its logs and its former keys

        async def poll() -> None:
            while True:
                await self._history.poll()
                known.set()
                changed()
                await self._clock.sleep(self._interval)

        async def follow(follower: Follower) -> None:
            if not self._memory.checkpoint:
                await known.wait()
            await follower.follow(self._interval, changed)

        return [poll(), *map(follow, self._followers)]

    @property
    def ready(self) -> bool:
        asked = not self._history.problem or bool(self._memory.log_failing_since)
        return asked and all(each.asked for each in self._followers)

    def text_for(self, witness: str) -> bytes | None:
        lead = self._member(witness)
        return self._contents.text(lead) if self._contents and lead else None

    def _member(self, witness: str) -> Member | None:
        keys = [str(key) for each in self._terms.pinned if each.name == witness for key in each.keys]
        return self._shared.roster.member(keys[0] if keys else witness)

    def _signed(self) -> dict[Said, Head]:
        """The countersignatures that hold under today's keys."""
        found = {}
        for said in _not_stripped([said for said in self._memory.said if said.signed]):
            head = self._history.opened(line_of(said).said)
            # A former key's thief can backdate a line, but not the head that the registry signed.
            made = head.signed.created_at if head and isinstance(head.signed, Stamp) else 0
            if head and self._shared.roster.holds(said.key, max(said.at, made)):
                found[said] = head
        return found

    def _sound(self, signed: dict[Said, Head], log: str) -> dict[Said, Head]:
        sound = {each.id for each in self._followers if not each.source.fault}
        return {said: head for said, head in signed.items() if said.log == log and said.source in sound}

    def _current(self, signed: dict[Said, Head], log: str) -> list[Head]:
        """The heads that must be of one history: each witness's newest, the registry's, and the last covered."""
        own = (
            [s for s in signed if s.log == log and s.key in each.keys] for each in self._shared.roster.members
        )
        heads = [signed[last] for lines in own if (last := newest_of(lines))]
        covered = self._history.pin.signed(self._memory.covered.get(log))
        return [*heads, *filter(None, [self._history.newest.get(log), covered])]

    def _logs(self, signed: Iterable[Said]) -> list[str]:
        """Also those that only the witnesses name, or the registry could drop a log from the verdict."""
        known = [*self._history.newest, *sorted({each.log for each in signed})]
        return list(dict.fromkeys(self._terms.logs or known))

    async def outcome(self) -> Outcome:
        memory, history = self._memory, self._history
        # Lines go on arriving while proofs are fetched. They wait for the next outcome, unless they refuse.
        signed = self._signed()
        history.compare(signed.values())
        unlinked = {}
        for log in self._logs(signed):
            if log not in history.evidence and (
                why := await history.link(self._current(signed, log), self._interval)
            ):
                unlinked[log] = why
        every, roster = self._signed(), self._shared.roster
        history.compare(every.values())

        timing = Timing(self._clock.now(), memory.started_at, self._patience)
        refused = refusals(memory.said, every, roster, history.opened)
        accused = [*history.evidence, *(each.said.log for each in refused if each.standing)]
        logs = dict.fromkeys([*self._logs(every), *accused])
        covers = {log: cover(self._sound(signed, log), roster, history.paths_from) for log in logs}
        memory.unlinked_since = {log: memory.unlinked_since.get(log, timing.now) for log in unlinked}
        unlisted = (log for log in logs if history.newest and log not in history.newest)
        memory.unlisted_since = {log: memory.unlisted_since.get(log, timing.now) for log in unlisted}

        troubles, statuses = self._general_troubles(refused, unlinked, timing), []
        for log, found in covers.items():
            standings = {each: self._standing(each, log, found, refused, timing) for each in roster.members}
            status, lost = self._log_status(log, found, standings, refused, unlinked.get(log), timing)
            statuses.append(status)
            troubles += [Trouble(Kind.QUORUM_LOST, log, None, status.detail or "")] * lost
            troubles += [
                Trouble(Kind.WITNESS_FAILING, None, each.name, f"{each.state}: {each.detail}")
                for each, failing in standings.values()
                if failing and each.state is not State.REFUSES
            ]
        if not logs and timing.is_long_ago(memory.started_at):
            troubles.append(Trouble(Kind.QUORUM_LOST, None, None, "no signed head has been seen"))

        self._contents = contents = self._select(covers, refused, bool(accused))
        self._forget(covers, signed, contents)
        problems = (*self._problems(), *(f"{log}: {why}" for log, why in unlinked.items()))
        evidence = tuple(map(evidence_json, history.evidence.values()))
        lead = self._member(self._terms.lead or "") or roster.members[0]
        return Outcome(
            Status(iso(timing.now), tuple(statuses), problems, evidence), troubles, contents.text(lead)
        )

    def _standing(
        self, member: Member, log: str, found: Cover, refused: list[Refusal], timing: Timing
    ) -> Standing:
        ids = {
            *map(source_id, member.sources),
            *(s.source for s in self._memory.said if s.key in member.keys),
        }
        followers = [each for each in self._followers if each.id in ids]
        own = (each for each in refused if each.open and each.member == member and each.said.log in ("", log))
        born = self._memory.born.get(log, {})
        return standing(member, found.newest.get(member), followers, next(own, None), born, timing)

    def _log_status(
        self,
        log: str,
        found: Cover,
        standings: dict[Member, Standing],
        refused: list[Refusal],
        unlinked: str | None,
        timing: Timing,
    ) -> tuple[LogStatus, bool]:
        """And whether its quorum has been lost for long enough to say so."""
        born, quorum = self._memory.born.get(log, {}), found.quorum
        witnesses = tuple(each.status for each in standings.values())

        def status(verdict: Verdict, detail: str | None, head: Head | None = found.head) -> LogStatus:
            size, root = (head.size, head.root.hex()) if head else (None, None)
            return LogStatus(log, verdict, size, root, max(born, default=None), witnesses, detail)

        if evidence := self._history.evidence.get(log):
            return status(Verdict.DIVERGED, summary(evidence), None), False
        if refusal := next((each for each in refused if each.standing and each.said.log == log), None):
            return status(Verdict.DIVERGED, f"{self._refuser(refusal)}: {refusal}", None), False

        live = {
            found.newest[member].key: found.newest[member]
            for member, each in standings.items()
            if each.status.state in _LIVE
        }
        if not quorum.is_met(live):
            hopeful = [member for member, each in standings.items() if not each.failing]
            keys = [found.newest[each].key if each in found.newest else min(each.keys) for each in hopeful]
            causes = [f"{each.name} is {each.state}" for each in witnesses if each.state not in _LIVE]
            causes = [cause.replace("is refuses", "refuses") for cause in causes] + quorum.counted_once(live)
            detail = (
                f"{quorum.count(live)} of the {counted(quorum.needed, 'witness', 'witnesses')} needed "
                f"{noun_for(quorum.count(live), 'keeps', 'keep')} up: {'; '.join(causes)}"
            )
            return status(Verdict.WITNESS_UNUSABLE, detail), not quorum.is_met(keys)
        since = behind_since(born, found.head.size) if found.head else None
        if found.head and not timing.is_long_ago(since):
            if self._history.problem:
                lost = timing.is_long_ago(self._memory.log_failing_since or None)
                return status(Verdict.WITNESS_UNUSABLE, "the registry's newest head is not known"), lost
            if unlisted := self._memory.unlisted_since.get(log):
                detail = "the registry lists no head of this log that the pinned key signed"
                return status(Verdict.WITNESS_UNUSABLE, detail), timing.is_long_ago(unlisted)
            return status(Verdict.WITNESSED, None), False
        if not quorum.is_met([key for key, said in live.items() if said.continuous]):
            return status(
                Verdict.UNWITNESSED, "too few witnesses have made more than a first observation"
            ), False
        lost = bool(found.head) or timing.is_long_ago(self._memory.unlinked_since.get(log))
        return status(Verdict.WITNESS_UNUSABLE, unlinked or "the witnesses' heads are not linked yet"), lost

    def _refuser(self, refusal: Refusal) -> str:
        if refusal.member:
            return refusal.member.name
        names = (each.reader.name for each in self._followers if each.id == refusal.said.source)
        return f"the witness at {next(names)}"

    def _general_troubles(
        self, refused: list[Refusal], unlinked: dict[str, str], timing: Timing
    ) -> list[Trouble]:
        roster = self._shared.roster
        return [
            *(
                Trouble(Kind(kind_of(each)), log, None, summary(each), [evidence_json(each)])
                for log, each in self._history.evidence.items()
            ),
            *(
                Trouble(Kind.WITNESS_REFUSES, each.said.log or None, self._refuser(each), str(each))
                for each in refused
                if each.open
            ),
            *(
                Trouble(Kind.HEADS_UNLINKED, log, None, why)
                for log, why in unlinked.items()
                if timing.is_long_ago(self._memory.unlinked_since[log])
            ),
            *(
                Trouble(Kind.KEY_ROTATED, None, f"{member.name} {step.new}", f"from {step.old} to {step.new}")
                for step in roster.rotations
                if (member := roster.member(str(step.new))) and step.new not in self._terms.trust.witness_keys
            ),
        ]

    def _problems(self) -> list[str]:
        problems = [f"the registry: {self._history.problem}"] if self._history.problem else []
        for number, each in enumerate(self._followers, 1):
            source, name = each.source, f"source {number} ({each.reader.name})"
            problems += [
                f"{name}: {text}" for text in (source.problem, source.fault, source.rejected) if text
            ]
            if source.place.last_key and source.place.last_key not in self._shared.roster.keys:
                problems.append(
                    f"{name}: its lines are under the key {source.place.last_key}, which is not pinned"
                )
        return problems

    def _select(self, covers: dict[str, Cover], refused: list[Refusal], diverged: bool) -> Contents:
        lines = {said for found in covers.values() for said in found.lines}
        for refusal in (each for each in refused if each.said.size is not None):
            # Without the line that ended it, a verifier would take a past refusal for one that stands.
            said = refusal.said
            own = [each for each in lines if each.signed and (each.key, each.log) == (said.key, said.log)]
            newest = sorted(in_order(own), key=lambda each: each.size or 0)[-1:]
            if refusal.standing or has_ended(said, newest):
                lines.add(said)
        history, rotations = self._history, self._shared.roster.rotations
        heads = [found.head for found in covers.values() if found.head and not diverged]
        proofs = [history.proof(link) for found in covers.values() for link in found.links]
        feeds = [each.id for each in self._followers]
        evidence = dict(history.evidence)
        return Contents(
            self._origin, heads, lines, proofs, rotations, evidence, history.newest, feeds, diverged
        )

    def _forget(self, covers: dict[str, Cover], signed: dict[Said, Head], contents: Contents) -> None:
        memory = self._memory
        heads = {signed[said] for found in covers.values() for said in found.lines}
        for log, found in covers.items():
            if found.head and log not in memory.unlinked_since:
                memory.covered[log] = head_row(found.head)
            heads |= {*self._current(signed, log), *filter(None, [found.head])}
            sizes = [head.size for head in heads if head.log.name == log]
            memory.born[log] = thinned(memory.born.get(log, {}), sizes)
        self._history.keep_links(heads)
        keys, kept = {"", *self._shared.roster.keys}, {*windowed(memory.said), *contents.lines}
        memory.said = [each for each in memory.said if each in kept and each.key in keys]


def _not_stripped(signed: list[Said]) -> list[Said]:
    """Any source can serve a node's line without its `line_sig`, with another time or claim of continuity."""
    whole_from: dict[tuple[str, str], int] = {}
    for said in sorted((said for said in signed if said.seq), key=lambda said: said.size or 0):
        whole_from.setdefault((said.key, said.log), said.size or 0)
    return [
        said for said in signed if said.seq or (said.size or 0) < whole_from.get((said.key, said.log), inf)
    ]
