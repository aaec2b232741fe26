"""Steps in which a log forks or fails, or a peer lies."""

import json

from tests.simulation import liar, pusher, routine
from tests.simulation.pusher import PLAIN
from witness.sim.registry import CHECKPOINT, CONSISTENCY, EVENTS, answer, error
from witness.system.http import Response


def _spoil(call, response):
    """One hex digit of a root or of a proof, as a bad proxy might."""
    body = json.loads(response.body)
    if body.get("proof"):
        body["proof"][-1] = body["proof"][-1][::-1]
    for row in [*body.get("checkpoints", [])[:1], *body.get("events", [])[-1:]]:
        row |= {name: row[name][::-1] for name in ("root", "hash") if name in row}
    return answer(body, response.status)


FAULTS = (lambda *_: error(404, "no"), lambda *_: Response(429, b"", {"retry-after": "60"}), _spoil)


async def fork(scene, node):
    random, registry = scene.random, scene.registry
    name, log, source = scene.new_branch("fork"), scene.some_log(), scene.live_branch(node)
    size = registry.history(log, source).leaves.size
    at = random.choice((size, random.randint(0, size)))
    registry.fork(name, at, log, source)
    registry.grow(random.randint(1, 4), log, source)
    registry.show(name, random.choice((node.name, "second")))
    return at, registry.grow(random.randint(1, 6), log, name)


async def rewrite(scene, node):
    """A log takes back the end of what the key has signed, and offers the machine what it wrote instead."""
    random, exits = scene.random, node.witness.exits
    signed = [head for log in sorted(exits.heads) if (head := exits.largest(log)) and head[1]]
    if not signed:
        return None
    log, size, _ = head = (
        exits.newest if exits.newest in signed and random.random() < 0.7 else random.choice(signed)
    )
    registry, name = scene.keeper_of(log), scene.new_branch("fork")
    at = size - 1 if random.random() < 0.8 else random.randrange(size)
    registry.fork(name, at, log, scene.truth.branch_of(head))
    registry.show(name, node.name)
    offered = registry.grow(random.randint(1, size - at + 2), log, name)
    if log == PLAIN or ("notes" in node.witness.options and random.random() < 0.5):
        return (
            "rewritten and pushed",
            offered,
            await pusher.push(node, registry, registry.history(log, name), offered),
        )
    await random.choice((routine.poll, routine.round))(scene, node)
    await routine.read(scene, node)
    return "rewritten", offered


async def seize_chance(scene, node):
    """A log that is ready to fork does so, as a rule, just when the node is at its weakest."""
    return await rewrite(scene, node) if not scene.honest and scene.random.random() < 0.7 else None


async def flash(scene, node):
    """A larger branch that leaves below the node's last head is offered once, and never again."""
    registry, before, name = scene.registry, scene.shown(node), scene.new_branch("fork")
    size = last.size if (last := await node.last()) else 0
    registry.fork(name, scene.random.randrange(size or 1), EVENTS, before)
    registry.show(name, node.name)
    registry.grow(size + 1, EVENTS, name)
    last_way = routine.push if "notes" in node.witness.options else routine.interrupt
    way = scene.random.choice((routine.poll, routine.interrupt, last_way))
    await way(scene, node)
    registry.show(before, node.name)
    return way.__name__


async def race(scene, node):
    """Two processes on one store are each shown a branch that extends its last head."""
    registry, name, source = scene.registry, scene.new_branch("fork"), scene.live_branch(node)
    registry.fork(name, source=source)
    registry.show(name, "second")
    heads = [registry.grow(scene.random.randint(1, 3), EVENTS, branch) for branch in (source, name)]
    await routine.overlap(scene, node)
    return tuple(heads)


async def break_chain(scene, node):
    log, branch = scene.some_log(), scene.live_branch(node)
    scene.registry.append(log, branch, prev_hash=scene.random.randbytes(32).hex())
    return scene.registry.grow(scene.random.randint(0, 2), log, branch)


async def switch(scene, node):
    scene.registry.show(scene.random.choice([*scene.registry.branches]), node.name)
    return scene.shown(node)


async def roll_back(scene, node):
    name, source = scene.new_branch("cache"), scene.shown(node)
    size = scene.random.choice([*scene.registry.history(EVENTS, source).stamps])
    scene.registry.fork(name, size, EVENTS, source)
    scene.registry.show(name, node.name)
    return size


async def fault(scene, node):
    faults = scene.registry.faults
    route = scene.random.choice((CONSISTENCY, CONSISTENCY, CHECKPOINT, "/api/events"))
    if not faults.pop(route, None):
        faults[route] = scene.random.choice(FAULTS)
    return [*faults]


async def lie(scene, node):
    await liar.lie_to(node, scene.random, scene.shown(scene.random.choice(scene.world.nodes)))
