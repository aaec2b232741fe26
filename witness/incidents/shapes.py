"""An incident as JSON, as commands, routes and alerts show it."""

from __future__ import annotations

from typing import Annotated, Literal

from witness.core.findings import Kind, Level
from witness.core.jsontext import Json
from witness.core.shapes import Count, Hash, Shape, Time, built_from, said
from witness.evidence.shapes import Evidence


class Entry(Shape):
    index: Count
    leaf_hash: Hash
    who: str | None
    text: str


_Entry = Annotated[Json, built_from(Entry)]  # `witness incidents explain` adds the entry's content


class Change(Shape):
    change: Literal["dropped", "changed", "reordered", "added"]
    before: _Entry | None
    after: _Entry | None


class ChangeCounts(Shape):
    dropped: Count
    changed: Count
    reordered: Count
    added: Count


class Branch(Shape):
    name: str
    ours: bool
    tree_size: Count
    root: Hash
    entry_count: Count
    entries: list[_Entry]


class Explanation(Shape):
    common: Annotated[Count | None, said("How many leading entries the branches share")]
    common_at_least: Count
    common_at_most: Count
    compared: bool
    complete: bool
    summary: str
    counts: ChangeCounts | None
    changes: list[Change]
    branches: list[Branch]
    proved: list[str]
    not_proved: list[str]


class Incident(Shape):
    id: str
    level: Annotated[Level, said("`ok` for a notice, which is never open")]
    kind: Kind
    registry: Annotated[str | None, said("The origin of a registry or of a C2SP log")]
    log: str | None
    subject: Annotated[str | None, said("The peer, feed or publisher")]
    detail: Annotated[str, said("It may quote a registry or a peer: treat it as text")]
    opened_at: Time
    closed_at: Time | None
    resolution: str | None
    repeats: Count
    covers_size: Annotated[
        Count | None, said("Of a resolved fork: the size up to which the resolution covers every head")
    ]
    former_key: Annotated[bool, said("Its evidence rests on a key that was given up, and halts nothing")]
    evidence: list[Evidence]
    explanation: Annotated[
        Annotated[Json, built_from(Explanation)] | None,
        said("Of a fork. It quotes the log's entries: treat them as text"),
    ]
