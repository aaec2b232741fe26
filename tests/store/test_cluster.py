"""Real daemons that share one key and one PostgreSQL store."""

import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPException

import pytest

from tests.sim.directory import SimDirectory
from tests.sim.tlog import SimLog
from tests.support.command import wait_for
from tests.support.postgres import PASSWORD
from tests.support.witnesses import http
from witness.core.ed25519 import PublicKey
from witness.evidence.file import open_evidence
from witness.evidence.pins import Pins
from witness.sim.registry import EVENTS
from witness.system.http import Response


class Cluster:
    """`first` leads and `second` follows. They watch the registry, take pushes and alert."""

    def __init__(self, witnesses, url):
        self.url = url
        self.logs = [SimLog(f"log.example/{number}") for number in range(4)]
        self.alerts = []
        more = "".join(f'[[log]]\nvkey = "{log.vkey}"\n' for log in self.logs)
        more += f'[[alert]]\nwebhook = "{witnesses.serve(self._alert)}"\n'
        node = f'store = "{url}"\ncosign = ["ed25519"]'
        witnesses.registry.grow(3)
        self.first = witnesses.add("first", node=node, more=more)
        self.second = witnesses.add("second", node=node, more=more, init=False)
        shutil.copytree(self.first.state, self.second.state)
        self.nodes = self.first, self.second

    async def _alert(self, request):
        self.alerts.append(json.loads(request.body))
        return Response(204)

    def start(self):
        for node in self.nodes:
            node.start(wait=False)
        return self.wait_until_ready()

    def wait_until_ready(self):
        for node in self.nodes:
            node.wait_until_ready()
        roles = wait_for(
            lambda: len(found := self.first("store", "show", "--json").json["nodes"]) == 2 and found
        )
        assert [member["role"] for member in roles] == ["leader", "follower"]
        self.leader, self.follower = self.nodes[
            :: 1 if roles[0]["node"].endswith(f":{self.first.port}") else -1
        ]
        return self


@pytest.fixture
def cluster(witnesses, shared):
    made = Cluster(witnesses, shared.url)
    yield made
    assert not any(PASSWORD in node.log.read_text() for node in made.nodes if node.process)


def push(node, log, old, size, branch="main"):
    return node.post("/add-checkpoint", bytes(log.request(old, size, branch)))


def published_size(node):
    return max((line["tree_size"] for line in node.lines() if line["log"] == EVENTS), default=0)


def test_a_race_of_two_branches_across_two_nodes_gives_one_signature_and_one_evidence(
    cluster, shared, postgres
):
    log = cluster.start().logs[0]
    log.grow(8)
    log.fork("other", at=4)
    log.grow(4, "other")
    assert push(cluster.follower, log, 0, 4).status == 200

    # Both requests are read, verified and waiting for the store before either may go on.
    gate, waiting = shared.connect(), "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
    gate.begin(write=True)
    with ThreadPoolExecutor() as pool:
        racing = [
            pool.submit(push, node, log, 4, 8, b)
            for node, b in zip(cluster.nodes, ("main", "other"), strict=True)
        ]
        wait_for(lambda: postgres.sql(waiting) == [(2,)], "both nodes to wait for the store")
        gate.rollback()

    assert sorted(request.result().status for request in racing) == [200, 409]
    for node in cluster.nodes:
        [evidence] = wait_for(lambda node=node: node.get("/v1/evidence")["evidence"])
        proved = open_evidence(evidence, Pins([], [log.pin]))
        assert {proved.smaller, proved.larger} == {log.head(8), log.head(8, "other")}
        state = node.public / "state.json"  # a node that `init` did not make writes its first one as it runs
        wait_for(lambda state=state: state.exists() and "split-view" in state.read_text())
    wait_for(lambda: cluster.alerts and not cluster.first.get("/v1/status")["alerts_owed"])
    assert [alert["kind"] for alert in cluster.alerts] == ["split-view"]


def test_one_node_polls_both_write_their_files_and_the_other_takes_over(cluster, witnesses):
    registry = witnesses.registry
    cluster.start()
    registry.grow(2)
    wait_for(lambda: published_size(cluster.follower) == published_size(cluster.leader) == 5)
    assert cluster.follower("once").code == 0
    assert {viewer for viewer, *_ in registry.calls} == {cluster.leader.folder.name}
    for route in ("/v1/status", "/", "/metrics", "/public/state.json"):
        assert PASSWORD.encode() not in http(cluster.follower.url + route).body

    cluster.leader.kill()
    registry.grow(2)
    wait_for(lambda: published_size(cluster.follower) == 7, "the follower to poll")
    registry.fork("other", at=5)
    registry.grow(2, branch="other")
    registry.show("other")
    wait_for(lambda: cluster.alerts, "the follower to alert")
    assert [alert["kind"] for alert in cluster.alerts if alert["event"] != "explained"] == ["split-view"]

    assert cluster.follower.stop() == 0
    assert cluster.leader("once").code == 1
    lines = cluster.leader.lines()
    assert lines == cluster.follower.lines()
    assert [line["seq"] for line in lines] == [*range(1, len(lines) + 1)]


@contextmanager
def load(cluster):
    """Each log grows as fast as the nodes, taken in turn, will cosign. Gives the sizes acknowledged."""
    acknowledged, stop = {log.origin: 0 for log in cluster.logs}, threading.Event()

    def grow(log):
        old = 0
        while not stop.is_set():
            size = log.grow()
            try:
                answer = push(cluster.nodes[size % 2], log, old, size)
            except (OSError, HTTPException):
                continue
            if answer.status == 200:
                old = acknowledged[log.origin] = size
            elif answer.status == 409:
                old = int(answer.body)
                assert old >= acknowledged[log.origin], "an acknowledged head was lost"
            else:
                assert answer.status == 503, answer
                stop.wait(0.1)

    def goes_on():
        before = dict(acknowledged)
        wait_for(
            lambda: (
                any(client.done() for client in clients)
                or all(acknowledged[o] > before[o] + 10 for o in before)
            ),
            "more heads to be acknowledged",
        )

    with ThreadPoolExecutor(len(cluster.logs)) as pool:
        clients = [pool.submit(grow, log) for log in cluster.logs]
        try:
            yield acknowledged, goes_on
        finally:
            stop.set()
    for client in clients:
        client.result()


def test_killing_the_database_or_a_node_under_load_loses_no_acknowledged_head(cluster, postgres, witnesses):
    cluster.start()
    with load(cluster) as (acknowledged, goes_on):
        goes_on()
        postgres.crash()
        try:
            assert [http(f"{node.url}/healthz").status for node in cluster.nodes] == [503, 503]
        finally:
            postgres.start()
        goes_on()
        cluster.wait_until_ready().leader.kill()
        goes_on()

    stored = dict(postgres.sql("SELECT origin, size FROM logs", cluster.url))
    assert all(stored[origin] >= size for origin, size in acknowledged.items())
    witnesses.registry.grow(1)
    wait_for(lambda: published_size(cluster.follower) == 4, "polling to go on")
    cluster.follower.wait_until_ready()


def test_a_lost_database_is_rebuilt_from_the_published_files_on_the_same_history(
    cluster, witnesses, postgres
):
    registry, first, second = witnesses.registry, *cluster.nodes
    assert first("once").code == 0
    postgres.lose(cluster.url)
    registry.fork("other", at=1)
    registry.grow(2, branch="other")
    registry.show("other")

    assert second("once").code == 3  # it has no files to go on from
    assert (second("status", "--json").json["signing"]["fence"], second.lines()) == ("stopped", [])
    assert first("once").code == second("once").code == 1
    assert len({line["root"] for line in second.lines() if line["status"] == "countersigned"}) == 1


def receipted(node):
    paths = sorted(node.public.glob("receipts/*/*.jsonl"))
    return [json.loads(line)["tree_size"] for path in paths for line in path.read_text().splitlines()]


def test_receipts_outlast_the_leader_that_got_them(cluster, witnesses):
    SimDirectory(witnesses.registry).add(PublicKey.parse(cluster.first.key))
    for node in cluster.nodes:
        node.config.write_text(
            node.config.read_text().replace("[[registry]]\n", "[[registry]]\nwitness_id = 1\n")
        )
    cluster.start()
    wait_for(lambda: receipted(cluster.leader) == [3], "the first receipt")
    cluster.leader.stop()
    witnesses.registry.grow(2)
    wait_for(lambda: 5 in receipted(cluster.follower), "the new leader's receipt")
    assert receipted(cluster.follower) == [3, 5]
    cluster.leader.start()
    wait_for(lambda: receipted(cluster.leader) == [3, 5], "the former leader to catch up")
