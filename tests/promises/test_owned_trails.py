"""A trail under a `[[trail_owner]]` is held to one history like any `[[log]]`, whichever process learns of its fork."""

import json
import shutil

import pytest

from tests.sim.tlog import SimLog
from tests.support.command import wait_for
from tests.support.mishaps import RESTORES, copy_of, shell
from tests.support.postgres import server
from tests.support.witnesses import http
from witness.c2sp.keys import NoteSigner
from witness.core.ed25519 import PrivateKey
from witness.system.http import Response

KEY = PrivateKey()
OWNER = f'[[trail_owner]]\nvkey = "{NoteSigner("acme/agents", KEY).vkey}"\n'


@pytest.fixture
def log():
    made = SimLog("acme/agents/1", key=KEY)
    made.grow(8)
    made.fork("other", at=2)
    made.grow(6, "other")
    return made


def push(node, log, *span):
    return node.post("/add-checkpoint", bytes(log.request(*span))).status


def has_diverged(node):
    return "split-view" in [incident["kind"] for incident in node("status", "--json").json["incidents"]]


def test_a_fork_that_a_stopped_copy_was_shown_is_found_on_adoption(witnesses, log, tmp_path):
    node = witnesses.add(registry=None, more=OWNER).start()
    assert push(node, log, 0, 2) == 200
    node.stop()
    old = copy_of(node)
    assert push(node.start(), log, 2, 4) == 200
    node.stop()
    newer = shutil.copytree(node.public, tmp_path / "newer")
    shell(RESTORES["replaced"], old, node.folder)
    assert push(node.start(), log, 2, 4, "other") == 503
    node.stop()
    node("store", "adopt", "--from", newer)
    assert has_diverged(node)


def test_evidence_is_imported(witnesses, log, tmp_path):
    alice, bob = (witnesses.add(name, registry=None, more=OWNER).start() for name in ("alice", "bob"))
    assert (push(alice, log, 0, 4), push(bob, log, 0, 4), push(alice, log, 2, 4, "other")) == (200, 200, 409)
    (file := tmp_path / "evidence.json").write_bytes(http(f"{alice.url}/v1/evidence").body)
    assert bob("evidence", "import", file).code == 0
    assert push(bob, log, 4, 6) == 422


def test_a_node_of_a_cluster_hears_of_a_trail_that_another_admitted(witnesses, log):
    shared, more = f'store = "{server().empty()}"', OWNER + '[gossip]\ninterval = "200ms"\n'
    first = witnesses.add("first", registry=None, node=shared, more=more)
    second = witnesses.add("second", registry=None, node=shared, more=more, init=False)
    shutil.copytree(first.state, second.state)
    second.key, peer = first.key, witnesses.add("peer", registry=None, more=more)
    peer.add_peer(second)
    for node in (first, second):
        node.configure(f'[[peer]]\nname = "peer"\nkey = "{peer.key}"')
        node.start()
    assert (push(first, log, 0, 4), push(peer.start(), log, 0, 4, "other")) == (200, 200)
    wait_for(lambda: has_diverged(first), "the cluster to hold the evidence")


def test_a_log_list_adds_nothing_under_an_owners_name(witnesses, log):
    theirs = SimLog(log.origin)
    theirs.grow(3)

    async def serve(request):
        return Response(200, f"logs/v0\n\nvkey {theirs.vkey}\nqpd 100\ncontact x\n".encode())

    node = witnesses.add(
        registry=None, more=f'{OWNER}[[log_list]]\nurl = "{witnesses.serve(serve)}/list"'
    ).start()
    wait_for(lambda: "under the name of a [[trail_owner]]" in node.log.read_text())
    assert (push(node, theirs, 0, 3), push(node, log, 0, 3)) == (403, 200)


@pytest.mark.parametrize("way", ["gossip", "post", "import"])
def test_evidence_that_comes_before_the_first_push_halts_the_trail(witnesses, log, tmp_path, way):
    alice, bob = (witnesses.add(name, registry=None, more=OWNER) for name in ("alice", "bob"))
    assert (push(alice.start(), log, 0, 4), push(alice, log, 2, 4, "other")) == (200, 409)
    [evidence] = alice.get("/v1/evidence")["evidence"]
    if way == "gossip":
        bob.add_peer(alice)
        bob("once")
    elif way == "post":
        assert bob.start().post("/v1/evidence", json.dumps(evidence).encode()).status == 200
        bob.stop()
    else:
        (file := tmp_path / "evidence.json").write_text(json.dumps(evidence))
        assert bob("evidence", "import", file).code == 0
    assert (push(bob.start(), log, 0, 4), has_diverged(bob)) == (422, True)


def test_evidence_that_a_peer_sent_before_the_owner_was_pinned_is_read_again(witnesses, log):
    alice = witnesses.add("alice", registry=None, more=OWNER)
    bob = witnesses.add("bob", registry=None, more=f'[[log]]\nvkey = "{SimLog().vkey}"')
    assert (push(alice.start(), log, 0, 4), push(alice, log, 2, 4, "other")) == (200, 409)
    bob.add_peer(alice)
    bob("once")
    assert not has_diverged(bob)
    bob.configure(OWNER)
    bob("once")
    assert has_diverged(bob)
