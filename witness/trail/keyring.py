"""The folder of a user's secret keys, apart from every trail. A file's name says which key it holds."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import Literal

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import load_pem_public_key, load_ssh_public_key

from witness.core.ed25519 import PrivateKey, PublicKey
from witness.core.encoding import printable
from witness.core.errors import Invalid, LocalError
from witness.system.files import cause, locked, read_text, sync_folder, write_atomic
from witness.system.keytext import key_text, read_key_file

VARIABLE = "WITNESS_TRAIL_KEYS"
_CURRENT = "current-reading-key"  # names the file of the one that new trails use

Use = Literal["signing", "reading"]


class Keyring:
    def __init__(self, path: Path | None = None) -> None:
        self.made: list[Path] = []  # the reading and owners' keys that are new, and so in no backup
        data = os.environ.get("XDG_DATA_HOME") or "~/.local/share"
        chosen = path or os.environ.get(VARIABLE) or f"{data}/witness-node/trail-keys"
        try:
            self.path = Path(chosen).expanduser().absolute()
        except RuntimeError:  # a user without a home can still verify
            self.path = Path("/nonexistent")

    def file_of(self, use: Use, key: bytes) -> Path:
        return self.path / f"{use}-{sha256(key).hexdigest()[:16]}.key"

    def file_of_owner(self, name: str) -> Path:
        return self.path / f"owner-{sha256(name.encode()).hexdigest()[:16]}.key"

    @contextmanager
    def writing(self, trail: Path) -> Iterator[None]:
        """Held around `keep`, `reading_key` and `owner_key`."""
        if Path(os.path.realpath(self.path)).is_relative_to(os.path.realpath(trail)):
            raise LocalError(
                f"the keys in {printable(self.path)} would lie inside the trail's folder, and be copied with "
                f"it. Use another folder for the trail, or set ${VARIABLE}"
            )
        try:
            if not self.path.is_dir():
                self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
                sync_folder(self.path.parent)
            with locked(self.path, folder=True):
                yield
        except OSError as error:
            raise LocalError(
                f"cannot keep the trail's keys: {cause(error)}. Set ${VARIABLE} to a folder that lasts"
            ) from None

    def keep(self, use: Use, key: PrivateKey) -> Path:
        write_atomic(file := self.file_of(use, key.public_key.raw), key_text(key, None), mode=0o600)
        return file

    def reading_key(self) -> PrivateKey:
        """One serves all of this user's trails, so that one backup does.

        A key that was copied here serves no new trail, since it may be somebody else's.
        """
        current = self.path / _CURRENT
        if current.exists() and (file := self.path / read_text(current).strip()).is_file():
            key = read_key_file(file)
            if file == self.file_of("reading", key.public_key.raw):
                return key
        self.made.append(file := self.keep("reading", key := PrivateKey()))
        write_atomic(current, f"{file.name}\n".encode())
        return key

    def owner_key(self, name: str) -> PrivateKey:
        if not (file := self.file_of_owner(name)).exists():
            write_atomic(file, key_text(PrivateKey(), None), mode=0o600, overwrite=False)
            self.made.append(file)
        return read_key_file(file)


def read_recipient(file: Path) -> PublicKey:
    """An Ed25519 public key, as `ssh-keygen` or `openssl pkey -pubout` writes it."""
    text = read_text(file).strip()
    if "PRIVATE KEY" in text:
        raise Invalid(f"{printable(file)} holds a private key. Keep that secret, and give its public half")
    load = load_pem_public_key if "-----BEGIN" in text else load_ssh_public_key
    try:
        key: object = load(text.encode())
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise Invalid(f"{printable(file)} must hold an Ed25519 public key, as from `ssh-keygen -t ed25519`")
    if text.count("ssh-ed25519 ") + text.count("-----BEGIN") > 1:
        raise Invalid(f"{printable(file)} holds several keys. Give each in a file of its own")
    return PublicKey(key.public_bytes_raw())
