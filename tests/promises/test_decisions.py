"""The operator's decisions survive a restore."""

import pytest

from tests.ops.support import Receiver, static
from tests.sim.directory import SimKeyHistory
from tests.support.mishaps import (
    GIT,
    NO_MIRROR,
    RESTORES,
    copy_of,
    elsewhere,
    once,
    published,
    shell,
    sizes,
    with_git,
)
from tests.support.witnesses import http
from witness.sim.registry import CHECKPOINT, EVENTS, LEDGER
from witness.system.clock import DAY, Clock
from witness.system.http import Response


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


@pytest.mark.parametrize("rebuilt", [False, True], ids=["its own store", "a rebuilt store"])
def test_a_decision_makes_a_copy_from_before_it_an_old_one(witnesses, rebuilt):
    node = witnesses.add(registry=NO_MIRROR)
    witnesses.registry.grow(3)
    node("once")
    if rebuilt:
        shell("rm $0/witness.db*", node.state)
        assert once(node) == ("open", [])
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


@pytest.mark.parametrize(("failures", "file"), [(0, ""), (1, "state.json"), (1, "journal.jsonl")])
def test_a_rebuilt_store_does_not_publish_over_a_decision_that_only_a_command_has(
    witnesses, tmp_path, failures, file
):
    registry, site, refusals = witnesses.registry, tmp_path / "site", []

    async def host(request):
        return refusals.pop() if refusals and request.url.endswith(file) else await static(site)(request)

    more = f'[[publish]]\ncommand = "cp -rT {{public_dir}} {site}"\nread_back = "{witnesses.serve(host)}"'
    node = witnesses.add(registry=NO_MIRROR, more=more)
    registry.grow(1, LEDGER)
    registry.grow(3)
    node("once")
    old = copy_of(node)
    assert node("registry", "retire", LEDGER).code == 0
    node("once")
    shell("rm $1/state/witness.db*; cp $0/public/state.json $1/public", old, node.folder)
    refusals += [Response(503)] * failures
    node("once")
    assert (once(node), refusals) == (("open", []), [])
    assert [log["log"] for log in node("status", "--json").json["logs"] if log["retired"]] == [LEDGER]
    assert LEDGER in (site / "state.json").read_text()
