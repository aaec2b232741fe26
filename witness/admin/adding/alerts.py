"""A new `[[alert]]`. Whoever has its URL can send to it, so that is kept out of the configuration."""

import os
from contextlib import suppress
from itertools import count
from pathlib import Path

from witness.admin import github
from witness.admin.adding.account import node_owner
from witness.config.append import append, settings
from witness.config.outputs import AlertSection, Source, names_of, reveal
from witness.config.schema import Config
from witness.core.errors import LocalError
from witness.keys.sources import refuse_public
from witness.system.files import write_atomic

FOLDER = "secrets"


def kind_of(url: str) -> str:
    return "webhook" if url.lower().startswith(("http://", "https://")) else "apprise"


def holder_of(config: Config, url: str) -> tuple[str, AlertSection] | None:
    """The channel that has this URL already, with its name, as far as its secret can be read here."""
    for name, section in zip(names_of(config.alert), config.alert, strict=True):
        with suppress(LocalError):
            if not section.command and reveal(getattr(section, section.kind), name, http=False) == url:
                return name, section
    return None


def variable_of(section: AlertSection) -> str | None:
    secret = getattr(section, section.kind)
    return secret.env if isinstance(secret, Source) else None


def place_for(config: Config, path: Path, kind: str, variable: str | None) -> dict[str, str]:
    """Where the URL is to be kept, as the configuration names it. A runner has no files but the committed."""
    if github.runs(path) and not variable:
        variable = github.PING_VARIABLE if kind == "ping" else github.ALERT_VARIABLE
    if variable:
        if variable in map(variable_of, config.alert):
            raise LocalError(f"another [[alert]] reads ${variable}. Name another variable with --env.")
        return {"env": variable}
    try:
        refuse_public(config, path.parent / FOLDER)
    except LocalError as error:
        raise LocalError(f"{error} With --env NAME, it is read from a variable.") from None
    names = (f"{FOLDER}/{kind}-{number}.url" for number in count(1))
    return {"file": next(name for name in names if not os.path.lexists(path.parent / name))}


def entry(kind: str, secret: object, name: str | None, min_level: str | None) -> list[str]:
    return ["", "[[alert]]", *settings({"name": name, kind: secret, "min_level": min_level})]


def save(config: Config, path: Path, lines: list[str], file: str | None, url: str) -> None:
    if file:
        _keep(path.parent / file, url, path.stat().st_uid, node_owner(config))
    try:
        append(path, lines)
    except BaseException:
        if file:
            (path.parent / file).unlink()
        raise


def _keep(file: Path, url: str, editor: int, node: tuple[int, int]) -> None:
    """Where another user than the node's owns the configuration, the node reads it through its group."""
    shared = editor != node[0]
    owner = (editor, node[1]) if os.geteuid() == 0 else None
    if not file.parent.exists():
        file.parent.mkdir(mode=0o700)
        if owner:
            os.chown(file.parent, *owner, follow_symlinks=False)
        file.parent.chmod(0o750 if shared else 0o700)
    ignore = file.with_name(".gitignore")
    ignored = ignore.read_bytes().splitlines() if ignore.exists() else []
    if b"*.url" not in ignored:
        write_atomic(ignore, b"\n".join([*ignored, b"*.url", b""]), owner=owner)
    write_atomic(file, f"{url}\n".encode(), mode=0o640 if shared else 0o600, overwrite=False, owner=owner)
