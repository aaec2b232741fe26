"""What is sealed or checked, read once. A large file is hashed as it streams by, and is not kept."""

import hashlib
import hmac
import os
from dataclasses import dataclass
from pathlib import Path

from witness.core.errors import Invalid, LocalError
from witness.seal.folder import HEADER, Folder, read_folder
from witness.seal.policy import Policy

MAX_HELD = 8 << 20

_PIECE = 1 << 20


@dataclass(frozen=True, slots=True)
class Streamed:
    digests: dict[bytes | None, str]  # plain, and under the key that it was read with


Content = bytes | Streamed | Folder
Source = bytes | Path | Folder


def read_content(source: Source, key: bytes | None, policy: Policy) -> Content:
    """Raises `OSError`, `Invalid` or `LocalError`."""
    if isinstance(source, Folder):
        return source
    if not isinstance(source, Path):
        return _no_manifest(bytes(source))
    if source.is_dir():
        require_outside(source, policy)
        return read_folder(source)
    with source.open("rb") as file:
        if len(start := _no_manifest(file.read(MAX_HELD + 1))) <= MAX_HELD:
            return start
        plain, keyed = hashlib.sha256(start), hmac.new(key, start, "sha256") if key else None
        while piece := file.read(_PIECE):
            plain.update(piece)
            if keyed:
                keyed.update(piece)
    return Streamed({None: plain.hexdigest()} | ({key: keyed.hexdigest()} if keyed else {}))


def require_outside(folder: Path, policy: Policy) -> None:
    """Whatever can write the memory could otherwise change the terms of its check."""
    for what, path in (("state folder", policy.state_folder), ("policy", policy.file)):
        if path and Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder)):
            raise LocalError(f"the {what} {path} lies inside {folder}: keep it outside what is sealed")


def _no_manifest(data: bytes) -> bytes:
    if data.startswith(HEADER):
        raise Invalid("this is a folder's manifest, which cannot stand in for the folder")
    return data
