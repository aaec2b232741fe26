"""One trail's secret: it encrypts the payloads and keys the digests. It cannot sign."""

import hmac
from base64 import b64decode, b64encode
from hashlib import sha256
from typing import Self

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from nacl.exceptions import CryptoError
from nacl.public import SealedBox
from nacl.signing import SigningKey, VerifyKey

from witness.core.ed25519 import PrivateKey, PublicKey
from witness.core.errors import Invalid

KEYED = "keyed:"
NONCE = 12
_BLOCK = 32  # padding, so that a length does not tell "yes" from "no"


def _derive(secret: bytes, purpose: str) -> bytes:
    return HKDF(SHA256(), 32, None, f"witness-node.trail.{purpose}".encode()).derive(secret)


def keyed_digest(digest: str, salt: str) -> str:
    """What a payload holds in place of a SHA-256. Both are given in hex."""
    return KEYED + sha256(f"witness-node.trail.digest.v2\n{salt}{digest}".encode()).hexdigest()


class Cipher:
    def __init__(self, secret: bytes) -> None:
        self._secret = secret
        self._aead = AESGCM(_derive(secret, "payloads"))
        self._digests = _derive(secret, "digests")

    @classmethod
    def of(cls, reading_key: PrivateKey, vkey: str) -> Self:
        """Derived, not stored, so that nobody who can write to the folder can choose it."""
        return cls(_derive(reading_key.key.private_bytes_raw(), f"secret {vkey}"))

    def wrapped_for(self, recipient: PublicKey) -> str:
        try:
            box = SealedBox(VerifyKey(recipient.raw).to_curve25519_public_key())
        except CryptoError:
            raise Invalid("that is not a usable Ed25519 public key") from None
        return b64encode(box.encrypt(self._secret)).decode()

    @classmethod
    def unwrapped(cls, wrapped: str, identity: PrivateKey) -> Self:
        box = SealedBox(SigningKey(identity.key.private_bytes_raw()).to_curve25519_private_key())
        try:
            return cls(box.decrypt(b64decode(wrapped)))
        except (CryptoError, ValueError):
            raise Invalid("the secret that it keeps for this recipient does not open") from None

    def encrypt(self, text: bytes, nonce: bytes) -> bytes:
        """In base64. `nonce` is random. `text` ends in JSON, which the padding leaves as it is."""
        return b64encode(nonce + self._aead.encrypt(nonce, text + b" " * (-len(text) % _BLOCK), None))

    def decrypt(self, ciphertext: bytes) -> bytes:
        try:
            data = b64decode(ciphertext)
            return self._aead.decrypt(data[:NONCE], data[NONCE:], None)
        except (InvalidTag, ValueError):
            raise Invalid("its payload does not open under the trail's reading key") from None

    def salt_of(self, digest: str) -> str:
        """Each digest has its own, which can be shown without the others."""
        return hmac.digest(self._digests, digest.encode(), "sha256").hex()

    def keyed(self, digest: str) -> str:
        return keyed_digest(digest, self.salt_of(digest))
