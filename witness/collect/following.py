"""Following one source: its new lines are checked, and then kept together with its place."""

import copy
from collections.abc import Callable, Iterable
from contextlib import aclosing, suppress
from dataclasses import dataclass

import msgspec

from witness.collect.checking import Checker
from witness.collect.history import History
from witness.collect.roster import Roster
from witness.collect.sources import Reader, Site
from witness.collect.state import Memory, Place, Source
from witness.core.errors import Outage
from witness.f916.witness_rotation import Rotation
from witness.system.clock import DAY, Clock
from witness.verify.collected import Excerpt

_ASK_BESIDE = 300.0  # for evidence and rotations, while no line gives cause to


@dataclass(slots=True)
class Shared:
    """What the followers of one registry have in common."""

    memory: Memory
    history: History
    roster: Roster
    origin: str | None
    clock: Clock

    def follow(self, offered: Iterable[Rotation]) -> bool:
        """Gives whether any of these rotations was followed."""
        before, self.roster = self.roster, self.roster.following(offered, self.clock.now())
        self.memory.rotations = [each.to_json() for each in self.roster.rotations]
        return self.roster is not before


class Follower:
    def __init__(self, id: str, reader: Reader, shared: Shared) -> None:
        self.id = id
        self.reader = reader
        self.source = shared.memory.sources.setdefault(id, Source())
        self.source.problem = self.source.problem or "it has not been read yet"
        self._shared = shared
        self._ask_at = 0.0
        self.asked = False

    async def follow(self, interval: float, changed: Callable[[], None]) -> None:
        clock = self._shared.clock
        while True:
            await self.read()
            changed()
            began = clock.monotonic()
            if isinstance(self.reader, Site) and not (self.source.problem or self.source.fault):
                with suppress(Outage):  # the next reading finds out whether more than the stream is down
                    await self._stream(self.reader, changed)
            await clock.sleep(interval - min(clock.monotonic() - began, interval))

    def recall(self, excerpts: Iterable[Excerpt]) -> None:
        """Lines of an earlier file, whose state is lost. They are checked as any others."""
        checker = self._checker()
        for each in excerpts:
            checker.last_key = each.key or ""
            checker.take(each.text, chained=False)
        self.source.lines = checker.number
        self._shared.memory.said += checker.said()

    async def read(self) -> None:
        source, now = self.source, self._shared.clock.now()
        # After so long, what held it up is no longer among the files that a newcomer reads.
        if now - source.heard_at > 2 * DAY and source.place.tips:
            source.place = Place()
        try:
            await self._read()
            if await self._ask_beside():
                await self._read()
        except Outage as error:
            source.problem, source.failing_since = str(error), source.failing_since or now
        else:
            source.problem, source.failing_since = None, 0
        self.asked = True

    async def _read(self) -> None:
        if self.source.place.keys != (keys := sorted(self._shared.roster.keys)):
            self.source.place = Place(keys=keys)  # lines under a key that is new to us were passed over
        place, checker = copy.deepcopy(self.source.place), self._checker()
        try:
            await self.reader.read(place, checker, self._shared.clock.now())
        except Outage:
            self._keep(checker, place, whole=False)
            raise
        self._keep(checker, place, whole=True)

    async def _stream(self, site: Site, changed: Callable[[], None]) -> None:
        async with aclosing(site.events(self.source.place)) as stream:
            async for events in stream:
                if self.source.place.keys != sorted(self._shared.roster.keys):
                    return
                if events:
                    place, checker = msgspec.structs.replace(self.source.place), self._checker()
                    for place.after, text in events:
                        checker.take(text)
                    self._keep(checker, place, whole=True)
                    changed()
                if self.source.fault or await self._ask_beside():
                    return

    def _checker(self) -> Checker:
        shared = self._shared
        return Checker(self.id, self.source, shared.roster, shared.history, shared.origin, shared.clock.now())

    def _keep(self, checker: Checker, place: Place, *, whole: bool) -> None:
        """Lines with a fault leave the place as it was, so the fault shows until they are served sound."""
        source, memory = self.source, self._shared.memory
        # A line that is read again is no newer.
        known = {each.text for each in memory.said if each.source == self.id}
        said = [each for each in checker.said() if each.text not in known]
        if not (fault := checker.fault()):
            source.heard_at = self._shared.clock.now() if checker.number > source.lines else source.heard_at
            source.place = checker.moved(place)
        source.fault = fault or (None if whole else source.fault)
        source.origins, source.lines = sorted(checker.origins), checker.number
        source.rejected = checker.rejected
        memory.said = [
            msgspec.structs.replace(each, key=checker.first_key)
            if each.source == self.id and not each.key
            else each
            for each in (*memory.said, *said)
        ]

    async def _ask_beside(self) -> bool:
        """For rotations and evidence. Gives whether a rotation was followed."""
        shared, place = self._shared, self.source.place
        own = [each for each in shared.memory.said if each.source == self.id]
        refuses = own and not max(own, key=lambda each: each.number).signed and not shared.history.evidence
        stranger = place.last_key and place.last_key not in shared.roster.keys
        if not (refuses or stranger or shared.clock.monotonic() >= self._ask_at):
            return False
        shared.history.take_evidence(await self.reader.evidence(place, self.source.origins))
        offered = await self.reader.rotations(place)
        self._ask_at = shared.clock.monotonic() + _ASK_BESIDE
        return shared.follow(offered)
