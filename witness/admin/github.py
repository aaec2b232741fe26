"""The files of a witness that GitHub Actions runs, and the commands that are left to its operator."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from witness.admin.source import git, public_source, requirement
from witness.admin.templates import template
from witness.core.errors import LocalError
from witness.keys.sources import KEY_FILE, KEY_VARIABLE
from witness.system.files import write_atomic

WORKFLOW = ".github/workflows/witness.yml"
CONFIGURATION = "witness.toml"
ALERT_VARIABLE, PING_VARIABLE = "ALERT_URL", "PING_URL"  # the secrets that the workflow hands on

_REQUIREMENTS, _IGNORE = "requirements.txt", ".gitignore"
_STATE = b"/state/"


def runs(path: Path) -> bool:
    """Whether the workflow runs this configuration."""
    return path.name == CONFIGURATION and (path.parent / WORKFLOW).exists()


def files_for(path: Path, source: str | None) -> dict[Path, bytes]:
    """What has to be written beside the configuration at `path`. Raises `LocalError` if that loses anything."""
    clone = path.parent
    if (
        path.name != CONFIGURATION
        or not (clone / ".git").exists()
        or not git(clone, "remote", "get-url", "origin")
    ):
        raise LocalError(
            f"the workflow reads {CONFIGURATION} at the top of its repository. "
            "Run this in a clone of a new GitHub repository."
        )
    if git(clone, "branch", "--show-current") != "main":
        raise LocalError(
            "the workflow runs on the branch `main`, which must be the repository's default. "
            "In a new repository, run: git branch -M main"
        )
    wanted = {
        clone / WORKFLOW: template("github-workflow.yml").encode(),
        clone / _REQUIREMENTS: f"{requirement(public_source(source))}\n".encode(),
    }
    for file, content in wanted.items():
        if file.exists() and file.read_bytes() != content:
            raise LocalError(f"{file} exists, and `init` never overwrites. Use a new repository.")
    ignored = (clone / _IGNORE).read_bytes() if (clone / _IGNORE).exists() else b""
    if _STATE not in ignored.splitlines():
        wanted[clone / _IGNORE] = ignored + b"\n" * (ignored[-1:] not in b"\n") + _STATE + b"\n"
    return wanted


def write(files: dict[Path, bytes]) -> None:
    for path, content in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomic(path, content)


def commands_left(asked: Sequence[str]) -> list[str]:
    """One for the secrets and one to publish, in the clone. `gh` prompts for the secrets in `asked`."""
    copy = '"${COPY_URL:?}"'
    secrets = [
        f"gh secret set {KEY_VARIABLE} < state/{KEY_FILE}",
        f"printf %s {copy} | gh secret set COPY_URL",
        *(f"gh secret set {name}" for name in asked),
    ]
    publishing = [
        f"git add --force {shlex.join([WORKFLOW, _IGNORE, CONFIGURATION, _REQUIREMENTS])} && git add public",
        'git commit -m "Start a witness"',
        f"git push {copy} HEAD:main",
        "git push origin HEAD:main",
    ]
    return [" && ".join(secrets), " && ".join(publishing)]
