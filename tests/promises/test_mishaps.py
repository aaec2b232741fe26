"""One history through ordinary mishaps, with real commands, folders and git.

Each witness has signed size 3, been copied, and then signed size 5. The registry then shows it the branch
"other", which leaves at 3 and has a good proof from there.
"""

import copy
import json
import os
import shutil
import signal
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.ops.support import Receiver, clone, git, remote_in, static
from tests.support.chains import counted
from tests.support.command import wait_for
from tests.support.dayfiles import checked_chain
from tests.support.outside import program
from tests.support.witnesses import http
from witness.c2sp.checkpoint import origin_hash
from witness.sim.directory import SimKeyHistory
from witness.sim.registry import CHECKPOINT, EVENTS, LEDGER, SimRegistry, error
from witness.sim.server import reserved_port
from witness.sim.tlog import SimLog
from witness.system.clock import DAY, Clock
from witness.system.files import locked

GIT = '[[publish]]\ngit = "origin"\nmin_interval = "1ms"'
NO_MIRROR = "mirror = false"

RESTORES = {
    "replaced": "rm -r $1 && cp -a $0 $1",
    "cp": "cp -a $0/. $1",
    "rsync": "rsync -a --checksum $0/ $1",
    "rsync --delete": "rsync -a --checksum --delete --inplace $0/ $1",
    "tar": "tar -C $0 -c . | tar -C $1 -x",
    "without dot files": "tar -C $0 -c --exclude=.marker --exclude=.git . | tar -C $1 -x",
}


def shell(script, *words):
    program("rsync")
    subprocess.run(["sh", "-ec", script, *map(str, words)], check=True)


def copy_of(node, name="old"):
    shell("cp -a $0 $1", node.folder, place := node.folder.with_name(name))
    return place


def elsewhere(witnesses, node, folder):
    """The same witness, as another host has it in that folder."""
    twin = copy.copy(node)
    twin.folder, twin.process, twin.port = folder, None, witnesses.enter_context(reserved_port())
    for name in ("config", "state", "public", "day_files", "log"):
        setattr(twin, name, folder / getattr(node, name).relative_to(node.folder))
    twin.url = f"http://127.0.0.1:{twin.port}"
    text = twin.config.read_text().replace(f":{node.port}", f":{twin.port}")
    twin.config.write_text(text.replace(f"/for/{node.folder.name}", "/for/twin"))
    witnesses.callback(twin.kill)
    return twin


@pytest.fixture
def remote(tmp_path):
    return remote_in(tmp_path, {"README.md": "a witness\n"})


def with_git(witnesses, remote, **settings):
    node = witnesses.add(registry=NO_MIRROR, **{"more": GIT} | settings)
    clone(remote, node.folder.with_name("clone")).joinpath(".git").rename(node.folder / ".git")
    git(node.folder, "checkout", "README.md")
    return node


def past_a_fork(witnesses, node):
    """Gives last night's copy."""
    registry = witnesses.registry
    registry.grow(3)
    assert node("once").code in (0, 3)
    old = copy_of(node)
    registry.fork("other")
    registry.grow(2)
    registry.grow(4, branch="other")
    assert node("once").code in (0, 3)
    registry.show("other")
    return old


def sizes(lines):
    return [line["tree_size"] for line in lines if "witness_sig" in line]


def published(remote):
    return [*map(json.loads, git(remote, "show", "main:public/registry.example/latest.jsonl").splitlines())]


def once(node):
    found = node("once", "--json").json
    return found["signing"]["fence"], [incident["kind"] for incident in found["incidents"]]


@pytest.mark.parametrize("how", RESTORES)
def test_a_restored_folder_signs_nothing_and_says_so(witnesses, how):
    hook = Receiver()
    node = witnesses.add(
        registry=NO_MIRROR, more=f'[[alert]]\nwebhook = "{witnesses.serve(hook)}"\nmin_level = "diverged"'
    )
    shell(RESTORES[how], past_a_fork(witnesses, node), node.folder)
    status = node("status")
    assert (status.code, "witness store adopt" in status.out, node("doctor").code) == (3, True, 2)
    for _ in range(2):
        assert once(node) == ("stopped", ["signing-stopped"])
    assert (sizes(node.lines()), hook.events) == ([3], [("opened", "signing-stopped")])
    assert "witness store adopt" in hook.bodies[0]["next"]
    assert "witness store adopt" in (node.public / "index.html").read_text()


@pytest.mark.parametrize(
    "how", ["mv $0 $0.moved && mv $0.moved $0", "chown -R 0:1 $0 || chmod -R g+r $0/public", "touch $0/*/*"]
)
def test_the_very_folder_stays_so(witnesses, how):
    node = witnesses.add(registry=NO_MIRROR)
    past_a_fork(witnesses, node)
    witnesses.registry.show("main")
    shell(how, node.folder)
    witnesses.registry.grow()
    assert (once(node), sizes(node.lines())) == (("open", []), [3, 5, 6])


@pytest.mark.parametrize("how", ["replaced", "without dot files"])
def test_a_restored_folder_goes_on_from_its_git_remote(witnesses, remote, how):
    node = with_git(witnesses, remote)
    shell(RESTORES[how], past_a_fork(witnesses, node), node.folder)
    assert once(node) == ("provisional", ["proof-unavailable"])
    assert sizes(published(remote)) == sizes(node.lines()) == [3, 5]
    witnesses.registry.show("main")
    witnesses.registry.grow(4)
    node("once")
    assert sizes(published(remote)) == sizes(checked_chain(node.day_files)) == [3, 5, 9]


def test_a_restored_folder_releases_nothing_while_its_remote_is_away(witnesses, remote):
    hook = Receiver()
    node = with_git(witnesses, remote)
    old = past_a_fork(witnesses, node)
    shell(RESTORES["replaced"], old, node.folder)
    node.configure(f'[[subscriber]]\nname = "registry"\nwebhook = "{witnesses.serve(hook)}"')
    away = remote.rename(remote.with_name("away"))
    assert once(node) == ("provisional", ["publish-failed"])
    away.rename(remote)
    assert "signing-stopped" not in once(node)[1]
    assert sizes(hook.lines) == sizes(published(remote)) == sizes(node.lines()) == [3, 5]


def test_a_remote_that_was_rolled_back_settles_nothing(witnesses, remote):
    node = with_git(witnesses, remote)
    past_a_fork(witnesses, node)
    git(remote, "update-ref", "refs/heads/main", "main~")
    twin = elsewhere(witnesses, node, copy_of(node, "twin"))
    assert "lacks signatures" in twin("once", "--json").json["signing"]["why"]


@pytest.mark.parametrize("adopted", [False, True])
def test_of_two_hosts_with_one_repository_one_signs_and_the_other_pages(witnesses, remote, adopted):
    registry, hook = witnesses.registry, Receiver()
    node = with_git(witnesses, remote, more=f'{GIT}\n[[alert]]\nwebhook = "{witnesses.serve(hook)}"')
    registry.grow(3)
    assert node("once").code == 0
    twin = elsewhere(witnesses, node, copy_of(node, "twin"))
    registry.fork("other")
    registry.show("other", "twin")
    if adopted:
        assert twin("store", "adopt").code == 0
    for host in (node.start(), twin.start()):
        wait_for(host.sizes)
    registry.grow(2)
    registry.grow(4, branch="other")
    wait_for(lambda: ("opened", "signing-stopped") in hook.events and len(published(remote)) > 1)
    exits = [published(remote), *(host.lines() for host in (node, twin))]
    exits += [host.get("/v1/countersignatures")["lines"] for host in (node, twin)]
    assert {size for lines in exits for size in sizes(lines)} in ({3, 5}, {3, 7})
    assert "job failed" not in node.log.read_text() + twin.log.read_text()


def test_the_loser_of_a_race_takes_its_line_back(witnesses, remote):
    registry, node = witnesses.registry, with_git(witnesses, remote)
    registry.grow(3)
    assert node("once").code == 0
    twin = elsewhere(witnesses, node, copy_of(node, "twin"))
    registry.fork("other")
    registry.grow(6)
    registry.grow(2, branch="other")
    registry.show("other", "twin")
    assert (twin("once").code, once(node)[0]) == (0, "stopped")
    assert node("store", "adopt").code == 0
    node("once")
    assert sizes(published(remote)) == sizes(checked_chain(node.day_files)) == [3, 5]


@pytest.mark.parametrize("store", ["intact", "lost"])
def test_a_push_that_lands_unacknowledged_stops_nothing(witnesses, remote, store):
    registry, node = witnesses.registry, with_git(witnesses, remote)
    registry.grow(3)
    assert node("once").code == 0
    registry.fork("other")
    registry.grow(2)
    registry.grow(4, branch="other")
    hook = remote / "hooks" / "post-receive"
    hook.write_text("#!/bin/sh\nmv ../remote.git ../away; kill -9 $PPID\n")
    hook.chmod(0o755)
    assert (once(node)[1], sizes(node.lines())) == (["publish-failed"], [3])
    remote.with_name("away").rename(remote)
    hook.unlink()
    if store == "lost":
        (node.state / "witness.db").unlink()
    registry.show("other")
    assert once(node)[0] == "provisional"
    assert sizes(published(remote)) == sizes(checked_chain(node.day_files)) == [3, 5]


def test_an_old_backup_over_a_runners_fresh_clone_replaces_no_line(witnesses, remote):
    node = with_git(witnesses, remote, node="publish_first = true")
    old = past_a_fork(witnesses, node)
    shutil.rmtree(node.folder)
    clone(remote, node.folder)
    shell(RESTORES["without dot files"], old, node.folder)
    assert once(node) == ("provisional", ["proof-unavailable"])
    assert sizes(published(remote)) == [3, 5]


def test_a_line_on_the_remote_that_is_not_ours_is_not_pushed_over(witnesses, remote, tmp_path):
    node = with_git(witnesses, remote)
    past_a_fork(witnesses, node)
    theirs = clone(remote, tmp_path / "theirs")
    (theirs / "public/registry.example/latest.jsonl").write_text("{}\n")
    git(theirs, "commit", "-am", "Edit")
    git(theirs, "push")
    witnesses.registry.show("main")
    witnesses.registry.grow()
    assert "somebody else changed registry.example/latest.jsonl" in node("once").out
    assert (published(remote), sizes(node.lines())) == ([{}], [3, 5])
    git(node.folder, "reset", "--hard", "@{upstream}")  # as the runbook says
    assert (node("once").code, sizes(published(remote))) == (0, [3, 5, 6])


@pytest.mark.parametrize("peer", ["is down", "trails", "is current"])
def test_a_peer_moves_a_restored_node_forward_but_never_clears_it(witnesses, peer):
    node, bob = witnesses.add(registry=NO_MIRROR), witnesses.add("bob", registry=NO_MIRROR)
    node.add_peer(bob)
    bob.configure(f'[[peer]]\nkey = "{node.key}"')
    witnesses.registry.show("main", "bob")
    if peer == "is current":
        bob.start()
    shell(RESTORES["replaced"], past_a_fork(witnesses, node), node.folder)
    if peer == "trails":
        bob.start()
    assert (once(node)[0], sizes(node.lines())) == ("stopped", [3])
    asked = node("store", "adopt", "--dry-run", "--json").json
    assert (asked["adopted"], len(asked["not_asked"])) == (False, peer == "is down")
    if peer == "is current":
        assert node("store", "adopt").code == 0
        assert (once(node)[0], sizes(checked_chain(node.day_files))) == ("open", [3, 5])


def test_a_peer_shows_up_a_twin_that_an_operator_adopted(witnesses):
    registry, hook = witnesses.registry, Receiver()
    node = witnesses.add(more=f'[gossip]\ninterval = "100ms"\n[[alert]]\nwebhook = "{witnesses.serve(hook)}"')
    bob = witnesses.add("bob")
    node.add_peer(bob)
    bob.configure(f'[[peer]]\nkey = "{node.key}"')
    registry.grow(3)
    bob.start()
    node("once")
    twin = elsewhere(witnesses, node, copy_of(node, "twin"))
    assert twin("store", "adopt", "--json").json["adopted"]
    for host in (node.start(), twin.start()):
        wait_for(lambda host=host: host.get("/v1/status")["peers"][0]["heard_at"])
    registry.grow(2)
    wait_for(lambda: ("opened", "signing-stopped") in hook.events)


@pytest.mark.parametrize("mishap", ["lost", "restored", "all restored"])
def test_a_checkpoint_that_was_cosigned_a_moment_ago_is_not_forked(witnesses, mishap):
    log = SimLog()
    node = witnesses.add(registry=None, more=f'[[log]]\nvkey = "{log.vkey}"').start()

    def push(old, branch):
        return node.post("/add-checkpoint", bytes(log.request(old, branch=branch)))

    log.grow(3)
    assert (push(0, "main").status, node.stop()) == (200, 0)
    old = copy_of(node)
    log.fork("other")
    log.grow(2)
    log.grow(4, "other")
    node.start()
    assert push(3, "main").status == 200
    node.kill()
    shell("rm $0/witness.db*", node.state)
    if mishap != "lost":
        shell("cp -a $0/state/. $1/state" if mishap == "restored" else RESTORES["cp"], old, node.folder)
    node.start()
    answer = push(3, "other")
    assert (answer.status, answer.body == b"5\n") == (
        (503, False) if mishap == "all restored" else (409, True)
    )


def test_a_git_remote_does_not_clear_a_copy_that_takes_pushes(witnesses, remote):
    node = with_git(witnesses, remote, more=f'{GIT}\n[[log]]\nvkey = "{SimLog().vkey}"')
    shell(RESTORES["replaced"], past_a_fork(witnesses, node), node.folder)
    assert once(node)[0] == "stopped"


def test_a_polled_checkpoint_is_cosigned_only_once_git_has_it(witnesses, remote):
    log = SimLog()
    log.grow(3)
    more = f'{GIT}\n[[log]]\nvkey = "{log.vkey}"\nurl = "{witnesses.serve(log.handle)}"\npoll = "1h"'
    witnesses.registry.grow()
    node, away = with_git(witnesses, remote, more=more), remote.rename(remote.with_name("away"))
    route = f"{node.start().url}/{origin_hash(log.origin)}/checkpoint"
    wait_for(lambda: log.origin in node.sizes() and node.get("/v1/status")["incidents"])
    assert (http(route).status, node.stop()) == (404, 0)
    away.rename(remote)
    log.grow(2)
    node.start()
    wait_for(lambda: http(route).body.startswith(log.note().encode()))


@pytest.mark.parametrize("asked", ["--from", "read_back"])
def test_old_files_do_not_overwrite_a_commands_newer_copy(witnesses, tmp_path, asked):
    site = tmp_path / "site"
    more = f'[[publish]]\ncommand = ["cp", "-rT", "{{public_dir}}", "{site}"]\n'
    more += f'read_back = "{witnesses.serve(static(site))}"' * (asked == "read_back")
    node = witnesses.add(registry=NO_MIRROR, more=more)
    old = past_a_fork(witnesses, node)
    shell("rm $1/state/witness.db*; cp -a $0/public/. $1/public", old, node.folder)
    assert once(node)[0] == "stopped"
    assert sizes(checked_chain(site / "registry.example")) == [3, 5]
    assert node("store", "adopt", *["--from", site] * (asked == "--from")).code == 0
    assert once(node)[0] == "open"
    assert sizes(checked_chain(site / "registry.example")) == [3, 5]


def test_status_of_a_lost_store_changes_nothing(witnesses):
    node = witnesses.add(registry=NO_MIRROR)
    past_a_fork(witnesses, node)
    (node.state / "witness.db").unlink()

    def listing():
        return {path: path.stat().st_mtime_ns for path in node.folder.rglob("*") if path.is_file()}

    before, status = listing(), node("status", "--json").json
    assert (status["signing"]["fence"], status["logs"][0]["tree_size"], listing()) == ("open", 5, before)


def flip_a_bit(node, seq):
    with closing(sqlite3.connect(node.state / "witness.db")) as db, db:
        [(text,)] = db.execute("SELECT text FROM lines WHERE seq = ?", [seq])
        at = text.index(b'"witness_sig":"') + 20
        spoiled = text[:at] + bytes([text[at] ^ 1]) + text[at + 1 :]
        db.execute("UPDATE lines SET text = ? WHERE seq = ?", [spoiled, seq])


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


@pytest.mark.parametrize("decision", ["retire", "follow", "resolve"])
def test_a_decision_survives_a_round_before_the_newer_files_are_back(witnesses, decision):
    registry, node = witnesses.registry, witnesses.add(registry=NO_MIRROR)
    history = SimKeyHistory(registry)
    registry.grow(1, LEDGER)
    registry.grow(3)
    node("once")
    old = copy_of(node)
    registry.fork("other", at=2)
    registry.grow(branch="other")
    registry.grow(2)
    node("once")
    if decision == "retire":
        assert node("registry", "retire", LEDGER).code == 0
        del registry.branches["main"][LEDGER]
    elif decision == "follow":
        history.rotate()
        assert node("registry", "follow", "--key", registry.key.public_key).code == 0
    else:
        registry.show("other")
        [incident] = [i for i in node("once", "--json").json["incidents"] if i["level"] == "diverged"]
        assert node("incidents", "resolve", incident["id"]).code == 0
    newest = copy_of(node, "newest")

    shell(RESTORES["replaced"], old, node.folder)
    assert len(once(node)[1]) > 1
    shell("cp -a $0/public/. $1/public", newest, node.folder)
    assert node("store", "adopt").code == 0
    registry.show("main")
    size = registry.grow().size
    assert (once(node), node("status", "--json").json["logs"][0]["tree_size"]) == (("open", []), size)
    assert [line["tree_size"] for line in node.lines() if line.get("log") == EVENTS][-1] == size


def test_a_line_held_under_a_mirrors_origin_is_taken_back_too(witnesses, remote):
    registry = witnesses.registry
    mirror = f'[[registry]]\norigin = "https://mirror.example"\nkey = "{registry.key.public_key}"\n'
    mirror += f'url = "{witnesses.registry_url}/for/mirror"\n{NO_MIRROR}'
    node, down = with_git(witnesses, remote, more=f"{GIT}\n{mirror}"), {"mirror"}
    registry.faults[CHECKPOINT] = lambda call, honest: error(503, "down") if call.viewer in down else honest
    shell(RESTORES["replaced"], past_a_fork(witnesses, node), node.folder)
    down, away = {"alice"}, remote.rename(remote.with_name("away"))
    node("once")
    away.rename(remote)
    assert "publish-failed" not in once(node)[1]
    assert '"tree_size":7,"type":"witness-countersignature"' not in git(remote, "log", "--patch", "main")


@pytest.mark.parametrize("fence", ["open", "provisional"])
def test_leaving_the_git_remote_takes_the_operators_word(witnesses, remote, fence):
    node = with_git(witnesses, remote)
    past_a_fork(witnesses, node)
    git(node.folder, "remote", "set-url", "origin", f"{remote}/")  # another spelling
    assert once(node)[0] == "provisional"
    if fence == "open":
        node.config.write_text(node.config.read_text().replace(GIT, ""))
    else:
        git(node.folder, "remote", "set-url", "origin", shutil.copytree(remote, remote.with_name("new.git")))
    assert "Delete journal.jsonl in that repository" in node("once", "--json").json["signing"]["why"]
    assert (node("store", "adopt").code, once(node)[0]) == (0, fence)


def test_a_new_log_is_cosigned_only_once_the_remote_knows_that_it_will_miss_signatures(witnesses, remote):
    node, log = with_git(witnesses, remote), SimLog()
    old = past_a_fork(witnesses, node)
    log.grow(3)
    node.configure(f'[[log]]\nvkey = "{log.vkey}"')
    away = remote.rename(remote.with_name("away"))
    assert (node.start().post("/add-checkpoint", bytes(log.request(0))).status, node.stop()) == (503, 0)
    away.rename(remote)
    node.start()
    wait_for(lambda: node.post("/add-checkpoint", bytes(log.request(3))).status == 200)
    node.kill()
    shell(RESTORES["replaced"], old, node.folder)
    assert once(node)[0] == "stopped"


def test_a_runner_on_a_side_branch_signs_nothing(witnesses, remote):
    node = with_git(witnesses, remote, node="publish_first = true")
    old = past_a_fork(witnesses, node)
    git(remote, "branch", "side", "main~")
    shutil.rmtree(node.folder)
    clone(remote, node.folder, "--branch=side")
    shell("cp $0/witness.toml $1; mkdir -m 700 $1/state; cp -a $0/state/*.pem $1/state", old, node.folder)
    assert "is not on the branch" in node("once", "--json").json["signing"]["why"]
    assert git(remote, "rev-parse", "side") == git(remote, "rev-parse", "main~")


@pytest.mark.parametrize("left", ["by the configuration", "by a rename"])
def test_a_public_dir_that_the_node_has_left_clears_no_store(witnesses, left):
    registry, node = witnesses.registry, witnesses.add(node='public_dir = "public"', registry=NO_MIRROR)
    registry.grow(3)
    node("once")
    before, old = node.config.read_text(), copy_of(node)
    if left == "by a rename":
        node.public.rename(node.folder / "aside")
    else:
        node.config.write_text(before.replace('"public"', '"www"'))
    registry.grow(2)
    assert node("once").code == 0
    node.config.write_text(before)
    if left == "by a rename":
        shell("rm -r $0/state/witness.db $0/public; mv $0/aside $0/public", node.folder)
    else:
        shell(RESTORES["replaced"], old / "state", node.state)
    assert once(node)[0] == "stopped"


@pytest.mark.parametrize("mishap", ["old day files", "nothing left, and it only watches"])
def test_a_command_does_not_replace_lines_that_have_gone_from_here(witnesses, tmp_path, mishap):
    site = tmp_path / "site"
    node = witnesses.add(registry=NO_MIRROR, more=f'[[publish]]\ncommand = "cp -rT {{public_dir}} {site}"')
    old, before = past_a_fork(witnesses, node), (site / "journal.jsonl").read_bytes()
    (node.state / "witness.db").unlink()
    if mishap == "old day files":
        shell("cp -a $0/public/registry.example $1", old, node.public)
    else:
        shutil.rmtree(node.public)
        node.config.write_text(node.config.read_text().replace("[node]", "[node]\nwatch_only = true"))
    assert (once(node)[0], sizes(checked_chain(site / "registry.example"))) == ("stopped", [3, 5])
    assert (site / "journal.jsonl").read_bytes() == before


def test_a_command_waits_until_git_has_shown_that_there_is_no_twin(witnesses, remote, tmp_path):
    site, registry = tmp_path / "site", witnesses.registry
    node = with_git(witnesses, remote, more=f'{GIT}\n[[publish]]\ncommand = "cp -rT {{public_dir}} {site}"')
    registry.grow(3)
    node("once")
    twin = elsewhere(witnesses, node, copy_of(node, "twin"))
    registry.grow(2)
    assert (twin("once").code, once(node)[0]) == (0, "stopped")
    assert sizes(checked_chain(site / "registry.example")) == [3, 5]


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


def test_a_decision_makes_a_copy_from_before_it_an_old_one(witnesses):
    node = witnesses.add(registry=NO_MIRROR)
    witnesses.registry.grow(3)
    node("once")
    old = copy_of(node)
    assert node("registry", "retire", EVENTS).code == 0
    shell(RESTORES["cp"], old, node.folder)
    assert once(node)[0] == "stopped"


def test_adoption_keeps_the_alerts_that_a_twin_never_knew(witnesses, remote):
    registry, hook = witnesses.registry, Receiver()
    node = with_git(witnesses, remote, more=f'{GIT}\n[[alert]]\nwebhook = "{witnesses.serve(hook)}"')
    registry.grow(3)
    node("once")
    twin = elsewhere(witnesses, node, copy_of(node, "twin"))
    registry.fork("other", at=2)
    registry.grow(branch="other")
    registry.show("other", "alice")
    hook.status = 503
    for host in (twin, node, twin):
        registry.grow()
        registry.grow(1, LEDGER)
        host("once")
    assert twin("registry", "retire", LEDGER).code == twin("once").code == 0
    hook.status = 200
    assert (node("store", "adopt").code, node("once").code) == (0, 1)
    assert ("opened", "split-view") in hook.events


@pytest.mark.parametrize("decision", ["retire", "follow"])
def test_what_a_copy_held_back_in_ignorance_of_a_decision_is_taken_back(witnesses, remote, decision):
    registry, node = witnesses.registry, with_git(witnesses, remote)
    history = SimKeyHistory(registry)
    registry.grow(3)
    node("once")
    old = copy_of(node)
    registry.fork("other")
    registry.grow(4, branch="other")
    registry.show("other")
    stale = http(f"{witnesses.registry_url}{CHECKPOINT}")
    registry.show("main")
    if decision == "follow":
        history.rotate()
    words = ("retire", EVENTS) if decision == "retire" else ("follow", "--key", registry.key.public_key)
    assert node("registry", *words).code == node("once").code == 0

    shell(RESTORES["replaced"], old, node.folder)
    away = remote.rename(remote.with_name("away"))
    registry.show("other")
    registry.faults[CHECKPOINT] = lambda *_: stale
    assert node("once", "--json").json["registries"][0]["held_lines"] == 1
    away.rename(remote)
    registry.faults.clear()
    registry.show("main")
    assert (once(node), sizes(published(remote))) == (("provisional", []), [3])


def test_a_decision_made_on_a_copy_outranks_those_that_it_had_lost(witnesses, remote):
    node = with_git(witnesses, remote)
    witnesses.registry.grow(3)
    node("once")
    old = copy_of(node)
    for words in (("registry", "retire", EVENTS), ("registry", "retire", EVENTS, "--undo"), ("once",)):
        assert node(*words).code == 0
    shell(RESTORES["replaced"], old, node.folder)
    assert node("registry", "retire", EVENTS).code == 0
    assert node("once", "--json").json["logs"][0]["retired"]


def test_init_makes_no_new_witness_of_a_key_that_has_signed(witnesses, tmp_path):
    site = tmp_path / "site"
    more = f'[[publish]]\ncommand = "cp -rT {{public_dir}} {site}"\nread_back = "{witnesses.serve(static(site))}"'
    node = witnesses.add(registry=NO_MIRROR, more=more)
    past_a_fork(witnesses, node)
    shell("rm -r $0/public $0/state/witness.db", node.folder)
    assert "this key has signed before" in node("init").err
    assert (once(node)[0], sizes(checked_chain(site / "registry.example"))) == ("stopped", [3, 5])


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


def test_a_daemon_that_does_not_know_of_the_git_publisher_yet_releases_nothing(witnesses, remote):
    registry, node = witnesses.registry, with_git(witnesses, remote, more="")
    registry.grow(3)
    wait_for(node.start().lines)
    node.configure(GIT)
    node("once")
    registry.grow(2)
    wait_for(lambda: node.sizes()[EVENTS] == 5)
    assert sizes(node.get("/v1/countersignatures")["lines"]) == [3]
    node.process.send_signal(signal.SIGHUP)
    wait_for(lambda: sizes(published(remote)) == [3, 5])


def test_a_state_dir_that_the_node_has_left_is_no_longer_the_very_one(witnesses):
    registry, node = witnesses.registry, witnesses.add(node='state_dir = "state"', registry=NO_MIRROR)
    registry.grow(3)
    node("once")
    old = copy_of(node)
    shell("cp -a $0/state $0/disk", node.folder)
    node.config.write_text(node.config.read_text().replace('"state"', '"disk"'))
    registry.grow(2)
    assert (once(node)[0], sizes(node.lines())) == ("open", [3, 5])
    shell(RESTORES["cp"], old, node.folder)
    assert once(node)[0] == "stopped"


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


def test_init_does_not_take_a_silent_publisher_for_one_that_knows_nothing(witnesses, remote):
    node = with_git(witnesses, remote)
    past_a_fork(witnesses, node)
    shell("rm -r $0/public $0/state/witness.db", node.folder)
    remote.rename(remote.with_name("away"))
    assert "could not be asked whether this key has signed" in node("init").err
    assert not (node.public / "journal.jsonl").exists()


def test_a_branch_from_before_the_first_signature_settles_nothing(witnesses, remote):
    node = with_git(witnesses, remote, node="publish_first = true")
    shell("cd $0; git add public; git -c user.name=t -c user.email=t@t commit -qm init", node.folder)
    git(node.folder, "push", "origin", "main", "main:side")
    old = past_a_fork(witnesses, node)
    shutil.rmtree(node.folder)
    clone(remote, node.folder, "--branch=side")
    shell("cp $0/witness.toml $1; mkdir -m 700 $1/state; cp -a $0/state/*.pem $1/state", old, node.folder)
    assert "is not on the branch" in node("once", "--json").json["signing"]["why"]


def test_git_is_asked_before_a_line_is_called_lost(witnesses, remote):
    registry, node = witnesses.registry, with_git(witnesses, remote)
    old = past_a_fork(witnesses, node)
    shell("cp -a $0/public/registry.example $1/public; rm $1/state/witness.db", old, node.folder)
    registry.show("main")
    registry.grow(1)
    assert once(node) == ("provisional", [])
    assert [line.get("tree_size") for line in published(remote)] == [3, 5, 6]


def test_a_store_restored_alone_forgets_no_log_when_it_hears_of_another(witnesses):
    registry, second = witnesses.registry, SimRegistry(origin="https://second.example")
    second.grow(3)
    second.fork("other")
    second.grow(2)
    second.grow(3, branch="other")
    more = f'origin = "{second.origin}"\nkey = "{second.key.public_key}"\nurl = "{witnesses.serve(second.handle)}"'
    node = witnesses.add(registry=NO_MIRROR, more=f"[[registry]]\n{more}\n{NO_MIRROR}")
    registry.grow(3)
    node("once")
    old, peer = copy_of(node), witnesses.add("peer", registry=NO_MIRROR)
    peer.configure(f'[[peer]]\nkey = "{node.key}"')
    node.add_peer(peer)
    registry.grow(1)
    peer.start()
    node("once")
    shell("rm -r $1/state $1/public; cp -a $0/state $1", old, node.folder)
    second.show("other")
    node("store", "adopt")
    node("once")
    assert sizes(checked_chain(node.day_files)) == [3, 4]
    assert sizes(checked_chain(node.public / "second.example")) == [5]


def test_two_stores_on_one_public_dir_take_turns_at_its_journal(witnesses):
    log = SimLog()
    node = witnesses.add(registry=None, more=f'[[log]]\nvkey = "{log.vkey}"').start()
    log.grow(3)
    with ThreadPoolExecutor(1) as thread:
        with locked(node.public, folder=True):  # as a copy's process holds it
            answer = thread.submit(node.post, "/add-checkpoint", bytes(log.request(0)))
            wait_for(lambda: 3 in node.sizes().values())
            assert log.origin not in (node.public / "journal.jsonl").read_text()
        assert answer.result().status == 200


@pytest.mark.parametrize("mishap", ["store lost", "files cloned again"])
def test_a_pending_push_does_not_stop_a_witness_that_cosigns(witnesses, remote, mishap):
    registry, node = (
        witnesses.registry,
        with_git(witnesses, remote, more=f'{GIT}\n[[log]]\nvkey = "{SimLog().vkey}"'),
    )
    registry.grow(3)
    assert node("once").code == 0
    registry.fork("other")
    registry.grow(2)
    registry.grow(4, branch="other")
    hook = remote / "hooks" / "post-receive"
    hook.write_text("#!/bin/sh\nmv ../remote.git ../away; kill -9 $PPID\n")
    hook.chmod(0o755)
    node("once")
    remote.with_name("away").rename(remote)
    hook.unlink()
    if mishap == "store lost":
        (node.state / "witness.db").unlink()
    else:
        shell("cd $0; rm -r public; git fetch -q; git reset -q --hard origin/main", node.folder)
    registry.show("other")
    assert once(node)[0] == "provisional"
    assert sizes(published(remote)) == sizes(checked_chain(node.day_files)) == [3, 5]


def test_a_clock_that_jumps_over_a_rotation_costs_no_line_and_no_decision(witnesses, remote, monkeypatch):
    registry, node, true = witnesses.registry, with_git(witnesses, remote), Clock.now
    registry.grow(3)
    node("once")
    node("key", "rotate")
    with monkeypatch.context() as patch:
        patch.setattr(Clock, "now", lambda clock: true(clock) + DAY)
        registry.grow(1)
        node("once")
    registry.grow(1)
    node("once")
    old = copy_of(node)
    for _ in range(2):
        registry.grow(1)
        node("once")
    node("registry", "retire", EVENTS)
    node("once")
    shell(RESTORES["replaced"], old, node.folder)
    registry.grow(1)
    node("once")
    assert sizes(published(remote)) == [3, 5, 6, 7]
