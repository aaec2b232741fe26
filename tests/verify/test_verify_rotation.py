from tests.sim.directory import SimKeyHistory
from tests.support.command import witness
from tests.support.witnesses import http
from witness.sim.registry import CHECKPOINT, LEDGER


def test_a_quiet_logs_head_under_the_former_key_is_no_divergence(witnesses, tmp_path):
    registry, saved = witnesses.registry, tmp_path / "checkpoint.json"
    registry.grow(3)
    registry.grow(2, LEDGER)
    old = SimKeyHistory(registry).rotate()
    registry.grow()
    saved.write_bytes(http(witnesses.registry_url + CHECKPOINT).body)
    result = witness("verify", "--checkpoint", saved, "--registry-key", registry.key.public_key)
    assert (result.code, "VERDICT: consistent-unwitnessed" in result.out) == (0, True), result.out
    assert witness("verify", "--checkpoint", saved, "--registry-key", old.public_key).code == 1
