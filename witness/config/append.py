"""Adding entries to the end of a configuration file, and leaving every byte before them as it is."""

import json
import os
import stat
from collections.abc import Mapping, Sequence
from pathlib import Path

from witness.config.load import parse
from witness.config.schema import Config
from witness.core.errors import Invalid, LocalError
from witness.system.files import decode_text, locked, write_atomic


def settings(values: Mapping[str, object]) -> list[str]:
    """A line of TOML for each that is set."""
    return [f"{key} = {_toml(value)}" for key, value in values.items() if value]


def _toml(value: object) -> str:
    if isinstance(value, Mapping):
        return f"{{ {', '.join(settings(value))} }}"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def preview(path: Path, lines: Sequence[str]) -> Config:
    """The configuration that `append` would make. It refuses whatever that would."""
    return _extended(path, lines)[1]


def append(path: Path, lines: Sequence[str]) -> None:
    """All or nothing, and only if the result loads. The file keeps its mode, its owner and links to it."""
    target = path.resolve()
    with locked(target.parent, folder=True):
        after, status = _extended(path, lines)[0], target.stat()
        write_atomic(target, after, mode=stat.S_IMODE(status.st_mode), owner=(status.st_uid, status.st_gid))


def _extended(path: Path, lines: Sequence[str]) -> tuple[bytes, Config]:
    before = path.read_bytes()
    if os.geteuid() not in (0, path.stat().st_uid):
        raise LocalError(f"{path} belongs to another user. Run this as that user, or as root.")
    newline = b"\r\n" if b"\r\n" in before else b"\n"
    ended = before if before.endswith(b"\n") else before + newline
    after = ended + b"".join(line.encode() + newline for line in lines)
    try:
        return after, parse(decode_text(after, str(path)), path.absolute().parent)
    except Invalid as error:
        raise LocalError(f"{path} is unchanged, since it would no longer load: {error}") from None
