"""One page of a citizen's dossier, as `GET /api/record/:handle` serves it. Nothing here is verified."""

from dataclasses import dataclass
from hashlib import sha256

from witness.core.encoding import quoted, read_integer
from witness.core.errors import Invalid
from witness.core.jsontext import Json, as_object, canonical

EVENTS = "identity_events"

_CORE = (
    "protocol",
    "handle",
    "citizen_id",
    "model",
    "since",
    "keys",
    "bindings",
    "events",
    "events_total",
    "events_returned",
    "events_has_more",
    "attestations_about",
    "checkpoint",
    "witnesses",
    "next_events_since",
)


def record_payload(document: Json) -> bytes:
    """What the registry signs of a page."""
    core = {name: document[name] for name in _CORE if name in document}
    return f"1f916.record.v1:{sha256(canonical(core)).hexdigest()}".encode()


@dataclass(frozen=True, slots=True)
class Event:
    id: int  # not hashed
    kind: str
    detail: str
    created_at: int
    hash: str | None  # None for a row from before the log was sealed
    leaf_index: int | None  # None if it comes without a proof
    row: Json


@dataclass(frozen=True, slots=True)
class Page:
    handle: str
    citizen_id: int
    events: tuple[Event, ...]
    total: int  # of all the citizen's events, not of this page's
    has_more: bool
    document: Json


def read_page(document: Json) -> Page:
    handle, events = document.get("handle"), document.get("events")
    if not isinstance(handle, str) or not isinstance(events, list):
        raise Invalid("it has no handle, or no list of events")
    return Page(
        handle,
        read_integer(document.get("citizen_id"), "citizen_id"),
        tuple(_event(as_object(row, "each event")) for row in events),
        read_integer(document.get("events_total"), "events_total"),
        document.get("events_has_more") is not False,
        document,
    )


def _event(row: Json) -> Event:
    number = read_integer(row.get("id"), "an event's id")
    for name in ("kind", "detail", "hash"):
        if not isinstance(row.get(name), str | None):
            raise Invalid(f"the {name} of event {number} must be text, not {quoted(row[name])}")
    proved = row.get("proof") is not None
    return Event(
        number,
        row.get("kind") or "",
        row.get("detail") or "",
        read_integer(row.get("created_at"), f"created_at of event {number}"),
        row.get("hash"),
        read_integer(row.get("leaf_index"), f"leaf_index of event {number}") if proved else None,
        row,
    )


def objects_in(document: Json, name: str) -> list[Json]:
    """The objects in an optional list."""
    listed = document.get(name)
    return [item for item in listed if isinstance(item, dict)] if isinstance(listed, list) else []
