"""A clock that was ahead leaves no line stranded in the file of a day to come."""

import json

import pytest

from tests.support.chains import counted
from tests.support.dayfiles import verdict
from tests.support.restores import restart_with
from witness.store.sqlite import SqliteConnection
from witness.system.clock import DAY, Clock


class Ahead(Clock):
    def __init__(self, true, days):
        self.now, self.monotonic, self.sleep = lambda: true.now() + days * DAY, true.monotonic, true.sleep


@pytest.mark.parametrize("days", [1, 3])
@pytest.mark.parametrize("store", ["kept", "lost"])
async def test_lines_return_to_todays_file_and_every_file_still_verifies(world, days, store):
    node, registry = await world.node("alice", registry="mirror = false"), world.registry
    registry.grow(3)
    await node.run()
    node.clock = Ahead(world.clock, days)
    await node.start()
    misdated = registry.grow(2)
    await node.run()

    node.clock = world.clock
    await node.start()
    await node.run()
    assert verdict(node.lines(), misdated) == "witnessed"
    folder = node.day_file().parent
    for _ in range(days + 2):
        if store == "lost":
            await restart_with(node, SqliteConnection(None))
        head = registry.grow()
        await node.run()
        assert (verdict(node.lines(), head), await node.kinds()) == ("witnessed", [])
        assert (folder / "latest.jsonl").read_bytes() == node.day_file().read_bytes()
        assert json.loads((folder / "index.json").read_text())["latest"] == node.day_file().name
        assert counted(registry, folder) == node.lines()[-1]["seq"]
        assert counted(registry, node.day_file()) == len(node.lines())
        world.clock.advance(86400)
    assert (await node.status())["registries"][0]["lost_lines"] == []
