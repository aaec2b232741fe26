"""Collecting for a C2SP log: offer each checkpoint to the witnesses of a policy, and keep the cosigned note."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from witness.c2sp.heads import LogPin, open_head
from witness.c2sp.note import SignedNote
from witness.c2sp.policy import NONE
from witness.c2sp.submit import Ahead, Conflict, submit
from witness.c2sp.tiles import TilesClient
from witness.collect.gatherer import Gatherer
from witness.collect.lag import behind_since, lag_of, note_birth, seconds_since, thinned
from witness.collect.local import LocalFiles
from witness.collect.standing import Standing, Timing
from witness.collect.state import Cosigning, Memory
from witness.collect.status import Kind, LogStatus, Outcome, State, Status, Trouble, WitnessStatus
from witness.collect.terms import Tlog
from witness.core.errors import Invalid, Outage
from witness.core.head import Head, LogId
from witness.core.judge import Behind, Extends, Forks, judge
from witness.core.merkle import verify_consistency
from witness.evidence.file import Evidence, evidence_json, open_evidence, summary
from witness.evidence.pins import Pins
from witness.system.clock import Clock, iso
from witness.system.http import Http
from witness.system.pace import Pace
from witness.verify.report import Verdict
from witness.verify.sources import is_url

_WAITING = 16  # checkpoints whose cosignatures are kept until there are enough


class TlogGatherer(Gatherer):
    def __init__(
        self, terms: Tlog, memory: Memory, http: Http, clock: Clock, interval: float, patience: float
    ) -> None:
        self._terms, self._policy, self._memory = terms, terms.policy, memory
        self._http, self._clock, self._interval, self._patience = http, clock, interval, patience
        self._tiles = TilesClient(
            http if is_url(terms.location) else LocalFiles(), terms.location, Pace(clock)
        )
        self._born = memory.born.setdefault(terms.log, {})
        vkeys = {name: str(self._policy.witnesses[name]) for name in self._policy.urls}
        self._cosignings = {name: memory.cosignings.get(vkey, Cosigning()) for name, vkey in vkeys.items()}
        memory.cosignings = {vkeys[name]: each for name, each in self._cosignings.items()}
        self._problem: str | None = "it has not been asked yet"
        self._asked: set[str | None] = set()  # witnesses, and None for the log
        self._news = asyncio.Condition()
        self._notes: dict[int, SignedNote] = {}  # by size, with the cosignatures so far
        self._evidence: Evidence | None = None
        for text in memory.notes:
            self.remember(text)
        pins = Pins(logs=[LogPin(terms.log, key) for key in self._policy.logs if self._is_log_key(key.name)])
        for piece in memory.evidence:
            with suppress(Invalid):
                self._evidence = open_evidence(piece, pins)

    def _is_log_key(self, name: str) -> bool:
        return bool(self._terms.expected_origin) or name == self._terms.log

    def remember(self, text: str) -> None:
        """A note of an earlier run, if it holds under today's policy."""
        with suppress(Invalid):
            note = SignedNote.parse(text)
            self._notes.setdefault(self._open(note).size, note)

    def _open(self, note: SignedNote) -> Head:
        if note.checkpoint.origin != self._terms.log:
            raise Invalid(f"its origin is not {self._terms.log}")
        found = self._policy.check(note, self._terms.expected_origin)
        return open_head(note, LogId(self._terms.log), [found.log.key])

    async def look(self) -> None:
        await self._poll()
        await asyncio.gather(*map(self._offer, self._cosignings))

    def loops(self, changed: Callable[[], None]) -> list[Coroutine[Any, Any, None]]:
        async def poll() -> None:
            while True:
                await self._poll()
                changed()
                async with self._news:
                    self._news.notify_all()
                await self._clock.sleep(self._interval)

        async def offer(name: str) -> None:
            while True:
                async with self._news:
                    await self._news.wait()
                await self._offer(name)
                changed()

        return [*map(offer, self._cosignings), poll()]

    @property
    def ready(self) -> bool:
        return len(self._asked) > len(self._cosignings)

    async def _poll(self) -> None:
        memory, now = self._memory, self._clock.now()
        try:
            await self._take(await self._tiles.checkpoint())
            self._problem, memory.log_failing_since = None, 0
        except (Outage, Invalid) as error:
            self._problem, memory.log_failing_since = str(error), memory.log_failing_since or now
        self._asked.add(None)

    async def _take(self, note: SignedNote) -> None:
        """Only a checkpoint that extends the last is offered: a witness that is new would sign any."""
        head, proof = self._open(note), None
        last = self._open(self._notes[max(self._notes)]) if self._notes else None
        if last and 0 < last.size < head.size:
            proof = await self._tiles.proof(last.size, head.size)
        elif last and head.size < last.size:
            with suppress(Outage):
                proof = await self._tiles.proof(head.size, last.size) if head.size else None
        match judge(last, head, proof):
            case Forks(evidence) if not self._evidence:
                self._evidence = evidence
                self._memory.evidence.append(evidence_json(evidence))
            case Forks():
                pass
            case Extends():
                self._notes.setdefault(head.size, note)
                note_birth(self._born, head.size, self._clock.now())
            case verdict:
                how = "is older than" if isinstance(verdict, Behind) else "is not proved to extend"
                raise Outage(f"its checkpoint of size {head.size} {how} the one of size {max(self._notes)}")

    async def _offer(self, name: str) -> None:
        cosigning, key, now = self._cosignings[name], self._policy.witnesses[name], self._clock.now()
        note = self._notes.get(size := max(self._notes, default=0))
        # A cosignature says when it was made, so an idle log's is renewed. Each run asks at least once.
        fresh = name in self._asked and seconds_since(cosigning.at, now) < self._patience / 2
        if note and not self._evidence and (cosigning.problem or cosigning.size != size or not fresh):

            async def prove(old: int) -> tuple[bytes, ...]:
                proof = await self._tiles.proof(old, size)
                if not verify_consistency(
                    old, proof.prefix_root or b"", size, note.checkpoint.root, proof.hashes
                ):
                    raise Outage("the log's tiles do not lead to its checkpoint")
                return proof.hashes

            try:
                url, bare = self._policy.urls[name], self._without(note, *self._policy.witnesses)
                line = await submit(self._http, bare, key, url, prove, cosigning.size or 0)
            except Outage as error:
                cosigning.problem, cosigning.failing_since = str(error), cosigning.failing_since or now
                # One that reads the log itself may be ahead of us. An outage does not take a refusal back.
                cosigning.refuses |= isinstance(error, Conflict) and not isinstance(error, Ahead)
            else:
                others = self._without(self._notes.get(size, note), name)
                self._notes[size] = SignedNote(note.checkpoint, (*others.signatures, line))
                cosigning.size, cosigning.at = size, now
                cosigning.problem, cosigning.failing_since, cosigning.refuses = None, 0, False
        self._asked.add(name)

    def _without(self, note: SignedNote, *names: str) -> SignedNote:
        keys = {(self._policy.witnesses[name].name, self._policy.witnesses[name].id) for name in names}
        return SignedNote(note.checkpoint, tuple(e for e in note.signatures if (e.name, e.id) not in keys))

    async def outcome(self) -> Outcome:
        memory, policy, log = self._memory, self._policy, self._terms.log
        timing = Timing(self._clock.now(), memory.started_at, self._patience)
        sizes = sorted(self._notes, reverse=True)
        met = (
            size for size in sizes if policy.check(self._notes[size], self._terms.expected_origin).quorum_met
        )
        covered = self._notes.get(size := next(met, -1))
        self._notes = {each: self._notes[each] for each in sizes if each == size or each in sizes[:_WAITING]}
        memory.notes = [str(note) for each, note in self._notes.items() if each >= size]
        kept = thinned(self._born, [size, *(each.size or 0 for each in self._cosignings.values())])
        self._born = memory.born[log] = kept

        standings = [self._standing(name, timing) for name in self._cosignings]
        witnesses = tuple(each.status for each in standings)
        troubles = [
            Trouble(
                Kind.WITNESS_REFUSES if each.state is State.REFUSES else Kind.WITNESS_FAILING,
                log,
                each.name,
                why,
            )
            for each, failing in standings
            if failing and (why := each.detail or "")
        ]
        verdict, detail = self._verdict(standings, size, troubles, timing)
        head = covered.checkpoint if covered and not self._evidence else None
        shown, root = (head.size, head.root.hex()) if head else (None, None)
        status = LogStatus(log, verdict, shown, root, max(sizes, default=None), witnesses, detail)
        problems = (f"the log: {self._problem}",) if self._problem else ()
        evidence = (evidence_json(self._evidence),) if self._evidence else ()
        text = str(covered).encode() if covered else None
        return Outcome(Status(iso(timing.now), (status,), problems, evidence), troubles, text)

    def _verdict(
        self, standings: list[Standing], size: int, troubles: list[Trouble], timing: Timing
    ) -> tuple[Verdict, str | None]:
        """`size` is the covered one, or -1. The log's own troubles are added to the witnesses'."""
        policy, log = self._policy, self._terms.log
        if self._evidence:
            detail = summary(self._evidence)
            troubles.append(Trouble(Kind.SPLIT_VIEW, log, None, detail, [evidence_json(self._evidence)]))
            return Verdict.DIVERGED, detail
        down = [each for each, _ in standings if each.state not in (State.CURRENT, State.BEHIND)]
        late = timing.is_long_ago(behind_since(self._born, size))
        cause = None
        if self._problem:
            cause = f"the log's newest checkpoint is not known: {self._problem}"
        elif size < 0 or late or not policy.is_quorum({*self._cosignings} - {each.name for each in down}):
            causes = "; ".join(f"{each.name}: {each.detail}" for each in down)
            cause = (
                f"the quorum {policy.quorum} is not met: {causes or 'no checkpoint has enough cosignatures'}"
            )
        hopeless = not policy.is_quorum([each.name for each, failing in standings if not failing])
        if cause and (hopeless or late or timing.is_long_ago(self._memory.log_failing_since or None)):
            troubles.append(Trouble(Kind.QUORUM_LOST, log, None, cause))
        if refuser := next((each for each in down if each.state is State.REFUSES), None):
            return Verdict.DIVERGED, f"{refuser.name} refuses: {refuser.detail}"
        if cause:
            return Verdict.WITNESS_UNUSABLE, cause
        return Verdict.UNWITNESSED if policy.quorum == NONE else Verdict.WITNESSED, None

    def _standing(self, name: str, timing: Timing) -> Standing:
        each = self._cosignings[name]
        size, since = each.size, None if each.size is None else behind_since(self._born, each.size)
        leaves, seconds = lag_of(self._born, size, timing.now)
        state, detail, failing = State.CURRENT if since is None else State.BEHIND, each.problem, False
        if each.refuses:
            state, failing = State.REFUSES, True
        elif each.problem:
            state, failing = State.UNREADABLE, timing.is_long_ago(each.failing_since)
        elif size is None or name not in self._asked:
            state, detail = State.ABSENT, "it has not been offered a checkpoint yet"
        return Standing(WitnessStatus(name, state, size, leaves, seconds, detail), failing)
