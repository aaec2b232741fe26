"""A node's own faults reach its operator, even when the store is what fails."""

import json
import signal
from contextlib import suppress

import pytest

from tests.keys.test_midnight import set_clock  # noqa: F401
from tests.ops.support import HOOK, Receiver
from tests.sim.tlog import SimLog
from tests.support.command import wait_for
from tests.support.restores import backup_of
from witness.core.errors import LocalError
from witness.runtime.jobs import Stage

OPENED, RECOVERED = ("opened", "job-failing"), ("recovered", "job-failing")


def with_hook(witnesses, **settings):
    witnesses.registry.grow(3)
    node = witnesses.add(**settings)
    node.configure(f'[[alert]]\nwebhook = "{witnesses.serve(hook := Receiver())}"')
    return node, hook


async def failing_rounds(node, count, seconds=300):
    for _ in range(count):
        node.world.clock.advance(seconds)
        with suppress(LocalError):
            await node.run()


def fill_disk(monkeypatch, node):
    """As SQLite does on a full disk, it fails to commit a transaction that changed something."""
    db, begin, commit = node.db, node.db.begin, node.db.commit
    before = [0]

    def noting(**how):
        before[0] = db._db.total_changes
        begin(**how)

    def refusing():
        if db._db.total_changes > before[0]:
            raise LocalError("the disk is full")
        commit()

    monkeypatch.setattr(db, "begin", noting)
    monkeypatch.setattr(db, "commit", refusing)


@pytest.mark.parametrize("pushes_only", [False, True])
def test_a_new_key_that_was_never_installed_is_an_incident(witnesses, set_clock, tmp_path, pushes_only):  # noqa: F811
    pushes = {"registry": None, "more": f'[[log]]\nvkey = "{SimLog().vkey}"'}
    node, hook = with_hook(witnesses, **pushes if pushes_only else {})
    node("once")
    assert node("key", "rotate", "--out", tmp_path / "both.pem").code == 0
    for time in ("02T00:05", "02T00:20", "02T03:00", "02T06:00"):
        set_clock(time)
        witnesses.registry.grow()
        assert node("once").code == 2
        assert node("status").code == 3
    assert hook.events == [OPENED]
    assert "does not hold it" in hook.bodies[0]["detail"]
    saved = (node.public / "index.html").read_text()
    assert "<h1>Saved copy: outage</h1>" in saved
    assert str(node.state) not in saved

    (tmp_path / "both.pem").replace(node.state / "witness-key.pem")
    for _ in range(2):
        node("once")
        assert str(node.state) not in (node.public / "state.json").read_text()
    assert hook.events == [OPENED, RECOVERED]


def test_a_node_that_cannot_start_says_so_once(witnesses):
    node, hook = with_hook(witnesses)
    assert node("once").code == 0
    key = (node.state / "witness-key.pem").rename(node.folder / "away")
    assert [node("once").code, node("once").code, node.in_process_of_its_own("run").code] == [2, 2, 2]
    assert hook.events == [OPENED]
    key.rename(node.state / "witness-key.pem")
    assert [node("once").code, node("once").code] == [0, 0]
    assert hook.events == [OPENED, RECOVERED]


async def test_a_full_disk_is_alerted_once_and_so_is_its_end(world, hook, monkeypatch):
    node = await world.node("alice", more=HOOK)
    await node.run()
    fill_disk(monkeypatch, node)
    hook.status = 500
    await failing_rounds(node, 2)
    hook.status = 200
    await failing_rounds(node, 10)
    assert hook.events == [OPENED]
    assert "the disk is full" in hook.bodies[0]["detail"]

    monkeypatch.undo()
    await failing_rounds(node, 3)
    assert (hook.events, await node.kinds()) == ([OPENED, RECOVERED], [])


@pytest.mark.parametrize("stored", [False, True])
async def test_a_fork_is_alerted_once_although_the_disk_is_full(world, hook, monkeypatch, stored):
    node, registry = await world.node("alice", more=HOOK + 'min_level = "diverged"'), world.registry
    await node.run()
    registry.fork("other", at=2)
    registry.grow(2, branch="other")
    registry.show("other")
    if stored:
        await node.run(Stage.POLL)
    fill_disk(monkeypatch, node)
    await failing_rounds(node, 5)
    opened, explained = ("opened", "split-view"), ("explained", "split-view")
    assert hook.events == ([opened, explained] if stored else [opened])
    assert hook.bodies[0]["evidence"]

    monkeypatch.undo()
    await failing_rounds(node, 3)
    # What the store could not hold is sent again once it does. Only then has a fork an id to resolve it by.
    assert hook.events == [opened, explained if stored else opened, explained]


async def test_a_store_that_has_lost_commits_is_alerted_once(world, hook):
    node = await world.node("alice", more=HOOK)
    older = backup_of(node)
    await node.run()
    older._db.backup(node.db._db)
    older.close()
    await failing_rounds(node, 5)
    assert hook.events == [OPENED]
    assert "lost changes" in hook.bodies[0]["detail"]


def test_a_refused_reload_is_an_incident_until_one_is_taken(witnesses):
    node, hook = with_hook(witnesses, node='alert_after = "100ms"')
    sound = node.start().config.read_text()
    node.config.write_text(sound.replace("[node]", '[node]\ntimeout = "9s"'))
    node.process.send_signal(signal.SIGHUP)
    wait_for(lambda: hook.events == [("opened", "reload-refused")])
    result = node("status")
    assert (result.code, "`timeout`" in result.out, "`timeout`" in hook.bodies[0]["detail"]) == (
        3,
        True,
        True,
    )
    assert "`timeout`" not in json.dumps(node.get("/v1/status"))
    wait_for(lambda: "reload-refused" in (node.public / "state.json").read_text())
    assert "`timeout`" not in (node.public / "state.json").read_text()

    node.config.write_text(sound)
    node.process.send_signal(signal.SIGHUP)
    wait_for(lambda: hook.events[1:] == [("recovered", "reload-refused")] and node("status").code == 0)


@pytest.mark.parametrize(
    ("sound", "typo"),
    [("poll =", "pol ="), ("[node]", "[node"), ("state_dir =", "state_dri ="), ('kept"', "kept")],
)
def test_status_and_incidents_go_by_the_daemon_while_the_file_has_a_typo(witnesses, sound, typo):
    node, hook = with_hook(witnesses, node='alert_after = "100ms"\nstate_dir = "kept"')
    text = node.start().config.read_text()
    node.config.write_text(text.replace(sound, typo))
    node.process.send_signal(signal.SIGHUP)
    wait_for(lambda: hook.events == [("opened", "reload-refused")])
    status = node("status")
    assert (status.code, "reload-refused" in status.out, "witness.toml" in status.err) == (3, True, True)
    (incident,) = node("incidents", "--json").json["incidents"]
    assert "refused to reload" in node("incidents", "show", incident["id"]).out
    assert [path.stat().st_mode & 0o777 for path in (node.folder / "kept").glob("*.toml")] == [0o600]
    node.stop()
    assert node("status").code == 2
