"""Which of our keys still count, and signers that are good for one purpose only."""

from dataclasses import dataclass, replace
from enum import Enum

from witness.core.custody import Custody
from witness.core.ed25519 import PublicKey, Signer
from witness.core.errors import LocalError
from witness.keys import Identity
from witness.store.store import Tx


class Purpose(Enum):
    """How each kind of signed text begins. No head, line, checkpoint or journal record begins so."""

    GOSSIP = b"witness-node.gossip.v1:"
    WEBHOOK = b"witness-node-webhook-v1_"
    STATE = b"witness-node.state.v2:"


@dataclass(frozen=True, slots=True)
class BoundSigner:
    _signer: Signer
    _purpose: Purpose

    @property
    def public_key(self) -> PublicKey:
        return self._signer.public_key

    def sign(self, message: bytes, /) -> bytes:
        if not message.startswith(self._purpose.value):
            raise ValueError(f"this signer is only for {self._purpose.name.lower()}")
        return self._signer.sign(message)


def in_order(identity: Identity) -> list[PublicKey]:
    """Oldest first."""
    return [identity.key_at(0), *(rotation.new for rotation in identity.rotations)]


def counting(identity: Identity, custody: Custody | None) -> list[PublicKey]:
    """A key is given up once its successor has released a signature, since it may have leaked after that."""
    keys = in_order(identity)
    names = [*map(str, keys)]
    if custody and custody.key not in names:
        raise LocalError(
            f"the store belongs to the witness key {custody.key}, but {identity.where} holds {keys[-1]}. "
            "Put the right key back, or start the other witness in folders of its own."
        )
    return keys[names.index(custody.key) :] if custody else keys


def note_use(tx: Tx, identity: Identity, key: PublicKey) -> bool:
    """True if that gives up the keys before it."""
    if not identity.rotations or key not in counting(identity, custody := tx.custody.get()):
        return False
    tx.custody.set(replace(custody, key=str(key)))
    return custody.key != str(key)


def note_signature(tx: Tx, identity: Identity) -> None:
    """A new key's first one waits for the journal, which is then under that key too."""
    if identity.rotations and note_use(tx, identity, identity.key_at(tx.now)):
        tx.custody.batch()


def for_records(identity: Identity, custody: Custody, now: int) -> Signer:
    """The key in force, unless a clock that was ahead has made us give that one up early."""
    keys = counting(identity, custody)
    return (identity.key_at(now) not in keys and identity.signer_of(keys[0])) or identity.signer(now)
