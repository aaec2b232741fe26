"""An incident as JSON: for its operator, and less its private details for anybody."""

from witness.core.encoding import printable
from witness.core.findings import Kind, Level
from witness.core.jsontext import Json
from witness.incidents import shapes
from witness.store.incidents import Incident
from witness.store.store import Tx
from witness.system.clock import iso

WITHHELD = "the cause is not published; the operator sees it in `witness status`"

_CAUSE = "cause/"  # and a kind and a subject: the private part of that incident's detail
_PRIVATE = (Kind.JOB_FAILING, Kind.RELOAD_REFUSED)


def keep_cause(tx: Tx, kind: Kind, subject: str, cause: str) -> None:
    tx.values.set(f"{_CAUSE}{kind}/{subject}", printable(cause, 600))


def incident_json(tx: Tx, incident: Incident) -> Json:
    """As commands, routes and alerts show it."""
    found = described(incident)
    if incident.level is Level.DIVERGED:
        found["evidence"] = tx.incidents.evidence_of(incident.id)
        found["explanation"] = tx.explanations.brief(incident.id)
    elif incident.kind in _PRIVATE and incident.closed_at is None:
        cause = tx.values.get(f"{_CAUSE}{incident.kind}/{incident.subject}")
        found["detail"] += f"; {cause}" if cause else ""
    return found


def described(incident: Incident) -> Json:
    """As far as that needs no store."""
    resolved_fork = incident.kind is Kind.SPLIT_VIEW and incident.closed_at and not incident.former_key
    return shapes.Incident(
        id=incident.id,
        level=incident.level,
        kind=incident.kind,
        registry=incident.log.origin or None,
        log=incident.log.name or None,
        subject=incident.subject or None,
        detail=incident.detail,
        opened_at=iso(incident.opened_at),
        closed_at=None if incident.closed_at is None else iso(incident.closed_at),
        resolution=incident.resolution,
        repeats=incident.repeats,
        covers_size=incident.covers if resolved_fork else None,
        former_key=incident.former_key,
        evidence=[],
        explanation=None,
    ).json()


def withheld(incident: Json) -> Json:
    """An incident or an alert, for anybody. A failed delivery may name local files, or quote a program."""
    if incident["kind"] in _PRIVATE:
        return incident | {"detail": f"{incident['detail'].partition('; ')[0]}; {WITHHELD}"}
    return incident | {"detail": WITHHELD} if incident["kind"] == Kind.PUBLISH_FAILED else incident
