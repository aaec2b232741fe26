"""1F916 JSON heads, and the strings that a registry and a witness sign about them."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from witness.core.ed25519 import PublicKey
from witness.core.encoding import quoted, read_hash, read_integer
from witness.core.errors import BadSignature, Invalid
from witness.core.head import Head, LogId, Stamp
from witness.core.jsontext import Json, as_object
from witness.core.merkle import EMPTY_ROOT

FOUNDING_ORIGIN = "https://1f916.ai"
FOUNDING_KEY = "mpQPa0FjyynqoSg2Z9j91hRhb8WckxIpRGod43CQqLw"
FOUNDING_RATE = "8/10s"  # its edge blocks at more than 10 requests in 10 s

MAX_LOGS = 1000  # per registry
MAX_LOG_NAME = 128


def checkpoint_payload(log: str, size: int, root: bytes, created_at: int) -> bytes:
    return f"1f916.checkpoint.v1:{log}:{size}:{root.hex()}:{created_at}".encode()


def witness_payload(log: LogId, size: int, root: bytes) -> bytes:
    return f"1f916.witness.v1:{log.origin}:{log.name}:{size}:{root.hex()}".encode()


def read_log_name(value: object) -> str:
    # With a colon, one signed string could be read as two different heads.
    if isinstance(value, str) and 0 < len(value) <= MAX_LOG_NAME and ":" not in value and value.isprintable():
        return value
    raise Invalid(f"log must be 1 to {MAX_LOG_NAME} printable characters and no colon, not {quoted(value)}")


class FinalHead(NamedTuple):
    log: str
    size: int
    root: bytes


@dataclass(frozen=True, slots=True)
class RetiredKey:
    """A registry's former key, and the heads at which both it and its successor say that it stopped."""

    key: PublicKey
    retired_at: int
    final_heads: tuple[FinalHead, ...]


class SignedByRetiredKey(BadSignature):
    """A head that a former key signed, and that its successor does not vouch for."""


@dataclass(frozen=True, slots=True)
class RegistryPin:
    """A registry's origin, and the key that we brought for it.

    A retired key counts only for its final heads, which quiet logs keep. It may have been retired because
    it leaked, and its thief could backdate any other head and so frame the registry.
    """

    origin: str
    key: PublicKey
    note_name: str | None = None  # it also signs notes of origin <note_name>/<log>
    retired: tuple[RetiredKey, ...] = ()
    own_records: bool = False

    def for_own_records(self) -> Self:
        """The pin for heads that we accepted earlier and signed a record of: any retired key's head opens."""
        return replace(self, own_records=True)

    def open(self, value: object) -> Head:
        """Verify `{log, tree_size, root, created_at, sig}`. Raises `BadSignature`, or `Invalid`."""
        row = as_object(value, "a head")
        name = read_log_name(row.get("log"))
        size = read_integer(row.get("tree_size"), "tree_size")
        root = read_hash(row.get("root"), "root")
        created_at = read_integer(row.get("created_at"), "created_at")
        if size == 0 and root != EMPTY_ROOT:
            raise Invalid("a head of size 0 must have the empty tree's root")
        if "sig" not in row:
            raise BadSignature("the head has no sig")
        payload = checkpoint_payload(name, size, root, created_at)
        if not self.key.verifies_text(row["sig"], payload):
            former = next((old for old in self.retired if old.key.verifies_text(row["sig"], payload)), None)
            if former is None:
                raise BadSignature(f"the head's signature does not verify under the key {self.key}")
            final = (name, size, root) in former.final_heads and created_at < former.retired_at
            if not (final or self.own_records):
                raise SignedByRetiredKey(
                    f"the head is signed by the retired key {former.key}, and is not one of its final heads"
                )
        return Head(LogId(self.origin, name), size, root, Stamp(created_at, row["sig"]))

    def signed(self, value: object) -> Head | None:
        """A head that somebody merely shows us, if the registry signed it."""
        try:
            return self.open(value)
        except Invalid:
            return None


def head_row(head: Head) -> Json:
    """What `RegistryPin.open` reads. A head that came as a note has no `created_at` or `sig`."""
    row: Json = {"log": head.log.name, "tree_size": head.size, "root": head.root.hex()}
    if isinstance(head.signed, Stamp):
        row |= {"created_at": head.signed.created_at, "sig": head.signed.sig}
    return row


def key_named_in(document: Json) -> object:
    """The key that the registry says it has, or None. That is only its word."""
    named = document.get("registry_public_key")
    return named.get("x") if isinstance(named, dict) else named
