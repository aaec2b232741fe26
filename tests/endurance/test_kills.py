import subprocess
import sys

import pytest

from tests.support.outside import ROOT

RESTORED = """
import shutil
from tests.endurance import kills

def start(nursery, node, start=kills.Nursery.start):
    backup = node.folder.with_name("backup")
    if backup.exists():
        shutil.rmtree(node.folder)
        shutil.copytree(backup, node.folder)
    elif node.lines():
        shutil.copytree(node.folder, backup)
    start(nursery, node)

kills.Nursery.start = start
kills.main(30, 0)
"""

BLIND_TO_COPIES = """
from witness.signer import marker

marker._identity = lambda *_: b""
"""

WITHOUT_A_JOURNAL = """
from tests.endurance import kills
from witness.signer.release import Releaser

Releaser._append = lambda *_: None
kills.main(30, 0)
"""


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True, timeout=170)


def test_killed_under_load_it_keeps_one_history_and_all_that_it_acknowledged():
    done = python("-m", "tests.endurance.kills", "10")
    assert (done.returncode, done.stdout[:9]) == (0, "10 kills,"), done.stderr


@pytest.mark.parametrize(
    ("script", "caught"),
    [
        (
            BLIND_TO_COPIES + RESTORED,
            ("it signed a second history", "it lost a head", "two lines have seq", "the journal lacks"),
        ),
        (RESTORED, ("it stopped signing", "the journal lacks")),
        (WITHOUT_A_JOURNAL, ("the journal lacks",)),
    ],
    ids=["forgets", "is restored", "keeps no journal"],
)
def test_the_driver_catches_a_witness_that(script, caught):
    done = python("-c", script)
    assert done.returncode == 1
    assert any(f"AssertionError: {words}" in done.stderr for words in caught), done.stderr
