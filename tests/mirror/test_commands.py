"""The mirror as an operator meets it: `once`, `run`, `status` and `incidents`."""

import asyncio
import json
import shutil

from tests.support.command import wait_for, witness
from tests.support.mirror import ROWS, on_a_terminal, refuse_proofs, spoil


def test_a_broken_chain_from_finding_to_resolution(witnesses, tmp_path):
    registry, alice = witnesses.registry, witnesses.add()
    registry.grow(4)
    registry.append(prev_hash="f" * 64, detail="half a pair: \ud83d")
    registry.stamp()
    found = alice("once")
    assert found.code == 1
    assert "row 5 (leaf 4) does not link" in found.out

    for lost in alice.state.glob("witness.db*"):  # the evidence survives in the published files
        lost.unlink()
    shutil.rmtree(alice.state / "mirror")
    (incident,), saved = alice("incidents", "--json").json["incidents"], tmp_path / "evidence.json"
    assert alice("incidents", "show", incident["id"], "--save", saved).code == 0
    assert witness("evidence", "verify", saved, "--key", registry.key.public_key).code == 0

    assert alice("incidents", "resolve", incident["id"]).code == 0
    registry.grow(2)
    assert alice("once").code == 0
    assert (alice.lines()[-1]["status"], alice.lines()[-1]["tree_size"]) == ("countersigned", 7)


def test_switching_the_mirror_off_ends_its_incident_and_status_says_what_is_lost(witnesses):
    alice = witnesses.add()
    witnesses.registry.grow(4)
    spoil(witnesses.registry, 2, lambda row: [])
    assert alice("once").code == 4
    alice.configure("mirror = false")
    assert alice("once").code == 0
    assert "No mirror of identity_events (it is switched off): forks at" in alice("status").out


def test_once_shows_a_progress_bar_and_publishes_before_a_slow_reading_ends(witnesses):
    registry, alice = witnesses.registry, witnesses.add()
    registry.grow(600)

    async def second_page_waits_for_the_day_file(call, good):
        while call.query["since"] != "0" and not alice.lines():
            await asyncio.sleep(0.02)
        return good

    registry.faults[ROWS] = second_page_waits_for_the_day_file
    out, shown = on_a_terminal("--config", alice.config, "once", "--json")
    assert json.loads(out)["logs"][0]["mirror"] == {"size": 600, "trouble": None, "lost": None}
    assert "500/600" in shown


def test_the_daemon_signs_by_its_mirror_and_then_proves_a_rewrite(witnesses):
    registry, alice = witnesses.registry, witnesses.add()
    refuse_proofs(registry)
    registry.grow(5)
    alice.start()
    wait_for(alice.sizes)
    registry.grow(4)
    wait_for(lambda: alice.sizes() == {"identity_events": 9})
    registry.fork("other", at=3)
    registry.grow(9, branch="other")
    registry.show("other")
    (evidence,) = wait_for(lambda: alice.get("/v1/evidence")["evidence"])
    assert (evidence["smaller"]["tree_size"], evidence["larger"]["tree_size"]) == (9, 12)
    assert alice.stop() == 0
