import json

import pytest

from tests.sim.directory import SimDirectory
from tests.sim.nodes import key_of
from witness.core.ed25519 import PrivateKey
from witness.runtime.jobs import Stage
from witness.sim.registry import EVENTS, LEDGER, answer, error
from witness.store.sqlite import SqliteConnection

ROUTE = "/api/witnesses/1/countersignatures"


@pytest.fixture
def row(world):
    directory = SimDirectory(world.registry)
    world.registry.grow(3)
    return directory.rows[directory.add(key_of("alice").public_key)]


async def pusher(world, node="", more=""):
    return await world.node("alice", node=node, registry="witness_id = 1\nmirror = false", more=more)


def pushes(world):
    return [route for _, route in world.registry.calls].count(ROUTE)


def receipts(node):
    paths = sorted((node.config.node.public_dir / "receipts" / "registry.example").glob("*.jsonl"))
    return [json.loads(line) for path in paths for line in path.read_text().splitlines()]


async def test_each_new_head_is_pushed_once_and_its_receipt_is_published(world, row):
    world.registry.stamp(LEDGER)  # size 0, which the registry would refuse
    alice = await pusher(world)
    await alice.run()
    world.registry.grow(2)
    await alice.run()
    alice.db.close()
    alice.db = SqliteConnection(None)
    world.clock.advance(86_400)
    await alice.start()
    await alice.run()
    assert (pushes(world), await alice.kinds()) == (2, [])
    assert [receipt["tree_size"] for receipt in receipts(alice)] == [3, 5]
    assert receipts(alice)[-1]["receipt"] == row["countersigned"][EVENTS]["receipt"]


async def test_push_that_fails_is_an_outage_and_is_made_up_for(world, row):
    honest = world.registry.routes.pop(r"POST /api/witnesses/(\d+)/countersignatures")
    alice = await pusher(world)
    await alice.run()
    assert await alice.kinds() == ["publish-failed"]
    world.registry.grow()
    world.registry.routes[r"POST /api/witnesses/(\d+)/countersignatures"] = honest
    await alice.start()
    await alice.run()
    assert (row["countersigned"][EVENTS]["tree_size"], await alice.kinds()) == (4, [])


@pytest.mark.parametrize("spoiled", [{"sig": "A" * 86}, {"payload": "1f916.witness-receipt.v1:"}])
async def test_receipt_that_does_not_verify_is_not_kept(world, row, spoiled):
    world.registry.faults[ROUTE] = lambda call, honest: answer(
        {"accepted": True, "receipt": json.loads(honest.body)["receipt"] | spoiled}
    )
    alice = await pusher(world)
    await alice.run()
    assert (receipts(alice), await alice.kinds()) == ([], ["publish-failed"])
    assert [line["status"] for line in alice.lines()] == ["countersigned"]


async def test_row_with_another_key_names_the_remedy(world, row):
    row["public_key"] = str(PrivateKey().public_key)
    alice = await pusher(world)
    await alice.run()
    assert "witness register" in (await alice.status())["incidents"][0]["detail"]


async def test_declined_push_is_not_repeated(world, row):
    row["countersigned"][EVENTS] = {"tree_size": 9}
    alice = await pusher(world)
    await alice.run()
    await alice.run()
    assert (pushes(world), receipts(alice)) == (1, [])


async def test_runner_pushes_nothing_before_it_has_published(world, row, tmp_path):
    gate = tmp_path / "gate"
    alice = await pusher(world, "publish_first = true", f'[[publish]]\ncommand = ["test", "-e", "{gate}"]')
    await alice.run()
    [registry] = (await alice.status())["registries"]
    assert (pushes(world), registry["held_lines"], alice.day_file().exists()) == (0, 1, False)
    gate.touch()
    world.clock.advance(600)
    await alice.run()
    assert pushes(world) == 1


async def test_diverged_registry_gets_no_push(world, row):
    world.registry.faults[ROUTE] = lambda call, honest: error(500, "later")
    alice = await pusher(world)
    await alice.run(Stage.POLL)
    world.registry.fork("other", at=1)
    world.registry.grow(2, branch="other")
    world.registry.show("other")
    await alice.run()
    assert (pushes(world), await alice.kinds()) == (0, ["split-view"])
