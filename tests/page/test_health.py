"""One judgement of health, and all the places that repeat it."""

import json
import re
import shutil
from html import unescape

import pytest

from tests.sim.nodes import key_of
from tests.support.command import wait_for
from tests.support.gossip import rounds, rows
from tests.support.page import show_a_fork
from tests.support.restores import restart_with
from witness.config.load import parse
from witness.core.findings import Level
from witness.runtime.jobs import Stage
from witness.sim.registry import CONSISTENCY, EVENTS, error
from witness.store.sqlite import SqliteConnection

HOUR = 3600


def concerns(status):
    return [concern["kind"] for concern in status["health"]["concerns"]]


async def page(node):
    return unescape((await node.get("/")).body.decode())


async def verdict(node):
    """The level, the tone and the headline, once every route is seen to give the same."""
    status, text = json.loads((await node.get("/v1/status")).body), await page(node)
    level, health, metrics = status["level"], status["health"], (await node.get("/metrics")).body.decode()
    assert f"<h1>{health['headline']}</h1>" in text
    assert f'class="verdict {health["tone"]}"' in text
    assert f"\nwitness_level {Level(level).rank}.0" in metrics
    assert re.findall(r'witness_concern\{kind="(\S+?)".* 1.0', metrics) == concerns(status)
    assert (await node.status())["health"] == health
    return level, health["tone"], health["headline"]


@pytest.fixture
async def pair(world, serve):
    world.registry.grow(4)
    nodes = await serve(peers=["bob"]), await serve(name="bob", peers=["alice"])
    await rounds(world, 2)
    return nodes


async def test_only_a_node_that_compares_is_plain_green(world, serve):
    world.registry.grow(4)
    alice = await serve(peers=["bob"])
    assert await verdict(alice) == ("outage", "outage", "Outage")
    alone = await serve(name="carol")
    await world.node("bob", ["alice"])
    await rounds(world, 2)

    assert await verdict(alice) == ("ok", "ok", "No fault found")
    assert "compared up to 4 with 1 other<" in await page(alice)
    assert await verdict(alone) == ("ok", "unchecked", "Compared with nobody")
    assert "compared with nobody" in await page(alone)
    assert 'class="badge ok"' not in await page(alone)


async def test_each_log_says_how_far_each_of_the_others_has_come(world, serve):
    world.registry.grow(4)
    alice = await serve(peers=["bob", "carol"])
    bob, _ = [await world.node(name, ["alice"]) for name in ("bob", "carol")]
    await rounds(world, 2)
    world.registry.grow(2)
    await rounds(world, 2, [alice, bob])
    assert "compared up to 6 with 1 other, and up to 4 with 2<" in await page(alice)

    await rounds(world, 7, [alice, bob], seconds=600)  # carol still answers, but no longer polls
    assert (await rows(alice))["carol"]["why_not"] == "it has not kept up with us"
    assert "compared up to 6 with 1 other<" in await page(alice)


async def test_a_log_that_no_peer_holds_is_not_hidden_by_one_that_is(world, serve, log):
    world.registry.grow(4), log.grow(2)
    alice = await serve(f'[[log]]\nvkey = "{log.vkey}"\nurl = "https://log.example"', peers=["bob"])
    await world.node("bob", ["alice"])
    await rounds(world, 2)
    assert await verdict(alice) == ("ok", "unchecked", "Some logs compared with nobody")


async def test_a_c2sp_log_is_compared_for_as_long_as_the_peer_is_heard(world, serve, log):
    world.registry.grow(4), log.grow(2)
    more = f'[[log]]\nvkey = "{log.vkey}"\nurl = "https://log.example"'
    alice, bob = await serve(more, peers=["bob"]), await world.node("bob", ["alice"], more=more)
    await rounds(world, 2)
    assert await verdict(alice) == ("ok", "ok", "No fault found")
    assert "compared up to 2 with 1 other<" in await page(alice)
    alice.network.cut = {bob.url}
    await rounds(world, 2, [alice], seconds=120)
    assert (await alice.status())["uncompared_count"] == 2


async def test_a_log_that_has_never_pushed_is_not_hidden_by_the_others(world, serve, log):
    world.registry.grow(4)
    alice = await serve(f'[[log]]\nvkey = "{log.vkey}"', peers=["bob"])
    await world.node("bob", ["alice"])
    await rounds(world, 2)
    assert "<h1>Some logs not yet witnessed</h1>" in await page(alice)


async def test_a_node_that_has_stopped_is_an_outage_and_agrees_with_nobody(world, pair):
    world.clock.advance(HOUR + 60)
    status = await pair[0].status()
    assert (status["level"], concerns(status)) == ("outage", ["not-running", "not-compared"])
    assert status["peers"][0]["agreement"] == "not compared"


async def test_a_daemon_is_missed_within_minutes(world, pair):
    pair[0].ctx.daemon = True
    await rounds(world)
    world.clock.advance(200)
    assert [(await node.status())["level"] for node in pair] == ["outage", "ok"]


async def test_a_time_of_polling_that_lies_ahead_of_the_clock_is_no_comfort(world, pair):
    world.clock.jump(-5 * HOUR)
    assert (await pair[0].status())["level"] == "outage"


async def test_a_log_with_tiles_that_is_not_polled_is_an_outage(world, log):
    world.registry.grow(1), log.grow(2)
    node = await world.node("alice", more=f'[[log]]\nvkey = "{log.vkey}"\nurl = "https://log.example"')
    for _ in range(2):
        await next(job for job in node.node.jobs if job.name == f"poll {world.registry.origin}").work()
        await node.run(Stage.UPKEEP)
        status = await node.status()
        assert (status["level"], concerns(status)[0]) == ("outage", "not-polling")
        await node.run()
        assert (await node.status())["level"] == "ok"
        world.clock.advance(2 * HOUR)


async def test_the_headline_says_that_signing_has_stopped(world, pair):
    alice = pair[0]
    shutil.rmtree(alice.config.node.public_dir)
    await restart_with(alice, SqliteConnection(None))
    assert await verdict(alice) == ("outage", "outage", "Stopped signing")
    await rounds(world, 2, seconds=600)
    assert "1 gap in witnessing" in await page(alice)

    await show_a_fork(alice)
    assert await verdict(alice) == ("diverged", "diverged", "Diverged, and stopped signing")


async def test_agreement_from_before_a_fork_is_no_agreement(world, pair):
    (alice, bob), registry = pair, world.registry
    registry.fork("other")
    registry.show("other", "bob")
    registry.grow(2), registry.grow(2, branch="other")
    await alice.run(Stage.POLL)
    await rounds(world, 2, [bob, alice])  # bob hears of alice's head first, and so never signs his own

    assert [(await node.last()).size for node in pair] == [6, 4]
    for node in pair:
        assert (await verdict(node))[0] == "diverged"
        assert [row["agreement"] for row in (await rows(node)).values()] != ["agrees"]
        assert 'class="badge ok"' not in await page(node)


async def test_a_peer_that_only_calls_stops_agreeing_soon_after_its_last_call(world):
    world.registry.grow(4)
    alice = await world.node("alice", more=f'[[peer]]\nname = "bob"\nkey = "{key_of("bob").public_key}"')
    await world.node("bob", ["alice"])
    await rounds(world, 2)
    for seconds, agreement in ((300, "agrees"), (120, "not compared")):
        await rounds(world, 1, [alice], seconds)
        assert (await rows(alice))["bob"]["agreement"] == agreement


@pytest.mark.parametrize("forked", [False, True])
async def test_a_registry_that_left_the_configuration_counts_for_nothing(world, pair, forked):
    alice = pair[0]
    if forked:
        await show_a_fork(alice)
    peer = f'[[peer]]\nurl = "https://bob.example"\nkey = "{key_of("bob").public_key}"'
    alice.config = parse(f'[node]\nname = "alice"\n{peer}', world.folder / "alice")
    await alice.start()
    await rounds(world)

    text = await page(alice)
    assert (await verdict(alice))[2] == ("Diverged" if forked else "Nothing witnessed yet")
    assert "<dt>Logs</dt><dd>0</dd>" in text
    assert 'class="badge ok"' not in text
    assert EVENTS not in (await alice.get("/metrics")).body.decode()
    assert (f"--key {world.registry.key.public_key}<" in text) == forked


async def test_errors_that_outlast_patience_are_not_called_a_wrong_answer(world, serve):
    world.registry.grow(2)
    node = await serve(registry="mirror = false")
    await node.run()
    world.registry.grow(2)
    world.registry.faults[CONSISTENCY] = lambda *_: error(500, "down")
    await rounds(world, 3, seconds=HOUR)
    assert (await verdict(node))[0] == "suspect"
    assert "wrong" not in await page(node)


async def test_rows_that_cannot_be_read_are_not_plain_green(world, pair):
    world.registry.faults["/api/events"] = lambda *_: error(500, "down")
    world.registry.grow(2)
    await rounds(world, 2)
    assert await verdict(pair[0]) == ("ok", "unchecked", "Rows not checked")


async def test_neither_copy_of_the_page_passes_for_the_present(pair):
    live, saved = await page(pair[0]), (pair[0].config.node.public_dir / "index.html").read_text()
    assert not re.search("just now| ago</time>", live)
    assert "<title>Saved copy: no fault found · 2027-01-15 " in saved
    assert 'class="verdict unchecked"' in saved


async def test_past_incidents_come_after_the_logs_and_the_days_are_links(world, pair):
    alice = pair[0]
    for cut in ({world.registry.origin}, set()):
        alice.network.cut = cut
        await rounds(world)
    text = await page(alice)
    assert text.index('id="logs"') < text.index('id="incident-')
    links = re.findall(r'href="(public/.*?)"', text.partition("All days")[2].partition("</details>")[0])
    assert [(await alice.get(f"/{link}")).status for link in links] == [200, 200]
    assert b"width=device-width" in (await alice.get(f"/{links[-1]}")).body


def test_status_is_an_outage_before_the_first_round_and_never_plain_green_alone(witnesses):
    witnesses.registry.grow(3)
    node = witnesses.add()
    assert (node("status").code, node("status", "--json").json["level"]) == (3, "outage")
    assert "not polling" in node("incidents").out
    for command in ("once", "status"):
        result = node(command)
        assert (result.code, result.out.partition(".")[0]) == (0, "ok, but compared with nobody")
        assert re.search(f"{EVENTS} .* with nobody", result.out)


def test_a_node_that_only_takes_pushes_is_an_outage_without_its_daemon(witnesses, log):
    node = witnesses.add(registry=None, more=f'[[log]]\nvkey = "{log.vkey}"')
    assert (node("status").code, node("once").code) == (3, 3)
    node.start()
    assert node.post("/add-checkpoint", bytes(log.request(0, log.grow(3)))).status == 200
    wait_for(lambda: node("status").code == 0)
    node.kill()
    result = node("status")
    assert (result.code, "No daemon is running" in result.out) == (3, True)
    assert "No daemon is running" in node("doctor").out
    assert "No daemon is running" in node("incidents").out
