"""One history, whichever record of the newest signature survives."""

import json
import shutil

import pytest

from tests.support.command import wait_for
from tests.support.dayfiles import checked_chain, verdict
from tests.support.witnesses import http
from witness.core.errors import LocalError
from witness.runtime.jobs import Stage
from witness.sim.registry import CONSISTENCY, LEDGER, error
from witness.store.sqlite import SqliteConnection
from witness.system.http import Response

NO_MIRROR = "mirror = false"
HOOK = '[[alert]]\nwebhook = "https://hook.example/"'


def backup_of(node):
    copy = SqliteConnection(None)
    node.db._db.backup(copy._db)
    return copy


async def restart_with(node, db):
    node.db.close()
    node.db = db
    await node.start()


async def signed_past_a_fork_point(world, node):
    """It signs size 3, and then size 9. The branch "other" leaves at 3, and is shown from now on."""
    world.registry.grow(3)
    world.registry.grow(1, LEDGER)
    await node.run()
    backup, files = backup_of(node), shutil.copytree(node.config.node.public_dir, world.folder / "old-public")
    world.registry.fork("other")
    world.clock.advance(60)
    ours, theirs = world.registry.grow(6), world.registry.grow(4, branch="other")
    await node.run()
    world.registry.show("other", node.name)
    return backup, files, ours, theirs


@pytest.mark.parametrize("store", ["lost", "restored"])
@pytest.mark.parametrize("survivor", ["*", "state.json", "2*.jsonl", "latest.jsonl"])
async def test_any_published_file_keeps_a_lost_or_restored_store_on_one_history(world, store, survivor):
    node = await world.node("alice", registry=NO_MIRROR)
    backup, _, ours, theirs = await signed_past_a_fork_point(world, node)
    for path in node.config.node.public_dir.rglob("*.json*"):
        if not path.match(survivor):
            path.unlink()
    await restart_with(node, backup if store == "restored" else SqliteConnection(None))
    await node.run()
    assert await node.last() == ours
    assert verdict(node.lines(), theirs) == "unwitnessed"

    world.registry.show("main", "alice")
    newer = world.registry.grow()
    await node.run()
    assert (verdict(node.lines(), newer), node.lines()[-1]["seq"]) == ("witnessed", 4)


async def test_a_peer_keeps_a_witness_on_one_history_when_store_and_files_are_both_rolled_back(world):
    node = await world.node("alice", ["bob"], registry=NO_MIRROR)
    await world.node("bob", ["alice"], registry=NO_MIRROR)
    backup, files, ours, theirs = await signed_past_a_fork_point(world, node)
    shutil.rmtree(node.config.node.public_dir)
    shutil.copytree(files, node.config.node.public_dir)
    await restart_with(node, backup)
    await node.run()
    assert await node.last() == ours
    assert verdict(checked_chain(node.day_file().parent), theirs) == "unwitnessed"


async def test_with_neither_store_nor_files_it_refuses_to_run(world):
    node = await world.node("alice")
    await signed_past_a_fork_point(world, node)
    shutil.rmtree(node.config.node.public_dir)
    with pytest.raises(LocalError, match="could sign a second history"):
        await restart_with(node, SqliteConnection(None))


async def test_files_of_another_witness_are_no_record_of_ours(world):
    node, other = await world.node("alice"), await world.node("bob")
    world.registry.grow(3)
    await other.run()
    shutil.copytree(other.config.node.public_dir, node.config.node.public_dir)
    with pytest.raises(LocalError, match="another witness"):
        await restart_with(node, SqliteConnection(None))


async def test_an_edited_state_file_is_not_believed(world):
    node = await world.node("alice")
    await signed_past_a_fork_point(world, node)
    path = node.config.node.public_dir / "state.json"
    path.write_text(path.read_text().replace('"incidents":[]', '"incidents": [ ]').replace("\n", "\r\n"))
    await restart_with(node, SqliteConnection(None))  # only its layout changed
    path.write_text(path.read_text().replace(",9,", ",3,"))
    with pytest.raises(LocalError, match="changed since it was signed"):
        await restart_with(node, SqliteConnection(None))


async def test_a_fresh_start_keeps_incidents_patience_and_owed_alerts(world):
    node, alerts = await world.node("alice", registry=NO_MIRROR, more=HOOK), []

    async def hook(request):
        alerts.append(json.loads(request.body))
        return Response(200)

    world.registry.grow(3)
    await node.run()
    world.registry.faults[CONSISTENCY] = lambda *_: error(404, "no")
    world.registry.grow(2)
    for expected in ("proof-unavailable", "proof-unavailable", "proof-withheld"):
        await restart_with(node, SqliteConnection(None))
        await node.run()
        assert await node.kinds() == [expected]
        world.clock.advance(1800)
    world.hosts["https://hook.example"] = hook
    for _ in range(2):
        await restart_with(node, SqliteConnection(None))
        await node.run()
    assert [alert["kind"] for alert in alerts] == ["proof-unavailable", "proof-withheld"]
    assert "hook.example" not in (node.config.node.public_dir / "state.json").read_text()


@pytest.mark.parametrize("lost", ["nothing else", "state.json"])
async def test_a_fork_outlives_the_store(world, lost):
    node = await world.node("alice", registry=NO_MIRROR)
    await signed_past_a_fork_point(world, node)
    world.registry.grow(2, branch="other")
    await node.run()
    (node.config.node.public_dir / lost).unlink(missing_ok=True)
    world.registry.show("main", "alice")
    world.registry.grow()
    await restart_with(node, SqliteConnection(None))
    await node.run()
    assert (await node.kinds())[0] == "split-view"
    assert ((await node.last()).size, len(await node.evidence())) == (9, 1)


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[:-40],
        lambda content: b"",
        lambda content: content.replace(b"first observation", b"verified from 111"),
        lambda content: content + b'{"status":"refused-regression","log":"ledger","tree_size":1}\n',
        lambda content: content.decode().replace("\n", "\r\n").encode("utf-16"),
        None,
    ],
)
async def test_damaged_day_files_are_repaired_at_start(world, damage):
    node = await world.node("alice")
    for _ in range(3):
        world.clock.advance(86400)
        world.registry.grow()
        await node.run()
    whole = {path: path.read_bytes() for path in node.day_file().parent.glob("*.jsonl")}
    for path, content in whole.items():
        path.write_bytes(damage(content)) if damage else path.unlink()
    await node.start()
    await node.run(Stage.PUBLISH)
    assert {path: path.read_bytes() for path in whole} == whole


async def test_what_a_repair_overwrites_is_kept(world):
    node = await world.node("alice")
    world.registry.grow()
    await node.run()
    edited = node.day_file().read_bytes() + b"the operator's note\n"
    node.day_file().write_bytes(edited)
    await node.run()
    assert [path.read_bytes() for path in (node.config.node.state_dir / "set-aside").iterdir()] == [edited]


async def test_an_idle_runner_changes_no_file(world):
    node = await world.node("alice", node="publish_first = true")
    world.registry.grow()
    await node.run()

    def marks():
        return {path: path.stat().st_ino for path in node.config.node.public_dir.rglob("*.json*")}

    before = marks()
    await restart_with(node, SqliteConnection(None))
    await node.run()
    assert marks() == before


def roll_back_files(node, files):
    shutil.rmtree(node.config.node.public_dir)
    shutil.copytree(files, node.config.node.public_dir)


async def test_a_refusal_that_outlives_its_incident_brings_the_fork_back(world):
    node = await world.node("alice", registry=NO_MIRROR)
    await signed_past_a_fork_point(world, node)
    state = node.config.node.public_dir / "state.json"
    before = state.read_bytes()
    world.registry.grow(2, branch="other")
    await node.run()
    state.write_bytes(before)
    await restart_with(node, SqliteConnection(None))
    assert await node.kinds() == ["split-view"]


async def test_the_feed_that_we_append_to_is_a_record_too(world):
    node = await world.node("alice", registry=f'{NO_MIRROR}\nappend_to = ["feed.jsonl"]')
    backup, files, ours, _ = await signed_past_a_fork_point(world, node)
    roll_back_files(node, files)
    await restart_with(node, backup)
    await node.run()
    assert await node.last() == ours


async def test_an_old_clone_lets_no_signature_out_while_its_push_is_refused(world):
    site, sent = world.folder / "site", []

    async def subscriber(request):
        sent.append(request.body.decode())
        return Response(200)

    world.hosts["https://hook.example"] = subscriber
    more = f"""
        [[publish]]
        command = ["test", "!", "-e", "refused"]
        [[publish]]
        command = ["cp", "-rT", "{{public_dir}}", "{site}"]
        [[subscriber]]
        name = "registry"
        webhook = "https://hook.example"
    """
    node = await world.node("alice", registry=NO_MIRROR, more=more)
    _, files, ours, theirs = await signed_past_a_fork_point(world, node)
    roll_back_files(node, files)
    (world.folder / "alice" / "refused").touch()
    await restart_with(node, SqliteConnection(None))
    await node.start()  # a second start, as after `witness status`
    await node.run()
    assert await node.last() == theirs
    for outlet in ("".join(sent), (site / "registry.example" / "latest.jsonl").read_text()):
        assert (ours.root.hex() in outlet, theirs.root.hex() in outlet) == (True, False)


def test_unpublished_signatures_are_not_served(witnesses):
    witnesses.registry.grow(3)
    node = witnesses.add(node="publish_first = true", more='[[publish]]\ncommand = ["false"]').start()
    wait_for(node.sizes)
    assert http(f"{node.url}/public/state.json").status == 503


async def test_two_lines_of_ours_with_one_seq_are_an_incident(world):
    node = await world.node("alice", registry=NO_MIRROR)
    backup, files, _, _ = await signed_past_a_fork_point(world, node)
    newest = shutil.copytree(node.config.node.public_dir, world.folder / "newest")
    roll_back_files(node, files)
    await restart_with(node, backup)
    await node.run()
    roll_back_files(node, newest)
    await node.start()
    await node.run()
    assert any(
        "two different lines with seq 3" in found["detail"] for found in (await node.status())["incidents"]
    )
