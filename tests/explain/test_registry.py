"""A fork of a 1F916 log, explained through whole nodes."""

import asyncio
import shutil

import pytest

from tests.explain.conftest import changes_in
from witness.explain import explaining, rows
from witness.sim.registry import CONSISTENCY, LEDGER, error


@pytest.mark.parametrize(
    ("ours", "other", "common", "changes"),
    [
        ("abcde", "abdef", 2, [("dropped", "c"), ("added", "f")]),
        ("abcde", "abde", 2, [("dropped", "c")]),
        ("abcde", "abxcde", 2, [("added", "x")]),
        ("abcde", "abcDe", 3, [("changed", "d")]),
        ("abcde", "acdeb", 1, [("reordered", "b")]),
        ("abcd", "xbcd", 0, [("dropped", "a"), ("added", "x")]),
        ("abcdefgh", "abcdefgxyz", 7, [("dropped", "h"), *(("added", each) for each in "xyz")]),
    ],
)
async def test_each_kind_of_change_is_named(scene, ours, other, common, changes):
    await scene.start()
    await scene.fork(ours, other)
    found = await scene.kept()
    assert (found["common"], changes_in(found), found["complete"]) == (common, changes, True)
    assert [(branch["ours"], branch["tree_size"]) for branch in found["branches"]] == [
        (True, len(ours)),
        (False, len(other)),
    ]


async def test_the_first_alert_says_nothing_of_it_and_one_more_says_whose_entry_is_gone(scene):
    await scene.start()
    await scene.fork("abcde", "abdef")
    scene.write("g", "other")
    await scene.alice.start()
    await scene.round()
    first, second = scene.alerts
    assert (first["event"], first["explanation"], second["event"]) == ("opened", None, "explained")
    assert (second["id"], second["explanation"]["common"]) == (first["id"], 2)
    assert second["detail"] == (
        "The branches share 2 entries, and part at leaf 2. Against our branch, the other branch has "
        "dropped 1 entry of agent-c (citizen 3); added 1 entry of agent-f (citizen 6)."
    )


async def test_the_halt_and_the_first_alert_do_not_wait_for_it(scene, monkeypatch):
    began, release = asyncio.Event(), asyncio.Event()

    async def slow(*_):
        began.set()
        await release.wait()

    monkeypatch.setattr(explaining, "explain", slow)
    await scene.start()
    running = asyncio.create_task(scene.fork("abc", "abx"))
    await began.wait()
    assert [alert["event"] for alert in scene.alerts] == ["opened"]
    assert "diverged" in [line.get("level") for line in scene.alice.lines()]
    release.set()
    await running


async def test_both_branches_outlast_the_mirror_and_the_registry(scene):
    await scene.start()
    await scene.fork("abcde", "abdef")
    shutil.rmtree(scene.alice.config.node.state_dir / "mirror")
    scene.alice.network.cut.add(scene.registry.origin)
    await scene.round(7200)
    found = await scene.ask()
    details = [[entry["row"]["detail"][-1] for entry in branch["entries"]] for branch in found["branches"]]
    assert (details, found["now"]["extends_our_head"]) == ([list("cde"), list("def")], None)


@pytest.mark.parametrize("proofs", [True, False], ids=["proofs", "no proofs"])
@pytest.mark.parametrize(("branch", "extends"), [("main", True), ("other", False)])
async def test_it_decides_which_branch_the_registry_keeps(scene, branch, extends, proofs):
    await scene.start()
    await scene.fork("abcde", "abdef")
    scene.write("gh", branch)
    scene.registry.show(branch)
    if not proofs:
        scene.registry.faults[CONSISTENCY] = lambda *_: error(404, "no checkpoint at that size")
    now = (await scene.ask())["now"]
    assert (now["extends_our_head"], now["tree_size"]) == (extends, 7)
    assert ("its consistency proof" in now["summary"]) == proofs


async def test_an_older_head_of_our_branch_decides_nothing(scene):
    await scene.start()
    await scene.fork("abcde", "abdef")
    scene.write("abc", "cached")
    scene.registry.show("cached")
    assert (await scene.ask())["now"]["extends_our_head"] is None


async def test_a_branch_that_only_a_peer_was_shown_is_not_guessed_at_until_an_address_serves_it(scene):
    await scene.start(peers=["bob"])
    await scene.world.node("bob", ["alice"])
    scene.write("abcde")
    scene.write("abdef", "other")
    scene.registry.show("other", "bob")
    await scene.round()
    await scene.round()
    found = await scene.kept()
    assert (found["common"], found["common_at_most"], found["compared"], found["changes"]) == (
        None,
        4,
        False,
        [],
    )
    assert "The entries of the other branch could not be read" in found["summary"]
    assert [alert["event"] for alert in scene.alerts] == ["opened"]
    await scene.round(600)
    assert [alert["event"] for alert in scene.alerts] == ["opened", "explained"]
    found = await scene.ask(f"{scene.registry.origin}/for/bob")
    assert (found["common"], changes_in(found)) == (2, [("dropped", "c"), ("added", "f")])
    assert found["now"]["extends_our_head"] is True
    assert (await scene.kept())["common"] == 2


async def test_without_a_mirror_our_earlier_heads_show_where_the_branches_part(scene):
    await scene.start(registry="mirror = false")
    for letter in "abcdef":
        scene.write(letter)
        await scene.round()
    await scene.fork("g", "abcxefg")
    found = await scene.ask()
    assert (found["common"], found["compared"], found["now"]["extends_our_head"]) == (3, False, False)
    assert [branch["entry_count"] for branch in found["branches"]] == [0, 4]
    assert "earlier proofs" in found["proved"][-1]


async def test_rows_that_we_signed_and_never_mirrored_are_not_called_added(scene):
    await scene.start()
    scene.write("abcde")
    await scene.round()
    scene.registry.faults["/api/events"] = lambda *_: error(503, "busy")
    scene.write("fg")
    await scene.round()
    del scene.registry.faults["/api/events"]
    scene.write("abdefgh", "other")
    scene.registry.show("other")
    await scene.round()
    found = await scene.ask()
    assert (found["common"], changes_in(found), found["complete"]) == (2, [("dropped", "c")], False)


async def test_the_end_of_what_is_compared_is_not_taken_for_a_change(scene, monkeypatch):
    monkeypatch.setattr(rows.Rows, "most", 4)
    await scene.start()
    await scene.fork("abcdefghij", "abdefghijk")
    found = await scene.kept()
    assert (changes_in(found), found["complete"]) == ([("dropped", "c")], False)
    assert "there may be more" in found["summary"]


@pytest.mark.parametrize("damage", ["deleted", "cut", "forged"])
async def test_a_damaged_file_of_rows_shows_no_false_row(scene, damage):
    await scene.start()
    scene.write("abcde")
    await scene.round()
    [path] = scene.alice.config.node.state_dir.glob("mirror/*/identity_events/*.rows")
    if damage == "forged":
        forged = [row | {"detail": "forged"} for row in scene.registry.history().rows]
        rows.rowfile.append(path, 0, 0, "identity_events", forged)
    else:
        path.unlink() if damage == "deleted" else path.write_bytes(path.read_bytes()[:40])
    await scene.fork("", "abdef")
    found = await scene.ask()
    assert (found["common"], found["compared"], found["branches"][0]["entries"]) == (2, False, [])


async def test_a_ledger_row_with_another_amount_is_changed(scene):
    await scene.start()
    scene.registry.grow(2, LEDGER)
    scene.registry.fork("other", log=LEDGER)
    for branch, cents in (("main", 500), ("other", 5)):
        scene.registry.append(LEDGER, branch, description="a grant", amount_cents=cents, created_at=1)
        scene.registry.stamp(LEDGER, branch)
        scene.registry.show(branch)
        await scene.round()
    [change] = (await scene.kept())["changes"]
    assert (change["change"], change["after"]["text"]) == ("changed", "2026-01-01, 5 cents: a grant")
