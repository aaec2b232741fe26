"""Ed25519 keys, written as 1F916 writes them: unpadded base64url."""

from contextlib import suppress
from typing import Protocol, Self

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from nacl.bindings import crypto_sign, crypto_sign_open
from nacl.exceptions import BadSignatureError

from witness.core.encoding import b64url, read_b64url
from witness.core.errors import Invalid

_FIELD = 2**255 - 19
_ORDER_EIGHT = 0x05FC536D880238B13933C6D305ACDFD5F098EFF289F4C345B027B2C28F95E826
# The y coordinates of the points of small order. Anybody can forge signatures under such a key.
_WEAK = {0, 1, _FIELD - 1, _ORDER_EIGHT, _FIELD - _ORDER_EIGHT}
_LONG = 1 << 20  # PyNaCl copies a message up to three times, and a journal may have 100 MB


class PublicKey:
    __slots__ = ("raw",)

    def __init__(self, raw: bytes) -> None:
        if len(raw) != 32:
            raise Invalid(f"an Ed25519 key has 32 bytes, not {len(raw)}")
        if int.from_bytes(raw, "little") % 2**255 % _FIELD in _WEAK:
            raise Invalid("that is a placeholder, not a real key: anybody can sign under it")
        self.raw = raw

    @classmethod
    def parse(cls, value: object, what: str = "a public key") -> Self:
        """A key from the wire, in its one spelling."""
        return cls(read_b64url(value, what, 32))

    @classmethod
    def pasted(cls, text: str, what: str = "a public key") -> Self:
        """A key as a person pastes it: spaces, quotes, padding and standard base64 are forgiven."""
        bare = "".join(text.split()).strip("\"'\ufeff\u200b").rstrip("=")
        return cls.parse(bare.replace("+", "-").replace("/", "_"), what)

    def verifies(self, signature: bytes, message: bytes) -> bool:
        if len(signature) != 64:
            return False
        # libsodium is twice as fast, but stricter. What OpenSSL accepts, the reference tools accept, so it has
        # the last word: a log must not be able to sign heads that they believe and that we cannot hold against it.
        if len(message) < _LONG:
            with suppress(BadSignatureError):
                crypto_sign_open(signature + message, self.raw)
                return True
        try:
            Ed25519PublicKey.from_public_bytes(self.raw).verify(signature, message)
        except InvalidSignature:
            return False
        return True

    def verifies_text(self, signature: object, message: bytes) -> bool:
        """As `verifies`, for a base64url signature straight from untrusted JSON."""
        try:
            return self.verifies(read_b64url(signature, "a signature", 64), message)
        except Invalid:
            return False

    def __str__(self) -> str:
        return b64url(self.raw)

    def __repr__(self) -> str:
        return f"PublicKey({self})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PublicKey) and other.raw == self.raw

    def __hash__(self) -> int:
        return hash(self.raw)


class Signer(Protocol):
    """Holds a private key, or knows who does."""

    @property
    def public_key(self) -> PublicKey: ...

    def sign(self, message: bytes, /) -> bytes: ...


class PrivateKey:
    """A signer whose key is in this process."""

    def __init__(self, key: Ed25519PrivateKey | None = None) -> None:
        self.key = key or Ed25519PrivateKey.generate()
        self.public_key = PublicKey(self.key.public_key().public_bytes_raw())
        self._secret = self.key.private_bytes_raw() + self.public_key.raw

    @classmethod
    def from_seed(cls, seed: bytes) -> Self:
        return cls(Ed25519PrivateKey.from_private_bytes(seed))

    def sign(self, message: bytes, /) -> bytes:
        return crypto_sign(message, self._secret)[:64] if len(message) < _LONG else self.key.sign(message)
