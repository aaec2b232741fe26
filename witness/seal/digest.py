"""The fingerprint that a seal holds: SHA-256, or HMAC-SHA-256 for content that others could guess."""

import codecs
import hmac
import secrets
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from witness.core.encoding import read_hash
from witness.core.errors import Invalid, LocalError
from witness.seal.content import Content, Streamed
from witness.system.files import read_text, write_atomic


def digest_of(data: Content, key: bytes | None) -> str:
    if isinstance(data, Streamed):
        return data.digest
    return hmac.digest(key, data, "sha256").hex() if key else sha256(data).hexdigest()


def read_digest_key(path: Path, *, create: bool = False) -> bytes:
    if create and not path.exists():
        with suppress(FileExistsError):
            write_atomic(path, f"{secrets.token_hex(32)}\n".encode(), mode=0o600, overwrite=False)
    try:
        text = read_text(path).strip().lower()
    except Invalid as error:
        raise LocalError(f"the digest key: {error}") from None
    try:
        return read_hash(text, "a digest key")
    except Invalid:  # its text would quote the secret
        raise LocalError(f"{path} is not a digest key, which is 64 hex digits") from None


def near_miss(data: Content, key: bytes | None, sealed: str) -> str | None:
    """How `data` differs from what was sealed, if it is only by what editors and `git` change."""
    if not isinstance(data, bytes):
        return None
    unix = data.replace(b"\r\n", b"\n")
    bare = unix.removeprefix(codecs.BOM_UTF8)
    guesses = {
        "its line ends": [unix],
        "the newline at its end": [unix.rstrip(b"\n"), unix.rstrip(b"\n") + b"\n"],
        "a byte order mark, and perhaps its line ends": [bare, codecs.BOM_UTF8 + bare],
    }
    for difference, texts in guesses.items():
        if any(
            digest_of(text.replace(b"\n", end), key) == sealed for text in texts for end in (b"\n", b"\r\n")
        ):
            return difference
    return None
