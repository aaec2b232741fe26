"""Day-file lines as subscribers get them."""

from __future__ import annotations

from typing import Annotated, Literal

from msgspec import UNSET, Raw, UnsetType

from witness.core.jsontext import Json
from witness.core.shapes import Count, Hash, Key, Milliseconds, Shape, Time, built_from, said


# Nothing builds this: a line is in the format of `witness.mjs`, and is served as the bytes that were signed.
# A test holds it to each kind of line that `witness.f916.lines` writes.
class Line(Shape):
    type: Literal["witness-countersignature", "witness-finding", "witness-gap"]
    registry: str
    status: Annotated[str, said("Only `countersigned` vouches for a head")]
    at: Time
    seq: Count
    prev: Annotated[Hash, said("The SHA-256 of the line before")]
    from_root: Hash | None
    witness_public_key: Key
    line_sig: str
    log: str | UnsetType = UNSET
    tree_size: Count | UnsetType = UNSET
    root: Hash | UnsetType = UNSET
    created_at: Milliseconds | UnsetType = UNSET
    registry_sig: str | UnsetType = UNSET
    witness_sig: str | UnsetType = UNSET
    consistency: str | UnsetType = UNSET
    level: str | UnsetType = UNSET
    kind: str | UnsetType = UNSET
    incident: str | UnsetType = UNSET
    detail: str | UnsetType = UNSET
    offered: Json | UnsetType = UNSET
    missing: Annotated[tuple[Count, Count] | UnsetType, said("Of a gap: its first and last seq")] = UNSET
    reason: Annotated[Literal["lost", "clock"] | UnsetType, said("Of a gap")] = UNSET


class Lines(Shape):
    lines: list[Annotated[Raw, built_from(Line)]]
    cursor: str
    more: bool
