"""Whether the recordings in a trail are whole, from kinds and parents alone: it needs no key."""

from witness.core.wording import noun_for
from witness.trail.event import Event
from witness.trail.runs import Runs

STARTED, GAP, ENDED = "recording_started", "recording_gap", "recording_ended"


class Completeness:
    """`learn` every event in order."""

    def __init__(self) -> None:
        self._unfinished: set[int] = set()
        self._gaps = Runs()

    def learn(self, event: Event) -> None:
        if event.kind == STARTED:
            self._unfinished.add(event.seq)
        elif event.kind == ENDED:
            self._unfinished.difference_update(event.parents)
        elif event.kind == GAP:
            self._gaps.add(event.seq, event.seq)

    def findings(self) -> tuple[str, ...]:
        """Empty if every recording is whole."""
        found = []
        if self._gaps.spans:
            found.append(f"The recorder lost something: see {_named(self._gaps)} ({GAP}).")
        if self._unfinished:
            found.append(
                f"A recording has no end: see {_named(Runs.of(self._unfinished))} ({STARTED}). "
                "Its recorder still runs, was killed, or could no longer write."
            )
        return tuple(found)


def _named(events: Runs) -> str:
    return f"{noun_for(len(events), 'event')} {events}"
