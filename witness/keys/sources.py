"""Where the private key is: a file, a variable, a systemd credential or ssh-agent.

All but the agent hold text, with one key or, after a rotation, several. The first says who we are.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from witness.config.schema import Config
from witness.core.ed25519 import PrivateKey, PublicKey, Signer
from witness.core.errors import LocalError
from witness.keys.agent import AgentSigner
from witness.system.files import write_atomic
from witness.system.keytext import key_text, parse_keys, read_secret

KEY_FILE = "witness-key.pem"
KEY_VARIABLE = "WITNESS_KEY"
PASSPHRASE_VARIABLE = "WITNESS_KEY_PASSPHRASE"
CREDENTIAL = "witness-key"
PASSPHRASE_CREDENTIAL = "witness-key-passphrase"


@dataclass(frozen=True, slots=True)
class Keyring:
    first: PublicKey
    find: Callable[[PublicKey], Signer | None]


class Source(ABC):
    path: Path | None = None  # of the file whose change may bring a new key

    @abstractmethod
    def __str__(self) -> str: ...

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def open(self) -> Keyring: ...


class TextSource(Source):
    def __init__(self, config: Config) -> None:
        self._config = config

    @abstractmethod
    def text(self) -> str: ...

    def keys(self) -> list[PrivateKey]:
        return parse_keys(self.text(), str(self), passphrase_of(self._config))

    def open(self) -> Keyring:
        keys = {key.public_key: key for key in self.keys()}
        return Keyring(next(iter(keys)), keys.get)


class FileSource(TextSource):
    path: Path
    _closed_to = 0o077

    def __init__(self, config: Config, path: Path) -> None:
        super().__init__(config)
        self.path = path

    def __str__(self) -> str:
        return str(self.path)

    def exists(self) -> bool:
        return self.path.exists()

    def text(self) -> str:
        refuse_public(self._config, self.path)
        if not self.exists():
            empty = f", and ${KEY_VARIABLE} is empty" if os.environ.get(KEY_VARIABLE) == "" else ""
            raise LocalError(
                f"there is no key at {self}{empty}. Restore it from your copy: a new key would be another "
                "witness. For a new witness, run `witness init`."
            )
        if self.path.is_file() and (mode := self.path.stat().st_mode & 0o777) & self._closed_to:
            raise LocalError(f"other users can reach the key (mode {mode:04o}). Run: chmod 600 {self}")
        return read_secret(self.path)


class CredentialSource(FileSource):
    _closed_to = 0o027  # systemd grants access by an ACL, which shows as 0440


class VariableSource(TextSource):
    def __init__(self, config: Config, name: str) -> None:
        super().__init__(config)
        self.name = name

    def __str__(self) -> str:
        return f"${self.name}"

    def exists(self) -> bool:
        return bool(os.environ.get(self.name, "").strip())

    def text(self) -> str:
        if not self.exists():
            raise LocalError(f"{self} is empty or not set. Set it to the text of the key file.")
        return os.environ[self.name]


class AgentSource(Source):
    def __init__(self, key: PublicKey, socket: Path | None) -> None:
        if not (path := socket or os.environ.get("SSH_AUTH_SOCK")):
            raise LocalError("$SSH_AUTH_SOCK is not set. Start ssh-agent, or set ssh_agent_socket in [key].")
        self._key = PublicKey(key.raw)
        self._socket = Path(path)

    def __str__(self) -> str:
        return f"ssh-agent at {self._socket}"

    def exists(self) -> bool:
        return self._find(self._key) is not None

    def open(self) -> Keyring:
        return Keyring(self._key, self._find)

    def _find(self, key: PublicKey) -> Signer | None:
        signer = AgentSigner(self._socket, key)
        return signer if signer.is_loaded() else None


def _credential(name: str) -> Path | None:
    folder = os.environ.get("CREDENTIALS_DIRECTORY")
    return Path(folder, name) if folder and Path(folder, name).exists() else None


def source_of(config: Config) -> Source:
    section = config.key
    if section.ssh_agent:
        return AgentSource(section.ssh_agent, section.ssh_agent_socket)
    if section.file:
        return FileSource(config, section.file)
    variable = VariableSource(config, section.env or KEY_VARIABLE)
    if section.env or (variable.exists() and not section.credential):
        return variable
    if path := _credential(section.credential or CREDENTIAL):
        return CredentialSource(config, path)
    if section.credential:
        raise LocalError(
            f"there is no credential {section.credential} in $CREDENTIALS_DIRECTORY. "
            f"Run this under systemd, with LoadCredential={section.credential}:FILE."
        )
    return FileSource(config, config.node.state_dir / KEY_FILE)


def passphrase_of(config: Config) -> bytes | None:
    if not config.key.passphrase_file and (text := os.environ.get(PASSPHRASE_VARIABLE)):
        return os.fsencode(text)
    if not (path := config.key.passphrase_file or _credential(PASSPHRASE_CREDENTIAL)):
        return None
    refuse_public(config, path)
    if not (text := read_secret(path).strip("\n")):
        raise LocalError(f"{path} is empty. Write the key's passphrase in it.")
    return text.encode()


def secret_variables(config: Config) -> frozenset[str]:
    """The variables to keep from any program that the node starts."""
    return frozenset({KEY_VARIABLE, PASSPHRASE_VARIABLE, config.key.env or KEY_VARIABLE})


def refuse_public(config: Config, path: Path) -> None:
    public = config.node.public_dir.resolve()
    if path.resolve().is_relative_to(public) or path.parent.resolve().is_relative_to(public):
        raise LocalError(f"{path} is inside public_dir, which would publish a secret. Keep it elsewhere.")


def write_keys(config: Config, path: Path, keys: Sequence[PrivateKey], *, overwrite: bool = False) -> None:
    """Encrypted, if a passphrase is configured."""
    refuse_public(config, path)
    passphrase = passphrase_of(config)
    text = b"".join(key_text(key, passphrase) for key in keys)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        write_atomic(path.resolve(), text, mode=0o600, overwrite=overwrite)
    except FileExistsError:
        raise LocalError(f"{path} exists, and a key is never overwritten. Name another file.") from None


def has_key(config: Config) -> bool:
    return source_of(config).exists()


def create_key(config: Config, key: PrivateKey | None = None) -> None:
    source = source_of(config)
    if source.exists():
        raise LocalError(f"{source} already holds a key, and a key is never overwritten.")
    if type(source) is not FileSource:
        raise LocalError(
            f"{source} holds no key, and cannot be given one from here. "
            "Make one with `ssh-keygen -t ed25519 -f FILE`, put it there, and run this again."
        )
    write_keys(config, source.path, [key or PrivateKey()])
