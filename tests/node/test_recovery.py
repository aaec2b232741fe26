"""One history, whichever record of the newest signature survives."""

import dataclasses
import json
import os
import shutil
from contextlib import nullcontext

import pytest
from msgspec.structs import replace

from tests.support.command import wait_for
from tests.support.dayfiles import checked_chain, verdict
from tests.support.restores import adopted, backup_of, remind, restart_with, roll_back_files
from tests.support.witnesses import http
from witness.core.errors import LocalError
from witness.f916 import lines
from witness.runtime.jobs import Stage
from witness.signer import journal
from witness.signer.keys import Purpose
from witness.sim.registry import CONSISTENCY, LEDGER, error
from witness.store.sqlite import SqliteConnection
from witness.system.http import Response

NO_MIRROR = "mirror = false"
HOOK = '[[alert]]\nwebhook = "https://hook.example/"'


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
@pytest.mark.parametrize("survivor", ["*", "journal.jsonl", "2*.jsonl", "latest.jsonl"])
async def test_any_published_file_keeps_a_lost_or_restored_store_on_one_history(world, store, survivor):
    node = await world.node("alice", registry=NO_MIRROR)
    backup, _, ours, theirs = await signed_past_a_fork_point(world, node)
    for path in node.config.node.public_dir.rglob("*.json*"):
        if not path.match(survivor):
            path.unlink()
    await restart_with(node, backup if store == "restored" else SqliteConnection(None))
    assert await node.kinds() == ([] if survivor == "*" else ["signing-stopped"])
    await adopted(node)
    await node.run()
    assert await node.last() == ours
    assert verdict(node.lines(), theirs) == "unwitnessed"

    world.registry.show("main", "alice")
    newer = world.registry.grow()
    await node.run()
    assert verdict(node.lines(), newer) == "witnessed"
    notes = [line["missing"] for line in node.lines() if "missing" in line]
    lost = {("journal.jsonl", "lost"): ([[1, 3]], 6), ("journal.jsonl", "restored"): ([[3, 3]], 5)}
    assert (notes, node.lines()[-1]["seq"]) == lost.get((survivor, store), ([], 4))


async def test_a_peer_keeps_a_witness_on_one_history_when_store_and_files_are_both_rolled_back(world):
    node = await world.node("alice", ["bob"], registry=NO_MIRROR)
    await world.node("bob", ["alice"], registry=NO_MIRROR)
    backup, files, ours, theirs = await signed_past_a_fork_point(world, node)
    shutil.rmtree(node.config.node.public_dir)
    shutil.copytree(files, node.config.node.public_dir)
    await restart_with(node, backup)
    await node.run()
    assert await adopted(node) == []
    await node.run()
    assert await node.last() == ours
    assert verdict(checked_chain(node.day_file().parent), theirs) == "unwitnessed"


async def test_with_neither_store_nor_files_it_only_watches(world):
    node = await world.node("alice")
    await signed_past_a_fork_point(world, node)
    shutil.rmtree(node.config.node.public_dir)
    await restart_with(node, SqliteConnection(None))
    await node.run()
    assert (await node.kinds(), (await node.last()).size) == (["signing-stopped"], 7)
    assert [path.name for path in node.config.node.public_dir.iterdir()] == ["index.html"]


@pytest.mark.parametrize("full", [False, True], ids=["with room", "on a full disk"])
async def test_a_stop_that_has_paged_outlasts_the_store(world, full):
    node, alerts = await world.node("alice", registry=NO_MIRROR, more=HOOK), []

    async def hook(request):
        alerts.append(json.loads(request.body)["kind"])
        return Response(200)

    world.hosts["https://hook.example"] = hook
    world.registry.grow(3)
    await node.run()
    await node.ctx.store.write(
        lambda tx: tx.custody.set(dataclasses.replace(tx.custody.get(), stopped="A twin"))
    )
    await node.run(Stage.UPKEEP)
    node.db.change(f"PRAGMA query_only = {full}")
    with pytest.raises(LocalError) if full else nullcontext():
        await node.run(Stage.DELIVER)
    assert alerts == ["signing-stopped"]
    await restart_with(node, SqliteConnection(None))
    assert await node.kinds() == ["signing-stopped"]


async def test_files_of_another_witness_are_no_record_of_ours(world):
    node, other = await world.node("alice"), await world.node("bob")
    world.registry.grow(3)
    await other.run()
    shutil.rmtree(node.config.node.public_dir)
    shutil.copytree(other.config.node.public_dir, node.config.node.public_dir)
    with pytest.raises(LocalError, match="another witness"):
        await restart_with(node, SqliteConnection(None))


async def test_an_edited_state_file_is_not_believed(world):
    node = await world.node("alice")
    await signed_past_a_fork_point(world, node)
    path = node.config.node.public_dir / "state.json"
    path.write_text(path.read_text().replace('"incidents":[]', '"incidents": [ ]').replace("\n", "\r\n"))
    await restart_with(node, SqliteConnection(None))  # only its layout changed
    assert await node.kinds() == []
    path.write_text(path.read_text().replace(":9,", ":3,").replace(":9}", ":3}"))
    await restart_with(node, SqliteConnection(None))
    assert await node.kinds() == ["signing-stopped"]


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
    await adopted(node)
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


def test_unpublished_signatures_are_not_served(witnesses):
    witnesses.registry.grow(3)
    node = witnesses.add(node="publish_first = true", more='[[publish]]\ncommand = ["false"]').start()
    wait_for(
        lambda: node.get("/v1/status")["registries"][0]["held_lines"] and node.get("/v1/status")["incidents"]
    )
    assert node.get("/v1/countersignatures")["lines"] == []
    assert http(f"{node.url}/public/registry.example/latest.jsonl").status == 404
    assert not [
        path for path in node.public.rglob("*") if path.is_file() and b"witness_sig" in path.read_bytes()
    ]


async def test_two_lines_of_ours_with_one_seq_stop_the_node_once(world):
    node = await world.node("alice", registry=NO_MIRROR)
    backup, files, _, _ = await signed_past_a_fork_point(world, node)
    theirs = node.day_file().read_bytes().splitlines()
    roll_back_files(node, files)
    await restart_with(node, backup)
    await adopted(node)
    await node.run()
    await remind(node, theirs)
    assert "signing-stopped" in await node.kinds()
    await adopted(node)
    await remind(node, theirs)
    assert "signing-stopped" not in await node.kinds()


async def test_a_stopped_node_proves_a_fork_among_heads_that_it_never_signed(world):
    node, bob = await world.node("alice", ["bob"]), await world.node("bob", ["alice"])
    world.registry.grow(3)
    await node.run()
    shutil.rmtree(node.config.node.public_dir)
    await restart_with(node, SqliteConnection(None))
    world.registry.grow(2)
    world.registry.fork("other")
    world.registry.grow(2)
    world.registry.grow(5, branch="other")
    world.registry.show("other", "bob")
    for _ in range(3):
        world.clock.advance(60)
        await node.run()
        await bob.run()
    assert (await node.kinds(), await bob.kinds()) == (["split-view", "signing-stopped"], ["split-view"])


@pytest.mark.parametrize("files", ["the very ones", "a copy"])
async def test_a_store_whose_last_batch_never_left_gives_way_to_the_journal(world, files):
    node, registry = await world.node("alice", registry=NO_MIRROR), world.registry
    registry.grow(3)
    await node.run()
    registry.fork("other")
    unreleased, released = registry.grow(6), registry.grow(2, branch="other")
    await node.run(Stage.POLL)
    backup = backup_of(node)
    await restart_with(node, SqliteConnection(None))
    registry.show("other")
    await node.run()
    if files == "a copy":
        roll_back_files(node, shutil.copytree(node.config.node.public_dir, world.folder / "copy"))
    await restart_with(node, backup)
    await adopted(node)
    await node.run()
    assert await node.last() == released
    assert verdict(checked_chain(node.day_file().parent), unreleased) == "unwitnessed"


async def test_a_journal_grows_with_the_logs_and_not_with_time(world):
    node, sizes = await world.node("alice", registry=NO_MIRROR), []
    for _ in range(600):
        head = world.registry.grow()
        await node.run(Stage.POLL)
        await node.ctx.signer.release()
        sizes.append((node.config.node.public_dir / "journal.jsonl").read_bytes().count(b"\n"))
    assert max(sizes) == 256
    await node.run()
    await restart_with(node, SqliteConnection(None))
    assert (await node.last(), await node.kinds()) == (head, [])


async def test_a_snapshot_loses_no_mark_to_a_journal_whose_end_the_disk_has_spoilt(world):
    node, registry = await world.node("alice", registry=NO_MIRROR), world.registry
    path = node.config.node.public_dir / "journal.jsonl"

    async def sign(**log):
        head = registry.grow(**log)
        await node.run(Stage.POLL)
        await node.ctx.signer.release()
        return head

    while path.read_bytes().count(b"\n") < 255:
        await sign()
    last, before = await sign(log="ledger"), path.stat()
    with path.open("r+b") as file:
        file.seek(-8, os.SEEK_END)
        file.write(bytes(8))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    await sign(), await sign()
    marks = journal.scan(path.read_bytes(), node.ctx.identity.public_keys).read().marks
    assert marks[last.log].head == last


@pytest.mark.parametrize(
    ("damage", "complete"),
    [
        (lambda content: content + b'{"format":"witness-node.jou', True),
        (lambda content: content.replace(b"\n", b"\r\n"), True),
        (lambda content: content[:-9], False),
        (lambda content: content[: content.rindex(b"\n", 0, -1) + 1], False),
        (lambda content: content.split(b"\n", 1)[1], False),
        (lambda content: content.replace(b'"ledger",1,', b'"ledger",0,'), False),
    ],
)
@pytest.mark.parametrize("store", ["intact", "lost"])
async def test_a_damaged_journal_is_written_again_and_clears_no_new_store(world, damage, complete, store):
    node = await world.node("alice", registry=NO_MIRROR)
    _, _, ours, _ = await signed_past_a_fork_point(world, node)
    path = node.config.node.public_dir / "journal.jsonl"
    path.write_bytes(damage(path.read_bytes()))
    if store == "intact":
        await node.start()
        await node.run(Stage.PUBLISH)
    await restart_with(node, SqliteConnection(None))
    stopped = store == "lost" and not complete
    assert (await node.last(), await node.kinds()) == (ours, ["signing-stopped"] * stopped)


async def test_a_node_that_only_ever_watched_goes_on_from_a_copy_but_does_not_begin_to_sign(world):
    node = await world.node("alice", node="watch_only = true", registry=NO_MIRROR)
    backup, files, _, _ = await signed_past_a_fork_point(world, node)
    roll_back_files(node, files)
    await restart_with(node, backup)
    await node.run()
    assert await node.kinds() == []
    node.config = replace(node.config, node=replace(node.config.node, watch_only=False))
    await node.start()
    assert await node.kinds() == ["signing-stopped"]


@pytest.mark.parametrize("purpose", Purpose)
async def test_the_rest_of_the_node_gets_no_signer_for_a_head(world, purpose):
    node, head = await world.node("alice"), world.registry.grow()
    with pytest.raises(ValueError, match="only for"):
        lines.countersignature(head, None, node.ctx.signer.bound_to(purpose, world.clock.now()))


async def test_an_old_file_that_the_disk_spoils_is_mended_before_a_command_copies_it(world):
    site = world.folder / "site"
    node = await world.node(
        "alice", registry=NO_MIRROR, more=f'[[publish]]\ncommand = "cp -rT {{public_dir}} {site}"'
    )
    for _ in range(3):
        world.clock.advance(86400)
        world.registry.grow()
        await node.run()
    path = min(node.day_file().parent.glob("2*.jsonl"))
    before = path.stat()
    path.write_bytes(path.read_bytes().replace(b"first", b"fhrst"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    world.registry.grow()
    await node.run()
    assert len(checked_chain(site / "registry.example")) == 4
