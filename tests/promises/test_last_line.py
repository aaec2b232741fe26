"""A countersignature follows the last one in the day files only once a proof links their heads."""

import pytest

from tests.ops.support import git
from tests.sim.directory import SimKeyHistory
from tests.support.mishaps import (
    NO_MIRROR,
    RESTORES,
    copy_of,
    once,
    past_a_fork,
    published,
    shell,
    sizes,
    with_git,
)
from witness.sim.registry import CONSISTENCY, EVENTS, error
from witness.system.clock import HOUR, Clock


@pytest.fixture
def adopted(witnesses):
    """It has signed 3 and 5. It was adopted at size 7 of the other branch, and only then learned of 5."""
    node = witnesses.add(registry=NO_MIRROR)
    old = past_a_fork(witnesses, node)
    newest = copy_of(node, "newest")
    shell(RESTORES["replaced"], old, node.folder)
    assert once(node)[0] == "stopped"
    assert node("store", "adopt").code == node("store", "adopt", "--from", newest / "public").code == 0
    return node


@pytest.mark.parametrize("then", ["nothing", "store lost", "retire and undo"])
def test_no_line_follows_one_on_another_branch_until_the_fork_is_resolved(witnesses, adopted, then):
    registry, node = witnesses.registry, adopted
    once(node)
    if then == "store lost":
        shell("rm $0/witness.db*", node.state)
    elif then == "retire and undo":
        assert [node("registry", "retire", EVENTS, *more).code for more in ([], ["--undo"])] == [0, 0]
    assert (once(node), sizes(node.lines())) == (("open", ["unreconciled"]), [3, 5])

    registry.show("main")
    registry.grow(2)  # so that both branches have size 7, which proves the fork
    [fork] = [each for each in node("once", "--json").json["incidents"] if each["level"] == "diverged"]
    registry.show("other")
    assert node("incidents", "resolve", fork["id"]).code == 0
    registry.grow(1, branch="other")
    assert (once(node), sizes(node.lines())) == (("open", []), [3, 5, 8])


def test_a_line_under_a_key_that_the_operator_has_left_holds_none_back(witnesses, adopted):
    registry = witnesses.registry
    history = SimKeyHistory(registry)
    registry.branches["main"] = registry.branches["other"]
    history.rotate()
    assert adopted("registry", "follow", "--key", registry.key.public_key).code == 0
    registry.grow(1)
    assert (once(adopted), sizes(adopted.lines())) == (("open", []), [3, 5, 8])


@pytest.fixture
def run(witnesses, remote):
    """One run of a runner that has signed size 3, and has then only watched sizes 4 and 5."""
    node = with_git(witnesses, remote)

    def run():
        shell("rm -r $0/witness.db* $0/.marker $1", node.state, node.public)
        git(node.folder, "reset", "--hard")
        witnesses.registry.grow(1)
        return once(node)[1]

    witnesses.registry.grow(3)
    node("once")
    node.config.write_text(
        (signing := node.config.read_text()).replace("[node]", "[node]\nwatch_only = true")
    )
    assert run() == run() == []
    node.config.write_text(signing)
    return run


def test_a_runner_that_only_watched_for_a_while_countersigns_again(run, remote):
    assert run() == run() == []
    claims = [(line["tree_size"], line["consistency"]) for line in published(remote)]
    assert claims == [(3, "first observation"), (6, "verified from 3"), (7, "verified from 6")]


def test_a_runner_remembers_for_how_long_the_link_is_withheld(witnesses, run, remote, monkeypatch):
    witnesses.registry.faults[CONSISTENCY] = lambda call, honest: (
        error(404, "no checkpoint at that size") if call.query["from"] == "3" else honest
    )
    assert run() == ["unreconciled"]
    now = Clock.now
    monkeypatch.setattr(Clock, "now", lambda clock: now(clock) + 2 * HOUR)
    assert ("proof-withheld" in run(), sizes(published(remote))) == (True, [3])
