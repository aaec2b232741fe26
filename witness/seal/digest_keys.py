"""The key of a digest that nobody asked to have keyed.

It is derived from the agent's key, so there is nothing more to back up, and machines that seal agree.
A copy lies in the state folder, so that a check needs no signing key.
"""

import hmac
from contextlib import suppress
from pathlib import Path

from witness.core.ed25519 import PrivateKey
from witness.core.errors import LocalError
from witness.seal import credentials
from witness.seal.digest import key_id, read_digest_key
from witness.seal.memory import Memory
from witness.seal.outcomes import Reason, Stop
from witness.system.files import write_atomic


def derived_key(agent_key: PrivateKey) -> bytes:
    return hmac.digest(agent_key.key.private_bytes_raw(), b"witness-node.seal.digest-key.v1", "sha256")


def keep_key(key: bytes, memory: Memory) -> Path:
    path = memory.digest_key(key_id(key))
    with suppress(LocalError):
        if read_digest_key(path) == key:
            return path
    write_atomic(path, f"{key.hex()}\n".encode(), mode=0o600)
    return path


def find_key(wanted: str, given: bytes | None, memory: Memory, agent_key: Path | None) -> bytes:
    """The key with that id. Raises `Stop`, since without it nothing is known about the content."""
    path, keys = memory.digest_key(wanted), [given] if given else []
    with suppress(LocalError):
        keys.append(read_digest_key(path))
    with suppress(LocalError):
        keys += [derived_key(credentials.read_key(agent_key))] if agent_key else []
    if found := next((key for key in keys if key_id(key) == wanted), None):
        return found
    raise Stop(
        Reason.NO_DIGEST_KEY,
        f"the seal is a keyed digest, and its key should be in {path}. Copy that file from the machine that "
        "sealed, or name it with --digest-key, or name the agent's key that sealed with --key",
    )
