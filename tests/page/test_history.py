"""Growth, gaps and their cost."""

from tests.support.gossip import rounds
from tests.support.page import fill_logs, fill_year, show_a_fork, shown
from tests.support.restores import adopted, restart_with
from witness.compare import resolutions
from witness.core.head import LogId
from witness.page.plot import draw
from witness.report import history
from witness.runtime.jobs import Stage
from witness.sim.registry import EVENTS
from witness.store.history import accepted, sizes
from witness.store.sqlite import SqliteConnection

HOUR = 3600


async def polls(node, *pauses, grow=0):
    for seconds in pauses:
        node.world.clock.advance(seconds)
        if grow:
            node.world.registry.grow(grow)
        await node.run(Stage.POLL)


async def growth(node):
    return next(log["growth"] for log in (await shown(node))["logs"] if log["log"] == EVENTS)


def hours(found):
    return [(ended - began) / 1000 / HOUR for began, ended in found["gaps"]]


async def test_slots_that_the_scheduler_skips_are_shown_as_gaps(world, serve):
    node = await serve()
    await polls(node, 0, 900, 900, 5 * HOUR, 900, 900, 2 * HOUR, grow=2)

    found = await growth(node)
    assert hours(found) == [5, 2]
    assert [size for _, size in found["points"]] == [2, 4, 6, 8, 10, 12, 14]
    assert draw(found).coverage == 12.5
    assert b"2 gaps in witnessing" in (await node.get("/")).body


async def test_a_quiet_log_is_no_gap_but_a_stopped_node_is(world):
    world.registry.grow(3)
    node = await world.node("alice")
    await polls(node, *[1000] * 20)
    assert draw(await growth(node)).coverage == 100

    world.clock.advance(3 * HOUR)
    assert len(hours(await growth(node))) == 1


async def test_a_gap_that_began_before_the_plot_is_still_a_gap(world):
    node = await world.node("alice")
    await polls(node, 0, 10 * 24 * HOUR, grow=1)

    found = await shown(node)
    assert draw(await growth(node)).coverage == 0
    assert [bool(day["lines"]) for day in found["registries"][0]["calendar"]] == [True, *[False] * 9, True]


async def test_a_long_halt_stays_visible_after_it_is_resolved(world, serve):
    registry, node = world.registry, await serve()
    registry.grow(2)
    registry.fork("other")
    await polls(node, 0, grow=1)
    registry.grow(1, branch="other")
    registry.show("other", "alice")
    await polls(node, 60, *[24 * HOUR] * 9)
    [incident] = (await shown(node))["incidents"]
    assert draw(await growth(node)).halt.width == 100

    await node.ctx.store.write(
        lambda tx: resolutions.resolve(node.ctx, tx, incident["id"], "a restored backup")
    )
    registry.show("main", "alice")
    await polls(node, 60, 60, grow=1)
    assert max(hours(await growth(node))) > 6 * 24
    page = (await node.get("/")).body
    assert b"A log has misbehaved before" in page
    assert b"No fault found" not in page
    assert b"Download the evidence" in page


async def test_a_watch_only_node_says_so_and_claims_no_coverage(world, serve):
    node = await serve(node="watch_only = true")
    await polls(node, 0, 5 * HOUR, grow=2)

    found = await growth(node)
    assert (found["gaps"], [size for _, size in found["points"]]) == (None, [2, 4])
    page = (await node.get("/")).body
    assert b"This node only watches" in page
    assert b"No gap" not in page


async def test_a_clock_that_was_set_back_still_gives_a_page(world, serve):
    node = await serve()
    await polls(node, 0, 60, grow=1)
    world.clock.jump(-30 * 24 * HOUR)
    assert (await node.get("/")).status == 200


async def test_the_queries_run_on_either_store(world, database):
    node, store = await world.node("alice"), database.store()
    log = LogId(world.registry.origin, EVENTS)
    await store.write(lambda tx: fill_year(tx, log, days=9, every=HOUR))

    def read(tx):
        state = tx.logs.get(log)
        calendar = history.calendar(node.config, tx, log.origin)
        return history.growth(node.config, tx, state), calendar, accepted(tx.db, log, 2)

    found, calendar, newest = await store.read(read)
    assert (found["gaps"], found["points"][-1][1], len(calendar)) == ([], 9 * 24, 10)
    await store.write(lambda tx: fill_logs(tx, 2, ["bob"]))
    assert len(await store.read(lambda tx: tx.views.level("bob"))) == 2
    assert await store.read(lambda tx: tx.views.of("bob")) == []
    await store.write(lambda tx: tx.values.set(f"listed/{tx.views.level('bob')[0]}", ["", 1]))
    assert sorted(await store.read(lambda tx: [listed for *_, listed in sizes(tx.db)])) == [
        False,
        False,
        True,
    ]
    assert [period.size for period in newest] == [9 * 24 - 1, 9 * 24]


async def test_the_page_reads_no_more_of_an_old_store_than_of_a_young_one(world):
    async def steps(name, days):
        node, counted = await world.node(name), []
        log = LogId(world.registry.origin, EVENTS)
        await node.ctx.store.write(lambda tx: fill_year(tx, log, days=days, every=4 * HOUR))
        node.db._db.set_progress_handler(lambda: counted.append(1), 10)
        await shown(node)
        return len(counted)

    assert 0 < await steps("old", 400) <= await steps("young", 100) * 1.05


async def test_an_outage_too_short_to_show_in_the_day_files_is_a_gap(world):
    world.registry.grow(3)
    node = await world.node("alice")
    await polls(node, 0, 900)
    node.network.cut = {world.registry.origin}
    await polls(node, 0, 2700)
    assert draw(await growth(node)).coverage == 25
    node.network.cut = set()
    await polls(node, 900, 900)
    assert hours(await growth(node)) == [1]


async def test_a_short_halt_stays_a_gap_after_it_is_resolved(world):
    node = await world.node("alice")
    await show_a_fork(node)
    [incident] = (await shown(node))["incidents"]
    await polls(node, 900)
    await node.ctx.store.write(lambda tx: resolutions.resolve(node.ctx, tx, incident["id"], "a restore"))
    world.registry.show("main", "alice")
    await polls(node, 0, 900)
    assert hours(await growth(node)) == [0.25]


async def test_a_stretch_without_signing_is_a_gap(world):
    world.registry.grow(3)
    node = await world.node("alice")
    await node.run()
    (node.config.node.public_dir / "journal.jsonl").unlink()
    await restart_with(node, SqliteConnection(None))
    await rounds(world, 2, seconds=900)
    assert draw(await growth(node)).coverage == 0
    await adopted(node)
    await rounds(world, 1, seconds=0)
    await rounds(world, 2, seconds=900)
    assert draw(await growth(node)).coverage == 50


async def test_a_daemon_that_was_down_leaves_a_gap(world):
    world.registry.grow(3)
    node = await world.node("alice")
    node.ctx.daemon = True
    await rounds(world, 2)
    world.clock.advance(1800)
    assert hours(await growth(node)) == [0.5]
    await rounds(world, 1, seconds=0)
    await rounds(world, 2)
    assert hours(await growth(node)) == [0.5]


async def test_lines_that_were_held_back_cover_nothing_meanwhile(world):
    world.registry.grow(3)
    working = world.folder / "working"
    working.touch()
    more = f'[[publish]]\ncommand = ["test", "-e", "{working}"]'
    node = await world.node("alice", node="publish_first = true", more=more)
    await node.run()
    working.unlink()
    for _ in range(3):
        world.registry.grow()
        await rounds(world, seconds=900)
    assert hours(await growth(node)) == [0.5]
    working.touch()
    await rounds(world, 2, seconds=900)
    assert hours(await growth(node)) == [0.75]
