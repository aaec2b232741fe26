"""Steps of an ordinary day. None of them may stop a node."""

import asyncio
from hashlib import sha256

from tests.simulation import pusher, records
from tests.simulation.pusher import PLAIN
from tests.simulation.truth import hold, of_note
from tests.simulation.witnesses import ALERTS
from witness.runtime.jobs import Stage

DAY = 86400


async def grow(scene, node):
    return scene.registry.grow(scene.random.randint(1, 4), scene.some_log(), scene.live_branch(node))


async def poll(scene, node):
    await node.run(Stage.POLL, Stage.MIRROR, Stage.PUBLISH)


async def advance(scene, node):
    """The log grows and the node polls it. It has not always published by the next step."""
    head = await grow(scene, node)
    stages = scene.random.choice(((), (Stage.PUBLISH,), (Stage.PUBLISH,), (Stage.PUBLISH, Stage.DELIVER)))
    await node.run(Stage.POLL, *stages)
    return head, *(stage.name for stage in stages)


async def gossip(scene, node):
    await node.run(Stage.GOSSIP, Stage.FEEDS, Stage.COMPARE)


async def round(scene, node):
    await node.run()


async def push(scene, node, *, may_crash=True):
    """As a rule the newest head of the node's own branch; or any that a stranger could replay."""
    random, logs = scene.random, scene.pushed_logs(node)
    if not logs:
        return None
    log = random.choice(logs)
    registry, branch = scene.keeper_of(log), scene.live_branch(node, log)
    head = registry.grow(random.randint(0, 3), log, branch)
    if random.random() < 0.3:
        branch = random.choice([*registry.branches])
        head = random.choice([*registry.history(log, branch).stamps.values()])
    diverged = await node.ctx.store.read(lambda tx: tx.incidents.diverged())
    halted = any(
        not i.closed_at and (i.log.origin == pusher.PLAIN_ORIGIN) == (log == PLAIN) for i in diverged
    )
    stopped = node.is_stopped()
    pushing = pusher.push(node, registry, registry.history(log, branch), head)
    crashes = may_crash and random.random() < 0.2
    status = await (node.crash(random.randint(1, 8), pushing) if crashes else pushing)
    hold(status != 200 or not halted, "One history", f"{node} cosigned {head} of a diverged log")
    hold(status != 200 or not stopped, "A stopped node only watches", f"{node} cosigned {head}")
    return head, status


async def read(scene, node):
    """A stranger fetches all that the node serves of its signatures."""
    if (page := await node.ask("/v1/countersignatures")).status == 200:
        node.let_out("/v1/countersignatures", records.lines_of_page(page.body))
    if (file := await node.ask("/public/registry.example/latest.jsonl")).status == 200:
        node.let_out("/public/", file.body.splitlines())
    for log in dict.fromkeys(scene.pushed_logs(node)):
        path = f"/{sha256(pusher.origin_of(log).encode()).hexdigest()}/checkpoint"
        if (note := await node.ask(path)).status == 200:
            node.witness.exits.take_head(node, "/checkpoint", of_note(note.body.decode()))


async def wait(scene, node):
    scene.world.clock.advance(3600)


async def midnight(scene, node):
    scene.world.clock.advance(DAY - scene.world.clock.now() / 1000 % DAY - 1)


async def jump(scene, node):
    node.clock.skew = scene.random.choice((0, 0, 300, -300, DAY, -DAY)) * 1000
    return node.clock.skew


async def partition(scene, node):
    others = [f"https://{peer}.example" for peer in node.witness.peers]
    node.network.cut ^= {scene.random.choice([*others, scene.registry.origin, ALERTS])}
    return sorted(node.network.cut)


async def peer_down(scene, node):
    """Or up again."""
    if not node.witness.peers:
        return None
    peer = scene.witnesses[scene.random.choice(node.witness.peers)].machines[0]
    await (peer.stop() if peer.up else peer.start())
    return peer, "up" if peer.up else "down"


async def publisher_down(scene, node):
    """Or up again. A git remote may also take pushes and lose its answers."""
    witness, random = node.witness, scene.random
    if (remote := witness.remote) and (not witness.site or random.random() < 0.7):
        well = not (remote.down or remote.loses_answers)
        remote.down, remote.loses_answers = random.choice(((well, False), (False, well)))
        return f"git down: {remote.down}, loses answers: {remote.loses_answers}"
    if not witness.site:
        return None
    witness.site.down ^= True
    return f"web host down: {witness.site.down}"


async def restart(scene, node):
    await node.stop()
    await node.start()


async def crash(scene, node):
    await grow(scene, node)
    stages = scene.random.choice(((), (Stage.POLL, Stage.PUBLISH)))
    await node.crash(fuse := scene.random.randint(1, 40 if stages else 80), node.run(*stages))
    return fuse, *(stage.name for stage in stages)


async def interrupt(scene, node):
    """A reload or a stop ends a poll's work wherever it stands."""
    await node.ctx.provers[scene.registry.origin].poll()
    for _ in range(scene.random.randrange(4)):
        await asyncio.sleep(0)
    await node.end_work()
    node.note_shown()
    await node.start()


async def overlap(scene, node):
    await node.overlap("second")
