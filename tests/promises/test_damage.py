"""A damaged record never takes the place of a sound one."""

import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.ops.support import git, static
from tests.sim.tlog import SimLog
from tests.support.chains import counted
from tests.support.command import wait_for
from tests.support.dayfiles import checked_chain
from tests.support.mishaps import (
    GIT,
    NO_MIRROR,
    flip_a_bit,
    once,
    past_a_fork,
    published,
    shell,
    sizes,
    with_git,
)
from witness.system.clock import DAY, Clock


@pytest.mark.parametrize("seq", [1, 2])
@pytest.mark.parametrize("files", ["intact", "lost"])
def test_a_flipped_bit_in_the_store_is_found_and_mended_from_the_sound_copy(
    witnesses, remote, tmp_path, seq, files
):
    node = with_git(witnesses, remote)
    past_a_fork(witnesses, node)
    sound = node.lines()
    flip_a_bit(node, seq)
    for result in (node("doctor"), node("backup", tmp_path / "backup.tar.gz")):
        assert (
            result.code,
            "is not as our key signed it" in " ".join((result.out + result.err).split()),
        ) == (2, True)
    if files == "lost":
        shutil.rmtree(node.day_files)
    witnesses.registry.show("main")
    witnesses.registry.grow()
    assert once(node) == ("provisional", [])
    assert published(remote)[:2] == checked_chain(node.day_files)[:2] == sound
    assert (sizes(published(remote)), node("doctor").code) == ([3, 5, 6], 0)


def test_a_line_that_is_lost_for_good_leaves_a_note(witnesses):
    node, registry = witnesses.add(registry=NO_MIRROR), witnesses.registry
    for _ in range(4):
        registry.grow()
        node("once")
    flip_a_bit(node, 2)
    for path in node.day_files.glob("*.jsonl"):
        path.write_text(path.read_text().replace('"seq":2,', '"seq":2.'))
    registry.grow()
    assert [node("once").code for _ in range(2)] == [0, 0]
    assert [line.get("missing") or line["seq"] for line in node.lines()] in (
        [1, 3, 4, 5, [2, 2]],
        [1, 3, 4, [2, 2], 6],
    )
    assert (counted(registry, node.day_files), "Lines lost for good" in node("status").out) == (5, True)


def test_a_flipped_bit_in_a_held_line_is_not_signed_into_the_chain(witnesses, remote):
    node, registry = with_git(witnesses, remote), witnesses.registry
    away = remote.rename(remote.with_name("away"))
    registry.grow(3)
    node("once")
    flip_a_bit(node, 1)
    away.rename(remote)
    registry.grow(2)
    assert (node("once").code, sizes(checked_chain(node.day_files))) == (0, [5])


@pytest.mark.parametrize(
    "damage", ["DELETE FROM logs", "UPDATE logs SET root = zeroblob(32)", "UPDATE logs SET size = 69"]
)
def test_damage_to_the_last_head_signs_no_fork_and_accuses_nobody(witnesses, damage):
    node = witnesses.add(registry=NO_MIRROR)
    past_a_fork(witnesses, node)
    with closing(sqlite3.connect(node.state / "witness.db")) as db, db:
        db.execute(damage)
    result = node("once")
    assert (result.code, "the store is damaged" in result.err, node("doctor").code) == (2, True, 2)
    assert [line.get("tree_size") for line in node.lines()] == [3, 5]


def test_a_journal_that_the_disk_spoils_is_not_published(witnesses, remote):
    registry, node = witnesses.registry, with_git(witnesses, remote)
    registry.grow(3)
    node.start()
    wait_for(node.lines)
    before = (path := node.public / "journal.jsonl").stat()
    with path.open("r+b") as file:
        file.write(b"z")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    registry.grow(2)
    wait_for(lambda: sizes(published(remote)) == [3, 5])
    assert git(remote, "show", "main:public/journal.jsonl").startswith("{")


def test_state_json_that_the_disk_spoils_is_not_published(witnesses, remote):
    log = SimLog()
    node = with_git(witnesses, remote, more=f'{GIT}\n[[log]]\nvkey = "{log.vkey}"').start()
    wait_for(lambda: "public/state.json" in git(remote, "ls-tree", "-r", "main"))
    before = (path := node.public / "state.json").stat()
    with path.open("r+b") as file:
        file.write(b"z")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    log.grow(3)
    assert node.post("/add-checkpoint", bytes(log.request(0))).status == 200
    witnesses.registry.grow(3)
    wait_for(lambda: log.origin in git(remote, "show", "main:public/journal.jsonl"))
    assert git(remote, "show", "main:public/state.json").startswith("{")


def test_git_is_asked_before_a_line_is_called_lost(witnesses, remote):
    registry, node = witnesses.registry, with_git(witnesses, remote)
    old = past_a_fork(witnesses, node)
    shell("cp -a $0/public/registry.example $1/public; rm $1/state/witness.db", old, node.folder)
    registry.show("main")
    registry.grow(1)
    assert once(node) == ("provisional", [])
    assert [line.get("tree_size") for line in published(remote)] == [3, 5, 6]


def test_a_command_does_not_replace_the_only_sound_copy_of_a_line(witnesses, tmp_path):
    site = tmp_path / "site"
    node = witnesses.add(registry=NO_MIRROR, more=f'[[publish]]\ncommand = "cp -rT {{public_dir}} {site}"')
    past_a_fork(witnesses, node)
    witnesses.registry.show("main")
    with closing(sqlite3.connect(node.state / "witness.db")) as db, db:
        [(text,)] = db.execute("SELECT text FROM lines WHERE seq = 1")
        db.execute("UPDATE lines SET text = ? WHERE seq = 1", (text[:20] + text[21:],))
    shutil.rmtree(node.public)
    node("once")
    assert (once(node)[0], sizes(checked_chain(site / "registry.example"))) == ("stopped", [3, 5])
    assert node("store", "adopt", "--from", site).code == 0
    assert (once(node), sizes(checked_chain(site / "registry.example"))) == (("open", []), [3, 5])


def with_site(witnesses, site, read_back, node=""):
    site.mkdir()
    more = f'[[publish]]\ncommand = "cp -rT {{public_dir}} {site}"\n'
    more += f'read_back = "{witnesses.serve(static(site))}"' if read_back else ""
    node = witnesses.add(registry=NO_MIRROR, node=node, more=more)
    for rows in (3, 2, 2):
        witnesses.registry.grow(rows)
        node("once")
    return node


@pytest.mark.parametrize("seq", [1, 2])
@pytest.mark.parametrize("lost", ["store", "files"])
def test_a_command_does_not_overwrite_the_only_sound_copy_of_a_line(witnesses, tmp_path, lost, seq):
    node = with_site(witnesses, site := tmp_path / "site", read_back=True)
    sound = (latest := site / "registry.example/latest.jsonl").read_bytes()
    if lost == "files":
        flip_a_bit(node, seq)
        shutil.rmtree(node.public)
    else:
        for path in node.day_files.glob("*.jsonl"):
            lines = path.read_bytes().splitlines(keepends=True)
            lines[seq - 1] = lines[seq - 1].replace(b"witness_sig", b"witness_siG")
            path.write_bytes(b"".join(lines))
        shell("rm $0/witness.db*", node.state)
    assert (once(node)[0], latest.read_bytes()) == ("stopped", sound)
    assert (node("store", "adopt").code, once(node), latest.read_bytes()) == (0, ("open", []), sound)


def test_an_adoption_that_could_not_ask_the_publisher_gives_up_no_line(witnesses, tmp_path):
    node = with_site(witnesses, site := tmp_path / "site", read_back=False)
    sound = (latest := site / "registry.example/latest.jsonl").read_bytes()
    flip_a_bit(node, 2)
    shell("rm -r $0/state/.marker $0/public", node.folder)
    adopted = node("store", "adopt")
    assert adopted.code == 3 and "stopped again. Lines in the store were damaged" in adopted.out
    assert (once(node)[0], latest.read_bytes()) == ("stopped", sound)
    assert (node("store", "adopt", "--from", site).code, once(node)[0]) == (0, "open")
    assert latest.read_bytes() == sound


def test_one_adoption_ends_a_stop_although_a_line_is_sound_nowhere(witnesses, tmp_path):
    node = with_site(witnesses, site := tmp_path / "site", read_back=True)
    flip_a_bit(node, 2)
    shell("rm -r $0/state/.marker $0/public $1/registry.example", node.folder, site)
    assert once(node)[0] == "stopped"
    assert (node("store", "adopt").code, once(node)[0]) == (0, "open")
    assert [line["missing"] for line in node.lines() if "missing" in line] == [[2, 2]]


@pytest.mark.parametrize(
    ("damage", "read_back"),
    [("bit", True), ("zeros", True), ("empty", True), ("zeros", False), ("empty", False)],
)
def test_a_day_that_only_a_command_has_whole_is_kept(witnesses, tmp_path, monkeypatch, damage, read_back):
    now, shift = Clock.now, -4 * DAY
    monkeypatch.setattr(Clock, "now", lambda clock: now(clock) + shift)
    node = with_site(witnesses, site := tmp_path / "site", read_back)
    for shift in (-2 * DAY, 0):  # noqa: B007 (the clock reads it)
        for _ in range(2):
            witnesses.registry.grow(1)
            node("once")
    path = sorted(node.day_files.glob("2*.jsonl"))[1]
    sound = path.read_bytes()
    spoiled = {
        "bit": sound.replace(b"witness_sig", b"witness_siG", 1),
        "zeros": bytes(len(sound)),
        "empty": b"",
    }
    path.write_bytes(spoiled[damage])
    shell("rm $0/witness.db*", node.state)
    assert once(node)[0] == "stopped"
    assert (node("store", "adopt").code, once(node)) == (0, ("open", [] if read_back else ["publish-failed"]))
    assert (site / "registry.example" / path.name).read_bytes() == sound
    path.write_bytes(sound)
    assert once(node) == ("open", [])


def test_a_node_that_publishes_first_by_command_reads_all_its_days(witnesses, tmp_path, monkeypatch):
    now, shift = Clock.now, -8 * DAY
    monkeypatch.setattr(Clock, "now", lambda clock: now(clock) + shift)
    node = with_site(witnesses, site := tmp_path / "site", False, "publish_first = true")
    while shift := shift + DAY:
        node("once")
    path = min(node.day_files.glob("2*.jsonl"))
    path.write_bytes((sound := path.read_bytes()).replace(b"witness_sig", b"witness_siG", 1))
    shell("rm $0/witness.db*", node.state)
    assert once(node)[0] == "stopped"
    assert (site / "registry.example" / path.name).read_bytes() == sound
