"""Heads and evidence as JSON. Import it where it is used: the offline tools start without msgspec."""

from __future__ import annotations

from typing import Annotated, Literal

from witness.core.jsontext import Json
from witness.core.shapes import Count, Hash, Milliseconds, Proof, Shape, built_from_one_of, said


class RegistryHead(Shape):
    registry: str
    log: str
    tree_size: Count
    root: Hash
    created_at: Milliseconds
    sig: str


class NoteHead(Shape):
    note: Annotated[str, said("A C2SP signed note")]


Head = Annotated[Json, built_from_one_of("Head", RegistryHead, NoteHead)]


class _Evidence(Shape):
    format: Literal["witness-node.evidence.v1"]


class SplitView(_Evidence):
    kind: Literal["split-view"]
    smaller: Head
    larger: Head
    prefix_root: Annotated[Hash, said("The larger tree's root at the smaller size")]
    proof: Proof


class ChainBroken(_Evidence, kw_only=True):
    kind: Literal["chain-broken"]
    head: Head
    leaf_index: Count
    row_id: Count | None = None
    row: Json
    proof: Proof
    previous: Hash
    previous_proof: Proof


Evidence = Annotated[Json, built_from_one_of("Evidence", SplitView, ChainBroken)]
