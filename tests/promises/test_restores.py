"""One history through restores, copies and moved folders, with real commands."""

import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.ops.support import Receiver, static
from tests.sim.tlog import SimLog
from tests.support.command import wait_for
from tests.support.dayfiles import checked_chain
from tests.support.mishaps import (
    NO_MIRROR,
    RESTORES,
    copy_of,
    elsewhere,
    flip_a_bit,
    once,
    past_a_fork,
    shell,
    sizes,
)
from witness.config.load import load
from witness.core.encoding import b64url
from witness.keys import load_identity
from witness.keys.rotate import rotate
from witness.signer.journal import head_row
from witness.sim.registry import SimRegistry
from witness.store.heads import FEWEST_KEPT
from witness.store.sqlite import SqliteConnection
from witness.store.store import Tx
from witness.system.clock import DAY
from witness.system.files import locked
from witness.system.http import Response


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


@pytest.mark.parametrize(
    ("mishap", "missing"),
    [("lost store", 404), ("lost twice", 404), ("last line", 404), ("first line", 404), ("lost store", 403)],
)
def test_lines_given_up_while_the_web_host_was_down_are_taken_back_from_it(
    witnesses, tmp_path, mishap, missing
):
    """The command works all along."""
    site, down = tmp_path / "site", tmp_path / "down"

    async def host(request):
        answer = Response(503) if down.exists() else await static(site)(request)
        return Response(missing) if answer.status == 404 else answer

    more = f'[[publish]]\ncommand = "cp -rT {{public_dir}} {site}"\nread_back = "{witnesses.serve(host)}"'
    node = witnesses.add(registry=NO_MIRROR, more=more)
    old = past_a_fork(witnesses, node)
    witnesses.registry.show("main")
    [day_file] = site.glob("*/????-??-??.jsonl")
    published = day_file.read_bytes()
    shell("cp -a $0/public/registry.example $1; touch $2", old, node.public, down)
    if mishap == "first line":
        flip_a_bit(node, 1)
        shell("rm -r $0", node.day_files)
    elif mishap == "last line":
        flip_a_bit(node, 2)
    else:
        (node.state / "witness.db").unlink()
    assert (once(node)[0], node("store", "adopt").code) == ("stopped", 0)
    lost = node("status", "--json").json["registries"][0]["lost_lines"]
    assert lost == ([] if mishap == "first line" else [[2, 2]])  # a file that begins late gets no note
    if mishap == "lost twice":
        (node.state / "witness.db").unlink()
    [incident] = node("once", "--json").json["incidents"]
    assert "the command waits until read_back answers" in incident["detail"]

    down.unlink()
    assert once(node) == ("open", [])
    assert day_file.read_bytes().startswith(published)
    assert sizes(checked_chain(day_file.parent))[:2] == [3, 5]
    assert node("status", "--json").json["registries"][0]["lost_lines"] == []

    down.touch()
    witnesses.registry.grow()
    assert (once(node), sizes(checked_chain(day_file.parent))[-1]) == (("open", ["publish-failed"]), 6)


def test_status_of_a_lost_store_changes_nothing(witnesses):
    node = witnesses.add(registry=NO_MIRROR)
    past_a_fork(witnesses, node)
    (node.state / "witness.db").unlink()

    def listing():
        return {path: path.stat().st_mtime_ns for path in node.folder.rglob("*") if path.is_file()}

    before, status = listing(), node("status", "--json").json
    assert (status["signing"]["fence"], status["logs"][0]["tree_size"], listing()) == ("open", 5, before)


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


def test_init_makes_no_new_witness_of_a_key_that_has_signed(witnesses, tmp_path):
    site = tmp_path / "site"
    more = f'[[publish]]\ncommand = "cp -rT {{public_dir}} {site}"\nread_back = "{witnesses.serve(static(site))}"'
    node = witnesses.add(registry=NO_MIRROR, more=more)
    past_a_fork(witnesses, node)
    shell("rm -r $0/public $0/state/witness.db", node.folder)
    assert "this key has signed before" in node("init").err
    assert (once(node)[0], sizes(checked_chain(site / "registry.example"))) == ("stopped", [3, 5])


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


def test_another_witnesss_backup_is_refused_before_anything_changes(witnesses, tmp_path):
    node, other = witnesses.add(registry=NO_MIRROR), witnesses.add("bob", registry=NO_MIRROR)
    witnesses.registry.grow(3)
    other("once")
    other("key", "rotate")
    other("backup", tmp_path / "bob.tar.gz")
    assert "a backup of another witness" in node("restore", tmp_path / "bob.tar.gz").err
    assert once(node) == ("open", [])


def test_what_a_copy_only_watched_does_not_outrank_what_the_key_signed(witnesses, tmp_path):
    registry, node = witnesses.registry, witnesses.add(node="watch_only = true", registry=NO_MIRROR)
    signing = node.config.read_text().replace("watch_only = true", "")
    registry.grow(3)
    node("once")
    old = copy_of(node)
    node.config.write_text(signing)
    registry.fork("other")
    registry.grow(2)
    registry.grow(4, branch="other")
    node("once")
    shutil.copytree(node.public, tmp_path / "newer")
    shell(RESTORES["replaced"], old, node.folder)
    registry.show("other")
    node("once")
    node.config.write_text(signing)
    node("store", "adopt", "--from", tmp_path / "newer")
    node("once")
    assert sizes(checked_chain(node.day_files)) == [5]


def test_folders_that_were_copied_and_adopted_leave_no_original_behind(witnesses):
    node = witnesses.add(node='state_dir = "state"\npublic_dir = "public"', registry=NO_MIRROR)
    witnesses.registry.grow(3)
    node("once")
    before = node.config.read_text()
    shell("cd $0; mkdir disk; cp -a state public disk", node.folder)
    node.config.write_text(before.replace('_dir = "', '_dir = "disk/'))
    assert node("store", "adopt").code == 0
    node.config.write_text(before)
    assert once(node)[0] == "stopped"


def test_a_witness_that_has_moved_leaves_the_next_one_in_its_place_alone(witnesses):
    node = witnesses.add(registry=NO_MIRROR)
    witnesses.registry.grow(3)
    node("once")
    shell("mv $0 $1; mkdir $0; cp $1/witness.toml $0", node.folder, place := node.folder.with_name("moved"))
    assert node("init").code == 0
    assert once(elsewhere(witnesses, node, place)) == once(node) == ("open", [])


def test_a_dry_run_that_learns_of_a_rotation_leaves_a_node_that_starts(witnesses, tmp_path):
    node = witnesses.add(registry=NO_MIRROR)
    witnesses.registry.grow(3)
    node("once")
    old = copy_of(node)
    rotate(load(node.config), int(time.time() * 1000) - DAY)
    witnesses.registry.grow(2)
    node("once")
    site, keys = shutil.copytree(node.public, tmp_path / "site"), (node.state / "witness-key.pem").read_text()
    shell(RESTORES["replaced"], old, node.folder)
    (node.state / "witness-key.pem").write_text(keys)
    assert once(node)[0] == "stopped"
    assert node("store", "adopt", "--dry-run", "--from", site).code == 0
    assert (node("store", "adopt", "--from", site).code, once(node)[0]) == (0, "open")


def test_the_cosigned_heads_in_a_state_file_of_the_first_format_bind_an_older_store(witnesses, tmp_path):
    log = SimLog()
    log.grow(5)
    log.fork("other", at=2)
    log.grow(4, "other")
    node = witnesses.add(registry=None, more=f'[[log]]\nvkey = "{log.vkey}"').start()
    assert node.post("/add-checkpoint", bytes(log.request(0, 2))).status == 200
    node.stop()
    shell(RESTORES["replaced"], copy_of(node), node.folder)

    key = load_identity(load(node.config)).signer(0)
    body = {"logs": [[head_row(log.head(5)), None, 0, False]], "tips": []}
    body |= {"incidents": [], "evidence": {}, "questions": [], "alerts": [], "values": {}}
    signed = json.dumps({"rev": 1, "state": body}, sort_keys=True, separators=(",", ":"))
    header = {"format": "witness-node.state.v1", "witness_public_key": str(key.public_key)}
    header["sig"] = b64url(key.sign(f"{header['format']}:{signed}".encode()))
    (newer := tmp_path / "newer").mkdir()
    (newer / "state.json").write_text(json.dumps(header | json.loads(signed)))

    assert node("store", "adopt", "--from", newer).code == 0
    assert node.start().post("/add-checkpoint", bytes(log.request(2, 6, "other"))).status == 409


def test_files_from_before_all_the_heads_that_a_store_keeps_do_not_take_it_back(witnesses):
    log = SimLog()
    log.grow(40)
    log.fork("other", at=2)
    log.grow(4, "other")
    node = witnesses.add(registry=None, more=f'[[log]]\nvkey = "{log.vkey}"').start()
    assert node.post("/add-checkpoint", bytes(log.request(0, 2))).status == 200
    node.stop()
    old = copy_of(node)
    node.start()
    for size in range(2, 40):
        assert node.post("/add-checkpoint", bytes(log.request(size, size + 1))).status == 200
    node.kill()
    with closing(SqliteConnection(node.state / "witness.db")) as db:  # as a node with very many logs does
        Tx(db, 0).heads.keep_newest(log.head(2).log, FEWEST_KEPT)
        db.change("UPDATE custody SET journaled = batch - 1")  # as it stands right after a push
    shell("cd $0; rm -r public; cp -a $1/public .; mv state gone; cp -a gone state", node.folder, old)
    assert [log["tree_size"] for log in node("store", "adopt", "--json").json["logs"]] == [40]
    assert node.start().post("/add-checkpoint", bytes(log.request(2, 6, "other"))).status == 409


def test_a_store_restored_from_after_the_last_signature_forgets_no_shown_head(witnesses):
    registry, node = witnesses.registry, witnesses.add(registry=NO_MIRROR)
    registry.grow(3)
    registry.fork("other", at=2)
    node("once")
    old = copy_of(node)
    registry.grow(2, branch="other")
    registry.show("other")
    assert once(node) == ("open", ["proof-unavailable"])
    shell("rm $1/witness.db*; cp $0/state/witness.db $1", old, node.state)
    registry.show("main")
    registry.grow()  # size 4, as the head that it showed
    assert "split-view" in once(node)[1]


def test_the_line_before_a_lost_one_is_linked_again_after_a_step_without_proof(witnesses):
    """A store that is rebuilt from the files finds no proofs for the heads that were only watched."""
    registry, node = witnesses.registry, witnesses.add(registry=NO_MIRROR)
    signing = node.config.read_text()
    for watches in (False, False, True, True):
        node.config.write_text(signing.replace("[node]\n", "[node]\n" + "watch_only = true\n" * watches))
        registry.grow(2)
        node("once")
    shell("rm $0/witness.db*", node.state)
    node("once")
    flip_a_bit(node, 2)
    shell("rm -r $0", node.day_files)
    node("once")

    node.config.write_text(signing)
    registry.grow(2)
    assert once(node) == ("open", [])
    claims = [(line["tree_size"], line["consistency"]) for line in node.lines() if "witness_sig" in line]
    assert claims == [(2, "first observation"), (10, "verified from 2")]
