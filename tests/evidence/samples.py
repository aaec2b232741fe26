"""Evidence that holds, under the key of the signer's tests."""

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from tests.signer.host import link, stamped
from tests.sim.nodes import key_of
from tests.sim.world import VirtualClock
from witness.c2sp.checkpoint import Checkpoint
from witness.c2sp.keys import KeyType, NoteSigner, VerifierKey
from witness.core.head import Head, LogId, Note
from witness.core.judge import SplitView
from witness.core.tree import inclusion_proof
from witness.evidence.chain import ChainBroken
from witness.f916.rows import GENESIS, hashed_part
from witness.sim.registry import EVENTS, SimRegistry

BROKEN_REGISTRY = SimRegistry(key=key_of("registry"), clock=VirtualClock())
for is_broken in (True, True, False, True):
    BROKEN_REGISTRY.append(**{"prev_hash": "f" * 64} if is_broken else {})
BROKEN, BROKEN_HEAD = BROKEN_REGISTRY.history(), BROKEN_REGISTRY.stamp()


def broken(index, **changes):
    fields = {
        "row": hashed_part(EVENTS, BROKEN.rows[index]),
        "proof": inclusion_proof(BROKEN.leaves, index, 4),
        "previous": BROKEN.rows[index - 1]["hash"] if index else GENESIS,
        "previous_proof": inclusion_proof(BROKEN.leaves, index - 1, 4) if index else (),
    }
    return ChainBroken(BROKEN_HEAD, index, **fields | changes)


def split(smaller, larger):
    """The larger is of the same size, or is "bb"."""
    if smaller.size == larger.size:
        return SplitView(smaller, larger, larger.root)
    return SplitView(smaller, larger, stamped("b").root, link(smaller, larger).hashes)


def vkey(name, key="registry"):
    return NoteSigner(name, key_of(key)).key


_CT = ec.derive_private_key(7, ec.SECP256R1())
_SPKI = _CT.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
CT_KEY = VerifierKey.of("ct.example", KeyType.RFC6962, _SPKI)


def ct_note(leaves):
    size, root, time = len(leaves), stamped(leaves).root, bytes(8)
    signature = _CT.sign(b"\0\1" + time + size.to_bytes(8) + root, ec.ECDSA(SHA256()))
    line = CT_KEY.line(time + b"\4\3" + len(signature).to_bytes(2) + signature)
    return Head(LogId(CT_KEY.name), size, root, Note(f"{Checkpoint(CT_KEY.name, size, root).text}\n{line}"))
