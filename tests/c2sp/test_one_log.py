"""A registry's log that is both polled and pushed has one state."""

import pytest
from msgspec.structs import replace

from tests.sim.tlog import SimLog
from witness.c2sp.checkpoint import origin_hash
from witness.config.logs import LogSection, Vkey
from witness.evidence.offline import check
from witness.runtime.jobs import Stage
from witness.sim.registry import EVENTS, LEDGER, answer

NOTED = 'note_name = "reg"\nmirror = false'


@pytest.fixture
def notes(world):
    """The registry's events as notes, on the branches `main` and `other`, which part after 3 rows."""
    registry, made = world.registry, SimLog(f"reg/{EVENTS}", world.registry.key, "reg")
    registry.grow(3)
    registry.fork("other")
    made.branches = {name: registry.history(branch=name).leaves for name in ("main", "other")}
    return made


async def test_poll_and_push_move_one_state_and_only_polls_write_lines(world, serve, notes):
    node = await serve(registry=NOTED)
    await node.run()
    world.registry.grow(2)
    assert (await node.push(notes.request(0))).body == b"3\n"
    pushed = await node.push(notes.request(3))
    await node.run(Stage.PUBLISH)
    assert [line["tree_size"] for line in node.lines()] == [3]

    await node.run()
    assert [line["consistency"] for line in node.lines()] == ["first observation", "verified from 3"]
    assert "—" not in node.day_file().read_text()
    served = await node.get(f"/{origin_hash(notes.origin)}/checkpoint")
    assert served.body == notes.note().encode() + pushed.body
    assert (await node.push(notes.request(5))).status == 200
    assert (await node.status())["log_count"] == 1


@pytest.mark.parametrize("first", ["poll", "push"])
async def test_one_branch_as_json_and_another_as_a_note_is_evidence(world, serve, notes, first):
    node, registry = await serve(registry=NOTED), world.registry
    await node.run()
    registry.grow(2)
    registry.grow(2, branch="other")
    if first == "poll":
        await node.run()
    assert (await node.push(notes.request(3, branch="other"))).status == (409 if first == "poll" else 200)
    await node.run()

    [evidence] = await node.evidence()
    assert {"note" in evidence[end] for end in ("smaller", "larger")} == {True, False}
    assert check(evidence, [registry.key.public_key]).log == EVENTS
    signed = [line["tree_size"] for line in node.lines() if line["status"] == "countersigned"]
    assert signed == ([3, 5] if first == "poll" else [3])
    assert (await node.push(SimLog(f"reg/{LEDGER}", registry.key, "reg").request(0))).status == 422


async def test_poll_that_trails_a_push_is_stale_only_below_an_earlier_poll(world, serve, notes):
    node = await serve(registry=NOTED)
    await node.run()
    world.registry.append()
    assert (await node.push(notes.request(3))).status == 200
    await node.run()
    assert await node.kinds() == []
    assert (await node.push(SimLog("reg/only-pushed", world.registry.key, "reg").request(0))).status == 200
    world.clock.advance(7200)
    await node.start()
    await node.run()
    assert await node.kinds() == []

    world.registry.fork("cached", 2)
    world.registry.stamp(branch="cached")
    world.registry.show("cached")
    await node.run()
    assert await node.kinds() == ["stale"]


async def reconfigure(node, config, **changes):
    node.config = replace(config, **changes)
    await node.start()
    await node.run(Stage.PREPARE)


async def test_registry_goes_on_from_what_was_cosigned_as_a_plain_log(world, serve, notes):
    node = await serve(registry=NOTED)
    noted, plain = node.config, (LogSection(vkey=Vkey(notes.pin.key), origin=notes.origin),)
    await reconfigure(node, noted, registry=(), log=plain)
    world.registry.grow(2, branch="other")
    assert (await node.push(notes.request(0, branch="other"))).status == 200

    await reconfigure(node, noted)
    world.registry.grow(1)
    assert (await node.push(notes.request(0))).body == b"5\n"
    assert (await node.push(notes.request(5, branch="other"))).status == 200


async def test_plain_log_does_not_start_afresh_what_was_cosigned_for_a_registry(world, serve, notes):
    node = await serve(registry=NOTED)
    assert (await node.push(notes.request(0))).status == 200
    plain = (LogSection(vkey=Vkey(notes.pin.key), origin=notes.origin),)
    await reconfigure(node, node.config, registry=(), log=plain)
    assert (await node.push(notes.request(0, 2))).status == 503


async def test_plain_log_does_not_resume_its_old_state_after_a_time_under_a_registry(world, serve, notes):
    node = await serve(registry=NOTED)
    noted, plain = node.config, (LogSection(vkey=Vkey(notes.pin.key), origin=notes.origin),)
    world.registry.grow(2)
    world.registry.grow(2, branch="other")
    await reconfigure(node, noted, registry=(), log=plain)
    assert (await node.push(notes.request(0, 3))).status == 200
    await reconfigure(node, noted)
    assert (await node.push(notes.request(3))).status == 200
    await reconfigure(node, noted, registry=(), log=plain)
    assert (await node.push(notes.request(3, branch="other"))).status == 503


async def test_halt_follows_a_log_to_its_registry(world, serve, notes):
    node = await serve(registry=NOTED)
    noted, plain = node.config, (LogSection(vkey=Vkey(notes.pin.key), origin=notes.origin),)
    world.registry.grow(2)
    world.registry.grow(2, branch="other")
    await reconfigure(node, noted, registry=(), log=plain)
    await node.push(notes.request(0))
    await node.push(notes.request(5, branch="other"))
    await reconfigure(node, noted)
    world.registry.grow(1, LEDGER)
    await node.run()
    assert (await node.push(notes.request(5))).status == 422
    assert (await node.kinds(), node.day_file().exists()) == (["split-view"], False)


async def test_polled_heads_get_lines_although_pushes_stay_ahead(world, serve, notes):
    node, registry = await serve(registry=NOTED), world.registry
    await node.run()
    registry.routes["GET /api/checkpoint/consistency"] = lambda call: proof_for(notes, call)
    for old in (3, 5):
        registry.grow()
        registry.append()
        assert (await node.push(notes.request(old))).status == 200
        await node.run()
    world.clock.advance(3600)
    await node.run()
    claims = [(line["tree_size"], line["consistency"]) for line in node.lines()[1:]]
    assert claims == [(4, "verified from 3"), (6, "verified from 4"), (6, "verified from 4")]


def proof_for(notes, call):
    hashes = notes.request(int(call.query["from"]), int(call.query["to"])).proof
    return answer({"proof": [item.hex() for item in hashes]})
