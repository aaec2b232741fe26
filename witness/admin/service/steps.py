"""The kinds of step in a plan."""

import grp
import re
import shlex
import shutil
import subprocess
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from witness.admin.service.layout import USER
from witness.core.errors import LocalError
from witness.system.files import write_atomic


@dataclass(frozen=True, slots=True)
class Step:
    text: str
    take: Callable[[], object] | None = None  # None: it only says what stays as it is
    is_left: bool = False  # to the operator


def keep(what: object) -> Step:
    return Step(f"keep    {what}")


def leave(text: str) -> Step:
    return Step(text, is_left=True)


def run(*words: str | Path) -> Step:
    return Step(f"run     {_shown(words)}", lambda: execute(*words))


def execute(*words: str | Path) -> None:
    done = subprocess.run(words, cwd="/", umask=0o022, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        said = (done.stderr or done.stdout).decode(errors="replace").strip().splitlines()[-10:]
        raise LocalError(
            "\n".join([f"`{_shown(words)}` failed. Once that is mended, run this again.", *said])
        )


def _shown(words: Iterable[str | Path]) -> str:
    """Less any password in a URL."""
    return re.sub(r"://[^/\s]*@", "://", shlex.join(map(str, words)))


def succeeds(*words: str | Path) -> bool:
    """For a question that changes nothing."""
    return not subprocess.run(words, cwd="/", stdin=subprocess.DEVNULL, capture_output=True).returncode


def folder(path: Path, *, owner: str | None = None) -> list[Step]:
    def take() -> None:
        path.mkdir(parents=True, exist_ok=True)
        path.chmod(0o755)
        if owner:
            shutil.chown(path, owner, owner)

    is_there = path.is_dir() and not (owner and path.stat().st_uid == 0)
    return [] if is_there else [Step(f"make    {path}/", take)]


def write(path: Path, content: bytes, mode: int = 0o644, *, overwrite: bool = False) -> Step:
    """With the mode 0640, for the service's group."""

    def take() -> None:
        owner = (0, grp.getgrnam(USER).gr_gid if mode == 0o640 else 0)
        write_atomic(path, content, mode=mode, overwrite=overwrite, owner=owner)

    return Step(f"write   {path}", take)


def remove(path: Path) -> Step:
    return Step(f"remove  {path}", path.unlink)
