"""Adding entries to the end of a configuration file, and leaving every byte before them as it is."""

import os
import stat
from collections.abc import Sequence
from pathlib import Path

from witness.config.load import parse
from witness.core.errors import Invalid, LocalError
from witness.system.files import decode_text, write_atomic


def append(path: Path, lines: Sequence[str]) -> None:
    """All or nothing, and only if the result loads. The file keeps its mode, its owner and links to it."""
    target = path.resolve()
    before, status = target.read_bytes(), target.stat()
    if os.geteuid() not in (0, status.st_uid):
        raise LocalError(f"{path} belongs to another user. Run this as that user, or as root.")
    newline = b"\r\n" if b"\r\n" in before else b"\n"
    ended = before if before.endswith(b"\n") else before + newline
    after = ended + b"".join(line.encode() + newline for line in lines)
    try:
        parse(decode_text(after, str(path)), path.absolute().parent)
    except Invalid as error:
        raise LocalError(f"{path} is unchanged, since it would no longer load: {error}") from None
    write_atomic(target, after, mode=stat.S_IMODE(status.st_mode), owner=(status.st_uid, status.st_gid))
