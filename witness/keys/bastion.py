"""The key by which a bastion knows us. It is not the witness's, since TLS needs it in a file."""

from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from witness.config.network import BastionSection
from witness.config.schema import Config
from witness.core.ed25519 import PrivateKey, PublicKey
from witness.core.errors import LocalError
from witness.system.files import write_atomic
from witness.system.keytext import key_text, read_key_file

BASTION_KEY_FILE = "bastion-key.pem"


def path_of(config: Config, section: BastionSection) -> Path:
    return section.key_file or config.node.state_dir / BASTION_KEY_FILE


def load_key(config: Config, section: BastionSection) -> PrivateKey:
    """Never makes a key."""
    path = path_of(config, section)
    if path.resolve().is_relative_to(config.node.public_dir.resolve()):
        raise LocalError(f"{path} is inside public_dir, which publishes it. Make a new key elsewhere.")
    return read_key_file(path)


def own_key(config: Config, section: BastionSection, witness_keys: frozenset[PublicKey]) -> PrivateKey:
    """Makes the default one if there is none. A `key_file` that is missing is a mistake."""
    path = path_of(config, section)
    if not section.key_file and not path.exists():
        with suppress(FileExistsError):
            write_atomic(path, key_text(PrivateKey(), None), mode=0o600, overwrite=False)
    if (key := load_key(config, section)).public_key in witness_keys:
        raise LocalError(f"{path} holds the witness's key. Leave key_file out, and the node makes another.")
    return key


def key_hash(key: PublicKey) -> str:
    return sha256(key.raw).hexdigest()


def prefix_of(section: BastionSection, key: PublicKey) -> str:
    """Under which the bastion's clients find our routes."""
    return f"{section.url or 'https://' + section.address.removesuffix(':443')}/{key_hash(key)}"
