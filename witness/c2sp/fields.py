"""Strict readers for what the C2SP text formats share. Each value has exactly one accepted spelling."""

import binascii
import re
from collections.abc import Iterable, Sequence

from witness.core.encoding import quoted
from witness.core.errors import Invalid
from witness.core.merkle import MAX_SIZE

MAX_PROOF_LINES = 63

_DECIMAL = re.compile(r"0|[1-9][0-9]{0,18}")
_HASH = re.compile(r"[A-Za-z0-9+/]{42}[AEIMQUYcgkosw048]=")  # the last digit's padding bits are zero


def b64(data: bytes) -> str:
    return binascii.b2a_base64(data, newline=False).decode()


def read_b64(text: str, what: str) -> bytes:
    try:
        data = binascii.a2b_base64(text)
    except ValueError:
        data = b""
    if b64(data) != text:
        raise Invalid(f"{what} must be standard, padded base64")
    return data


def read_b64_hash(text: str, what: str) -> bytes:
    if not _HASH.fullmatch(text):
        raise Invalid(f"{what} must be 32 bytes in standard, padded base64")
    return binascii.a2b_base64(text)


def read_decimal(text: str, what: str, maximum: int = MAX_SIZE) -> int:
    if not _DECIMAL.fullmatch(text) or (number := int(text)) > maximum:
        raise Invalid(f"{what} must be a decimal up to {maximum} without leading zeros, not {quoted(text)}")
    return number


def read_proof_lines(lines: Sequence[str]) -> tuple[bytes, ...]:
    if len(lines) > MAX_PROOF_LINES:
        raise Invalid(f"the proof has {len(lines)} lines; the limit is {MAX_PROOF_LINES}")
    if not all(map(_HASH.fullmatch, lines)):
        raise Invalid("each line of the proof must be 32 bytes in standard, padded base64")
    return tuple(map(binascii.a2b_base64, lines))


def proof_lines(hashes: Iterable[bytes]) -> str:
    return "".join([f"{b64(item)}\n" for item in hashes])


def read_utf8(data: bytes, what: str) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise Invalid(f"{what} is not UTF-8") from None
