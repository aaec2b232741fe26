"""What a node vouches for beneath its mark, after a twin and after a rotation."""

import shutil
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.sim.tlog import SimLog
from tests.support.command import wait_for
from tests.support.mishaps import RESTORES, copy_of, elsewhere, once, shell
from tests.support.subtrees import subtree_request
from tests.support.witnesses import http
from witness.c2sp.checkpoint import origin_hash
from witness.config.load import load
from witness.keys.rotate import rotate
from witness.system.clock import DAY
from witness.system.files import locked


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


@pytest.mark.parametrize("store_restored", [False, True])
def test_no_subtree_is_signed_of_a_branch_that_the_node_left_for_its_twins(
    witnesses, node, log, store_restored
):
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
    before = copy_of(node, "before")
    assert (once(node)[0], node("store", "adopt").code) == ("stopped", 0)
    if store_restored:
        shell(RESTORES["replaced"], before / "state", node.state)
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


def test_a_new_keys_cosignature_is_not_served_while_the_journal_waits(node, log):
    cosigned(node.start(), log, 0, 4)
    route = f"{node.url}/{origin_hash(log.origin)}/checkpoint"
    before = http(route).body
    node.stop()
    rotate(load(node.config), int(time.time() * 1000) - DAY)
    node.start()
    with ThreadPoolExecutor() as pool, closing(sqlite3.connect(node.state / "witness.db")) as db:
        with locked(node.public, folder=True):
            pool.submit(cosigned, node, log, 4, 4)
            wait_for(lambda: db.execute("SELECT cosigned FROM marks").fetchone()[0].encode() != before)
            asked = pool.submit(http, route)
            with pytest.raises(TimeoutError):
                asked.result(0.5)
        assert asked.result().body not in (before, b"")
