"""A replay as one HTML file, with no script and nothing to fetch. Others' text stays text."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise

from markupsafe import Markup

from witness import __version__
from witness.core.encoding import printable
from witness.core.errors import Invalid
from witness.system.templates import asset, policy_hash, templates_of
from witness.trail.completeness import GAP
from witness.trail.event import Event
from witness.trail.lanes import LANE, MIDDLE, Lanes, Shapes
from witness.trail.report import CAVEAT, Report
from witness.trail.runs import Runs, events
from witness.trail.timeline import Graph

MAX_EVENTS = 10_000

_SUMMARY, _FIELD = 140, 4_000  # characters
_NOT_SUMMED_UP = ("conversation", "trace", "version", "instructions", "tools", "continues", "repeated")
_ZONES = {
    "covered": "Anchored under keys that the page's maker brought",
    "folder": "Anchored only under keys from the folder",
    "unanchored": "Not anchored",
    "broken": "Not vouched for, as the trail is broken",
}


@dataclass(frozen=True, slots=True)
class _Row:
    seq: int
    time: str
    actor: str
    kind: str
    parents: tuple[int, ...]
    hash: str
    zone: str
    shapes: Shapes
    summary: str
    fields: list[tuple[str, str]]
    failed: bool


def render(
    timeline: Iterable[Event],
    graph: Graph,
    chosen: Runs,
    report: Report,
    headline: tuple[str, str],
    made: str,
    *,
    payloads: bool,
    full: bool,
) -> str:
    """`headline` is the verdict and its level, as the terminal has them."""
    lanes, rows = Lanes(graph), list[_Row]()
    for event in timeline:
        shapes = lanes.draw(event)
        if event.seq in chosen:
            if len(rows) == MAX_EVENTS:
                raise Invalid(f"a page holds at most {MAX_EVENTS:,} events. Choose some with --events")
            rows.append(_row(event, _zone(event.seq, report), shapes, payloads, full))
    width = max((row.shapes.width for row in rows), default=LANE)
    style = Markup(f":root {{ --lanes: {width}px; }}\n") + asset("witness.trail", "replay.css")
    template = templates_of("witness.trail", 2000).get_template("replay.html")
    word, _, rest = headline[0].partition(": ")
    return template.render(
        report=report,
        word=word,
        rest=rest,
        level=headline[1],
        reach=_reach(report),
        zones=_ZONES,
        rows=rows,
        shown={row.seq for row in rows},
        readable=any(row.fields for row in rows),
        middle=MIDDLE,
        made=made,
        version=__version__,
        caveat=CAVEAT,
        style=style,
        style_hash=policy_hash(style),
    )


def _zone(seq: int, report: Report) -> str:
    if report.fault:
        return "broken"
    return "covered" if seq < report.covered else "folder" if seq < report.anchored else "unanchored"


def _reach(report: Report) -> list[tuple[str, str, float, float]]:
    """Each zone that has events: which they are, and where it starts and how wide it is, in percent."""
    edges = sorted({0, report.covered, report.anchored, report.events}) if report.intact else []
    return [
        (
            _zone(first, report),
            events(first, end - 1),
            100 * first / edges[-1],
            100 * (end - first) / edges[-1],
        )
        for first, end in pairwise(edges)
    ]


def _row(event: Event, zone: str, shapes: Shapes, payloads: bool, full: bool) -> _Row:
    fields: Mapping[str, object] = {}
    if payloads and not event.redacted and not event.locked:
        payload = event.payload
        named = payload if isinstance(payload, dict) else {"payload": payload}
        fields = {name: value for name, value in named.items() if value not in (None, {}, [])}
    summary = " · ".join(_gist(value) for name, value in fields.items() if name not in _NOT_SUMMED_UP)
    if event.redacted or event.locked:
        summary = "(redacted)" if event.redacted else "(encrypted)"
    elif fields and event.hidden:
        summary = f"(partly redacted) {summary}"
    return _Row(
        *(event.seq, event.time, event.actor, event.kind, event.parents, event.hash.hex(), zone, shapes),
        printable(summary, _SUMMARY),
        [(name, _written(value, full)) for name, value in fields.items()],
        event.kind == GAP or bool(fields.get("error")),
    )


def _gist(value: object) -> str:
    """Of GenAI messages, what the last one says, without the structure around it."""
    match value:
        case {"messages": [*_, {"parts": [*parts]}]} | [*_, {"parts": [*parts]}]:
            return ", ".join(map(_gist, parts))
        case {"type": "text", "content": str(text)} | str(text):
            return " ".join(text[: _SUMMARY + 1].split())
        case {"type": "tool_call", "name": str(tool)}:
            return f"calls {tool}"
        case {"type": "tool_call_response"}:
            return "a tool's result"
    return _json(value)[: _SUMMARY + 1]


def _json(value: object, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent)


def _written(value: object, full: bool) -> Markup:
    """Line breaks and tabs are kept. Any other control or direction mark is spelled out."""
    text = value if isinstance(value, str) else _json(value, 2)
    over = 0 if full else max(0, len(text) - _FIELD)
    lines = text[: len(text) - over].replace("\t", "    ").split("\n")
    kept = Markup("\n").join(printable(line, len(line)) for line in lines)
    return (
        kept + Markup("<em>{:,} more characters are left out of this page.</em>").format(over)
        if over
        else kept
    )
