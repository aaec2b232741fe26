"""What a node vouches for beneath its mark, after a twin and after a rotation."""

import shutil
import time

import pytest

from tests.support.mishaps import copy_of, elsewhere, once, shell
from tests.support.subtrees import subtree_request
from witness.config.load import load
from witness.keys.rotate import rotate
from witness.sim.tlog import SimLog
from witness.system.clock import DAY


@pytest.fixture
def log():
    made = SimLog()
    made.grow(4)
    made.fork("other", at=2)
    made.grow(5, "other")
    return made


@pytest.fixture
def node(witnesses, log):
    return witnesses.add(registry=None, more=f'[[log]]\nvkey = "{log.vkey}"')


def cosigned(node, log, *span):
    answer = node.post("/add-checkpoint", bytes(request := log.request(*span)))
    assert answer.status == 200
    return request.note.rpartition("\n\n")[0] + "\n\n" + answer.body.decode()


def subtree(node, log, *arguments):
    return node.post("/sign-subtree", bytes(subtree_request(log, *arguments))).status


def test_no_subtree_is_signed_of_a_branch_that_the_node_left_for_its_twins(witnesses, node, log):
    cosigned(node.start(), log, 0, 2)
    node.stop()
    twin = elsewhere(witnesses, node, copy_of(node))
    away = node.folder.rename(node.folder.with_name("away"))  # as on another host
    assert twin("store", "adopt").code == 0
    away.rename(node.folder)
    left, _ = cosigned(node.start(), log, 2, 3), cosigned(node, log, 3, 4)
    kept = cosigned(twin.start(), log, 2, 7, "other")
    for host in (node, twin):
        host.stop()
    shutil.copy(twin.public / "journal.jsonl", node.public)
    assert (once(node)[0], node("store", "adopt").code) == ("stopped", 0)
    assert (subtree(node.start(), log, 2, 3, left), subtree(node, log, 2, 3, kept, "other")) == (403, 200)


@pytest.mark.parametrize("first", ["subtree", "replay"])
def test_a_new_keys_first_signature_is_in_the_journal_although_no_log_grew(node, log, first):
    note = cosigned(node.start(), log, 0, 4)
    node.stop()
    rotate(load(node.config), int(time.time() * 1000) - DAY)
    node.start()
    assert subtree(node, log, 0, 2, note) == 200 if first == "subtree" else cosigned(node, log, 4, 4)
    node.stop()
    shell("cp -a $0 $0.copy; rm -r $0; cp -a $0.copy $0", node.state)
    assert once(node)[0] == "open"
