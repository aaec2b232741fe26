import subprocess
import sys

from tests.support.outside import ROOT

FORGETFUL = """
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


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True, timeout=170)


def test_killed_under_load_it_keeps_one_history_and_all_that_it_acknowledged():
    done = python("-m", "tests.endurance.kills", "10")
    assert (done.returncode, done.stdout[:9]) == (0, "10 kills,"), done.stderr


def test_the_driver_catches_a_witness_that_forgets():
    done = python("-c", FORGETFUL)
    assert done.returncode == 1
    caught = ("it signed a second history", "it lost a head", "two lines have seq")
    assert any(f"AssertionError: {words}" in done.stderr for words in caught), done.stderr
