"""Where this program was installed from, so that another machine or folder can have the same."""

import json
import os
import subprocess
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path
from urllib.parse import unquote, urlsplit

from witness.core.errors import LocalError

PACKAGE = "witness-node"


def requirement(source: str) -> str:
    return f"{PACKAGE}[apprise] @ {source}"


def installed_from() -> str:
    """As pip takes it, from the record that installers keep (PEP 610)."""
    try:
        record = json.loads(distribution(PACKAGE).read_text("direct_url.json") or "{}")
    except PackageNotFoundError:
        record = {}
    if "url" not in record:
        raise LocalError(f"nothing records where {PACKAGE} was installed from. Name that with --source.")
    vcs = record.get("vcs_info")
    return f"{vcs['vcs']}+{record['url']}@{vcs['commit_id']}" if vcs else str(record["url"])


def public_source(given: str | None) -> str:
    """One that a runner can read, and that may be committed. A clone stands for its origin, at its commit."""
    source = given or installed_from()
    if not given and source.startswith("file:"):
        source = _origin_of(Path(unquote(urlsplit(source).path)))
    parts = urlsplit(source)
    if parts.scheme not in ("https", "git+https") or "@" in parts.netloc or source.split() != [source]:
        raise LocalError(
            f"the runner has to install {PACKAGE} from an https:// URL with no password, at a commit that is "
            "there. Name one, like --source git+https://HOST/OWNER/witness-node@COMMIT."
        )
    return source


def git(clone: Path, *words: str) -> str:
    """Its answer, which is empty if it has none."""
    return os.fsdecode(subprocess.run(["git", "-C", clone, *words], capture_output=True).stdout).strip()


def _origin_of(clone: Path) -> str:
    if (clone / ".git").exists() and git(
        clone, "branch", "--remotes", "--contains=HEAD", "--list", "origin/*"
    ):
        return f"git+{git(clone, 'remote', 'get-url', 'origin')}@{git(clone, 'rev-parse', 'HEAD')}"
    return ""
