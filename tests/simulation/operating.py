"""Steps that the operator takes."""

from tests.simulation import folders, misbehaviour, records
from tests.simulation.truth import hold
from witness.admin import adopt as adopting
from witness.admin import retiring
from witness.compare import forks, resolutions
from witness.core.head import LogId
from witness.publish.folder import PublicFiles
from witness.publish.records import take_changes
from witness.sim.registry import LEDGER


async def resolve(scene, node):
    for incident in await node.ctx.store.read(lambda tx: forks.halting(tx, scene.registry.origin)):
        await node.ctx.store.write(
            lambda tx, id=incident.id: resolutions.resolve(node.ctx, tx, id, "explained")
        )


async def retire(scene, node):
    if LEDGER in node.heads():
        log = LogId(scene.registry.origin, LEDGER)
        await node.ctx.store.write(lambda tx: retiring.retire(node.ctx, tx, log))
        scene.retired.add(LEDGER)


async def adopt(scene, node):
    """`witness store adopt`, whatever it says that it could not ask, and whether or not a twin is running."""
    for note in node.folder.glob("*/.marker/.pair"):
        if f"{node.folder}/" not in note.read_text():  # a folder of another host is out of its reach
            note.unlink()
    if not node.is_stopped():
        return None
    async with node.ctx.part(PublicFiles).exclusive():  # the command reads them as it starts
        await take_changes(node.ctx)
    witness, files = node.witness, folders.files_in(node.public_dir)
    lines, heads = records.lines_in(files) | node.lines_in_store(), records.marks_in(files) | node.marks()
    answers = await adopting.ask_outside(node.ctx, ())
    asked = {answer.record for answer in answers if not answer.trouble}
    for place in witness.destinations:
        readable = not place.down and place.files and witness.can_read(place)
        claimed = f"the publisher {place.name}" in asked
        hold(bool(readable) == claimed, "Nothing fails in silence", f"{node} says of {place}: {answers}")
        if claimed:
            lines, heads = lines | records.lines_in(place.files), heads | records.marks_in(place.files)
    for peer in witness.peers:
        if f"the peer {peer}" in asked:
            lines |= scene.witnesses[peer].machines[0].remembered_of(node)

    witness.exits.waive_beyond(heads | records.heads_of(lines))
    witness.exits.has_adopted_twin |= sum(not machine.scrapped for machine in witness.machines) > 1
    if witness.site and not witness.can_read(witness.site):
        witness.site.waived |= records.day_lines_in(witness.site.files) - lines
    if witness.site:
        witness.site.waived |= witness.exits.rival_lines(node.lines_in_store())
    witness.may_hear_of_itself |= witness.exits.has_adopted_twin or bool(
        witness.exits.lines.keys() - node.lines_in_store()
    )
    # A journal may count further than any that was read, which is all that shows an adopted twin at first.
    witness.may_hear_of_itself |= any(
        place.down and witness.can_read(place) for place in witness.destinations
    )
    custody = await node.ctx.store.read(lambda tx: tx.custody.get())
    witness.may_hear_of_itself |= any(
        record["run"] != custody.run and record["batch"] > custody.since
        for backup in witness.backups
        for record in records.journal_in(folders.files_in(backup / "public"))
    )
    was_damaged = node.has_damaged_line()
    await adopting.adopt(node.ctx, answers)
    # Its word covers no damage that comes to light only now, in a line that an unasked host may have whole.
    unasked = witness.site and f"the publisher {witness.site.name}" not in asked
    node.may_stop = node.is_stopped() and bool(unasked and was_damaged)
    hold(node.may_stop or not node.is_stopped(), "Liveness", f"{node} is stopped although it was adopted")
    node.has_own_store = True
    scene.auditor.forget_stop(node)
    return sorted(asked)


async def end_stop(scene, node):
    asked = await adopt(scene, node)
    return None if asked is None else (asked, await misbehaviour.seize_chance(scene, node))
