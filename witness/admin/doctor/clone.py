"""Whether a git clone would publish the key. Git itself is asked, since it alone knows all of its ignore rules."""

import os
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from witness.admin.doctor.results import KEY, Probe
from witness.config.schema import Config
from witness.core.errors import LocalError, Outage
from witness.keys import secret_variables
from witness.keys.sources import KEY_FILE, source_of
from witness.system.process import Launcher

_DEADLINE = 30.0
_REPLACE = "If it was ever pushed, replace the key (`witness key rotate`)."


async def secrets_in_git(config: Config) -> Probe:
    withheld = secret_variables(config) | {name for name in os.environ if name.startswith("GIT_")}
    for path in dict.fromkeys(path.resolve() for path in _secrets(config) if os.access(path, os.F_OK)):
        if not any(os.path.lexists(folder / ".git") for folder in path.parents):
            continue
        git, folder, name = Launcher(path.parent, _DEADLINE, withheld), _word(path.parent), _word(path.name)
        try:
            tracked = await _finds(git, path, "ls-files", "--cached")
            unignored = await _finds(git, path, "ls-files", "--others", "--exclude-standard")
            committed = await _finds(git, path, "log", "--all", "--max-count=1", "--format=%h")
        except Outage as outage:
            detail = f"{path} is in a git clone, and whether git would add it was not checked: {outage}"
            yield KEY.warning(detail, "Keep it outside the clone, or run this where git works.")
            continue
        ignore = f"echo {_word('/' + path.name)} >> {_word(path.parent / '.gitignore')}"
        if tracked:
            remedy = f"Run: git -C {folder} rm --cached -- {name}; {ignore}. {_REPLACE}"
            yield KEY.fault(f"git tracks the secret {path}", remedy)
        elif unignored:
            yield KEY.fault(f"`git add .` would pick up the secret {path}", f"Run: {ignore}")
        if committed and not tracked:
            yield KEY.warning(f"the clone's history holds a file at {path}", _REPLACE)


def _secrets(config: Config) -> Iterator[Path]:
    yield config.node.state_dir / KEY_FILE  # also one that is no longer the configured source
    with suppress(LocalError):  # reported with the key
        yield from filter(None, [source_of(config).path])
    yield from filter(None, [config.key.passphrase_file])


async def _finds(git: Launcher, path: Path, *words: str) -> bool:
    done = await git.run(
        ["git", "--literal-pathspecs", "-c", "core.fsmonitor=false", *words, "--", path.name]
    )
    if done.code:
        raise Outage(f"git ended with {done.complaint()}")
    return bool(done.output)


def _word(text: object) -> str:
    return shlex.quote(str(text))
