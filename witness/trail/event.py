"""One event, and the line that stores it. No form of a line ever changes.

    {"seq":…,"time":…,"prev":…,"kind":…,"actor":…,"parents":[…],"commitment":…,"hash":…BODY}

The leaf is the object as far as `commitment`, and `hash` is its RFC 6962 leaf hash. The payload enters
the leaf only through the commitment, so the body can change:

    ,"salt":…,"payload":…                  in the clear
    ,"root":…,"ciphertext":…               encrypted. The commitment covers the ciphertext, and the root of its fields
    ,"root":…,"was":…,"ciphertext":…       with fields redacted. `was` is the first ciphertext's digest
    nothing                                redacted
"""

import os
import re
import secrets
from binascii import hexlify
from collections.abc import Callable, Collection
from hashlib import sha256
from typing import Any

import msgspec

from witness.core import jsontext
from witness.core.encoding import quoted
from witness.core.errors import Invalid, LocalError
from witness.core.merkle import leaf_hash
from witness.trail import fastjson
from witness.trail.cipher import NONCE, Cipher
from witness.trail.fields import SALT, Field, Opening, field_text, hash_of

REDACTION, CLOSED = "redaction", "trail_closed"  # the trail's own events, which are never encrypted
MAX_PAYLOAD = 8 << 20
MAX_PARENTS = 10_000
MAX_LINE = 12 << 20

_PARENTS, _NOT_PARENTS = (list, tuple, Collection), (str, bytes, dict)
_AFTER_LEAF = re.compile(
    rb',"hash":"([0-9a-f]{64})"(?:,"salt":"([0-9a-f]{32})","payload":(.+)'
    rb'|,"root":"([0-9a-f]{64})"(?:,"was":"([0-9a-f]{64})")?,"ciphertext":"([A-Za-z0-9+/=]+)")?\}',
    re.S,
)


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


class Body(msgspec.Struct, frozen=True, gc=False):
    commitment: str
    text: bytes


class Draft(msgspec.Struct, frozen=True, gc=False):
    """An event that has no place in the chain yet. A negative parent counts back within its batch."""

    kind: str
    actor: str
    parents: tuple[int, ...]
    body: Body


class Encrypted(msgspec.Struct, frozen=True, gc=False):
    """An encrypted payload, as its line has it."""

    root: bytes
    ciphertext: bytes
    was: bytes  # the digest of the ciphertext that was recorded
    replaced: bytes | None = None  # that of the present one, if fields were redacted


class Event(msgspec.Struct, frozen=True, gc=False):
    """An event whose line agrees with itself. Whether it belongs in the chain is another question."""

    seq: int
    time: str
    prev: str
    kind: str
    actor: str
    parents: tuple[int, ...]
    commitment: str
    hash: bytes
    line: bytes
    redacted: bool
    encrypted: Encrypted | None = None
    plaintext: bytes | None = None  # an `Opening`

    @property
    def locked(self) -> bool:
        """Encrypted, and read without the key."""
        return self.encrypted is not None and self.plaintext is None

    @property
    def opening(self) -> Opening | None:
        """None unless it is encrypted."""
        if self.locked:
            raise LocalError(f"event {self.seq} is encrypted, and the trail's reading key is not here")
        return None if self.plaintext is None else Opening.parse(self.plaintext)

    @property
    def payload(self) -> Any:
        """None once it is redacted. Raises `LocalError` if it is `locked`."""
        if opening := self.opening:
            return opening.value
        stored = self.line.partition(b',"payload":')[2][:-1]
        return None if self.redacted else jsontext.loads(stored, f"the payload of event {self.seq}")

    @property
    def hidden(self) -> list[Field]:
        """The fields that were redacted, or left out of a disclosure."""
        whole = self.plaintext is None or self.plaintext.startswith(b'"')
        return [] if whole or not (opening := self.opening) else list(opening.hidden())

    def get(self, name: str) -> Any:
        """One field of the payload, which need not be an object."""
        payload = self.payload
        return payload.get(name) if isinstance(payload, dict) else None

    def without_payload(self) -> bytes:
        return b'%b,"hash":"%b"}' % (self.line.partition(b',"hash":"')[0], self.hash.hex().encode())

    def holding(self, opening: Opening, cipher: Cipher) -> bytes:
        """The line with less of its payload."""
        assert self.encrypted
        parts = self.encrypted.root, self.encrypted.was, cipher.encrypt(bytes(opening), os.urandom(NONCE))
        line = self.without_payload()[:-1] + b',"root":"%b","was":"%b","ciphertext":"%b"}' % parts
        if len(line) >= MAX_LINE:
            raise Invalid("it has too many such fields to hide one by one. Name what holds them")
        return line

    def opened(self, was: bytes, plaintext: bytes) -> "Event":
        """With a payload that came apart from its line. Raises `Invalid` unless it is the event's own."""
        root = Opening.parse(plaintext).hash().hex().encode()
        if _encrypted_commitment(root, was) != self.commitment:
            raise Invalid("its payload was edited: it does not match its commitment")
        encrypted = self.encrypted or Encrypted(root, b"", was)
        return msgspec.structs.replace(self, redacted=False, encrypted=encrypted, plaintext=plaintext)

    def decrypted(self, cipher: Cipher | None) -> "Event":
        if not cipher or not self.encrypted:
            return self
        return self.opened(self.encrypted.was, cipher.decrypt(self.encrypted.ciphertext))

    def json(self) -> jsontext.Json:
        names = ("seq", "time", "prev", "kind", "actor", "parents", "redacted", "locked")
        return {name: getattr(self, name) for name in names} | {
            "payload": None if self.locked else self.payload,
            "hidden": [field_text(field) for field in self.hidden],
            "hash": self.hash.hex(),
        }


def draft(
    kind: object, actor: object, parents: object, payload: object, cipher: Cipher | None = None
) -> Draft:
    """Check what a caller wants recorded. `payload` is as `jsontext.loads` or `values.to_json` gives it."""
    kind, actor = _name(kind, "kind", 64), _name(actor, "actor", 200)
    if kind in (REDACTION, CLOSED):
        raise Invalid(f"the kind {kind!r} is kept for the trail's own record of that")
    if not isinstance(parents, _PARENTS) or isinstance(parents, _NOT_PARENTS):
        raise Invalid(f"parents must be a list of event numbers, not {quoted(parents)}")
    if len(parents) > MAX_PARENTS:
        raise Invalid(f"there are {len(parents):,} parents; the limit is {MAX_PARENTS:,}")
    for parent in parents:
        if type(parent) is not int:
            raise Invalid(f"each parent must be the number of an earlier event, not {quoted(parent)}")
    body = _encrypted(payload, cipher) if cipher else in_the_clear(payload_bytes(payload))
    return Draft(kind, actor, tuple(parents), body)


def own_event(kind: str, actor: str, payload: jsontext.Json) -> Draft:
    return Draft(kind, _name(actor, "actor", 200), (), in_the_clear(payload_bytes(payload)))


def _name(value: object, what: str, limit: int) -> str:
    if not isinstance(value, str) or not 0 < len(value) <= limit or not value.isprintable():
        raise Invalid(f"{what} must be printable text of 1 to {limit} characters, not {quoted(value)}")
    return value


def payload_bytes(payload: object, dumps: Callable[[object], bytes] = jsontext.dumps) -> bytes:
    try:
        data = dumps(payload)
    except (TypeError, ValueError, RecursionError) as error:
        raise Invalid(f"the payload cannot be written as JSON: {error}") from None
    if len(data) > MAX_PAYLOAD:
        raise Invalid(f"the payload has {len(data):,} bytes; the limit is {MAX_PAYLOAD:,}. Record a digest")
    if data.count(b"[") + data.count(b"{") > jsontext.MAX_DEPTH:
        jsontext.loads(data, "the payload")  # refuses now what could not be read back later
    return data


def _commitment(salt: bytes, payload: bytes) -> str:
    return sha256(b"witness-node.trail.payload.v1\n" + salt + payload).hexdigest()


def _encrypted_commitment(root: bytes, was: bytes) -> str:
    return sha256(b"witness-node.trail.payload.v2\n" + root + was).hexdigest()


def in_the_clear(payload: bytes) -> Body:
    salt = secrets.token_hex(SALT).encode()
    return Body(_commitment(salt, payload), b',"salt":"%b","payload":%b' % (salt, payload))


def _encrypted(payload: object, cipher: Cipher) -> Body:
    fresh = os.urandom(SALT + NONCE)
    salt, nonce = fresh[:SALT], fresh[SALT:]
    text = payload_bytes(payload, fastjson.dumps)
    if b"\\ud" in text:  # two surrogates in a row are read back as one character, which is what counts
        payload = jsontext.loads(text, "the payload")
    ciphertext = cipher.encrypt(b'"%b"\n%b' % (hexlify(salt), text), nonce)
    root = hexlify(hash_of(payload, salt))
    commitment = _encrypted_commitment(root, hexlify(sha256(ciphertext).digest()))
    return Body(commitment, b',"root":"%b","ciphertext":"%b"' % (root, ciphertext))


def write_line(new: Draft, seq: int, time: str, prev: str) -> tuple[bytes, str]:
    """The line of a draft whose parents are resolved, and its hash in hex."""
    leaf = _encode_leaf(_Leaf(seq, time, prev, new.kind, new.actor, new.parents, new.body.commitment))
    digest = leaf_hash(leaf).hex()
    return b'%b,"hash":"%b"%b}\n' % (leaf[:-1], digest.encode(), new.body.text), digest


def read_line(line: bytes, cipher: Cipher | None = None) -> Event:
    """Raises `Invalid`, whose text says what is wrong with "it"."""
    try:
        event = _read_exact(line)
    except Invalid as error:
        try:  # spaces between tokens change no meaning, and some tools add them
            compact = msgspec.json.format(line, indent=-1)
        except (ValueError, RecursionError):
            raise error from None
        event = _read_exact(compact)
    return event.decrypted(cipher)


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
    stated, salt, payload, root, was, ciphertext = rest.groups()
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
    encrypted = None
    if ciphertext:
        now = hexlify(sha256(ciphertext).digest())
        encrypted = Encrypted(root, ciphertext, was or now, now if was else None)
        if _encrypted_commitment(root, encrypted.was) != fields.commitment:
            raise Invalid("its payload was edited: it does not match its commitment")
    seq, time, prev, kind, actor, parents, commitment = msgspec.structs.astuple(fields)
    return Event(
        seq, time, prev, kind, actor, parents, commitment, digest, line, not (salt or root), encrypted
    )
