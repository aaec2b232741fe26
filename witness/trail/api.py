"""`Trail`, through which a Python program records, anchors and checks."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from witness.core.errors import Invalid
from witness.system.clock import Clock
from witness.trail.chain import Broken, Chain, earliest
from witness.trail.event import Draft, Event, draft
from witness.trail.folder import MAX_SILENCE, Folder, Witness
from witness.trail.kinds import Payload, fields_of
from witness.trail.redact import redact
from witness.trail.report import Anchoring, Report
from witness.trail.rerun import Rerun
from witness.trail.runs import Runs
from witness.trail.trust import Trust
from witness.trail.verify import ask_witnesses, examine


@dataclass(frozen=True, slots=True)
class Entry:
    """One event of a batch. A negative parent counts back within the batch: -1 is the entry before."""

    payload: Payload
    actor: str
    parents: Sequence[int] = ()


class Trail:
    """A trail's folder. It holds nothing open, and any number of threads and processes may use it at once."""

    def __init__(self, path: str | os.PathLike[str], *, clock: Clock | None = None) -> None:
        self._folder = Folder(Path(path).absolute())
        self._clock = clock or Clock()

    @classmethod
    def create(
        cls,
        path: str | os.PathLike[str],
        *,
        origin: str | None = None,
        witnesses: Iterable[Witness] = (),
        max_silence: str = MAX_SILENCE,
    ) -> Self:
        """Make a key and an empty trail. It never overwrites."""
        Folder.create(Path(path), origin, witnesses, max_silence)
        return cls(path)

    @property
    def vkey(self) -> str:
        """What a witness's operator, and anybody who checks the trail, needs to know."""
        return str(self._folder.key)

    def record(self, payload: Payload, *, actor: str, parents: Sequence[int] = ()) -> int:
        """The new event's number, once it is on disk."""
        return self.record_many([Entry(payload, actor, parents)])[0]

    def record_many(self, entries: Iterable[Entry]) -> range:
        """As `record`, with one write to disk for them all. If one is refused, none is recorded."""
        return self._folder.journal.append([_draft(entry) for entry in entries], self._clock)

    def events(self) -> Iterator[Event]:
        """In order, as far as they link; then it raises `Broken`. Only `verify` compares signed heads."""
        journal = self._folder.journal
        with journal.reading() as lines:
            chain = Chain(lines.forward(), journal.genesis)
            yield from chain
        if fault := earliest(chain.faults):
            raise Broken(fault)

    def anchor(self, *witnesses: Witness) -> Anchoring:
        """Have the head cosigned by the trail's witnesses, which from now on include `witnesses`."""
        from witness.trail.anchor import anchor
        from witness.trail.remote import with_http

        if witnesses:
            self._folder.add_witnesses(witnesses)
        return with_http(lambda http: anchor(self._folder, http))

    def anchoring(self, every: float) -> AbstractContextManager[None]:
        """Anchor in the background: now, every so many seconds, and as the block ends, which waits for it.

        Failures go to the logger `witness.trail`, and the next round tries again.
        """
        from witness.trail.timer import anchoring

        if not every > 0:
            raise Invalid("the time between two rounds must be longer than zero")
        self._folder.require_witnesses()
        self._folder.signer()
        return anchoring(self.anchor, every)

    def verify(
        self,
        *,
        online: bool = False,
        key: str | None = None,
        witnesses: Sequence[Witness] = (),
        policy: str | os.PathLike[str] | None = None,
    ) -> Report:
        """Check it, under your own `key` and `witnesses` or `policy` file, or else under the folder's.

        Only your own can make the report `proved`. The witnesses are asked if `online` is set or
        `witnesses` are given.
        """
        trust = Trust.brought(key, witnesses, None if policy is None else Path(policy))
        return examine(
            self._folder, trust, ask_witnesses(self._folder, trust) if online or witnesses else None
        )

    def redact(
        self,
        events: Iterable[int] = (),
        *,
        older_than: float | None = None,
        actor: str = "operator",
        reason: str | None = None,
    ) -> int:
        """Remove the payloads of `events`, and of all older than that many seconds. Gives how many."""
        return len(redact(self._folder, Runs.of(events), older_than, actor, reason, self._clock))

    def rerun(self, start: int = 0, stop: int | None = None) -> Rerun:
        """The recorded results of the calls among the events from `start` up to `stop`."""
        return Rerun(self._folder, start, stop)


def _draft(entry: Entry) -> Draft:
    if not isinstance(entry.payload, Payload):
        raise Invalid("a payload must be a `Payload`, such as `ToolCall`, or a dataclass derived from one")
    return draft(getattr(entry.payload, "kind", None), entry.actor, entry.parents, fields_of(entry.payload))
