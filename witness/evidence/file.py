"""The evidence file: a small document that proves misbehaviour to anybody who has the log's key."""

from typing import Final

from witness.c2sp.note import SignedNote
from witness.core.encoding import quoted, read_hash, read_integer, read_proof
from witness.core.errors import Invalid
from witness.core.findings import Kind
from witness.core.head import Head
from witness.core.jsontext import Json, as_object
from witness.core.judge import SplitView
from witness.evidence.chain import ChainBroken
from witness.evidence.pins import Pins, head_json
from witness.f916.rows import hashed_part

FORMAT: Final = "witness-node.evidence.v1"

Evidence = SplitView | ChainBroken


def kind_of(evidence: Evidence) -> Kind:
    return Kind.SPLIT_VIEW if isinstance(evidence, SplitView) else Kind.CHAIN_BROKEN


def heads_of(evidence: Evidence) -> tuple[Head, ...]:
    """The signed heads that it rests on, smallest first."""
    return (evidence.smaller, evidence.larger) if isinstance(evidence, SplitView) else (evidence.head,)


def summary(evidence: Evidence) -> str:
    """What it proves, in one sentence."""
    if isinstance(evidence, ChainBroken):
        row = (
            f"row {evidence.row_id} (leaf {evidence.index})" if evidence.row_id else f"leaf {evidence.index}"
        )
        return f"In the signed tree of size {evidence.head.size}, {row} does not link to the row before it."
    smaller, larger = evidence.smaller, evidence.larger
    if smaller.size == larger.size:
        roots = f"{smaller.root.hex()[:12]} and {larger.root.hex()[:12]}"
        return f"The log's key signed two different roots at size {smaller.size}: {roots}."
    return (
        f"The log's key signed root {smaller.root.hex()[:12]} at size {smaller.size}, and also a tree of "
        f"size {larger.size} whose first {smaller.size} leaves have root {evidence.prefix_root.hex()[:12]}."
    )


def evidence_json(evidence: Evidence) -> Json:
    from witness.evidence import shapes

    proof = [item.hex() for item in evidence.proof]
    if isinstance(evidence, SplitView):
        smaller, larger = head_json(evidence.smaller), head_json(evidence.larger)
        return shapes.SplitView(
            FORMAT, "split-view", smaller, larger, evidence.prefix_root.hex(), proof
        ).json()
    return shapes.ChainBroken(
        FORMAT,
        kind="chain-broken",
        head=head_json(evidence.head),
        leaf_index=evidence.index,
        row_id=evidence.row_id,
        row=evidence.row,
        proof=proof,
        previous=evidence.previous,
        previous_proof=[item.hex() for item in evidence.previous_proof],
    ).json()


def same_pair(one: Json, other: Json) -> bool:
    """Whether two split views rest on the same two heads, in either order. Other evidence must be equal."""
    if not one["kind"] == other["kind"] == Kind.SPLIT_VIEW:
        return one == other
    pair = [one["smaller"], one["larger"]]
    return [other["smaller"], other["larger"]] in (pair, pair[::-1])


def tree_of(head: Json) -> tuple[int, str]:
    """The size and root of a head in stored evidence, whose key may no longer be pinned."""
    if "note" in head:
        checkpoint = SignedNote.parse(head["note"]).checkpoint
        return checkpoint.size, checkpoint.root.hex()
    return head["tree_size"], head["root"]


def trees_in(split_view: Json) -> tuple[tuple[int, str], tuple[int, str]]:
    return tree_of(split_view["smaller"]), tree_of(split_view["larger"])


def open_evidence(value: object, pins: Pins) -> Evidence:
    """Verify an EVIDENCE under our own keys. Raises `Invalid`, saying which condition fails."""
    document = as_object(value, "evidence")
    if document.get("format") != FORMAT:
        raise Invalid(f"format must be {FORMAT!r}, not {quoted(document.get('format'))}")
    kind, proof = document.get("kind"), read_proof(document.get("proof"))
    if kind == Kind.SPLIT_VIEW:
        smaller, larger = pins.open(document.get("smaller")), pins.open(document.get("larger"))
        return SplitView(smaller, larger, read_hash(document.get("prefix_root"), "prefix_root"), proof)
    if kind == Kind.CHAIN_BROKEN:
        head = pins.open(document.get("head"))
        return ChainBroken(
            head,
            read_integer(document.get("leaf_index"), "leaf_index"),
            hashed_part(head.log.name, as_object(document.get("row"), "row")),
            proof,
            read_hash(document.get("previous"), "previous").hex(),
            read_proof(document.get("previous_proof"), "previous_proof"),
            None if document.get("row_id") is None else read_integer(document["row_id"], "row_id"),
        )
    raise Invalid(f"kind must be split-view or chain-broken, not {quoted(kind)}")
