"""A folder as one text to seal: a line with the SHA-256 and the path of each file in it."""

import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote_from_bytes, unquote_to_bytes

from witness.core.encoding import printable
from witness.core.errors import Invalid

HEADER = b"witness-node.manifest.v1\n"
MAX_ENTRIES = 100_000  # files and folders
MAX_DEPTH = 64

_NOT_A_FILE = "-"  # in the place of a hash. No manifest with one is sealed
_NAMED = 10  # of each kind, in a message


@dataclass(frozen=True, slots=True)
class Folder:
    manifest: bytes
    irregular: list[str]  # links, pipes and devices, which were not opened
    files: dict[str, bytes]  # if they were held


class Changes(NamedTuple):
    """Paths from the folder, with `/` between their parts."""

    changed: list[str]
    added: list[str]
    removed: list[str]

    def __str__(self) -> str:
        return "; ".join(f"{how} {some(paths)}" for how, paths in self._asdict().items() if paths)


def some(paths: list[str]) -> str:
    named = ", ".join(printable(repr(path), 100) for path in paths[:_NAMED])
    return named + (f" and {len(paths) - _NAMED:,} more" if len(paths) > _NAMED else "")


def read_folder(root: Path, *, hold: bool = False) -> Folder:
    """Raises `OSError`, or `Invalid` past a limit. Each name is opened from its parent, and no link is followed."""
    hashes: dict[str, str] = {}
    files: dict[str, bytes] = {}
    entries = 0

    def walk(folder: int, prefix: str) -> None:
        nonlocal entries
        with os.scandir(folder) as listing:
            for entry in listing:
                path, entries = prefix + entry.name, entries + 1
                if entries > MAX_ENTRIES or path.count("/") > MAX_DEPTH:
                    limit = f"{MAX_ENTRIES:,} files and folders, at most {MAX_DEPTH} deep"
                    raise Invalid(f"{printable(root)} holds more than the limit of {limit}")
                if entry.is_dir(follow_symlinks=False):
                    with _opened(entry.name, folder, os.O_DIRECTORY, root / path) as inner:
                        walk(inner, f"{path}/")
                    continue
                hashes[path] = _NOT_A_FILE
                if entry.is_file(follow_symlinks=False):
                    with _opened(entry.name, folder, os.O_NONBLOCK, root / path) as inner:
                        # It may have been swapped since the listing.
                        if stat.S_ISREG(os.fstat(inner).st_mode):
                            hashes[path] = read(inner, path)

    def read(descriptor: int, path: str) -> str:
        with open(descriptor, "rb", closefd=False) as file:
            if not hold:
                return hashlib.file_digest(file, "sha256").hexdigest()
            files[path] = file.read()
        return hashlib.sha256(files[path]).hexdigest()

    top = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        walk(top, "")
    finally:
        os.close(top)
    paths = sorted(hashes, key=os.fsencode)
    lines = (f"{hashes[path]} {quote_from_bytes(os.fsencode(path))}\n".encode() for path in paths)
    irregular = [path for path in paths if hashes[path] == _NOT_A_FILE]
    return Folder(HEADER + b"".join(lines), irregular, {path: files[path] for path in paths if path in files})


@contextmanager
def _opened(name: str, folder: int, flags: int, shown: Path) -> Iterator[int]:
    try:
        descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | flags, dir_fd=folder)
    except OSError as error:
        error.filename = str(shown)
        raise
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def changes(sealed: bytes, found: bytes) -> Changes:
    """Between two manifests. Their paths are only compared and shown, and never opened."""
    before, now = _hashes(sealed), _hashes(found)
    return Changes(
        [path for path in now if before.get(path, now[path]) != now[path]],
        [path for path in now if path not in before],
        [path for path in before if path not in now],
    )


def _hashes(manifest: bytes) -> dict[str, bytes]:
    lines = (line.partition(b" ") for line in manifest.removeprefix(HEADER).splitlines())
    return {os.fsdecode(unquote_to_bytes(path)): digest for digest, _, path in lines}
