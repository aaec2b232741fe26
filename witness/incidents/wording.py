"""Composing an alert: of one incident, of many that are alike, or of a drill."""

from collections import defaultdict
from collections.abc import Sequence

from witness.core.encoding import printable
from witness.core.findings import Kind, Level
from witness.core.jsontext import Json
from witness.core.wording import counted
from witness.incidents.meanings import DRILL, FORMER_KEY, MEANINGS, OF_EVENTS, SET_ASIDE, Meaning
from witness.incidents.text import LONGEST_FIELD

ENDS = ("recovered", "resolved", "superseded")  # the events after which an incident is over

_PADDING = "A drill is padded, so that it is no shorter than a real alert with its evidence. " * 100
_PLACE = ("registry", "log", "subject")
_LISTED = 200  # incidents in one summary
_NAMED = 3  # of the subjects, and of the causes, of several incidents


def meaning_of(incident: Json) -> Meaning:
    return FORMER_KEY if incident["former_key"] else MEANINGS[Kind(incident["kind"])]


def compose(event: str, incident: Json, node_name: str, public_url: str | None) -> Json:
    """`event` is opened, escalated, recovered, resolved, superseded, explained, repeated, former-key or notice."""
    kind = Kind(incident["kind"])
    where = " ".join(printable(incident[key], 80) for key in _PLACE if incident.get(key))
    label = event if event in (*OF_EVENTS, "notice") else kind.level
    title = f"[{label.upper()}] {kind}{f': {where}' if where else ''} (seen by {node_name})"
    without_evidence = event == "resolved" and kind.level is not Level.DIVERGED
    meaning = SET_ASIDE if without_evidence else OF_EVENTS.get(event, MEANINGS[kind])
    return incident | _words(event, title, meaning, node_name, public_url)


def summary(id: str, alerts: Sequence[Json], still_open: int) -> Json:
    """One alert in the place of these, which have one event and one kind."""
    first, count = alerts[0], len(alerts)
    shared = {key: first[key] if all(a[key] == first[key] for a in alerts) else None for key in _PLACE}
    label = first["title"].partition(" ")[0]
    rest = f", {still_open:,} still open" if first["event"] in ENDS and still_open else ""
    members = [{key: alert[key] for key in ("id", *_PLACE, "detail")} for alert in alerts[:_LISTED]]
    return (
        first
        | shared
        | {
            "title": f"{label} {first['kind']}: {counted(count, 'incident')}{rest} (seen by {first['node']})",
            "detail": printable("; ".join(causes(alerts)), LONGEST_FIELD),
            "summary": {"id": id, "count": count, "still_open": still_open, "incidents": members},
        }
    )


def causes(incidents: Sequence[Json]) -> list[str]:
    """The commonest details of several incidents, each after those that it is about."""
    by_detail = defaultdict(list)
    for incident in incidents:
        by_detail[incident["detail"]].append(about(incident) or "this node")
    ranked = sorted(by_detail.items(), key=lambda item: -len(item[1]))
    lines = [f"{some(names)}: {printable(detail, 200)}" for detail, names in ranked[:_NAMED]]
    others = [name for _, names in ranked[_NAMED:] for name in names]
    return [*lines, f"{some(others)}: other details"] if others else lines


def about(incident: Json) -> str:
    return incident["subject"] or "/".join(filter(None, (incident["registry"], incident["log"])))


def some(names: Sequence[str]) -> str:
    more = len(names) - _NAMED
    return ", ".join(printable(name, 80) for name in names[:_NAMED]) + (
        f" and {more:,} more" if more > 0 else ""
    )


def drill(at: str, node_name: str, public_url: str | None) -> Json:
    """It has an alert's shape, but a level and a kind on which no program would act."""
    incident: Json = dict.fromkeys(("registry", "log", "subject", "closed_at", "resolution", "explanation"))
    incident |= {
        "id": "drill",
        "level": Level.OK,
        "kind": "drill",
        "detail": _PADDING.strip(),
        "opened_at": at,
    }
    title = f"[DRILL] a test alert from {node_name}; nothing is wrong"
    return incident | {"repeats": 0, "evidence": []} | _words("drill", title, DRILL, node_name, public_url)


def _words(event: str, title: str, meaning: Meaning, node_name: str, public_url: str | None) -> Json:
    return {
        "event": event,
        "drill": event == "drill",
        "node": node_name,
        "url": public_url,
        "title": title,
        "summary": None,
        **meaning._asdict(),
    }
