"""`memory` and `check` give no comfort about a recording that says it lost something."""

import json

import pytest

from tests.support.command import witness
from tests.trail.parties import own_policy
from witness.trail import MemoryWrite, Trail
from witness.trail.recording import Recording


@pytest.fixture(params=["whole", "gap", "killed"])
def ending(request, path, notary):
    """Event 1 writes a memory."""
    recording = Recording(trail := Trail.create(path), "test", "recorder")
    recording.note(MemoryWrite.of("notes.md", "six"), "agent", [recording.start])
    if request.param == "gap":
        recording.gap("a later write was lost")
    if request.param != "killed":
        recording.end()
    assert trail.anchor(notary.witness).cosigned
    return request.param


def assert_judged(whole, *command):
    assert witness(*command).code == (0 if whole else 4)
    assert ("Incomplete" in witness(*command).out) != whole
    assert witness(*command, "--json").json["proved"] == whole
    assert witness(*command, "--allow-incomplete").code == 0


def test_memory_needs_a_whole_recording(ending, path, tmp_path):
    (notes := tmp_path / "notes.md").write_text("six")
    assert_judged(ending == "whole", "trail", "memory", path, notes, *own_policy(path))
    assert witness("trail", "memory", path, notes, "--allow-incomplete").code == 4
    assert witness("trail", "memory", path, notes, "--allow-unanchored").code == 4 * (ending != "whole")


def test_a_disclosure_says_that_its_recording_is_incomplete(ending, path, tmp_path):
    made = witness("trail", "disclose", path, 1)
    assert ("incomplete" in made.err) == (ending != "whole")
    (shown := tmp_path / "shown.json").write_text(made.out)
    assert_judged(ending == "whole", "trail", "check", shown, *own_policy(path))


@pytest.mark.parametrize("ending", ["gap"], indirect=True)
def test_a_gap_that_is_disclosed_counts_whatever_the_holder_says(ending, path, tmp_path):
    document = json.loads(witness("trail", "disclose", path, "1-2").out)
    del document["incomplete"]
    (shown := tmp_path / "shown.json").write_text(json.dumps(document))
    assert_judged(False, "trail", "check", shown, *own_policy(path))
