"""A log's word that a head is its last, after which silence is no finding. It is our own addition.

It travels as one more signature line of the note, which other witnesses ignore (c2sp.org/signed-note).
"""

from collections.abc import Iterable

from witness.c2sp.checkpoint import Checkpoint
from witness.c2sp.keys import KeyType, VerifierKey
from witness.c2sp.note import Signature, SignedNote
from witness.core.ed25519 import PublicKey, Signer

NAME = "witness-node/closed"


def _message(checkpoint: Checkpoint) -> bytes:
    """No note begins with a NUL, so this is the signature of none."""
    return b"\0witness-node.closed.v1\n" + checkpoint.text.encode()


def closing_line(checkpoint: Checkpoint, key: VerifierKey, signer: Signer) -> Signature:
    return Signature(NAME, key.id, signer.sign(_message(checkpoint)))


def verified_closing(note: SignedNote, keys: Iterable[VerifierKey]) -> Signature | None:
    if line := next((line for line in note.signatures if line.name == NAME), None):
        for key in keys:
            if key.type is KeyType.ED25519 and PublicKey(key.raw).verifies(
                line.data, _message(note.checkpoint)
            ):
                return line
    return None
