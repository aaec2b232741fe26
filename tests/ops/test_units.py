import re
import subprocess

import pytest

from tests.support.outside import ROOT, program

UNITS = ROOT / "systemd"


def analyze(*words):
    done = subprocess.run([program("systemd-analyze"), *map(str, words)], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def test_the_units_verify_without_a_warning():
    assert "witness" not in analyze("verify", *UNITS.iterdir()).stderr


@pytest.mark.parametrize("name", ["witness.service", "witness-once.service"])
def test_a_service_is_confined_and_waits_for_the_clock(name):
    analyze("security", "--offline=true", "--threshold=20", UNITS / name)
    assert re.search("^After=.*time-sync.target", (UNITS / name).read_text(), re.MULTILINE)
