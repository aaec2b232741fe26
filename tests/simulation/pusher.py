"""Logs that push their heads as C2SP notes: the registry under its `note_name`, and a plain `[[log]]`."""

from tests.simulation.truth import of
from witness.c2sp.checkpoint import Checkpoint
from witness.c2sp.keys import NoteSigner
from witness.c2sp.protocol import AddCheckpoint
from witness.core import tree

NOTE_NAME = "registry.example"
PLAIN = "plain"
PLAIN_ORIGIN = f"log.example/{PLAIN}"


def _signer(registry):
    return NoteSigner(registry.origin.removeprefix("https://"), registry.key)


def vkey_of(registry):
    return _signer(registry).vkey


def origin_of(log):
    return PLAIN_ORIGIN if log == PLAIN else f"{NOTE_NAME}/{log}"


async def push(node, registry, history, head):
    """The status of the node's answer. It starts from 0, and follows one 409."""
    note = _signer(registry).sign(Checkpoint(origin_of(head.log.name), head.size, head.root).text)

    async def send(old):
        proof = tree.consistency_proof(history.leaves, old, head.size) if old <= head.size else ()
        answer = await node.ask("/add-checkpoint", bytes(AddCheckpoint(old, proof, note)))
        assert answer.status != 400 or old > head.size, answer
        return answer

    answer = await send(0)
    if answer.status == 409:
        answer = await send(int(answer.body))
    if answer.status == 200:
        assert answer.body.startswith(f"— {node} ".encode()), answer
        node.witness.exits.take_head(node, "add-checkpoint", of(head))
    return answer.status
