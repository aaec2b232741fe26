"""One watched log, ready to be read: where its entries come from, and what is looked for in them."""

from collections.abc import AsyncGenerator, Iterable, Sequence
from contextlib import aclosing
from pathlib import Path
from typing import NamedTuple

from witness.config.logs import LogSection
from witness.config.watches import Field, Target, Watch
from witness.core.errors import Outage
from witness.core.head import Head
from witness.f916.client import RegistryClient
from witness.f916.heads import RegistryPin
from witness.mirror.folder import mirrors_of
from witness.system.clock import Clock
from witness.system.http import Http
from witness.watch import citizens
from witness.watch.matching import Matcher, Sifted
from witness.watch.rows import RowSource
from witness.watch.sigsum import SigsumSource
from witness.watch.slices import LONGEST_ENTRY, Mapper
from witness.watch.source import Paths, Source
from witness.watch.stretch import Stretch
from witness.watch.tiles import LAYOUTS, TileSource


class Step(NamedTuple):
    start: int
    end: int
    sifted: Sifted


_NOTHING = Sifted([], 0)


def joined(steps: Iterable[Step]) -> Step:
    """Of one or more steps that follow one another."""
    first, end, (found, unparsable) = next(steps := iter(steps))
    found = [*found]
    for start, end, sifted in steps:
        found += sifted.found
        unparsable = sifted.unparsable + (unparsable if sifted.unparsable == end - start else 0)
    return Step(first, end, Sifted(found, unparsable))


class Reader:
    def __init__(
        self,
        target: Target,
        state_dir: Path,
        http: Http,
        clock: Clock,
        mapper: Mapper,
        registry: RegistryClient | None = None,
    ) -> None:
        """With the `registry` client that polls, requests for rows give way to those for heads."""
        self.target = target
        self._map = mapper
        self._of_citizens = [watch for watch in target.watches if watch.field is Field.CITIZEN]
        self.citizens = citizens.Citizens(term for watch in self._of_citizens for term in watch.terms)
        self._source: Source
        if isinstance(section := target.source, LogSection):
            paths = Paths(http, str(section.url), clock)
            layout = LAYOUTS.get(section.api)
            self._source = TileSource(paths, layout, mapper) if layout else SigsumSource(paths)
        else:
            self._registry = registry or section.client(http, clock)
            mirror = mirrors_of(state_dir, target.log.origin) / target.log.name
            self._source = RowSource(self._registry, mirror, self.citizens.notice, mapper)

    async def look_up(self, pin: RegistryPin, handle: str) -> None:
        """By its dossier or, where the registry has none, by the rows so far."""
        if (number := await citizens.number_of(self._registry, pin, handle)) is not None:
            self.citizens.learn(handle, number)
        else:
            await self.citizens.find_in_rows(self._registry, handle)

    @property
    def nobody(self) -> str | None:
        """The trouble with watches on citizens that the registry does not know."""
        unknown = self.citizens.unknown
        names = [watch.name for watch in self._of_citizens if unknown.intersection(watch.terms)]
        return f"the registry has no citizen with a handle in {', '.join(names[:5])}" if names else None

    def matcher(self, watches: Sequence[Watch]) -> Matcher:
        return Matcher(self.target.format, watches, self.citizens.handles)

    async def steps(self, matcher: Matcher, head: Head, start: int, end: int) -> AsyncGenerator[Step]:
        """They join up, from `start` to `end`. Raises `Outage` once an attempt gets no further."""
        while (began := start) < end:
            try:
                async with aclosing(self._source.read(head, start, end)) as stretches:
                    async for stretch in stretches:
                        step = await self._sift(matcher, stretch, range(start, min(end, stretch.end)))
                        yield step
                        start = step.end
            except Outage:
                if start == began:
                    raise

    async def _sift(self, matcher: Matcher, stretch: Stretch, indexes: range) -> Step:
        def sift(index: int) -> Sifted:
            """An object kept for each entry would bring on full garbage collections, which stop the node."""
            return sifted if (sifted := matcher.sift(stretch, index, index + 1)).found else _NOTHING

        results = await self._map(sift, indexes, large=max(map(len, stretch.entries)) > LONGEST_ENTRY)
        return joined(Step(index, index + 1, each) for index, each in enumerate(results, indexes.start))
