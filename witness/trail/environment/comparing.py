"""What differs between a recorded environment and this one. It only reads."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from witness.core.errors import WitnessError
from witness.system.files import cause
from witness.trail.cipher import Cipher
from witness.trail.digests import keyed
from witness.trail.environment.files import File, walk
from witness.trail.environment.recorded import Manifest, Recorded
from witness.trail.environment.software import DELETED, Software, Tree, working_tree


@dataclass(frozen=True, slots=True)
class Finding:
    state: Literal["same", "differs", "not-checked"]
    part: Literal["version", "package", "snapshot", "git", "file"]
    name: str
    detail: str = ""


def compare(
    recorded: Recorded, root: Path, now: Software, versions: Mapping[str, str], cipher: Cipher | None
) -> list[Finding]:
    """`versions` are those of today that only the caller knows."""
    findings = list(_versions(recorded.manifest, now, versions))
    if recorded.manifest.tree:
        findings += _tree(recorded.manifest.tree, root, cipher)
    return [*findings, *_files(recorded, root)]


def _pair(part: Literal["version", "package", "git"], name: str, then: object, now: object) -> Finding:
    if then == now:
        return Finding("same", part, name)
    return Finding("differs", part, name, f"was {then or 'absent'}, is {now or 'absent'}")


def _versions(then: Manifest, now: Software, given: Mapping[str, str]) -> Iterator[Finding]:
    # By hand, "python" may have been written in any form.
    known = {**({} if then.packages is None else now.versions), **given}
    for name, version in then.versions.items():
        if name in known:
            yield _pair("version", name, str(version), known[name])
        else:
            yield Finding("not-checked", "version", name, f"was {version}; give today's with --version")
    for name in then.snapshots:
        yield Finding("not-checked", "snapshot", name, "only its digest was recorded, by hand")
    if then.packages is not None:
        for name in sorted(then.packages | now.packages):
            yield _pair("package", name, then.packages.get(name), now.packages.get(name))


def _tree(then: Tree, root: Path, cipher: Cipher | None) -> Iterator[Finding]:
    try:
        now = working_tree(root, lambda digest: keyed(digest, cipher))
    except (WitnessError, OSError) as error:
        yield Finding("not-checked", "git", "working tree", cause(error))
        return
    if now is None:
        yield Finding("differs", "git", "working tree", f"was at {then.commit}; this folder is not in git")
        return
    yield _pair("git", "commit", then.commit, now.commit)
    yield _pair("git", "branch", then.branch, now.branch)
    for name in sorted(then.changes | now.changes):
        if name not in now.changes:
            yield Finding("differs", "git", name, f"was {_changed(then.changes[name])}, and no longer is")
        elif name not in then.changes:
            yield Finding("differs", "git", name, f"is {_changed(now.changes[name])}, and was not")
        elif now.changes[name] != then.changes[name]:
            yield Finding("differs", "git", name, "its uncommitted change is another")
        elif now.changes[name] is None:
            yield Finding("not-checked", "git", name, "uncommitted, and a secret, a submodule or unreadable")
        else:
            yield Finding("same", "git", name)


def _changed(state: str | None) -> str:
    return "deleted but not committed" if state == DELETED else "uncommitted"


def _files(recorded: Recorded, root: Path) -> Iterator[Finding]:
    then = recorded.manifest
    for name, file in recorded.files.items():
        try:
            why = _difference(root / name, file)
        except OSError as error:
            yield Finding("not-checked", "file", name, cause(error))
        else:
            yield Finding("differs" if why else "same", "file", name, why)
    for name in recorded.lost:
        yield Finding("not-checked", "file", name, "its content is redacted or missing")
    for name, why in then.left_out.items():
        yield Finding("not-checked", "file", name, f"not recorded: {why}")
    known = {*then.files, *then.left_out}
    for folder in then.folders:
        try:
            added = [name for name in walk(root, folder) if name not in known]
        except (FileNotFoundError, NotADirectoryError):
            yield Finding("differs", "file", folder, "the folder is gone")
        except OSError as error:
            yield Finding("not-checked", "file", folder, cause(error))
        else:
            known.update(added)
            yield from (Finding("differs", "file", name, "added") for name in added)


def _difference(path: Path, then: File) -> str:
    if not path.is_file():
        return "no longer a plain file" if os.path.lexists(path) else "removed"
    status = path.stat()
    if status.st_size != len(then.content) or path.read_bytes() != then.content:
        return "changed"
    if bool(status.st_mode & 0o100) != then.executable:
        return "no longer executable" if then.executable else "now executable"
    return ""
