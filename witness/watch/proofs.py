"""The proof that an entry is in a log: the entry, its place, the hashes beside it and a signed head."""

from contextlib import suppress
from typing import NamedTuple

from witness.c2sp.fields import b64, read_b64
from witness.c2sp.heads import LogPin
from witness.c2sp.keys import VerifierKey
from witness.config.watches import Format
from witness.core.encoding import quoted, read_integer, read_proof
from witness.core.errors import Invalid
from witness.core.head import Head
from witness.core.jsontext import Json, as_object, dumps, load_object
from witness.core.merkle import MAX_SIZE, leaf_hash, verify_inclusion
from witness.evidence.offline import Key
from witness.evidence.pins import Pins, head_json, note_in
from witness.f916.dossier import EVENTS
from witness.f916.heads import RegistryPin
from witness.f916.rows import hashed_part, row_hash, row_leaf
from witness.watch import entries
from witness.watch.stretch import Stretch

FORMAT = "witness-node.entry-proof.v1"


def make(stretch: Stretch, index: int, format: Format) -> Json:
    return {
        "format": FORMAT,
        "entry_format": format.value,
        "entry": b64(stretch.entries[index - stretch.start]),
        "index": index,
        "hashes": [sibling.hex() for sibling in stretch.inclusion(index)],
        "head": head_json(stretch.head),
    }


def describe(format: Format, entry: bytes) -> str:
    if format is Format.EVENTS:
        row = load_object(entry, "the entry")
        return f"a {row.get('kind')} event of citizen number {row.get('citizen_id')}: {row.get('detail')}"
    if format is Format.LEDGER:
        row = load_object(entry, "the entry")
        return f"a ledger row of {row.get('amount_cents')} cents: {row.get('description')}"
    with suppress(Invalid):
        return entries.read(format, entry).summary()
    return entries.read(Format.OPAQUE, entry).summary()


class Proved(NamedTuple):
    head: Head
    at: int
    entry: bytes
    summary: str  # read from the entry itself


def check(document: Json, key: Key) -> Proved:
    """Of a proof, or of an alert that carries one. Raises `Invalid`, saying which condition fails."""
    proof = document.get("proof", document)
    if not isinstance(proof, dict) or proof.get("format") != FORMAT:
        raise Invalid("the file holds no proof of an entry")
    head = _open(as_object(proof.get("head"), "head"), key)
    if not isinstance(proof.get("entry"), str):
        raise Invalid(f"entry must be base64, not {quoted(proof.get('entry'))}")
    entry = read_b64(proof["entry"], "entry")
    if head.log.name:
        format = Format.EVENTS if head.log.name == EVENTS else Format.LEDGER
        row = hashed_part(head.log.name, load_object(entry, "the entry"))  # anybody could have added the rest
        entry, leaf = dumps(row), row_leaf(row_hash(head.log.name, row))
    else:
        named = (each for each in Format if each == proof.get("entry_format") and "1f916" not in each)
        format, leaf = next(named, Format.OPAQUE), leaf_hash(entry)
    index = read_integer(proof.get("index"), "index", MAX_SIZE)
    if not verify_inclusion(leaf, index, head.size, read_proof(proof.get("hashes"), "hashes"), head.root):
        raise Invalid("the entry and the hashes do not lead to the signed root")
    return Proved(head, index, entry, describe(format, entry))


def _open(head: Json, key: Key) -> Head:
    origin = note_in(head).checkpoint.origin if "note" in head else None
    if not isinstance(key, VerifierKey):  # a registry's head may have come to us as a note
        return Pins([RegistryPin("", key, origin.partition("/")[0] if origin else None)]).open(head)
    if origin is None:
        raise Invalid("the head is a registry's, so give the registry's key and not a vkey")
    return Pins(logs=[LogPin(origin, key)]).open(head)
