"""Two daemons with one store and one bastion key."""

import shutil

from tests.store.test_cluster import Cluster
from tests.support.bastion import Bastion
from tests.support.command import wait_for
from tests.support.witnesses import http


def test_only_the_leader_dials_and_its_successor_keeps_the_url(witnesses, shared):
    cluster, bastion = Cluster(witnesses, shared.url), Bastion(witnesses)
    for node in cluster.nodes:
        node.configure(bastion.entry)
    [ours] = cluster.first("bastion", "--json").json["bastions"]
    shutil.copy(ours["key_file"], cluster.second.state)
    bastion.start(ours["key_hash"])
    cluster.start()
    log = cluster.logs[0]
    for count in (1, 2):
        wait_for(lambda count=count: (seen := bastion.seen())["connected"] and seen["connections"] >= count)
        assert http(f"{ours['url']}/add-checkpoint", bytes(log.request(log.grow() - 1))).status == 200
        assert bastion.seen()["connections"] == count
        cluster.leader.kill()
