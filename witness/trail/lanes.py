"""The timeline's branches as SVG shapes, one row at a time, laid out as the terminal has them."""

from dataclasses import dataclass

from witness.trail.event import Event
from witness.trail.timeline import Graph

LANE, MIDDLE = 14, 20  # pixels: between two lanes, and from a row's top to its dot

_THROUGH, _JOINING = "│├┼┤", "╰┴╯├┼┤"


@dataclass(frozen=True, slots=True)
class Shapes:
    """Each number is an x. A row may grow to any height, so the lines that leave it run to its bottom."""

    dot: int
    through: list[int]
    paths: list[str]  # from the row's top to the dot
    onward: bool  # whether a line leaves the dot
    width: int


class Lanes:
    """`draw` every event in order, with a graph that has learnt them all."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._open: set[int] = set()

    def draw(self, event: Event) -> Shapes:
        marks = {LANE // 2 + lane * LANE: mark for lane, mark in enumerate(self._graph.draw(event)[::2])}
        dot = next(x for x, mark in marks.items() if mark == "●")
        through = [x for x, mark in marks.items() if mark in _THROUGH]
        arriving = [x for x, mark in marks.items() if mark in _JOINING or (x == dot and x in self._open)]
        paths = [f"M{x} 0C{x} {MIDDLE * 3 // 4} {x} {MIDDLE} {dot} {MIDDLE}" for x in arriving]
        onward = self._graph.holds_lane(event)
        self._open = {*through, *[dot] * onward}
        return Shapes(dot, through, paths, onward, len(marks) * LANE)
