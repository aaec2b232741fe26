"""Asking Python and git what is there. No program or argument here comes from a trail."""

import inspect
import os
import subprocess
from collections.abc import Callable, Sequence
from hashlib import sha256
from pathlib import Path

import msgspec

from witness.core.encoding import printable
from witness.core.errors import LocalError
from witness.system.files import cause
from witness.system.process import Finished
from witness.trail.digests import file_digest
from witness.trail.environment import probe
from witness.trail.environment.files import is_trail
from witness.trail.environment.secrecy import secret_name

MAX_CHANGES = 10_000
DELETED = "deleted"

_DEADLINE = 120


class Software(msgspec.Struct, frozen=True):
    versions: dict[str, str]
    packages: dict[str, str]


class Tree(msgspec.Struct, frozen=True):
    """A git working tree. `changes` has each file that is not as committed, with None if it was not read."""

    commit: str | None
    branch: str | None
    changes: dict[str, str | None]


def software(python: str | None) -> Software:
    """Of that interpreter, or of this one."""
    if python is None:
        return Software(**probe.installed())
    try:
        return msgspec.json.decode(_run([python, "-c", inspect.getsource(probe)]), type=Software)
    except msgspec.DecodeError:
        raise LocalError(f"{printable(python)} did not answer as Python does") from None


def working_tree(root: Path, keyed: Callable[[str], str | None]) -> Tree | None:
    """None outside git. Trails are left out, since recording changes them. Digests go through `keyed`."""
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), None)
    if top is None:
        return None

    def git(*words: str, answers: Sequence[int] = (0,)) -> str:
        return os.fsdecode(_run(["git", "--no-optional-locks", "-C", str(top), *words], answers))

    status = git("status", "--porcelain", "-z", "--untracked-files=all", "--no-renames")
    names = [entry[3:] for entry in status.split("\0") if entry]
    names = [name for name in names if not any(is_trail(top / up) for up in Path(name).parents[:-1])]
    if len(names) > MAX_CHANGES:
        raise LocalError(
            f"{len(names):,} files in {printable(top)} are not as committed; the limit is {MAX_CHANGES:,}. "
            "Commit them, or name them in .gitignore"
        )
    return Tree(
        git("rev-parse", "--quiet", "--verify", "HEAD", answers=(0, 1)).strip() or None,
        git("branch", "--show-current").strip() or None,
        {name: _state(top / name, name, keyed) for name in sorted(names)},
    )


def _state(path: Path, name: str, keyed: Callable[[str], str | None]) -> str | None:
    """A secret gets no digest, with which the trail's readers could test a guess. A submodule is not entered."""
    if not os.path.lexists(path):
        return DELETED
    if path.is_symlink():
        return keyed(sha256(b"link\0" + bytes(path.readlink())).hexdigest())
    if secret_name(name) or not path.is_file() or not os.access(path, os.R_OK):
        return None
    return keyed(file_digest(path))


def _run(words: Sequence[str], answers: Sequence[int] = (0,)) -> bytes:
    name = printable(words[0])
    try:
        done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, timeout=_DEADLINE)
    except OSError as error:
        raise LocalError(f"cannot run {cause(error)}") from None
    except subprocess.TimeoutExpired:
        raise LocalError(f"{name} did not finish within {_DEADLINE} s") from None
    if done.returncode not in answers:
        errors = done.stderr.decode(errors="replace")
        raise LocalError(f"{name} failed with {Finished(done.returncode, '', errors).complaint()}")
    return done.stdout
