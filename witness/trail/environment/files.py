"""Named files under one folder: finding them, and writing them back so that none lands outside it."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from witness.core.encoding import printable, quoted
from witness.core.errors import Invalid, LocalError
from witness.system.files import cause
from witness.trail.folder import SETTINGS
from witness.trail.journal import EVENTS

_SKIPPED = (".git", "__pycache__")
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class File(NamedTuple):
    content: bytes
    executable: bool


def is_trail(folder: Path) -> bool:
    return (folder / SETTINGS).is_file() and (folder / EVENTS).is_file()


def check_name(name: str) -> None:
    """A restored `.git` could make the next git command there run anything."""
    parts = name.lower().split("/")
    try:
        usable = b"\0" not in os.fsencode(name)
    except UnicodeEncodeError:
        usable = False
    if not usable or {"", ".", "..", ".git"} & set(parts):
        raise Invalid(f"{quoted(name)} is not the name of a file inside the folder and outside .git")


def walk(root: Path, folder: str) -> Iterator[str]:
    """The names of all but folders, without following a link. Git's files, bytecode and trails are left out."""
    for path in sorted((root / folder).iterdir()):
        name = path.relative_to(root).as_posix()
        if path.name.lower() in _SKIPPED:
            continue
        if path.is_symlink() or not path.is_dir():
            yield name
        elif not is_trail(path):
            yield from walk(root, name)


def restore(files: Mapping[str, File], target: Path) -> None:
    """Only plain files are made, private to the user, and nothing is overwritten or followed."""
    for name in files:
        check_name(name)
        if clash := next((str(up) for up in PurePosixPath(name).parents if str(up) in files), None):
            raise Invalid(f"{quoted(clash)} is recorded both as a file and as a folder")
    try:
        target.mkdir(mode=0o700, parents=True, exist_ok=True)
        if any(target.iterdir()):
            raise LocalError(
                f"{printable(target)} is not empty. Files are restored only into an empty folder"
            )
        for name, file in files.items():
            _write(target.resolve(), name, file)
    except OSError as error:
        raise LocalError(f"cannot restore all the files into {printable(target)}: {cause(error)}") from None


def _write(target: Path, name: str, file: File) -> None:
    *folders, last = name.split("/")
    with ExitStack() as stack:
        stack.callback(os.close, at := os.open(target, _FOLDER))
        for folder in folders:
            with suppress(FileExistsError):
                os.mkdir(folder, 0o700, dir_fd=at)
            stack.callback(os.close, at := os.open(folder, _FOLDER, dir_fd=at))
        mode = 0o700 if file.executable else 0o600
        with open(last, "xb", opener=lambda path, flags: os.open(path, flags, mode, dir_fd=at)) as new:
            new.write(file.content)
