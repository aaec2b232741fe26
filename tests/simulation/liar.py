"""Mallory: a configured peer of every node, who has each head that the registry ever signed, but not its key."""

from gossip import messages
from tests.sim.nodes import key_of
from witness.core import tree
from witness.core.merkle import leaf_hash
from witness.evidence.file import FORMAT
from witness.evidence.pins import head_json
from witness.sim.registry import SimRegistry
from witness.system.http import Request

KEY = key_of("mallory")


def _lies(random, registry, branch):
    history = random.choice([*registry.branches[branch].values()])
    stamps = [*history.stamps.values()]
    small, large = sorted(random.choices(stamps, k=2), key=lambda head: head.size)
    noise = leaf_hash(random.randbytes(4))
    impostor = SimRegistry(registry.origin, KEY, registry.clock)
    forged = [
        head_json(impostor.sign(large.log.name, large.size or 1, noise)),
        head_json(large) | {"root": noise.hex()},
        head_json(large) | {"tree_size": large.size + 1},
    ]
    proof = [item.hex() for item in tree.consistency_proof(history.leaves, small.size, large.size)]
    claims = [
        (head_json(small), small.root, proof),
        (head_json(small), noise, proof),
        (head_json(stamps[0]), noise, []),  # the first stamp is of the empty log
        (random.choice(forged), large.root, []),
    ]
    evidence = [
        {"format": FORMAT, "kind": "split-view", "smaller": smaller, "larger": head_json(large)}
        | {"prefix_root": prefix_root.hex(), "proof": hashes}
        for smaller, prefix_root, hashes in claims
    ]
    return [*forged, head_json(small)], evidence


async def lie_to(node, random, branch):
    """Forgeries, and one true head of `branch` replayed."""
    heads, evidence = _lies(random, node.world.registry, branch)
    pages = {
        "evidence": evidence,
        "heads": heads,
        "questions": [{"head": head, "hearsay": random.random() < 0.5} for head in heads],
        "lines": ["{}", "not JSON"],
    }
    message = messages.Message(
        format=messages.FORMAT,
        to=str(node.key.public_key),
        time=node.clock.now(),
        have={},
        pages={name: messages.Page(0, random.randrange(2**40), items) for name, items in pages.items()},
        reminder=[f'{{"witness_public_key":"{node.key.public_key}","seq":999,"line_sig":"{"A" * 86}"}}'],
    )
    body, headers = messages.pack(message, KEY)
    answer = await node.world.hosts[node.url](Request(node.url + messages.ROUTE, "POST", body, headers))
    assert answer.status == 200, answer
