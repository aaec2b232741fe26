"""Steps in which a machine loses its records, gets old ones back, or is copied. Nothing prepares for them."""

import shutil

from tests.simulation import folders, misbehaviour, records, routine
from tests.simulation.truth import hold

WAYS = (folders.replace, folders.copy_over, folders.unpack)


async def back_up(scene, node):
    backups = node.witness.backups
    backups.append(scene.world.folder / f"backup-{node.witness.name}-{len(backups)}")
    node.copy_to(backups[-1])


def _backup(scene, node):
    backups = node.witness.backups
    return backups[-1] if scene.random.random() < 0.7 else scene.random.choice(backups)


def _way(scene):
    return scene.random.choice(WAYS)


async def _go_down(scene, node):
    """Often in the middle of its work."""
    random, fuse = scene.random, None
    if random.random() < 0.2 and scene.pushed_logs(node):
        await node.die(fuse := random.randint(1, 6), routine.push(scene, node, may_crash=False))
    elif random.random() < 0.25:
        await node.die(fuse := random.randint(1, 50), routine.advance(scene, node))
    await node.stop()
    return fuse and f"died:{fuse}"


async def _go_on(scene, node, *, store, files):
    """Start without its own store, its own files, or either. Now and then it crashes as it starts."""
    if store:
        node.shown = set() if files else set(node.shown_in_files)
        node.has_own_store = False
    if files:
        node.shown_in_files = set()
        node.has_own_files = False
    found = folders.files_in(node.public_dir)
    # A command may have copied a line that these files have lost since, and cannot be asked.
    files_suffice = node.has_own_files and not (node.witness.site and records.lack_last_line(found))
    node.may_stop |= not (node.has_own_store or files_suffice or node.witness.goes_on_from_git)
    decisions = records.decisions_in(found)
    fuse = scene.random.randint(1, 25) if scene.random.random() < 0.15 else None
    await (node.crash(fuse, node.start()) if fuse else node.start())
    hold(decisions <= node.decisions(), "Decisions survive", f"{node} lacks {decisions - node.decisions()}")
    node.has_own_store = node.is_original()
    await scene.auditor.check()
    return (
        fuse and f"crash:{fuse}",
        "stopped" * node.is_stopped(),
        await misbehaviour.seize_chance(scene, node),
    )


async def restore_folder(scene, node):
    ended = await _go_down(scene, node)
    backup, way = _backup(scene, node), _way(scene)
    way(backup, node.folder)
    return ended, backup.name, way.__name__, await _go_on(scene, node, store=True, files=True)


async def restore_store(scene, node):
    ended = await _go_down(scene, node)
    backup, way = _backup(scene, node), _way(scene)
    way(backup / "state", node.state_dir)
    return ended, backup.name, way.__name__, await _go_on(scene, node, store=True, files=False)


async def restore_files(scene, node):
    ended = await _go_down(scene, node)
    backup, way = _backup(scene, node), _way(scene)
    way(backup / "public", node.public_dir)
    return ended, backup.name, way.__name__, await _go_on(scene, node, store=False, files=True)


async def restore_database(scene, node):
    """`cp` of the one file, over the store."""
    ended = await _go_down(scene, node)
    backup = _backup(scene, node)
    shutil.copy2(backup / "state/witness.db", node.state_dir / "witness.db")
    return ended, backup.name, await _go_on(scene, node, store=True, files=False)


async def restore_files_in_use(scene, node):
    backup, way = _backup(scene, node), _way(scene)
    way(backup / "public", node.public_dir)
    node.shown_in_files, node.has_own_files = set(), False
    node.may_stop |= not (node.is_original() or node.witness.goes_on_from_git)  # a copy rested on those files
    return backup.name, way.__name__, await misbehaviour.seize_chance(scene, node)


async def lose_store(scene, node):
    ended = await _go_down(scene, node)
    if whole := scene.random.random() < 0.5:
        folders.remove(node.state_dir)
    else:
        (node.state_dir / "witness.db").unlink()
    return ended, "state_dir" if whole else "witness.db", await _go_on(scene, node, store=True, files=False)


async def lose_files(scene, node):
    """With a git publisher, the operator clones again."""
    ended = await _go_down(scene, node)
    folders.remove(node.public_dir)
    if node.witness.remote:
        node.witness.remote.clone(node.public_dir)
    return ended, await _go_on(scene, node, store=False, files=True)


async def lose_store_beside_old_files(scene, node):
    ended = await _go_down(scene, node)
    backup, way = _backup(scene, node), _way(scene)
    folders.remove(node.state_dir)
    way(backup / "public", node.public_dir)
    return ended, backup.name, way.__name__, await _go_on(scene, node, store=True, files=True)


async def clone_afresh(scene, node):
    """As a runner does each time."""
    ended = await _go_down(scene, node)
    folders.remove(node.state_dir)
    node.witness.remote.clone(node.public_dir)
    return ended, await _go_on(scene, node, store=True, files=True)


async def unpack_over_clone(scene, node):
    ended = await _go_down(scene, node)
    folders.remove(node.state_dir)
    node.witness.remote.clone(node.public_dir)
    folders.unpack(backup := _backup(scene, node), node.folder)
    return ended, backup.name, await _go_on(scene, node, store=True, files=True)


async def start_twin(scene, node):
    """The folder, or a backup of it, is copied to a second host and started there."""
    witness = node.witness
    if len(witness.machines) > 1:
        return None
    twin = witness.add_machine(f"{witness.name}-twin")
    scene.registry.show(scene.shown(node), twin.name)
    if fresh := scene.random.random() < 0.6:
        node.copy_to(twin.folder)
    else:
        folders.replace(_backup(scene, node), twin.folder)
    witness.may_hear_of_itself |= witness.goes_on_from_git
    return "of the folder" if fresh else "of a backup", await _go_on(scene, twin, store=True, files=True)


async def flip_bit(scene, node):
    """In a stored line's `witness_sig`."""
    exits = node.witness.exits
    rows = node.db.rows("SELECT seq, text FROM lines WHERE status = 'countersigned' ORDER BY seq")
    if not (rows := [row for row in rows if row[1] not in exits.damaged]):
        return None
    seq, text = scene.random.choice(rows[-3:])
    start = text.index(b'"witness_sig":"') + 15
    at = next(at for at in range(start, start + 85) if text[at : at + 1].isalpha())
    damaged = text[:at] + bytes([text[at] ^ 0x20]) + text[at + 1 :]
    exits.damaged.add(damaged)
    node.db.change("UPDATE lines SET text = ? WHERE seq = ?", (damaged, seq))
    return seq
