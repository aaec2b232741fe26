"""Exit 1 means `diverged`, so no trouble with the output may give it."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.support.command import WITNESS


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize("words", [["log", "list"], ["status"], ["no-such-command"]], ids=" ".join)
def test_output_to_a_full_disk_is_a_local_fault(words, unbuffered, tmp_path):
    with Path("/dev/full").open("wb") as full:
        env = os.environ | {"PYTHONUNBUFFERED": unbuffered}
        done = subprocess.run([*WITNESS, *words], stdout=full, stderr=full, cwd=tmp_path, env=env)
    assert done.returncode == 2


@pytest.mark.parametrize("words", [["--version"], ["log", "list"]], ids=" ".join)
def test_a_closed_pipe_has_its_own_code(words):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "wb") as pipe:
        assert subprocess.run([*WITNESS, *words], stdout=pipe).returncode == 141
