"""Where a watch starts, that it skips nothing, and that it never looks fine when it is not."""

import asyncio
import json
from dataclasses import replace

import pytest

from tests.support.entrylogs import ct_entry, go_record, sigsum_leaf, tile_leaf
from witness.core.ed25519 import PrivateKey
from witness.core.errors import LocalError
from witness.report.health import Process
from witness.report.status import public_snapshot
from witness.runtime.jobs import Stage
from witness.sim.registry import answer, error
from witness.store.sqlite import SqliteConnection
from witness.store.watches import Scans
from witness.system.http import Response
from witness.watch.proofs import check

NEEDLE = 'pattern = "needle"\nlog = "*log.example"'
with_and_without_mirror = pytest.mark.parametrize("mirror", ["", "mirror = false"])


def hay(count):
    return [b"hay %d" % number for number in range(count)]


def failing(route_part, response):
    return lambda route, honest: response if route_part in route else honest


async def test_it_starts_from_now_and_resumes_where_it_stopped(scene):
    log = scene.log()
    log.add(b"needle", *hay(300))
    assert await scene.watch(NEEDLE) == []
    log.add(b"needle", *hay(700), b"needle")
    await scene.node.start()
    assert await scene.indexes() == [301, 1002]
    await scene.node.start()
    assert await scene.indexes() == []


async def test_every_entry_at_the_edge_of_a_tile_is_proved(scene):
    log, places = scene.log(), [0, 255, 256, 65_535, 65_536, 65_791, 65_792, 65_800]
    log.add(*(b"needle" if index in places else b"" for index in range(65_801)))
    alerts = await scene.watch(f"{NEEDLE}\nstart = 0")
    assert [check(alert, log.signer.key).at for alert in alerts] == places


async def test_a_start_reads_the_past_once_even_for_a_watch_that_is_added_later(scene):
    log = scene.log()
    log.add(b"pin", b"needle", b"pin", b"pin")
    await scene.watch(NEEDLE)
    pins = 'pattern = "pin"\nlog = "log.example"\nstart = 2'
    assert [alert["index"] for alert in await scene.watch(NEEDLE, pins)] == [2, 3]
    log.calls.clear()
    assert await scene.watch(NEEDLE, pins) == []
    assert not [route for _, route in log.calls if "entries" in route]


@with_and_without_mirror
async def test_a_start_in_a_registry_finds_its_row_although_ids_and_indexes_differ(scene, mirror):
    scene.of_registry = mirror
    history, agent = scene.registry.history(), scene.citizens.register("agent-a")
    scene.registry.grow(1100)
    for _ in range(3):
        scene.citizens.bind(agent, PrivateKey().public_key)
    history.rows[:0] = [{"hash": None, "citizen_id": 1} for _ in range(520)]  # from before sealing began
    for number, row in enumerate(history.rows, 1):
        row["id"] = number
    assert [a["index"] for a in await scene.watch('citizen = "agent-a"\nstart = 1104')] == [1104, 1105]


async def test_editing_or_renaming_a_watch_while_the_node_is_down_skips_nothing(scene):
    log = scene.log()
    await scene.watch(NEEDLE)
    log.add(b"needle", b"pin")
    alerts = await scene.watch('name = "new"\npattern = ["pin", "needle"]\nlog = "log.example"')
    assert [alert["index"] for alert in alerts] == [0, 1]


@pytest.mark.parametrize(("start", "expected"), [("", [0]), ('start = "now"', [])])
async def test_a_new_shard_is_read_from_its_beginning_unless_told_otherwise(scene, start, expected):
    scene.log("2026.log.example").add(b"needle")
    assert await scene.watch(f"{NEEDLE}\n{start}") == []
    scene.log("2027.log.example").add(b"needle", *hay(300))
    assert [alert["index"] for alert in await scene.watch(f"{NEEDLE}\n{start}")] == expected
    assert await scene.level() == "ok"


async def test_a_backlog_that_is_stuck_is_an_outage_and_holds_up_no_news(scene):
    scene.log("2026.log.example")
    await scene.watch(NEEDLE)
    (log := scene.log("2027.log.example")).add(b"needle", *hay(300))
    log.fault = failing("entries/000", Response(404))
    assert await scene.watch(NEEDLE) == []
    log.add(b"needle")
    assert await scene.indexes() == [301] and "unread entries: 301" in await scene.trouble()
    log.fault = None
    assert await scene.indexes() == [0] and await scene.level() == "ok"


async def test_a_shard_that_leaves_unread_is_reported_and_resumes_if_it_comes_back(scene):
    old, _ = scene.log("2026.log.example"), scene.log("2027.log.example")
    await scene.watch(NEEDLE)
    old.add(b"hay", b"needle")
    old.fault = failing("entries", Response(503))
    await scene.round()
    scene.logs.remove(old)
    [alert] = await scene.watch(NEEDLE)
    assert (alert["kind"], alert["index"], alert["count"]) == ("unread-entries", 0, 2)
    assert await scene.level() == "ok"
    scene.logs.append(old)
    old.fault = None
    assert [alert["index"] for alert in await scene.watch(NEEDLE)] == [1]


async def test_a_watch_that_is_added_long_after_the_last_was_removed_starts_from_now(scene):
    log = scene.log()
    await scene.watch(NEEDLE)
    await scene.watch()
    log.add(b"needle")
    assert await scene.watch(NEEDLE) == []


@pytest.mark.parametrize("failure", range(1, 4))
async def test_a_commit_that_fails_loses_and_repeats_nothing(scene, monkeypatch, failure):
    log = scene.log()
    await scene.watch(NEEDLE)
    log.add(*[b"needle", *hay(255)] * 3)
    save, saves = Scans.save, []

    def full_disk(self, scan):
        saves.append(scan)
        if len(saves) == failure:
            raise LocalError("the disk is full")
        save(self, scan)

    monkeypatch.setattr(Scans, "save", full_disk)
    with pytest.raises(LocalError):
        await scene.round()
    await scene.node.start()
    await scene.round()
    assert [alert["index"] for alert in scene.alerts if alert["kind"] == "match"] == [0, 256, 512]


async def test_a_store_rebuilt_from_the_files_finds_what_was_not_delivered_and_the_files_name_nothing(scene):
    log = scene.log()
    await scene.watch(NEEDLE)
    log.add(b"needle")
    assert await scene.indexes() == [0]
    log.add(b"hay", b"needle")
    scene.hook_status, node = 500, scene.node
    await scene.round()
    published = b"".join(
        path.read_bytes() for path in node.config.node.public_dir.rglob("*") if path.is_file()
    )
    served = await node.ctx.store.read(lambda tx: public_snapshot(node.config, tx, Process()).json())
    assert b"needle" not in published + json.dumps(served).encode()
    assert json.loads((node.config.node.public_dir / "state.json").read_bytes())["state"]["alerts"] == []

    node.db.close()
    node.db, scene.hook_status = SqliteConnection(None), 200
    log.add(b"needle")
    await node.start()
    assert await scene.indexes() == [2, 3]


@pytest.mark.parametrize(
    ("api", "watch", "entries", "spoil"),
    [
        ("tiles", NEEDLE, [b"hay", b"needle"], (b"needle", b"noodle")),
        ("tiles", NEEDLE, [b"hay", b"needle"], (b"\0\6needle", b"")),
        ("tiles", NEEDLE, [b"hay", b"needle"], (b"needle", b"nee")),
        (
            "sumdb",
            'module = "a.example"',
            [go_record("b.example"), go_record("a.example")],
            (b"a.ex", b"c.ex"),
        ),
        (
            "static-ct",
            'domain = "a.example"',
            [ct_entry("b.example"), ct_entry("a.example")],
            (b"a.ex", b"c.ex"),
        ),
        (
            "sigsum",
            f'key_hash = "{"61" * 32}"',
            [sigsum_leaf(b"b" * 32), sigsum_leaf(b"a" * 32), sigsum_leaf(b"c" * 32)],
            (sigsum_leaf(b"a" * 32)[96:].hex().encode(), b"0" * 64),
        ),
    ],
    ids=["changed", "dropped", "cut", "sumdb", "ct", "sigsum"],
)
async def test_a_server_cannot_hide_an_entry_that_is_under_the_head(scene, api, watch, entries, spoil):
    log = scene.log(api=api)
    await scene.watch(watch)
    log.add(*entries)
    log.fault = lambda route, honest: replace(honest, body=honest.body.replace(*spoil))
    assert await scene.round() == [] and "unread entries" in await scene.trouble()
    log.fault = None
    assert await scene.indexes() == [1] and await scene.level() == "ok"


async def test_a_server_cannot_make_up_an_entry_even_with_hash_tiles_to_fit(scene):
    log, twin = scene.log(), scene.log("twin.example")
    await scene.watch(NEEDLE)
    log.add(*hay(300))
    twin.add(b"needle", *hay(299))
    log.fault = lambda route, honest: twin._serve(route, "main") if "tile" in route else honest
    assert await scene.round() == [] and "do not give the signed head" in await scene.trouble()


@pytest.mark.parametrize("spoil", [lambda rows: rows[4].update(kind="moderation"), lambda rows: rows.pop(4)])
@with_and_without_mirror
async def test_a_registry_cannot_hide_a_row_that_is_under_the_head(scene, spoil, mirror):
    scene.of_registry = mirror
    agent = scene.citizens.register("agent-a")
    await scene.watch('citizen = "agent-a"')
    scene.registry.append()
    scene.citizens.bind(agent, PrivateKey().public_key)
    scene.registry.grow(2)
    await scene.node.run(Stage.POLL, Stage.MIRROR)
    for path in scene.node.config.node.state_dir.rglob("*.rows"):
        path.unlink()  # as in a mirror that kept no rows
    spoil(rows := [dict(row) for row in scene.registry.history().rows])
    scene.registry.faults["/api/events"] = lambda call, honest: answer({"events": rows})
    assert await scene.round() == [] and "unread entries" in await scene.trouble()
    scene.registry.faults.clear()
    assert await scene.indexes() == [4]


async def test_an_entry_that_cannot_be_parsed_is_reported_with_its_proof_and_stops_nothing(scene):
    log = scene.log(api="static-ct")
    await scene.watch('domain = "a.example"')
    log.add(tile_leaf(b"\x30\x80 a.example"), ct_entry("a.example"))
    alerts = await scene.round()
    assert [(a["kind"], check(a, log.signer.key).at) for a in alerts] == [
        ("unparsable-entry", 0),
        ("match", 1),
    ]
    assert await scene.level() == "ok"


@pytest.mark.parametrize("when", ["before", "after"])
async def test_a_watch_on_the_wrong_kind_of_log_is_an_outage(scene, when):
    log = scene.log()
    log.add(*hay(2 * (when == "before")))
    await scene.watch('identity = "me@example.com"\nlog = "log.example"')
    log.add(*hay(20 * (when == "after")))
    await scene.round()
    assert "right kind of log" in await scene.trouble()


async def test_a_quiet_log_that_serves_no_entries_is_an_outage_from_the_first_round(scene):
    log = scene.log()
    log.add(b"hay")
    log.fault = failing("entries", Response(404))
    await scene.watch(NEEDLE)
    assert await scene.trouble() == "/tile/entries/000.p/1 answered HTTP 404"
    await scene.round()
    await scene.round()
    assert [(alert["event"], alert["kind"]) for alert in scene.alerts] == [("opened", "watch-behind")]
    await scene.watch()
    assert await scene.level() == "ok"


async def test_a_later_start_gets_a_watch_past_entries_that_the_log_has_pruned(scene):
    log = scene.log()
    await scene.watch(NEEDLE)
    log.add(*hay(256), b"needle")
    log.fault = failing("entries/000", Response(403))
    assert await scene.round() == []
    assert [alert["index"] for alert in await scene.watch(f"{NEEDLE}\nstart = 256")] == [256]
    assert await scene.level() == "ok"


async def test_a_citizen_that_nobody_has_heard_of_is_an_outage_that_blinds_no_other_watch(scene):
    agent = scene.citizens.register("agent-a")
    await scene.watch('citizen = "agent-a"', 'citizen = "agnet-a"')
    assert await scene.trouble() == "the registry has no citizen with a handle in citizen-2"
    scene.citizens.bind(agent, PrivateKey().public_key)
    assert await scene.indexes() == [3]
    scene.citizens.register("agnet-a")
    await scene.round()
    assert await scene.level() == "ok"


@pytest.mark.parametrize("fault", ["down", "forged"])
async def test_no_row_is_passed_until_the_registry_has_signed_whose_number_it_is(scene, fault):
    agent = scene.citizens.register("agent-a")
    scene.registry.faults["/api/record/agent-a"] = lambda call, honest: (
        error(500, "no agent-a") if fault == "down" else answer(json.loads(honest.body) | {"citizen_id": 9})
    )
    await scene.watch('citizen = "agent-a"')
    scene.citizens.bind(agent, PrivateKey().public_key)
    assert await scene.round() == [] and "agent-a" not in await scene.trouble()
    scene.registry.faults.clear()
    assert await scene.indexes() == [3]


async def test_a_watch_that_the_running_node_has_not_taken_up_is_an_outage(scene):
    scene.log()
    for watches in ([], [NEEDLE]):
        await scene.watch(*watches)
        await scene.configure(*watches, 'pattern = "pin"')
        status = await scene.node.status()
        assert status["level"] == "outage" and "not running as configured" in str(status["health"])


async def test_a_round_that_runs_out_of_time_has_signed_keeps_its_place_and_is_an_outage(scene, monkeypatch):
    log = scene.log()
    await scene.watch(NEEDLE)
    log.add(*hay(600), b"needle")
    head, signed = scene.registry.grow(1), []

    async def hanging(request):
        if "entries/001" in request.url:
            signed.append(scene.node.lines()[-1]["tree_size"])
            await asyncio.Event().wait()
        return await log.handle(request)

    scene.world.hosts["https://log.example"] = hanging
    monkeypatch.setattr(scene.node.ctx.workers, "budget", 2)
    assert await scene.round() == [] and set(signed) == {head.size}
    assert await scene.trouble() == "unread entries: 345, from number 256 on"
    monkeypatch.undo()
    scene.world.hosts["https://log.example"] = log.handle
    assert await scene.indexes() == [600] and await scene.level() == "ok"


async def test_a_daemon_may_be_behind_for_a_while_but_is_not_green_meanwhile(scene):
    log, asked = scene.log(), asyncio.Event()
    await scene.watch(NEEDLE)
    ctx = scene.node.ctx

    async def hanging(request):
        if "entries" in request.url:
            asked.set()
            await asyncio.Event().wait()
        return await log.handle(request)

    async def tick():
        await next(job for job in scene.node.node.jobs if job.stage is Stage.WATCH).work()
        return await scene.node.status()

    log.add(b"hay")
    scene.world.hosts["https://log.example"] = hanging
    await scene.node.run(Stage.POLL)
    ctx.daemon = True
    scene.world.clock.advance(61)
    status = await tick()
    assert (status["level"], status["health"]["headline"]) == ("ok", "Some entries not yet read")
    await asked.wait()
    scene.world.clock.advance(601)
    assert (await tick())["incident_kinds"] == {"watch-behind": 1}
    await ctx.workers.cancel()


async def test_a_long_reading_sits_out_a_throttle_and_outlasts_a_passing_fault(scene):
    log, clock, asked = scene.log(), scene.world.clock, []
    await scene.watch(NEEDLE)
    log.add(*hay(3000), b"needle")
    faults = {
        "/tile/entries/000": Response(429, b"", {"retry-after": "30"}),
        "/tile/entries/009": Response(502),
    }

    def fault(route, honest):
        if route == "/tile/entries/000":
            asked.append(clock.now())
        return faults.pop(route, honest)

    log.fault = fault
    assert await scene.indexes() == [3000] and await scene.level() == "ok"
    assert asked[1] - asked[0] >= 30_000


@with_and_without_mirror
async def test_a_registry_that_has_signed_many_heads_meanwhile_is_read_in_stretches(scene, mirror):
    scene.of_registry, agent, expected = mirror, scene.citizens.register("agent-a"), []
    await scene.watch('citizen = "agent-a"')
    for growth in (300, 208, 1, 511, 700, 9):
        expected.append(scene.registry.grow(growth).size)
        scene.citizens.bind(agent, PrivateKey().public_key)
    scene.registry.calls.clear()
    alerts = await scene.round()
    assert [check(alert, scene.registry.key.public_key).at for alert in alerts] == expected
    assert any(route == "/api/proof" for _, route in scene.registry.calls) == bool(mirror)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda proof: {},
        lambda proof: proof | {"proof": []},
        lambda proof: proof | {"event": {"leaf_index": 2}},
        lambda proof: proof | {"event": {"leaf_index": 900}, "checkpoint": {"tree_size": 901}},
    ],
)
async def test_a_bad_proof_of_a_rows_place_is_an_outage_and_skips_nothing(scene, spoil):
    scene.of_registry, agent = "mirror = false", scene.citizens.register("agent-a")
    await scene.watch('citizen = "agent-a"')
    scene.citizens.bind(agent, PrivateKey().public_key)
    scene.registry.faults["/api/proof"] = lambda call, honest: answer(spoil(json.loads(honest.body)))
    assert await scene.round() == [] and "unread entries: 1" in await scene.trouble()
    scene.registry.faults.clear()
    assert await scene.indexes() == [3]


async def test_a_quiet_log_is_tried_again_when_its_watches_change(scene):
    scene.log().add(b"hay")
    await scene.watch(NEEDLE)
    await scene.watch('identity = "me@example.com"\nlog = "log.example"')
    assert "right kind of log" in await scene.trouble()
    await scene.watch(NEEDLE)
    assert await scene.level() == "ok"


@pytest.mark.parametrize("selects", [True, False])
async def test_without_dossiers_an_earlier_row_gives_a_citizens_number(scene, selects):
    def events(call, honest):
        return honest if selects or "citizen" not in call.query else error(400, "unknown parameter")

    scene.registry.grow(600)
    agent = scene.citizens.register("agent-a" if selects else "Agent-A")
    scene.citizens.bind(agent, PrivateKey().public_key)
    scene.registry.grow(20)
    scene.registry.faults["/api/record/agent-a"] = lambda call, honest: error(404, "no such route")
    scene.registry.faults["/api/events"] = events
    assert await scene.watch('citizen = "agent-a"') == [] and await scene.level() == "ok"
    scene.citizens.bind(agent, PrivateKey().public_key)
    assert await scene.indexes() == [624]


async def test_a_row_with_no_handle_is_not_the_citizen_called_none(scene):
    scene.registry.append(citizen_id=9, citizen=None)
    await scene.watch('citizen = "none"')
    assert "no citizen" in await scene.trouble()


@pytest.mark.parametrize("damaged", [False, True])
async def test_rows_are_read_from_the_mirror_and_fetched_only_where_it_is_damaged(scene, damaged):
    agent, expected = scene.citizens.register("agent-a"), []
    await scene.watch('citizen = "agent-a"')
    for growth in (700, 1, 3):
        expected.append(scene.registry.grow(growth).size)
        scene.citizens.bind(agent, PrivateKey().public_key)
        scene.registry.stamp()
        scene.world.clock.advance(301)
        await scene.node.run(Stage.POLL, Stage.MIRROR)
    if damaged:
        [path] = scene.node.config.node.state_dir.rglob("*.rows")
        data = path.read_bytes()
        path.write_bytes(data[: len(data) // 2] + bytes(50) + data[len(data) // 2 + 50 :])
    else:
        scene.registry.faults["/api/events"] = lambda call, honest: error(500, "down")
    alerts = await scene.round()
    assert [check(alert, scene.registry.key.public_key).at for alert in alerts] == expected
