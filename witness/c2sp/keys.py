"""Verifier keys (vkeys), and what each signature type signs (c2sp.org/signed-note, tlog-cosignature)."""

import re
from binascii import a2b_base64
from collections.abc import Callable
from enum import IntEnum
from functools import lru_cache
from hashlib import sha256
from typing import Self

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from msgspec import Struct

from witness.c2sp.checkpoint import Checkpoint
from witness.c2sp.fields import b64, read_b64
from witness.core.ed25519 import PublicKey, Signer
from witness.core.encoding import quoted
from witness.core.errors import Invalid

MAX_NAME = 255  # bytes of a name or an origin under ML-DSA

_NAME = re.compile(r"[^\s+\x00-\x1f\ud800-\udfff]+")


class KeyType(IntEnum):
    ED25519 = 0x01
    ECDSA = 0x02
    ED25519_COSIGNATURE = 0x04
    RFC6962 = 0x05
    ML_DSA_44 = 0x06


def read_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise Invalid(f"a key's name must not be empty or hold a space or a plus, as {quoted(name)} does")
    return name


class VerifierKey(Struct, frozen=True, gc=False):
    """A named public key. `str` gives its vkey."""

    name: str
    type: KeyType
    raw: bytes  # the key material; two vkeys with equal `raw` are duplicates
    id: bytes

    @classmethod
    def of(cls, name: str, type: KeyType, raw: bytes) -> Self:
        read_name(name)
        if type is KeyType.ECDSA:
            hashed = raw
        else:
            material = sha256(raw).digest() if type is KeyType.RFC6962 else raw
            hashed = b"%b\n%c%b" % (name.encode(), type, material)
        return cls(name, type, raw, sha256(hashed).digest()[:4])

    @classmethod
    def parse(cls, vkey: str) -> Self:
        """Read `name+id+base64`. Raises `Invalid` unless the key is usable and the id is its own."""
        if vkey.startswith("PRIVATE+KEY+"):
            raise Invalid("that is a private key; keep it secret, and give its vkey")
        parts = vkey.split("+", 2)
        if len(parts) != 3 or len(parts[1]) != 8 or not parts[2]:
            raise Invalid("a vkey is a name, 8 hex digits and base64, joined by +")
        data = read_b64(parts[2], "the last part of a vkey")
        try:
            key = cls.of(parts[0], KeyType(data[0]), data[1:])
        except ValueError:
            raise Invalid(
                f"the vkey has type 0x{data[0]:02x}; known are 0x01, 0x02 and 0x04 to 0x06"
            ) from None
        if key.id.hex() != parts[1].lower():
            raise Invalid("the vkey's id does not fit its name and key; copy it again, whole")
        _load(key.type, key.raw)
        return key

    @classmethod
    def stored(cls, vkey: str) -> Self:
        """A vkey that `parse` took before we stored it. Checking a list's keys again would double a start."""
        try:
            name, id, rest = vkey.split("+", 2)
            data = a2b_base64(rest)
            return cls(name, KeyType(data[0]), data[1:], bytes.fromhex(id))
        except (ValueError, IndexError):
            raise Invalid("a stored vkey is damaged") from None

    @classmethod
    def pasted(cls, text: str) -> Self:
        """A vkey as a person pastes it: spaces, line breaks and quotes are forgiven."""
        return cls.parse("".join(text.split()).strip("\"'\ufeff\u200b"))

    def verifies(self, signature: bytes, checkpoint: Checkpoint) -> bool:
        """Whether `signature`, the bytes after the key id, is this key's over the checkpoint."""
        verify = _load(self.type, self.raw)
        if self.type in (KeyType.ED25519, KeyType.ECDSA):
            return verify(signature, checkpoint.text.encode())
        stamp, signature = signature[:8], signature[8:]
        if not signature or stamp[0] >= 0x80:
            return False
        if self.type is KeyType.RFC6962:
            # A tree head covers neither the origin nor extension lines (c2sp.org/static-ct-api).
            head = b"\0\1" + stamp + checkpoint.size.to_bytes(8) + checkpoint.root
            return checkpoint.origin == self.name and not checkpoint.extensions and verify(signature, head)
        if self.type is KeyType.ED25519_COSIGNATURE:
            return verify(signature, cosignature_message(checkpoint, int.from_bytes(stamp)))
        try:
            return verify(signature, subtree_message(self.name, checkpoint, int.from_bytes(stamp)))
        except Invalid:
            return False

    def time_of(self, signature: bytes) -> int | None:
        """The POSIX seconds that a verified signature carries, if its type has any."""
        if self.type in (KeyType.ED25519, KeyType.ECDSA):
            return None
        return int.from_bytes(signature[:8]) // (1000 if self.type is KeyType.RFC6962 else 1)

    def line(self, signature: bytes) -> str:
        """The signature line, with its newline."""
        return f"— {self.name} {b64(self.id + signature)}\n"

    def __str__(self) -> str:
        return f"{self.name}+{self.id.hex()}+{b64(bytes([self.type]) + self.raw)}"


class NoteSigner:
    """Signs a note's text as a log does, with type 0x01."""

    def __init__(self, name: str, signer: Signer) -> None:
        self.key = VerifierKey.of(name, KeyType.ED25519, signer.public_key.raw)
        self.vkey = str(self.key)
        self._signer = signer

    def line(self, text: str) -> str:
        return self.key.line(self._signer.sign(text.encode()))

    def sign(self, text: str) -> str:
        """The whole signed note. `text` ends in a newline."""
        return f"{text}\n{self.line(text)}"


def cosignature_message(checkpoint: Checkpoint, time: int) -> bytes:
    """What type 0x04 signs. It covers extension lines."""
    return f"cosignature/v1\ntime {time}\n{checkpoint.text}".encode()


def subtree_message(name: str, checkpoint: Checkpoint, time: int) -> bytes:
    """What type 0x06 signs, for the whole tree. It does not cover extension lines."""
    return span_message(name, time, checkpoint.origin, 0, checkpoint.size, checkpoint.root)


def span_message(name: str, time: int, origin: str, start: int, end: int, root: bytes) -> bytes:
    """What type 0x06 signs, for the leaves from `start` up to `end`."""
    span = start.to_bytes(8) + end.to_bytes(8)
    return b"".join((b"subtree/v1\n\0", _sized(name), time.to_bytes(8), _sized(origin), span, root))


def _sized(text: str) -> bytes:
    if len(data := text.encode()) > MAX_NAME:
        raise Invalid(f"ML-DSA cosignatures take names and origins of at most {MAX_NAME} bytes")
    return bytes([len(data)]) + data


@lru_cache(maxsize=4096)
def _load(type: KeyType, raw: bytes) -> Callable[[bytes, bytes], bool]:
    """The key's test of (signature, message). Only the keys in use stay loaded."""
    if type in (KeyType.ED25519, KeyType.ED25519_COSIGNATURE):
        return PublicKey(raw).verifies
    try:
        check = _ml_dsa(raw) if type is KeyType.ML_DSA_44 else _spki(raw, type is KeyType.RFC6962)
    except (ValueError, UnsupportedAlgorithm):
        raise Invalid(f"the vkey does not hold a usable key of type 0x{type:02x}") from None

    def verifies(signature: bytes, message: bytes) -> bool:
        try:
            check(signature, message)
        except (InvalidSignature, ValueError):
            return False
        return True

    return verifies


def _ml_dsa(raw: bytes) -> Callable[[bytes, bytes], None]:
    from cryptography.hazmat.primitives.asymmetric.mldsa import MLDSA44PublicKey

    return MLDSA44PublicKey.from_public_bytes(raw).verify


def _spki(raw: bytes, tree_head: bool) -> Callable[[bytes, bytes], None]:
    from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa
    from cryptography.hazmat.primitives.hashes import SHA256
    from cryptography.hazmat.primitives.serialization import load_der_public_key

    key = load_der_public_key(raw)
    curves = (ec.SECP256R1, ec.SECP384R1, ec.SECP521R1)
    is_ecdsa = isinstance(key, ec.EllipticCurvePublicKey) and isinstance(key.curve, curves)
    if not (is_ecdsa or (tree_head and isinstance(key, rsa.RSAPublicKey) and key.key_size >= 2048)):
        raise ValueError

    def check(signature: bytes, message: bytes) -> None:
        if tree_head:  # TLS DigitallySigned: SHA-256, the algorithm, and a length
            header, signature = signature[:4], signature[4:]
            if int.from_bytes(header) != (0x0403 if is_ecdsa else 0x0401) << 16 | len(signature):
                raise InvalidSignature
        if isinstance(key, ec.EllipticCurvePublicKey):
            key.verify(signature, message, ec.ECDSA(SHA256()))
        else:
            assert isinstance(key, rsa.RSAPublicKey)
            key.verify(signature, message, padding.PKCS1v15(), SHA256())

    return check
