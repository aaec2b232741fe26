"""Making cosignatures (c2sp.org/tlog-cosignature). Whether one may be made is decided elsewhere."""

from abc import ABC, abstractmethod

from witness.c2sp.checkpoint import Checkpoint
from witness.c2sp.keys import KeyType, VerifierKey, cosignature_message, span_message, subtree_message
from witness.core.ed25519 import Signer
from witness.core.subtree import Subtree


class Cosigner(ABC):
    """Raises `Invalid` for a name that no note can carry."""

    def __init__(self, name: str, type: KeyType, raw: bytes) -> None:
        self.key = VerifierKey.of(name, type, raw)
        self.vkey = str(self.key)

    def cosign(self, checkpoint: Checkpoint, time: int) -> str:
        """One signature line, with its newline. `time` is in POSIX seconds."""
        if not 0 < time < 2**63:
            raise ValueError("a witness's cosignature needs a time above zero")
        return self.key.line(time.to_bytes(8, "big") + self._sign(checkpoint, time))

    @abstractmethod
    def _sign(self, checkpoint: Checkpoint, time: int) -> bytes: ...


class Ed25519Cosigner(Cosigner):
    def __init__(self, name: str, signer: Signer) -> None:
        super().__init__(name, KeyType.ED25519_COSIGNATURE, signer.public_key.raw)
        self._signer = signer

    def _sign(self, checkpoint: Checkpoint, time: int) -> bytes:
        return self._signer.sign(cosignature_message(checkpoint, time))


class MlDsaCosigner(Cosigner):
    def __init__(self, name: str, seed: bytes) -> None:
        from cryptography.hazmat.primitives.asymmetric.mldsa import MLDSA44PrivateKey

        self._private = MLDSA44PrivateKey.from_seed_bytes(seed)
        super().__init__(name, KeyType.ML_DSA_44, self._private.public_key().public_bytes_raw())

    def _sign(self, checkpoint: Checkpoint, time: int) -> bytes:
        return self._private.sign(subtree_message(self.key.name, checkpoint, time))

    def cosign_subtree(self, origin: str, subtree: Subtree) -> str:
        """Its time is zero, since it does not say that this is the newest that we have seen."""
        message = span_message(self.key.name, 0, origin, subtree.start, subtree.end, subtree.root)
        return self.key.line(bytes(8) + self._private.sign(message))
