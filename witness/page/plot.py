"""The geometry and the labels of a log's plot. Places are percentages, so that it fits any width."""

from dataclasses import dataclass

from witness.core.jsontext import Json
from witness.system.clock import DAY, HOUR, iso

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_UNITS = (("d", 86400, 2), ("h", 3600, 2), ("min", 60, 1))  # each is used from this many of it
_STEPS = (
    *(s * 1000 for s in (1, 2, 5, 15, 30, 60, 120, 300, 900, 1800)),
    *(h * HOUR for h in (1, 2, 6, 12, 24, 48)),
)
_TICKS = 4
_TOP, _BOTTOM = 6, 90  # of the largest size and the smallest
_THINNEST = 0.5
_DRAWN_GAPS = 50


@dataclass(frozen=True, slots=True)
class Band:
    x: float
    width: float
    began: str
    ended: str
    seconds: float


@dataclass(frozen=True, slots=True)
class Plot:
    line: str  # an SVG path in a box of 100 by 100
    low: int
    high: int
    last_y: float
    seconds: float
    ticks: list[tuple[float, str]]
    gaps: list[Band]
    halt: Band | None
    coverage: float | None  # in percent, rounded down; None where it is not recorded

    @property
    def longest_gaps(self) -> list[Band]:
        """As many as are drawn, in order of time."""
        longest = set(sorted(self.gaps, key=lambda gap: -gap.seconds)[:_DRAWN_GAPS])
        return [gap for gap in self.gaps if gap in longest]


def draw(growth: Json) -> Plot:
    start, end, sizes = growth["start"], growth["end"], [size for _, size in growth["points"]]
    length, low, high = max(end - start, 1), min(sizes), max(sizes)

    def x(at: int) -> float:
        return round(min(max((at - start) / length, 0), 1) * 100, 2)

    def y(size: int) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * ((size - low) / (high - low) if high > low else 0.5), 2)

    def band(began: int, ended: int) -> Band:
        width = max(round(x(ended) - x(began), 2), _THINNEST)
        return Band(min(x(began), 100 - width), width, moment(began), moment(ended), (ended - began) / 1000)

    steps = "".join(f"H{x(at)}V{y(size)}" for at, size in growth["points"][1:])
    gaps, halted_at = growth["gaps"] or [], growth["halted_at"]
    missed = sum(ended - began for began, ended in gaps)
    if halted_at is not None:  # the time since then is missed too, though it may be too short for a gap yet
        missed += max(0, end - max(start, halted_at, *(ended for _, ended in gaps)))
    step = next((step for step in _STEPS if length / step <= _TICKS), _STEPS[-1])
    ticks = [(x(at), _tick(at, step)) for at in range(-(-start // step) * step, end, step)]
    return Plot(
        line=f"M0 {y(sizes[0])}{steps}H100",
        low=low,
        high=high,
        last_y=y(sizes[-1]),
        seconds=length / 1000,
        ticks=[(place, label) for place, label in ticks if 7 < place < 93],
        gaps=[band(*gap) for gap in gaps],
        halt=None if halted_at is None else band(halted_at, end),
        coverage=None if growth["gaps"] is None else (length - missed) * 1000 // length / 10,
    )


def _tick(at: int, step: int) -> str:
    text = iso(at)
    return _date(text) if at % DAY == 0 else text[11:19] if step < 60_000 else text[11:16]


def _date(text: str) -> str:
    return f"{int(text[8:10])} {_MONTHS[int(text[5:7]) - 1]}"


def moment(at: int) -> str:
    text = iso(at)
    return f"{_date(text)} {text[:4]}, {text[11:16]} UTC"


def duration(seconds: float) -> str:
    """Rounded down."""
    for unit, length, least in _UNITS:
        if seconds >= length * least:
            return f"{int(seconds // length)} {unit}"
    return f"{int(seconds)} s"
