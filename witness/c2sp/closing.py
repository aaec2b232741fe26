"""A log's word that a head is its last, after which silence is no finding. It is our own addition.

It travels as one more signature line of the note, which other witnesses ignore (c2sp.org/signed-note).
"""

from collections.abc import Iterable

from witness.c2sp.checkpoint import Checkpoint
from witness.c2sp.fields import b64
from witness.c2sp.keys import KeyType, VerifierKey
from witness.c2sp.note import Signature, SignedNote
from witness.core.ed25519 import PublicKey, Signer
from witness.core.head import Head, Note

NAME = "witness-node/closed"


def _message(checkpoint: Checkpoint) -> bytes:
    """No note begins with a NUL, so this is the signature of none."""
    return b"\0witness-node.closed.v1\n" + checkpoint.text.encode()


def closing_line(checkpoint: Checkpoint, key: VerifierKey, signer: Signer) -> Signature:
    return Signature(NAME, key.id, signer.sign(_message(checkpoint)))


def verified_closing(note: SignedNote, keys: Iterable[VerifierKey]) -> str:
    """The line as text, or nothing."""
    if line := next((line for line in note.signatures if line.name == NAME), None):
        for key in keys:
            if key.type is KeyType.ED25519 and PublicKey(key.raw).verifies(
                line.data, _message(note.checkpoint)
            ):
                return f"— {NAME} {b64(key.id + line.data)}\n"
    return ""


def is_closed(head: Head) -> bool:
    """A `Head` keeps the line only if it verified."""
    return isinstance(head.signed, Note) and f"— {NAME} " in head.signed.text.rpartition("\n\n")[2]
