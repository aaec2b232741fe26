"""One history where a git remote settles copies and decides between twins."""

import shutil
import signal

import pytest

from tests.ops.support import Receiver, clone, git
from tests.sim.tlog import SimLog
from tests.support.command import wait_for
from tests.support.dayfiles import checked_chain
from tests.support.mishaps import (
    GIT,
    NO_MIRROR,
    RESTORES,
    copy_of,
    elsewhere,
    once,
    past_a_fork,
    published,
    shell,
    sizes,
    with_git,
)
from tests.support.witnesses import http
from witness.c2sp.checkpoint import origin_hash
from witness.sim.registry import CHECKPOINT, EVENTS, error
from witness.system.http import Response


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
    assert "Delete public/journal.jsonl on that branch" in node("once", "--json").json["signing"]["why"]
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
    assert "is not the repository, branch and folder" in node("once", "--json").json["signing"]["why"]
    assert git(remote, "rev-parse", "side") == git(remote, "rev-parse", "main~")


def test_a_command_waits_until_git_has_shown_that_there_is_no_twin(witnesses, remote, tmp_path):
    site, registry = tmp_path / "site", witnesses.registry
    node = with_git(witnesses, remote, more=f'{GIT}\n[[publish]]\ncommand = "cp -rT {{public_dir}} {site}"')
    registry.grow(3)
    node("once")
    twin = elsewhere(witnesses, node, copy_of(node, "twin"))
    registry.grow(2)
    assert (twin("once").code, once(node)[0]) == (0, "stopped")
    assert sizes(checked_chain(site / "registry.example")) == [3, 5]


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
    assert "on other branches too" in node("once", "--json").json["signing"]["why"]


def test_a_host_that_was_left_during_a_push_cosigns_nothing_when_it_comes_back(witnesses, remote):
    log, hook = SimLog(), remote / "hooks" / "pre-receive"
    old = with_git(witnesses, remote, more=f'{GIT}\n[[log]]\nvkey = "{log.vkey}"')
    witnesses.registry.grow(3)
    assert old("once").code == 0
    witnesses.registry.grow(2)
    hook.write_text("#!/bin/sh\nexit 1\n")
    hook.chmod(0o755)
    old("once")
    hook.unlink()
    new = elsewhere(witnesses, old, copy_of(old, "twin"))
    (old.state / "witness.db").unlink()
    away = old.folder.rename(old.folder.with_name("off"))  # as on another host
    assert new("store", "adopt").code == 0
    assert new.start().post("/add-checkpoint", bytes(log.request(0, log.grow(3)))).status == 200
    new.stop()
    new("once")

    away.rename(old.folder)
    assert once(old)[0] == "stopped"


def test_a_runner_follows_its_log_list_in_the_round_that_settles_it(witnesses, remote):
    logs = []

    async def serve(request):
        return Response(
            200, "".join(["logs/v0\n", *(f"vkey {v}\nqpd 9\ncontact me\n" for v in logs)]).encode()
        )

    more = f'{GIT}\n[[log_list]]\nurl = "{witnesses.serve(serve)}"'
    node = with_git(witnesses, remote, node="publish_first = true", more=more)
    witnesses.registry.grow(3)
    node("once")
    logs.append(SimLog().vkey)
    shell("cd $0; rm -r state/witness.db* public; git fetch -q; git reset -q --hard origin/main", node.folder)
    assert once(node)[0] == "provisional"
    assert logs[0] in git(remote, "show", "main:public/state.json")


def test_a_store_that_is_lost_during_two_pushes_goes_on(witnesses, remote):
    node = with_git(witnesses, remote, more=f'{GIT}\n[[log]]\nvkey = "{SimLog().vkey}"')
    witnesses.registry.grow(3)
    assert node("once").code == 0
    witnesses.registry.grow(2)
    for name, script in (("pre", "exit 1"), ("post", "mv ../remote.git ../away; kill -9 $PPID")):
        (hook := remote / "hooks" / f"{name}-receive").write_text(f"#!/bin/sh\n{script}\n")
        hook.chmod(0o755)
        assert once(node) == ("provisional", ["publish-failed"])
        shell(
            "cd $0; [ ! -d away ] || mv away remote.git; rm $1 $2/witness.db", remote.parent, hook, node.state
        )
    assert (once(node)[0], sizes(published(remote))) == ("provisional", [3, 5])


@pytest.mark.parametrize("fork", ["open", "resolved", "resolved and still shown"])
def test_an_idle_runner_commits_nothing_after_a_fork(witnesses, remote, fork):
    registry, node = witnesses.registry, with_git(witnesses, remote, node="publish_first = true")

    def run():
        shell(
            "cd $0; rm -r state/witness.db* public; git fetch -q; git reset -q --hard origin/main",
            node.folder,
        )
        return node("once", "--json").json["incidents"], git(remote, "rev-parse", "main")

    registry.grow(3)
    node("once")
    registry.fork("other", at=2), registry.grow(branch="other"), registry.show("other")
    [incident] = [each for each in run()[0] if each["level"] == "diverged"]
    if fork != "open":
        assert node("incidents", "resolve", incident["id"]).code == 0
    registry.show("main" if fork == "resolved" else "other")
    node("once")
    assert run()[1] == run()[1]


def test_status_of_a_copy_made_during_a_push_is_what_its_start_will_find(witnesses, remote):
    node = with_git(witnesses, remote, more=f'{GIT}\n[[log]]\nvkey = "{SimLog().vkey}"')
    witnesses.registry.grow(3)
    assert node("once").code == 0
    witnesses.registry.grow(2)
    (hook := remote / "hooks" / "pre-receive").write_text("#!/bin/sh\nexit 1\n")
    hook.chmod(0o755)
    node("once")
    twin = elsewhere(witnesses, node, copy_of(node, "twin"))
    assert twin("status", "--json").json["signing"]["fence"] == once(twin)[0] == "stopped"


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


def test_a_mirror_of_the_repository_settles_nothing(witnesses, remote, tmp_path):
    node = with_git(witnesses, remote, node="publish_first = true")
    past_a_fork(witnesses, node)
    git(tmp_path, "clone", "--mirror", str(remote), "mirror.git")
    git(tmp_path / "mirror.git", "update-ref", "refs/heads/main", "main~")
    shell(
        "cd $0; git remote set-url origin $1; git reset -q --hard HEAD~; rm state/witness.db",
        node.folder,
        tmp_path / "mirror.git",
    )
    shutil.rmtree(node.public / ".marker")
    assert "is not the repository, branch and folder" in node("once", "--json").json["signing"]["why"]


def test_a_runner_goes_on_from_the_only_branch_that_has_its_files(witnesses, remote):
    node = with_git(witnesses, remote, node="publish_first = true")
    shell(
        "cd $0; git checkout -qb pages; git add public; git -c user.name=t -c user.email=t@t commit -qm init",
        node.folder,
    )
    git(node.folder, "push", "origin", "pages")
    shell("cd $0; rm -r state/witness.db state/.marker public/.marker", node.folder)
    witnesses.registry.grow(3)
    assert (once(node), sizes(node.lines())) == (("provisional", []), [3])


def test_adoption_on_a_side_branch_asks_the_one_that_the_key_published_to(witnesses, remote):
    node = with_git(witnesses, remote)
    old = past_a_fork(witnesses, node)
    git(remote, "branch", "side", "main~")
    shell(RESTORES["replaced"], old, node.folder)
    git(node.folder, "checkout", "-qb", "side")
    refused = node("store", "adopt")
    assert (refused.code, "Delete public/journal.jsonl on that branch" in refused.err) == (2, True)
    delete_journal(remote)
    assert [log["tree_size"] for log in node("store", "adopt", "--json").json["logs"]] == [5]
    assert once(node)[0] == "provisional"
    shell(RESTORES["replaced"], old, node.folder)
    assert once(node)[0] == "stopped"


def delete_journal(remote):
    operator = clone(remote, remote.with_name("operator"))
    git(operator, "rm", "public/journal.jsonl")
    git(operator, "commit", "--message=Leave")
    git(operator, "push")


@pytest.mark.parametrize("how", ["mv public 'new docs'", "true"])
def test_a_public_dir_that_moves_within_the_clone_leaves_nothing_that_settles_a_copy(witnesses, remote, how):
    registry, node = witnesses.registry, with_git(witnesses, remote, node='public_dir = "public"')
    registry.grow(3)
    node("once")
    old = copy_of(node)
    shell(f"cd $0; {how}", node.folder)
    node.config.write_text(node.config.read_text().replace('"public"', '"new docs"'))
    registry.fork("other")
    registry.grow(2)
    registry.grow(4, branch="other")
    assert (once(node)[0], node("store", "adopt").code) == ("stopped", 2)
    delete_journal(remote)
    assert (node("store", "adopt").code, once(node)) == (0, ("provisional", []))
    assert '"tree_size":5' in git(remote, "show", "main:new docs/registry.example/latest.jsonl")
    shell(RESTORES["replaced"], old, node.folder)
    registry.show("other")
    assert (once(node)[0], sizes(published(remote))) == ("stopped", [3])


def test_an_adoption_while_the_remote_is_away_does_not_leave_it_unnoticed(witnesses, remote):
    node = with_git(witnesses, remote)
    past_a_fork(witnesses, node)
    git(node.folder, "checkout", "-qb", "side")
    assert once(node)[0] == "stopped"
    away = remote.rename(remote.with_name("away"))
    assert node("store", "adopt").code == 0
    away.rename(remote)
    assert once(node)[0] == "stopped"
