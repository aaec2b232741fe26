"""The end of every seed: all that was down comes back, and then the promises about outcomes must hold."""

import json

from tests.simulation import folders, misbehaviour, operating, records, routine
from tests.simulation.truth import hold, of
from tests.support.dayfiles import verdict
from witness.f916.chain import Chain
from witness.runtime.jobs import Stage
from witness.sim.registry import CONSISTENCY


async def settle(scene):
    """Rows can be read. A registry that has forked goes on refusing all proofs."""
    scene.trace.append("settle")
    await _heal(scene)
    await _rounds(scene, 2 * routine.DAY)
    for witness in scene.witnesses.values():
        if len(witness.machines) > 1:
            await _end_twin(scene, witness)
    await _end_stops(scene)
    await _rounds(scene, 3700)
    if await _end_stops(scene):
        await _rounds(scene, 3700)
    await _rounds(scene, 3700)
    for node in _running(scene):
        hold(not node.is_stopped(), "Liveness", f"{node} stops again and again")
        await _check_alerts(scene, node)
        _check_files(node)
    await scene.auditor.check_outcome(scene.retired)
    for node in _running(scene) if scene.honest else ():
        await _check_honest(scene, node)


def _running(scene):
    return [node for node in scene.world.nodes if node.up]


async def _heal(scene):
    scene.registry.faults = {} if scene.honest else {CONSISTENCY: misbehaviour.FAULTS[0]}
    for witness in scene.witnesses.values():
        for place in witness.destinations:
            place.down = place.loses_answers = False
    for node in scene.world.nodes:
        node.network.cut.clear()
        node.clock.skew = 0
        if scene.honest:
            scene.registry.show("main", node.name)
        if not node.up:
            await node.start()


async def _rounds(scene, after):
    scene.world.clock.advance(after)
    for node in _running(scene):
        scene.trace.append(f"round {node}")
        scene.world.clock.advance(1)
        await node.run()
    await scene.auditor.check()


async def _end_twin(scene, witness):
    """Both run side by side for a while. Then the operator scraps one."""
    known, stored = len(witness.exits.lines), {node: node.lines_in_store() for node in witness.machines}
    await _rounds(scene, routine.DAY)
    await _rounds(scene, 3700)
    stopped = [node for node in witness.machines if node.is_stopped()]
    # A machine that has nothing to sign reads no publisher.
    both_sign = all(node.lines_in_store() != lines for node, lines in stored.items())
    is_read = both_sign and any(map(witness.can_read, witness.destinations))
    if len(witness.exits.lines) > known and (witness.peers or is_read):
        hold(stopped, "A twin is detected", f"both machines of {witness.name} go on signing")
    for node in stopped:
        await _check_alerts(scene, node)
    await witness.machines[1].stop()
    witness.machines[1].scrapped = True


async def _end_stops(scene):
    stopped = [node for node in _running(scene) if node.is_stopped()]
    for node in stopped:
        await _check_alerts(scene, node)
        await scene.take(operating.adopt, node)
    return stopped


async def _check_alerts(scene, node):
    scene.world.clock.advance(700)
    await node.run(Stage.DELIVER)
    for incident in (await node.status())["incidents"]:
        told = (node.witness.name, incident["id"], incident["kind"]) in scene.alerts
        hold(told, "Nothing fails in silence", f"{node} never alerted {incident}")


def _check_files(node):
    files = folders.files_in(node.public_dir)
    _check_chain(node, "public_dir", files)
    for place in node.witness.destinations:
        if node.witness.shares_blindly(place):
            continue
        # An adoption that began a second chain leaves the days of the first on a host that never deletes.
        left = records.day_lines_in(place.files) - records.day_lines_in(files)
        if not (place is node.witness.site and left & place.waived & node.witness.exits.rival_lines()):
            _check_chain(node, place, place.files)
        unpublished = records.day_lines_in(files) - records.day_lines_in(place.files)
        hold(not unpublished, "Liveness", f"{place} lacks the lines {records.seqs(unpublished)} of {node}")
        forgotten = place.decisions - node.decisions() if node.witness.can_read(place) else ()
        hold(not forgotten, "Decisions survive", f"{node} lacks {forgotten}, which {place} had")


def _check_chain(node, place, files):
    """As `witness verify` does."""
    chain = Chain(node.key.public_key)
    for name in records.day_files_in(files):
        for number, text in enumerate(files[name].decode().splitlines(), 1):
            line = json.loads(text)
            chain.add(line["seq"], line["prev"], line["at"], text, (name, number))
            if line["type"] == "witness-gap":
                chain.add_note(text)
    chain.finish()
    hold(not chain.fault, "Existing tools keep working", f"in {place} of {node}, {chain.fault}")


async def _check_honest(scene, node):
    heads = [each.head for log, each in scene.registry.branches["main"].items() if log not in scene.retired]
    found = await node.ctx.store.read(lambda tx: {(i.kind.value, i.log.name) for i in tx.incidents.open()})
    # Mallory never calls back, and a retired log has gone on growing.
    trouble = found - {("peer-silent", ""), *(("bad-head", log) for log in scene.retired)}
    followed = [other for other in scene.witnesses.values() if f"feed:{other.name}" in node.witness.options]
    if any(other.exits.lines.keys() - other.machines[0].lines_in_store() for other in followed):
        trouble -= {("feed-rewritten", "")}  # it has lost lines that it had published
    hold(not trouble, "No false accusation", f"{node} still finds {trouble} in an honest registry")
    hold([await node.last(head.log.name) for head in heads] == heads, "Liveness", f"{node} is behind")
    today = records.heads_of(node.day_file().read_bytes().splitlines())
    hold(today >= set(map(of, heads)), "Liveness", f"{node} has not countersigned today's heads")
    hold(verdict(node.lines(), *heads) != "diverged", "Existing tools keep working", node.lines())
