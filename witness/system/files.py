"""Reading files as people really save them, and writing them so that a crash tears nothing."""

import fcntl
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Self

from witness.core.encoding import printable
from witness.core.errors import Invalid

MAX_FILE = 8 << 20
MAX_LINE = 64 << 10

StrPath = str | os.PathLike[str]

_PIECE = 64 << 10
NOT_UTF8 = "is not UTF-8 text: it may be UTF-16, or damaged. Save it as UTF-8"


def cause(error: Exception) -> str:
    """An operating system error as a short phrase, with the file that it concerns. Any other is its text."""
    if not isinstance(error, OSError):
        return str(error)
    reason = error.strerror or str(error) or type(error).__name__
    return printable(f"{error.filename}: {reason}" if error.filename else reason)


class Mark(NamedTuple):
    """What differs once a file has been written to or replaced."""

    size: int
    changed: int
    inode: int

    @classmethod
    def of(cls, status: os.stat_result) -> Self:
        return cls(status.st_size, status.st_mtime_ns, status.st_ino)


def mark_of(path: Path) -> Mark | None:
    try:
        return Mark.of(path.stat())
    except (FileNotFoundError, NotADirectoryError):
        return None


def decode_text(data: bytes, what: str) -> str:
    """UTF-8, with or without a BOM, with any line ends, as text with `\\n`."""
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Invalid(f"line {line} of {what} {NOT_UTF8}") from None
    require_text(text, what)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def require_text(text: str, what: str) -> None:
    """No text that we read holds a NUL. In UTF-16, every other byte is one."""
    if "\0" in text:
        raise Invalid(f"{what} {NOT_UTF8}")


def read_text(path: Path, limit: int = MAX_FILE) -> str:
    try:
        with path.open("rb") as file:
            # One read of the whole limit would take that much memory, however small the file.
            data = b"".join(islice(iter(lambda: file.read(_PIECE), b""), limit // _PIECE + 1))
    except OSError as error:
        raise Invalid(f"cannot read {cause(error)}") from None
    if len(data) > limit:
        raise Invalid(f"{printable(path)} is larger than the limit of {limit:,} bytes")
    return decode_text(data, printable(path))


def read_lines(path: Path) -> Iterator[tuple[int, str | None]]:
    """Stream the numbered lines that are not blank. One longer than `MAX_LINE` comes as None."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            for number, line in enumerate(iter(partial(file.readline, MAX_LINE + 1), ""), 1):
                if len(line) > MAX_LINE and not line.endswith("\n"):
                    while (rest := file.readline(MAX_LINE)) and not rest.endswith("\n"):
                        pass
                    yield number, None
                elif text := line.strip(" \t\n\ufeff\x1a"):
                    yield number, text
    except OSError as error:
        raise Invalid(f"cannot read {cause(error)}") from None


def write_atomic(
    path: Path,
    data: bytes | Iterable[bytes],
    *,
    mode: int = 0o644,
    overwrite: bool = True,
    owner: tuple[int, int] | None = None,
) -> None:
    """Make `path` hold all of `data`, durably, or leave it as it was.

    Without `overwrite`, an existing file raises `FileExistsError`.
    """
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if owner:
                os.fchown(file.fileno(), *owner)
            os.fchmod(file.fileno(), mode)
            file.writelines([data] if isinstance(data, bytes) else data)
            file.flush()
            os.fsync(file.fileno())
        (os.replace if overwrite else os.link)(draft, path)
    except OSError as error:
        error.filename, error.filename2 = str(path), None
        raise
    finally:
        if draft.exists():
            draft.unlink()
    sync_folder(path.parent)


def sweep_drafts(folder: Path, name: str = "*") -> None:
    """Remove what a killed `write_atomic` left behind. The caller holds the lock of those files."""
    for draft in folder.glob(f".{name}.????????.tmp"):
        draft.unlink(missing_ok=True)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def locked(
    path: Path, *, wait: bool = True, shared: bool = False, folder: bool = False, read_only: bool = False
) -> Iterator[None]:
    """Hold a lock that ends with the process. Without `wait`, a held lock raises `BlockingIOError`.

    A file is made if it is missing, and opened for writing, as NFS demands. With `read_only`, or on a folder, the
    lock needs no right to write.
    """
    access = os.O_RDONLY if folder or read_only else os.O_WRONLY
    descriptor = os.open(path, access | (os.O_DIRECTORY if folder else os.O_CREAT), 0o666)
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # closing would leave the lock with a forked child
        os.close(descriptor)
