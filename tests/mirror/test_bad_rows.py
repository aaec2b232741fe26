"""Rows that are spoiled on the way accuse nobody. Rows that were signed so are evidence."""

import json
import subprocess

import pytest

from tests.support.mirror import spoil
from tests.support.outside import program
from witness.core.errors import Invalid
from witness.core.jsontext import dumps, loads
from witness.evidence.file import evidence_json, open_evidence
from witness.evidence.pins import Pins
from witness.f916.rows import row_hash
from witness.mirror import Broken, Mismatch, Reproduced
from witness.sim.registry import EVENTS, LEDGER

WRONG = "f" * 64


def forged(row):
    """It hashes right and does not link, as a proxy that wants to frame the registry would make it."""
    row = row | {"prev_hash": WRONG}
    return [row | {"hash": row_hash(EVENTS, row)}]


SPOILS = {
    "detail": lambda row: [row | {"detail": "changed"}],
    "prev_hash": lambda row: [row | {"prev_hash": WRONG}],
    "no prev_hash": lambda row: [row | {"prev_hash": None}],
    "hash": lambda row: [row | {"hash": WRONG}],
    "hash of another type": lambda row: [row | {"hash": [1]}],
    "upper case": lambda row: [row | {"hash": row["hash"].upper()}],
    "unsealed": lambda row: [row | {"hash": None}],
    "forged": forged,
    "doubled": lambda row: [row, row],
    "dropped": lambda row: [],
    "id too": lambda row: [row | {"id": 900, "kind": "changed"}],
}


@pytest.mark.parametrize("how", SPOILS)
async def test_a_row_spoiled_once_is_not_even_a_finding(bench, registry, how):
    spoil(registry, 4, SPOILS[how], times=1)
    assert await bench.mirror().follow(registry.grow(9)) == Reproduced()


@pytest.mark.parametrize("held", [0, 2])
@pytest.mark.parametrize("how", SPOILS)
async def test_a_row_that_stays_spoiled_is_a_mismatch_until_it_heals(bench, registry, how, held):
    await bench.mirror().follow(registry.grow(held))
    head = registry.grow(7)
    spoil(registry, 4, SPOILS[how])
    for _ in range(2):
        outcome = await bench.mirror().follow(head)
        assert isinstance(outcome, Mismatch)
        assert ("row 4 " if how == "doubled" else "(leaf 3)") in outcome.detail
    registry.faults.clear()
    assert await bench.mirror().follow(head) == Reproduced()
    assert len(bench.trees()) == 1


async def test_spoiled_fields_cost_no_proof_and_only_their_page_is_read_again(bench, registry):
    head, mirror = registry.grow(1100), bench.mirror()
    spoil(registry, 40, SPOILS["detail"])
    assert await mirror.follow(head) == Mismatch("row 40 (leaf 39) has fields that do not give its hash")
    assert mirror.proof(700, head)
    registry.faults.clear()
    bench.requests()
    assert await mirror.follow(head) == Reproduced()
    assert bench.requests() == 1


async def test_a_spoiled_id_before_a_spoiled_row_heals(bench, registry):
    head, mirror = registry.grow(4), bench.mirror()
    rows = registry.history().rows
    true = list(rows)
    rows[2:] = [rows[2] | {"id": 30}, rows[3] | {"id": 40, "kind": "changed"}]
    assert isinstance(await mirror.follow(head), Mismatch)
    rows[:] = true
    assert await mirror.follow(head) == Reproduced()


async def test_an_unsealed_row_after_sealing_began_is_a_mismatch(bench, registry):
    registry.grow(2)
    last = registry.append()
    registry.append(prev_hash=None, hash=None)
    registry.append(prev_hash=last["hash"])
    outcome = await bench.mirror().follow(registry.stamp())
    assert outcome == Mismatch("row 4 (leaf 3) has no hash, although sealing had begun")


@pytest.mark.parametrize(  # the last at the end of what one answer holds
    ("log", "index"),
    [*((log, index) for log in (EVENTS, LEDGER) for index in (0, 1, 8)), (EVENTS, 499), (LEDGER, 196)],
)
async def test_a_signed_row_that_does_not_link_is_evidence(bench, registry, log, index):
    registry.append(log, prev_hash=None, hash=None)
    before = registry.grow(index, log)
    registry.append(log, prev_hash=WRONG, detail="half a pair: \ud83d")
    outcome = await bench.mirror(log).follow(registry.grow(2, log))
    assert (outcome.evidence.index, outcome.evidence.row_id) == (index, index + 2)
    travelled = loads(dumps(evidence_json(outcome.evidence)), "evidence")
    assert open_evidence(travelled, Pins([registry.pin])) == outcome.evidence
    assert await bench.mirror(log).follow(before) == Reproduced()


async def test_a_break_is_found_again_after_a_restart_without_the_registry(bench, registry):
    await bench.mirror().follow(registry.grow(3))
    registry.append(prev_hash=WRONG)
    head = registry.stamp()
    outcome = await bench.mirror().follow(head)
    bench.network.cut.add(registry.origin)
    assert isinstance(outcome, Broken)
    assert await bench.mirror().follow(head) == outcome


async def test_each_of_many_breaks_is_named_in_turn_as_the_earlier_are_resolved(bench, registry):
    for _ in range(11):
        registry.append()
        registry.append(prev_hash=WRONG)
    head, resolved = registry.stamp(), []
    while isinstance(outcome := await bench.mirror().follow(head, resolved=resolved), Broken):
        resolved.append(outcome.evidence.index)
    assert resolved == list(range(1, 22, 2))
    assert outcome == Reproduced()


async def test_spoiled_rows_hide_no_later_break_and_an_earlier_one_only_while_they_last(bench, registry):
    for _ in range(2):
        registry.grow(2)
        registry.append(prev_hash=WRONG)
    head, mirror = registry.stamp(), bench.mirror()
    spoil(registry, 3, SPOILS["detail"])
    outcome = await mirror.follow(head)
    assert (outcome.evidence.index, outcome.earlier) == (
        5,
        "row 3 (leaf 2) has fields that do not give its hash",
    )
    registry.faults.clear()
    outcome = await mirror.follow(head)
    assert (outcome.evidence.index, outcome.earlier) == (2, None)


async def test_rows_are_hashed_as_javascript_hashes_them(bench, registry):
    script = """
    const rows = [
      {detail: "lone \\ud83d, lone \\udc00, paired \\ud83d\\ude00"}, {detail: "\\u2028\\u007f\\u0000\\b\\"\\\\/é"},
      {detail: undefined}, {detail: {z: 1, a: [1.5, true, null]}}, {created_at: 1e21}, {created_at: 1e-7},
      {created_at: 2 ** 60}, {citizen_seq: null},
      {citizen_seq: 1, citizen_prev: "0".repeat(64), citizen_history: "a".repeat(64)},
    ];
    let prev_hash = "0".repeat(64);
    console.log(JSON.stringify(rows.map((fields, i) => {
      const r = {id: i + 1, citizen_id: 7, kind: "new-kind", detail: "", created_at: 1, prev_hash, ...fields};
      const hashed = [r.citizen_id, r.kind, r.detail, r.created_at];
      if (r.citizen_seq != null) hashed.push(r.citizen_seq, r.citizen_prev, r.citizen_history);
      prev_hash = require("crypto").createHash("sha256").update(prev_hash + "\\n" + JSON.stringify(hashed)).digest("hex");
      return {...r, hash: prev_hash};
    })));
    """  # noqa: E501
    for row in json.loads(subprocess.check_output([program("node"), "-e", script])):
        registry.history().add(row)
    assert registry.stamp().size == 9
    assert await bench.mirror().follow(registry.stamp()) == Reproduced()


def test_a_number_out_of_range_does_not_pass_for_null():
    with pytest.raises(Invalid, match="out of range"):
        row_hash(EVENTS, loads('{"prev_hash": "", "detail": 1e999}', "the row"))
