"""What the one decision must notice between the caller's reading and the swap."""

import pytest

from witness.compare import questions
from witness.core.errors import LocalError
from witness.sim.registry import CONSISTENCY, EVENTS, LEDGER
from witness.store.questions import STRANGER
from witness.store.sqlite import SqliteConnection


async def test_log_retired_during_its_proof_is_not_signed(world):
    node, registry = await world.node("alice", registry="mirror = false"), world.registry
    head = registry.grow(3)
    await node.run()

    async def retire_meanwhile(call, response):
        await node.ctx.store.write(lambda tx: tx.logs.set_retired(head.log, True))
        return response

    registry.faults[CONSISTENCY] = retire_meanwhile
    registry.grow(2)
    await node.run()
    assert (await node.last(), [line["tree_size"] for line in node.lines()]) == (head, [3])


async def test_new_log_of_a_halted_registry_is_still_compared(world):
    node, registry = await world.node("alice", registry="mirror = false"), world.registry
    registry.grow(3)
    await node.run()
    await questions.hear(node.ctx, [registry.sign(EVENTS, 3, b"a" * 32)], STRANGER)
    registry.fork("other")
    for branch in ("main", "other"):
        registry.grow(2, LEDGER, branch)
        registry.show(branch)
        await node.run()
    assert [evidence["smaller"]["log"] for evidence in await node.evidence()] == [EVENTS, LEDGER]


async def test_store_restored_under_a_running_node_signs_and_publishes_nothing(world):
    node, registry = await world.node("alice", registry="mirror = false"), world.registry
    registry.grow(3)
    await node.run()
    backup = SqliteConnection(None)
    node.db._db.backup(backup._db)
    registry.fork("other")
    registry.grow(2)
    await node.run()
    published = node.day_file().read_bytes()

    backup._db.backup(node.db._db)
    backup.close()
    registry.grow(2, branch="other")
    registry.show("other")
    with pytest.raises(LocalError, match="Restart"):
        await node.run()
    assert node.day_file().read_bytes() == published
    await node.start()
    await node.run()
    assert await node.kinds() == ["split-view"]
