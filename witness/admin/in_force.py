"""The configuration that a running daemon uses, for commands to go by while the file cannot be read."""

import re
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from witness.config.load import MAX_CONFIG, parse
from witness.config.schema import Config
from witness.core.errors import Invalid
from witness.runtime import presence
from witness.system.files import read_text, write_atomic


def keep(path: Path, config: Config) -> None:
    """For a daemon that has just taken `config` from `path`. The copy is private: it may hold secret URLs."""
    copy = config.node.state_dir / _name(path)
    with suppress(Invalid, OSError):  # a full disk must not keep the daemon from running
        copy.unlink(missing_ok=True)
        write_atomic(copy, read_text(path, MAX_CONFIG).encode(), mode=0o600)


def of_daemon(path: Path) -> Config | None:
    """None unless a daemon that took its configuration from `path` is running."""
    for state_dir in _possible_state_dirs(path):
        with suppress(Invalid, RuntimeError):
            copy = path.absolute().parent / Path(state_dir).expanduser() / _name(path)
            config = parse(read_text(copy, MAX_CONFIG), path.absolute().parent)
            if not presence.no_daemon_here(config):
                return config
    return None


def _possible_state_dirs(path: Path) -> list[str]:
    """The file may not even be TOML, and the typo may be in this very line."""
    try:
        text = path.read_text(errors="replace") if path.is_file() else ""
    except OSError:
        text = ""
    named = re.findall(r"""^.*(?:state|_dir)\w*[ =]+["']?([^"'\n\0]+)""", text, re.MULTILINE)
    return [*named, "state"]


def _name(path: Path) -> str:
    return f"in-force-{sha256(bytes(path.resolve())).hexdigest()[:8]}.toml"
