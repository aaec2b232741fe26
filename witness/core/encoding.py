"""Strict readers for the scalars in untrusted input. Each value has exactly one accepted spelling."""

import base64
import binascii
import re

from witness.core.errors import Invalid

MAX_SAFE_INTEGER = 2**53 - 1  # beyond it, JavaScript readers see another number than we do
MAX_PROOF_HASHES = 64

_HASH = re.compile(r"[0-9a-f]{64}")


def printable(value: object, limit: int = 300) -> str:
    """Somebody else's text as one bounded line that cannot steer a terminal."""
    text = str(value)
    if len(text) > limit:
        text = text[: limit - 1] + "…"
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def quoted(value: object) -> str:
    """A short rendering of a rejected value, for an error message."""
    return "nothing" if value is None else printable(repr(value), 80)


def read_integer(value: object, what: str, maximum: int = MAX_SAFE_INTEGER) -> int:
    if type(value) is not int or not 0 <= value <= maximum:
        raise Invalid(f"{what} must be a whole number from 0 to {maximum}, not {quoted(value)}")
    return value


def read_hash(value: object, what: str) -> bytes:
    if not isinstance(value, str) or not _HASH.fullmatch(value):
        raise Invalid(f"{what} must be 64 lowercase hex digits, not {quoted(value)}")
    return bytes.fromhex(value)


def read_proof(value: object, what: str = "proof") -> tuple[bytes, ...]:
    if not isinstance(value, list):
        raise Invalid(f"{what} must be a list of hashes, not {quoted(value)}")
    if len(value) > MAX_PROOF_HASHES:
        raise Invalid(f"{what} has {len(value)} hashes; the limit is {MAX_PROOF_HASHES}")
    return tuple(read_hash(item, f"each hash of {what}") for item in value)


def b64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def read_b64url(value: object, what: str, length: int) -> bytes:
    """Canonical unpadded base64url of exactly `length` bytes."""
    characters = (length * 4 + 2) // 3
    if isinstance(value, str) and len(value) == characters and value.isascii():
        try:
            data = base64.urlsafe_b64decode(value + "==")
        except binascii.Error:
            data = b""
        if b64url(data) == value:
            return data
    raise Invalid(f"{what} must be {characters} characters of base64url ({length} bytes)")
