"""One event, and the line that stores it. This is format 1, and it never changes.

    {"seq":…,"time":…,"prev":…,"kind":…,"actor":…,"parents":[…],"commitment":…,"hash":…,"salt":…,"payload":…}

The leaf is the object as far as `commitment`, and `hash` is its RFC 6962 leaf hash. The payload enters
the leaf only through the salted commitment, so a redacted line simply ends after `hash`.
"""

import re
import secrets
from collections.abc import Collection, Sequence
from hashlib import sha256
from typing import Any, NamedTuple

import msgspec

from witness.core import jsontext
from witness.core.encoding import quoted
from witness.core.errors import Invalid
from witness.core.merkle import leaf_hash

REDACTION = "redaction"
MAX_PAYLOAD = 8 << 20
MAX_PARENTS = 10_000
MAX_LINE = MAX_PAYLOAD + (256 << 10)

_AFTER_LEAF = re.compile(rb',"hash":"([0-9a-f]{64})"(?:,"salt":"([0-9a-f]{32})","payload":(.+))?\}', re.S)


class _Leaf(msgspec.Struct, frozen=True, gc=False):
    seq: int
    time: str
    prev: str
    kind: str
    actor: str
    parents: tuple[int, ...]
    commitment: str


_encode_leaf = msgspec.json.Encoder().encode
_decode_leaf = msgspec.json.Decoder(_Leaf).decode
_skim = msgspec.json.Decoder(msgspec.Raw).decode


class Draft(NamedTuple):
    """An event that has no place in the chain yet. A negative parent counts back within its batch."""

    kind: str
    actor: str
    parents: tuple[int, ...]
    payload: bytes


class Event(msgspec.Struct, frozen=True, gc=False):
    """An event whose line agrees with itself. Whether it belongs in the chain is another question."""

    seq: int
    time: str
    prev: str
    kind: str
    actor: str
    parents: tuple[int, ...]
    hash: bytes
    line: bytes
    redacted: bool

    @property
    def payload(self) -> Any:
        """None once it is redacted."""
        stored = self.line.partition(b',"payload":')[2][:-1]
        return None if self.redacted else jsontext.loads(stored, f"the payload of event {self.seq}")

    def get(self, name: str) -> Any:
        """One field of the payload, which need not be an object."""
        payload = self.payload
        return payload.get(name) if isinstance(payload, dict) else None

    def without_payload(self) -> bytes:
        return self.line.partition(b',"salt":"')[0] + b"}"

    def json(self) -> jsontext.Json:
        names = ("seq", "time", "prev", "kind", "actor", "parents", "redacted", "payload")
        return {name: getattr(self, name) for name in names} | {"hash": self.hash.hex()}


def draft(kind: object, actor: object, parents: object, payload: object) -> Draft:
    """Check what a caller wants recorded."""
    kind, actor = _name(kind, "kind", 64), _name(actor, "actor", 200)
    if kind == REDACTION:
        raise Invalid(f"the kind {REDACTION!r} is kept for the trail's own record of a redaction")
    if isinstance(parents, str | bytes | dict) or not isinstance(parents, Collection):
        raise Invalid(f"parents must be a list of event numbers, not {quoted(parents)}")
    if len(parents) > MAX_PARENTS:
        raise Invalid(f"there are {len(parents):,} parents; the limit is {MAX_PARENTS:,}")
    for parent in parents:
        if type(parent) is not int:
            raise Invalid(f"each parent must be the number of an earlier event, not {quoted(parent)}")
    return Draft(kind, actor, tuple(parents), payload_bytes(payload))


def redaction(actor: str, spans: Sequence[tuple[int, int]], reason: str | None) -> Draft:
    return Draft(
        REDACTION, _name(actor, "actor", 200), (), payload_bytes({"events": spans, "reason": reason})
    )


def _name(value: object, what: str, limit: int) -> str:
    if not isinstance(value, str) or not 0 < len(value) <= limit or not value.isprintable():
        raise Invalid(f"{what} must be printable text of 1 to {limit} characters, not {quoted(value)}")
    return value


def payload_bytes(payload: object) -> bytes:
    try:
        data = jsontext.dumps(payload)
    except (TypeError, ValueError, RecursionError) as error:
        raise Invalid(f"the payload cannot be written as JSON: {error}") from None
    if len(data) > MAX_PAYLOAD:
        raise Invalid(f"the payload has {len(data):,} bytes; the limit is {MAX_PAYLOAD:,}. Record a digest")
    if data.count(b"[") + data.count(b"{") > jsontext.MAX_DEPTH:
        jsontext.loads(data, "the payload")  # refuses now what could not be read back later
    return data


def _commitment(salt: bytes, payload: bytes) -> str:
    return sha256(b"witness-node.trail.payload.v1\n" + salt + payload).hexdigest()


def write_line(new: Draft, seq: int, time: str, prev: str) -> tuple[bytes, str]:
    """The line of a draft whose parents are resolved, and its hash in hex."""
    salt = secrets.token_hex(16).encode()
    commitment = _commitment(salt, new.payload)
    leaf = _encode_leaf(_Leaf(seq, time, prev, new.kind, new.actor, new.parents, commitment))
    digest = leaf_hash(leaf).hex()
    rest = b',"hash":"%b","salt":"%b","payload":%b}\n' % (digest.encode(), salt, new.payload)
    return leaf[:-1] + rest, digest


def read_line(line: bytes) -> Event:
    """Raises `Invalid`, whose text says what is wrong with "it"."""
    try:
        return _read_exact(line)
    except Invalid as error:
        try:  # spaces between tokens change no meaning, and some tools add them
            compact = msgspec.json.format(line, indent=-1)
        except (ValueError, RecursionError):
            raise error from None
    return _read_exact(compact)


def _is_json(data: bytes) -> bool:
    try:
        _skim(data)
    except (ValueError, RecursionError):
        try:
            jsontext.loads(data, "it")  # slower, but it takes lone surrogates
        except Invalid:
            return False
    return True


def _read_exact(line: bytes) -> Event:
    cut = line.find(b',"hash":"')  # no string can hold this, since its quotes would be escaped
    rest = _AFTER_LEAF.fullmatch(line, cut) if cut > 0 else None
    leaf = line[:cut] + b"}"
    try:
        fields = _decode_leaf(leaf) if rest else None
    except (ValueError, RecursionError):
        fields = None
    # Encoding it again refuses a repeated or an extra field, which another reader might prefer.
    if not rest or not fields or _encode_leaf(fields) != leaf:
        raise Invalid("its line is damaged, or is not an event")
    stated, salt, payload = rest.groups()
    digest = leaf_hash(leaf)
    if digest.hex().encode() != stated:
        raise Invalid("it was edited: its fields do not match its hash")
    if salt and _commitment(salt, payload) != fields.commitment:
        raise Invalid("its payload was edited: it does not match its commitment")
    if salt and not _is_json(payload):
        raise Invalid("its payload is not one JSON value")
    for parent in fields.parents:
        if not 0 <= parent < fields.seq:
            raise Invalid(f"its parent {parent} is not an earlier event")
    seq, time, prev, kind, actor, parents, _ = msgspec.structs.astuple(fields)
    return Event(seq, time, prev, kind, actor, parents, digest, line, redacted=not salt)
