"""The registry's other voice: it pushes its heads as C2SP notes, as a tlog-witness client does."""

from witness.signer.signing import Accepted

from witness.c2sp.checkpoint import Checkpoint
from witness.c2sp.keys import NoteSigner
from witness.c2sp.protocol import AddCheckpoint
from witness.core import tree
from witness.core.errors import Invalid
from witness.intake.pushes import Conflict, Pushes

NOTE_NAME = "registry.example"


async def push(node, history, head):
    """Whether the node cosigned this head of that history. It starts from 0, and follows one 409."""
    checkpoint = Checkpoint(f"{NOTE_NAME}/{head.log.name}", head.size, head.root)
    note = NoteSigner(NOTE_NAME, node.world.registry.key).sign(checkpoint.text)

    async def send(old):
        proof = tree.consistency_proof(history.leaves, old, head.size) if old <= head.size else ()
        try:
            return await node.ctx.part(Pushes).add_checkpoint(bytes(AddCheckpoint(old, proof, note)))
        except Invalid:
            assert old > head.size
            return None

    outcome = await send(0)
    if isinstance(outcome, Conflict):
        outcome = await send(outcome.size)
    return isinstance(outcome, Accepted) and bool(outcome.cosignatures)
