"""Signing through ssh-agent (draft-ietf-sshm-ssh-agent), so that the key never enters this process."""

import socket
from dataclasses import dataclass
from pathlib import Path

from witness.core.ed25519 import PublicKey
from witness.core.errors import LocalError
from witness.system.files import cause

_LIST, _KEYS, _SIGN, _SIGNATURE = 11, 12, 13, 14
_TIMEOUT = 5.0
_MAX_MESSAGE = 256 << 10


def _string(data: bytes) -> bytes:
    return len(data).to_bytes(4, "big") + data


def _blob(key: PublicKey) -> bytes:
    return _string(b"ssh-ed25519") + _string(key.raw)


def _ask(path: Path, kind: int, body: bytes, expected: int) -> bytes | None:
    """The answer's body, or None if the agent refuses. A connection each time survives its restart."""
    try:
        with socket.socket(socket.AF_UNIX) as agent:
            agent.settimeout(_TIMEOUT)
            agent.connect(str(path))
            agent.sendall(_string(bytes([kind]) + body))
            with agent.makefile("rb") as reader:
                answer = reader.read(min(int.from_bytes(reader.read(4), "big"), _MAX_MESSAGE))
    except OSError as error:
        raise LocalError(
            f"ssh-agent does not answer at {path} ({cause(error)}). Start it, and add the key with ssh-add."
        ) from None
    return answer[1:] if answer[:1] == bytes([expected]) else None


@dataclass(frozen=True, slots=True)
class AgentSigner:
    socket: Path
    public_key: PublicKey

    def is_loaded(self) -> bool:
        return _string(_blob(self.public_key)) in (_ask(self.socket, _LIST, b"", _KEYS) or b"")

    def sign(self, message: bytes, /) -> bytes:
        request = _string(_blob(self.public_key)) + _string(message) + bytes(4)
        signature = (_ask(self.socket, _SIGN, request, _SIGNATURE) or b"")[-64:]
        if not self.public_key.verifies(signature, message):
            raise LocalError(
                f"ssh-agent did not sign with the key {self.public_key}. "
                "Unlock it, or add the key with ssh-add (without -c)."
            )
        return signature
