"""A quick, seeded pass over the table. `python -m tests.fuzz.run` goes further."""

from random import Random

import msgspec
import pytest

from tests.fuzz.mutate import mutate
from tests.fuzz.targets import TARGETS
from witness.core.ed25519 import PublicKey


def spoil(name, runs):
    rng, target = Random(name), TARGETS[name]
    for _ in range(runs):
        data = mutate(rng.choice(target.starts()), rng)
        try:
            target.accepts(data)
        except Exception as fault:
            fault.add_note(f"The input of {name}: {data!r}")
            raise


@pytest.mark.parametrize("name", TARGETS)
def test_valid_input_is_accepted_and_spoiled_input_causes_no_fault(name):
    target = TARGETS[name]
    assert all(target.check(seed) for seed in target.seeds())
    assert not any(map(target.accepts, target.refused))
    spoil(name, target.runs)


@pytest.mark.parametrize("name", ["head", "note", "signed-lines"])
def test_a_missing_signature_check_is_caught(name, monkeypatch):
    monkeypatch.setattr(PublicKey, "verifies", lambda *_: True)
    monkeypatch.setattr("witness.c2sp.keys.VerifierKey.verifies", lambda *_: True)
    with pytest.raises(AssertionError):
        spoil(name, 1000)


@pytest.mark.parametrize("name", ["journal-file", "state-file"])
def test_a_missing_check_of_our_own_signature_is_caught(name, monkeypatch):
    """Behind that check, a record is taken to be well formed."""
    monkeypatch.setattr(PublicKey, "verifies", lambda *_: True)
    with pytest.raises((AssertionError, msgspec.ValidationError)):
        spoil(name, 1000)
