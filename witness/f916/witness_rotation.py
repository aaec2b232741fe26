"""A witness's change of key, signed by the old key and the new.

The protocol's statement, `1f916.witness-rotate.v1`, names one directory row and no time. So a `Rotation`
holds one for each row, and both keys also sign a string of our own that says when the new key starts.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from witness.core.ed25519 import PublicKey, Signer
from witness.core.encoding import b64url, read_integer
from witness.core.errors import BadSignature, Invalid
from witness.core.jsontext import Json, as_object, indented, load_object
from witness.system.clock import iso, read_iso

UNLISTED = 0  # the witness_id of a witness that no directory lists
ROTATIONS_FILE = "key-rotations.json"

_RECORD_FORMAT = "witness-node.key-rotations.v1"


def _cross_sign(payload: str, old: Signer, new: Signer) -> tuple[str, str]:
    return b64url(old.sign(payload.encode())), b64url(new.sign(payload.encode()))


def _check(payload: str, old: PublicKey, new: PublicKey, fields: Json) -> tuple[str, str]:
    if old == new:
        raise Invalid("a rotation needs two different keys")
    for name, key in (("old_sig", old), ("new_sig", new)):
        if not key.verifies_text(fields.get(name), payload.encode()):
            raise BadSignature(f"the {name} of the rotation to {new} does not verify")
    return fields["old_sig"], fields["new_sig"]


def _row_payload(witness_id: int, epoch: int, old: PublicKey, new: PublicKey) -> str:
    return f"1f916.witness-rotate.v1:{witness_id}:{epoch}:{old}:{new}"


def _start_payload(old: PublicKey, new: PublicKey, starts_at: int) -> str:
    return f"witness-node.key-start.v1:{old}:{new}:{starts_at}"


@dataclass(frozen=True, slots=True)
class Statement:
    """The protocol's statement for one directory row. `registry` is a label: it is not signed."""

    registry: str | None
    witness_id: int
    epoch: int
    old: PublicKey
    new: PublicKey
    old_sig: str
    new_sig: str

    @classmethod
    def make(cls, registry: str | None, witness_id: int, epoch: int, old: Signer, new: Signer) -> Self:
        keys = old.public_key, new.public_key
        signatures = _cross_sign(_row_payload(witness_id, epoch, *keys), old, new)
        return cls(registry, witness_id, epoch, *keys, *signatures)

    @classmethod
    def open(cls, value: object) -> Self:
        fields = as_object(value, "a rotation statement")
        witness_id = read_integer(fields.get("witness_id"), "witness_id")
        epoch = read_integer(fields.get("new_epoch"), "new_epoch")
        old = PublicKey.parse(fields.get("old_public_key"), "old_public_key")
        new = PublicKey.parse(fields.get("new_public_key"), "new_public_key")
        signatures = _check(_row_payload(witness_id, epoch, old, new), old, new, fields)
        registry = fields.get("registry")
        return cls(registry if isinstance(registry, str) else None, witness_id, epoch, old, new, *signatures)

    def to_json(self) -> Json:
        return {
            "registry": self.registry,
            "witness_id": self.witness_id,
            "new_epoch": self.epoch,
            "old_public_key": str(self.old),
            "new_public_key": str(self.new),
            "payload": _row_payload(self.witness_id, self.epoch, self.old, self.new),
            "old_sig": self.old_sig,
            "new_sig": self.new_sig,
        }


@dataclass(frozen=True, slots=True)
class Rotation:
    old: PublicKey
    new: PublicKey
    starts_at: int
    old_sig: str
    new_sig: str
    statements: tuple[Statement, ...]

    @classmethod
    def make(cls, old: Signer, new: Signer, starts_at: int, statements: Iterable[Statement]) -> Self:
        keys = old.public_key, new.public_key
        signatures = _cross_sign(_start_payload(*keys, starts_at), old, new)
        return cls(*keys, starts_at, *signatures, tuple(statements))

    @classmethod
    def open(cls, value: object) -> Self:
        """Verify every signature. That proves nothing about whose keys they are."""
        fields = as_object(value, "a rotation")
        old = PublicKey.parse(fields.get("old_public_key"), "old_public_key")
        new = PublicKey.parse(fields.get("new_public_key"), "new_public_key")
        starts_at = read_iso(fields.get("starts_at"), "starts_at")
        signatures = _check(_start_payload(old, new, starts_at), old, new, fields)
        if not isinstance(listed := fields.get("statements"), list):
            raise Invalid("a rotation must list its statements")
        statements = tuple(map(Statement.open, listed))
        if any((statement.old, statement.new) != (old, new) for statement in statements):
            raise Invalid(f"the rotation to {new} holds a statement about other keys")
        return cls(old, new, starts_at, *signatures, statements)

    def to_json(self) -> Json:
        return {
            "old_public_key": str(self.old),
            "new_public_key": str(self.new),
            "starts_at": iso(self.starts_at),
            "payload": _start_payload(self.old, self.new, self.starts_at),
            "old_sig": self.old_sig,
            "new_sig": self.new_sig,
            "statements": [statement.to_json() for statement in self.statements],
        }


def read_record(text: str) -> list[Rotation]:
    """The verified rotations of a `ROTATIONS_FILE`."""
    document = load_object(text, "it")
    if document.get("format") != _RECORD_FORMAT or not isinstance(document.get("rotations"), list):
        raise Invalid(f"it is not in the format {_RECORD_FORMAT}")
    return [Rotation.open(each) for each in document["rotations"]]


def record_text(rotations: Iterable[Rotation]) -> bytes:
    return indented({"format": _RECORD_FORMAT, "rotations": [rotation.to_json() for rotation in rotations]})


def chain_through(key: PublicKey, rotations: Iterable[Rotation]) -> tuple[Rotation, ...]:
    """The rotations that lead to `key` and on from it, oldest first. Those of other keys are left out."""
    pool = list({(each.old, each.new, each.starts_at): each for each in rotations}.values())
    chain: list[Rotation] = []
    first = last = key
    while linked := [each for each in pool if each.new == first or each.old == last]:
        rotation = linked[0]
        pool.remove(rotation)
        if rotation.old == last:
            chain, last = [*chain, rotation], rotation.new
        else:
            chain, first = [rotation, *chain], rotation.old
    keys = {first, *(each.new for each in chain)}
    if len(keys) <= len(chain) or any(each.old in keys or each.new in keys for each in pool):
        raise Invalid("the rotations contradict each other: one key has two successors, or comes back")
    return tuple(chain)
