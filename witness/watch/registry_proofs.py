"""The subtrees on each side of some rows, from a registry's proofs. They count only once they give a head's root."""

from typing import NamedTuple

from witness.core.encoding import read_integer, read_proof
from witness.core.errors import Invalid, Outage
from witness.core.head import Head
from witness.core.jsontext import as_object
from witness.f916.client import RegistryClient
from witness.watch.stretch import Span, beside


class Place(NamedTuple):
    at: int
    size: int  # of the first head that covered it
    before: dict[Span, bytes]  # these are the same in every larger tree


async def place_of(client: RegistryClient, log: str, row_id: int) -> Place:
    document = await client.get("/api/proof", {"log": log, "event": row_id}, spare=True)
    try:
        size = read_integer(as_object(document.get("checkpoint"), "checkpoint").get("tree_size"), "tree_size")
        at = read_integer(as_object(document.get("event"), "event").get("leaf_index"), "leaf_index", size - 1)
        siblings = zip(beside(at, at + 1, size), read_proof(document.get("proof")), strict=False)
    except Invalid as error:
        raise Outage(f"the answer of /api/proof is refused: {error}") from None
    return Place(at, size, {span: root for span, root in siblings if span.end <= at})


async def after(client: RegistryClient, head: Head, size: int) -> dict[Span, bytes]:
    """A consistency proof ends as the inclusion proof of the smaller tree's last leaf does."""
    if size == head.size:
        return {}
    route = "/api/checkpoint/consistency"
    document = await client.get(route, {"log": head.log.name, "from": size, "to": head.size}, spare=True)
    try:
        hashes = read_proof(document.get("proof"))
    except Invalid as error:
        raise Outage(f"the answer of {route} is refused: {error}") from None
    siblings = zip(reversed(beside(size - 1, size, head.size)), reversed(hashes), strict=False)
    return {span: root for span, root in siblings if span.start >= size}
