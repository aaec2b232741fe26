"""An agent's private key and bearer secret, each in a file that only its owner can read."""

import re
from contextlib import suppress
from pathlib import Path

from cryptography.exceptions import InternalError, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from witness.core.ed25519 import PrivateKey
from witness.core.errors import Invalid, LocalError
from witness.core.jsontext import load_object
from witness.system.files import read_text, write_atomic

KEY_FILE = "agent-key.pem"
SECRET_FILE = "agent-secret"


def read_key(path: Path) -> PrivateKey:
    try:
        key = serialization.load_pem_private_key(_read(path).encode(), None)
    except TypeError:
        raise LocalError(f"{path} is encrypted: decrypt it with `openssl pkey`") from None
    except (ValueError, UnsupportedAlgorithm, InternalError):
        raise LocalError(f"{path} is not a private key in PKCS#8 PEM") from None
    if not isinstance(key, Ed25519PrivateKey):
        raise LocalError(f"{path} is not an Ed25519 key")
    return PrivateKey(key)


def make_key(path: Path) -> None:
    pem = PrivateKey().key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    write_private(path, pem)


def write_private(path: Path, data: bytes) -> None:
    write_atomic(path, data, mode=0o600, overwrite=False)


def is_secret(value: object) -> bool:
    """Whether it can stand in a header."""
    return isinstance(value, str) and bool(re.fullmatch(r"[!-~]{8,512}", value))


def read_secret(path: Path) -> str:
    """The bare secret, or the registry's answer to registering, saved whole."""
    text = _read(path).strip()
    with suppress(Invalid):
        text = load_object(text, "the secret").get("secret", "")
    if not is_secret(text):
        raise LocalError(f"{path} must hold the bearer secret and nothing else")
    return text


def _read(path: Path) -> str:
    try:
        return read_text(path, 64 << 10)
    except Invalid as error:
        raise LocalError(f"{error}. `witness seal enrol` makes a key and a secret") from None
