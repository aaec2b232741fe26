"""Many incidents of one kind, as the operator hears of them."""

from tests.ops.support import HOOK
from witness import incidents
from witness.cli._report import report
from witness.core.findings import Kind
from witness.core.head import LogId
from witness.runtime.jobs import Stage
from witness.store.sqlite import SqliteConnection


async def after(node, seconds, *stages):
    node.world.clock.advance(seconds)
    await node.run(*stages)


async def set_failing(node, names, trouble="no answer"):
    def work(tx):
        for name in names:
            incidents.report(node.ctx, tx, Kind.UNREACHABLE, trouble, subject=name)

    await node.ctx.store.write(work)


def counts(hook):
    summaries = [(alert["event"], alert["summary"]) for alert in hook.bodies]
    return [(event, len(found["incidents"]), found["still_open"]) for event, found in summaries]


async def test_180_dead_peers_are_one_alert_and_a_few_lines(world, hook, capsys):
    node = await world.node("alice", [f"peer{number}" for number in range(180)], more=HOOK)
    for _ in range(3):
        await after(node, 400)
    (alert,) = hook.bodies
    assert alert["title"] == "[OUTAGE] peer-silent: 180 incidents (seen by alice)"
    assert len({each["subject"] for each in alert["summary"]["incidents"]}) == 180
    assert report(await node.status(), as_json=False) == 3
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) < 20
    assert any(line.startswith("outage peer-silent: 180 incidents") for line in lines)


async def test_a_summary_ends_with_its_last_incident_even_after_the_store_is_lost(world, hook):
    node = await world.node("alice", more=HOOK)
    for name in "abcdef":
        await set_failing(node, name)
        await after(node, 20)
    await after(node, 480)
    assert counts(hook) == [("opened", 6, 6)]
    node.db.close()
    node.db = SqliteConnection(None)
    await node.start()
    for name in "abcd":
        await set_failing(node, name, None)
        await after(node, 60)
    await after(node, 600)
    await set_failing(node, "ef", None)
    await after(node, 1)
    assert counts(hook)[1:] == [("recovered", 4, 2), ("recovered", 2, 0)]
    assert "2 still open" in hook.bodies[1]["title"]
    assert len({alert["summary"]["id"] for alert in hook.bodies}) == 1
    await after(node, 60)
    assert await node.ctx.store.read(lambda tx: tx.values.under("summary/")) == {}


async def test_a_refused_summary_stays_owed_whole(world, hook):
    node = await world.node("alice", more=HOOK)
    await set_failing(node, "abcde")
    hook.status = 503
    await after(node, 600)
    assert (hook.refused, (await node.status())["alerts_owed"]) == (1, {"webhook-1": 5})
    hook.status = 200
    await after(node, 5)
    assert (counts(hook), (await node.status())["alerts_owed"]) == ([("opened", 5, 5)], {})


async def test_a_few_incidents_and_accusations_of_different_logs_each_have_their_alert(world, hook):
    node = await world.node("alice", more=HOOK)
    await set_failing(node, "abc")

    def accuse(tx):
        for origin in "abcde":
            incidents.report(node.ctx, tx, Kind.BAD_HEAD, "malformed", LogId(origin))

    await node.ctx.store.write(accuse)
    await after(node, 600, Stage.DELIVER)
    assert [alert["summary"] for alert in hook.bodies] == [None] * 8
