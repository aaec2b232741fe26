"""The digests in payloads. They are recorded under the trail's secret, so that they confirm no guess."""

import hashlib
import re
from pathlib import Path
from typing import Any

from witness.core.errors import Invalid
from witness.system.files import cause
from witness.trail import kinds
from witness.trail.cipher import KEYED, Cipher

_DIGEST = re.compile(r"(?:sha256:)?([0-9a-f]{64})")
_OF_MEMORY = ("sha256", "digest")
_FIELDS = {
    kinds.ModelCall.kind: ("prompt_sha256", "context_sha256"),
    kinds.MemoryRead.kind: _OF_MEMORY,
    kinds.MemoryWrite.kind: _OF_MEMORY,
}


def keyed(stated: object, cipher: Cipher | None) -> str | None:
    """One spelling of a digest, whether or not it was keyed already. None if it is no digest."""
    if not isinstance(stated, str):
        return None
    if found := _DIGEST.fullmatch(stated.lower()):
        return cipher.keyed(found[1]) if cipher else found[1]
    return stated if stated.startswith(KEYED) else None


def with_keyed_digests(kind: object, payload: Any, cipher: Cipher | None) -> Any:
    if not isinstance(kind, str) or kind not in _FIELDS or not isinstance(payload, dict):
        return payload
    return payload | {name: digest for name in _FIELDS[kind] if (digest := keyed(payload.get(name), cipher))}


def digests_of(kind: str, payload: object) -> list[object]:
    return [payload.get(name) for name in _FIELDS.get(kind, ())] if isinstance(payload, dict) else []


def digest_in(payload: object, cipher: Cipher | None = None) -> str | None:
    """The digest of what a memory event read or wrote."""
    if not isinstance(payload, dict):
        return None
    for name in _OF_MEMORY:
        if digest := keyed(payload.get(name), cipher):
            return digest
    return (
        keyed(kinds.digest(content), cipher) if isinstance(content := payload.get("content"), str) else None
    )


def file_digest(file: Path) -> str:
    try:
        with file.open("rb") as content:
            return hashlib.file_digest(content, "sha256").hexdigest()
    except OSError as error:
        raise Invalid(f"cannot read {cause(error)}") from None
