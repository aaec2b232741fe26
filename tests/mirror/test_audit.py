"""`witness audit`, against a registry on loopback."""

import json

import pytest

from tests.sim.directory import SimKeyHistory
from tests.support.command import witness
from tests.support.mirror import ROWS, on_a_terminal, spoil
from witness.core.ed25519 import PrivateKey
from witness.evidence.file import open_evidence
from witness.evidence.pins import Pins
from witness.f916.client import RegistryClient
from witness.mirror import Reproduced
from witness.mirror.audit import Auditor
from witness.sim.registry import CHECKPOINT, LEDGER, error
from witness.sim.server import serving_in_thread
from witness.system.http import Response
from witness.system.pace import Pace


@pytest.fixture
def target(registry, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    registry.grow(5)
    registry.grow(2, LEDGER)
    with serving_in_thread(registry.handle) as url:
        yield "--registry", url, "--registry-key", str(registry.key.public_key)


def results(run):
    return run.code, [log["result"] for log in run.json["logs"]]


def test_whole_logs_exit_0_and_leave_no_file(target, tmp_path):
    run = witness("audit", *target)
    assert (run.code, run.out.count(": whole"), run.err) == (0, 2, "")
    assert not list(tmp_path.iterdir())


def test_the_configured_registries_are_audited_by_default(target, registry, tmp_path):
    entry = f'origin = "{registry.origin}"\nurl = "{target[1]}"\nkey = "{target[3]}"\nmirror = false'
    (tmp_path / "witness.toml").write_text(f"[[registry]]\n{entry}")
    assert results(witness("audit", "--json")) == (0, ["whole", "whole"])
    assert results(witness("audit", "--json", "--registry", registry.origin, "--log", LEDGER)) == (
        0,
        ["whole"],
    )
    assert witness("audit", "--registry", "http://127.0.0.1:1").code == 2


def test_the_first_break_is_named_and_its_evidence_is_saved(target, registry, tmp_path):
    for _ in range(2):
        registry.append(prev_hash="f" * 64)
    registry.stamp()
    run = witness("audit", *target, "--out", "found")
    (saved,) = (tmp_path / "found").iterdir()
    assert run.code == 1
    assert "Row 6 (leaf 5) does not link" in run.out
    assert saved.name in run.out
    assert open_evidence(json.loads(saved.read_text()), Pins([registry.pin])).index == 5


def test_evidence_that_cannot_be_saved_is_printed(target, registry, tmp_path):
    registry.append(prev_hash="f" * 64)
    registry.stamp()
    (tmp_path / "taken").touch()
    run = witness("audit", *target, "--log", "identity_events", "--out", "taken")
    assert run.code == 1
    assert open_evidence(json.loads(run.out[run.out.index("{") :]), Pins([registry.pin])).index == 5


def test_a_spoiled_row_exits_4(target, registry):
    spoil(registry, 3, lambda row: [row | {"detail": "changed"}])
    run = witness("audit", *target, "--json")
    assert results(run) == (4, ["leaves-mismatch", "whole"])
    assert run.json["logs"][0]["detail"].startswith("row 3 ")


def test_heads_under_another_key_exit_4(target):
    run = witness("audit", *target[:3], PrivateKey().public_key, "--json")
    assert results(run) == (4, ["bad-head", "bad-head"])


def test_a_quiet_log_that_keeps_its_old_key_head_after_a_rotation_is_whole(target, registry, bench):
    SimKeyHistory(registry).rotate()
    bench.clock.advance(1)
    registry.grow(2)
    assert results(witness("audit", *target[:3], registry.key.public_key, "--json")) == (
        0,
        ["whole", "whole"],
    )


def test_whatever_was_not_read_exits_3(target, registry):
    assert results(witness("audit", *target, "--json", "--log", "legder")) == (3, ["not-audited"])
    registry.faults[ROWS] = lambda *_: error(404, "gone")
    assert results(witness("audit", *target, "--json")) == (3, ["not-audited", "whole"])
    registry.faults[CHECKPOINT] = lambda *_: Response(200, b"<html>")
    assert results(witness("audit", *target, "--json")) == (3, ["not-audited"])


def test_half_a_target_is_a_usage_error(target):
    assert [witness("audit", *part).code for part in (target[:2], target[2:], ())] == [2, 2, 2]


async def test_an_audit_sits_out_the_rate_limit(bench, registry):
    registry.grow(1100)

    def every_other(call, good):
        return Response(429, b"error code: 1015") if len(registry.calls) % 2 else good

    registry.faults |= {ROWS: every_other, CHECKPOINT: every_other}
    client = RegistryClient(bench.network, registry.origin, Pace(bench.clock))
    outcomes = [each.outcome async for each in Auditor(registry.pin, client, bench.clock).audit()]
    assert outcomes == [Reproduced()]
    assert bench.clock.monotonic() == 40


def test_a_terminal_gets_a_progress_bar_beside_clean_json(target, registry):
    registry.grow(600)
    out, shown = on_a_terminal("audit", *target, "--json")
    assert json.loads(out)["level"] == "ok"
    assert "500/605" in shown
