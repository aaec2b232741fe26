"""The fingerprint that a seal holds: SHA-256, or HMAC-SHA-256 for content that others could guess."""

import codecs
import hmac
import secrets
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from witness.core.encoding import read_hash
from witness.core.errors import Invalid, LocalError
from witness.seal.content import Content, Streamed
from witness.seal.folder import Folder
from witness.system.files import read_text, write_atomic

SHORT = 1024  # content of fewer bytes gets a keyed digest unasked

_MARK = b"key1".hex()


@dataclass(frozen=True, slots=True)
class Method:
    """A marked digest names its key, so that a check can tell a missing key from changed content.

    It covers the label too, so that the log does not show which labels hold equal content.
    """

    key: bytes | None = None
    label: str | None = None  # for a marked digest

    def digest(self, content: Content) -> str:
        if self.key and self.label is not None:
            keyed = hmac.digest(self.key, f"{self.label}:{Method().digest(content)}".encode(), "sha256")
            return f"{_MARK}{key_id(self.key)}{keyed[:24].hex()}"
        if isinstance(content, Streamed):
            return content.digests[self.key]
        data = content.manifest if isinstance(content, Folder) else content
        return hmac.digest(self.key, data, "sha256").hex() if self.key else sha256(data).hexdigest()


def key_id(key: bytes) -> str:
    return sha256(b"witness-node.seal.digest-key-id.v1:" + key).hexdigest()[:8]


def named_key(digest: str) -> str | None:
    """The id of a marked digest's key."""
    return digest[8:16] if digest.startswith(_MARK) else None


def methods_for(content: Content, key: bytes | None) -> list[Method]:
    """By which a digest with no mark may have been made. The caller's key may serve only its short content."""
    # An HMAC is the plain hash of the padded key and 32 more bytes, which are not what was sealed.
    is_outer = key and isinstance(content, bytes) and content.startswith(bytes(byte ^ 0x5C for byte in key))
    return [Method(key), Method()] if key and not is_outer else [Method(key)]


def is_guessable(content: Content) -> bool:
    """However long a manifest is, all of it but one short file may be known."""
    return isinstance(content, Folder) or (isinstance(content, bytes) and len(content) < SHORT)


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


def near_miss(data: Content, methods: list[Method], sealed: str) -> str | None:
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
        forms = (text.replace(b"\n", end) for text in texts for end in (b"\n", b"\r\n"))
        if any(method.digest(form) == sealed for form in forms for method in methods):
            return difference
    return None
