"""Telling a folder from a copy of it. This is a heuristic: it believes the file system.

The marker is a file that holds its own inode and birth time, which no copy has. Its name is the position of
the record beside it, and changes before each batch is released. So an old marker cannot be put back over
it, and an old record beside it is seen to be old.
"""

import json
import os
import re
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from witness.core.custody import Position
from witness.system.files import sync_folder, write_atomic
from witness.system.libc import birth_time

FOLDER = ".marker"

_IGNORE, _PAIR = ".gitignore", ".pair"
_NAME = re.compile(r"([0-9a-f]+)-([0-9]{1,18})-([0-9a-f]*)")


class Named(NamedTuple):
    position: Position
    digest: str = ""  # of a journal's last record

    def vouches_for(self, record: "Named") -> bool:
        """The record is written first, so a crash can leave it ahead."""
        (run, batch), (its_run, its_batch) = self.position, record.position
        same = self.digest == record.digest if self.digest else self == record
        return same or (run == its_run and batch < its_batch)


class Pair(NamedTuple):
    """Kept beside a marker, so that a record which the configuration leaves can be found."""

    witness: str = ""  # its first key
    partner: str = ""  # the other record: an absolute folder, or the digest of a database's address


class Marker:
    def __init__(self, beside: Path, pair: Pair = Pair()) -> None:  # noqa: B008 (it is immutable)
        self._pair = pair
        self._folder = beside / FOLDER
        self._path: str | None = None  # as we last saw it

    def exists(self) -> bool:
        return self._folder.exists()

    def age(self) -> float:
        """Seconds since it last moved."""
        return time.time() - self._folder.stat().st_mtime if self.exists() else 0

    def read(self) -> Named | None:
        """None unless it is the very file that was written here, and the only one."""
        self._path = None
        try:
            [name] = [path for path in self._folder.iterdir() if path.name not in (_IGNORE, _PAIR)]
            named = _NAME.fullmatch(name.name)
            if not named or name.read_bytes() != _identity(name):
                return None
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError):
            return None
        self._path = str(name)
        return Named(Position(named[1], int(named[2])), named[3])

    def move(self, to: Named) -> None:
        """Not synced: a marker that a power cut leaves behind its record still vouches for it."""
        if not (self._renamed(to) or (self.read() and self._renamed(to))):
            self.renew(to)

    def _renamed(self, to: Named) -> bool:
        with suppress(FileNotFoundError):  # another process has moved it
            if self._path:
                os.rename(self._path, path := self._path_of(to))  # noqa: PTH104 (a Path costs more than the call)
                self._path = path
                return True
        return False

    def renew(self, to: Named) -> None:
        """Whole or not at all: a folder without its marker would show a copy."""
        draft = self._folder.with_name(f"{FOLDER}.draft")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        write_atomic(draft / _IGNORE, b"*\n")
        write_atomic(draft / _PAIR, json.dumps(self._pair).encode())
        with (path := draft / Path(self._path_of(to)).name).open("xb") as file:
            file.write(_identity(path))
            file.flush()
            os.fsync(file.fileno())
        sync_folder(draft)
        self.remove()
        draft.rename(self._folder)
        sync_folder(self._folder.parent)
        self._path = self._path_of(to)

    def noted(self) -> Pair | None:
        """A copy of a marker still has this."""
        try:
            return Pair(*map(str, json.loads((self._folder / _PAIR).read_bytes())))
        except (OSError, ValueError, TypeError):
            return None

    def former_partner(self) -> str:
        before = self.noted()
        return (
            before.partner if before and before != self._pair and before.witness == self._pair.witness else ""
        )

    def unmark_former_partner(self) -> None:
        """A folder that the configuration has left would pass for the newest for ever."""
        if partner := self.former_partner():
            former = Marker(Path(partner))
            with suppress(
                OSError
            ):  # nothing signs from a folder that is read-only. The next start tries again
                if (
                    Path(partner).is_absolute()
                    and (its := former.noted())
                    and its.witness == self._pair.witness
                ):
                    former.remove()
                write_atomic(self._folder / _PAIR, json.dumps(self._pair).encode())

    def remove(self) -> None:
        self._path = None
        if self.exists():
            shutil.rmtree(self._folder)

    def _path_of(self, named: Named) -> str:
        return f"{self._folder}/{named.position.run}-{named.position.batch}-{named.digest}"


def _identity(path: Path) -> bytes:
    """With its folder's inode, since a hard link has the file's own."""
    return b"%d %d %d\n" % (path.stat().st_ino, birth_time(path), path.parent.stat().st_ino)
