"""Drawing events in order with their branches, as `git log --graph` draws commits."""

import re
from array import array

from witness.core.encoding import printable
from witness.core.jsontext import dumps
from witness.trail.cipher import KEYED
from witness.trail.event import Event

MAX_LANES = 12
_DIGEST = re.compile(f"({KEYED})?[0-9a-f]{{64}}")


class Graph:
    """`learn` every event, and then `draw` each in order. An event holds a lane until its last child."""

    def __init__(self) -> None:
        self._last_child = array("q")
        self._lanes: list[int | None] = []

    def learn(self, event: Event) -> None:
        self._last_child.append(0)
        for parent in event.parents:
            self._last_child[parent] = event.seq

    def holds_lane(self, event: Event) -> bool:
        return event.seq in self._lanes

    def draw(self, event: Event) -> str:
        lanes = self._lanes
        parents = [lane for lane, seq in enumerate(lanes) if seq in event.parents]
        ending = [lane for lane in parents if self._last_child[lanes[lane] or 0] == event.seq]
        if ending:
            own = ending[0]
        elif None in lanes:
            own = lanes.index(None)
        elif len(lanes) < MAX_LANES:
            own = len(lanes)
            lanes.append(None)
        else:  # no room: its parents are still named beside it
            return "│ " * MAX_LANES + "●"
        left, right = min([own, *parents]), max([own, *parents])
        cells = []
        for lane, seq in enumerate(lanes):
            place = 0 if lane == left else 2 if lane == right else 1
            if lane == own:
                mark = "●"
            elif lane in parents:
                mark = ("╰┴╯" if lane in ending else "├┼┤")[place]
            else:
                mark = "│" if seq is not None else "─" if left < lane < right else " "
            cells.append(mark + ("─" if left <= lane < right else " "))
        for lane in ending:
            lanes[lane] = None
        lanes[own] = event.seq if self._last_child[event.seq] else None
        while lanes and lanes[-1] is None:
            lanes.pop()
        return "".join(cells).rstrip()


def describe(event: Event, limit: int | None = 100) -> str:
    """One line: the actor, the kind, and the payload's first `limit` characters."""
    payload = None if event.locked else event.payload
    if event.redacted or event.locked:
        text = "(redacted)" if event.redacted else "(encrypted)"
    elif isinstance(payload, dict) and limit:
        text = " ".join(
            f"{name}={_short(value)}" for name, value in payload.items() if value not in (None, {})
        )
    else:
        text = dumps(payload).decode()
    return f"{event.actor}  {event.kind}  {printable(text, limit or len(text))}".rstrip()


def _short(value: object) -> str:
    if isinstance(value, str) and _DIGEST.fullmatch(value):
        return value[:-52] + "…"
    return dumps(value).decode()
