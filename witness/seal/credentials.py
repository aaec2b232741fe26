"""An agent's private key and bearer secret, each in a file that only its owner can read."""

import re
from contextlib import suppress
from pathlib import Path

from witness.core.ed25519 import PrivateKey
from witness.core.errors import Invalid, LocalError
from witness.core.jsontext import load_object
from witness.system import keytext
from witness.system.files import write_atomic

KEY_FILE = "agent-key.pem"
SECRET_FILE = "agent-secret"


def read_key(path: Path) -> PrivateKey:
    return keytext.read_key_file(_made(path))


def make_key(path: Path) -> None:
    write_private(path, keytext.key_text(PrivateKey(), None))


def write_private(path: Path, data: bytes) -> None:
    write_atomic(path, data, mode=0o600, overwrite=False)


def is_secret(value: object) -> bool:
    """Whether it can stand in a header."""
    return isinstance(value, str) and bool(re.fullmatch(r"[!-~]{8,512}", value))


def read_secret(path: Path) -> str:
    """The bare secret, or the registry's answer to registering, saved whole."""
    text = keytext.read_secret(_made(path)).strip()
    with suppress(Invalid):
        text = load_object(text, "the secret").get("secret", "")
    if not is_secret(text):
        raise LocalError(f"{path} must hold the bearer secret and nothing else")
    return text


def _made(path: Path) -> Path:
    if not path.exists():
        raise LocalError(f"there is no {path}. `witness seal enrol` makes a key and a secret")
    return path
