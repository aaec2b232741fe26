"""A file's content, read once. A large one is hashed as it streams by, and is not kept."""

import hashlib
import hmac
from dataclasses import dataclass
from pathlib import Path

MAX_HELD = 8 << 20

_PIECE = 1 << 20


@dataclass(frozen=True, slots=True)
class Streamed:
    digest: str  # under the key that it was read with


Content = bytes | Streamed


def read_content(source: bytes | Path, key: bytes | None) -> Content:
    """Raises `OSError`."""
    if not isinstance(source, Path):
        return bytes(source)
    with source.open("rb") as file:
        if len(start := file.read(MAX_HELD + 1)) <= MAX_HELD:
            return start
        hashed = hmac.new(key, start, "sha256") if key else hashlib.sha256(start)
        while piece := file.read(_PIECE):
            hashed.update(piece)
    return Streamed(hashed.hexdigest())
