"""Real daemons, talking over loopback."""

import json

from tests.support.command import wait_for
from witness.evidence.file import open_evidence
from witness.evidence.pins import Pins
from witness.system.http import Response


def test_three_real_nodes_catch_a_fork_and_alert(witnesses):
    registry, alerts = witnesses.registry, []

    async def hook(request):
        alerts.append(json.loads(request.body))
        return Response(204)

    more = f'[gossip]\ninterval = "200ms"\n[[alert]]\nwebhook = "{witnesses.serve(hook)}"'
    registry.grow(5)
    nodes = alice, bob, carol = [witnesses.add(name, more=more) for name in ("alice", "bob", "carol")]
    for one, other in ((alice, bob), (bob, alice), (bob, carol), (carol, bob)):
        one.add_peer(other)
    for node in nodes:
        node.start(wait=False)
    for node in nodes:
        node.wait_until_ready()
        wait_for(
            lambda node=node: {peer["agreement"] for peer in node.get("/v1/status")["peers"]} == {"agrees"}
        )

    registry.fork("other")
    registry.show("other", "carol")
    registry.grow(3)
    registry.grow(3, branch="other")

    wait_for(
        lambda: (
            {alert["node"] for alert in alerts if alert["kind"] == "split-view"} == {"alice", "bob", "carol"}
        )
    )
    for node in nodes:
        assert node.get("/v1/status")["level"] == "diverged"
        assert open_evidence(node.get("/v1/evidence")["evidence"][0], Pins([registry.pin])).smaller.size == 8
        assert node.stop() == 0
        assert node("status").code == 1
        assert all(json.loads(line)["event"] for line in node.log.read_text().splitlines())
