"""The Grafana dashboard's queries, answered by a real Prometheus that scrapes a real node."""

import json
import re
import signal
import subprocess
from contextlib import suppress
from urllib.parse import urlencode

import pytest

from tests.support.command import wait_for
from tests.support.outside import ROOT, program
from tests.support.witnesses import http
from witness.system.http import Response

DASHBOARD = json.loads((ROOT / "config" / "grafana-dashboard.json").read_text())
PANELS = {panel["title"]: panel for panel in DASHBOARD["panels"]}


class Board:
    def __init__(self, port, instance):
        self._url, self._instance = f"http://127.0.0.1:{port}/api/v1/query?", instance

    def query(self, expression):
        expression = expression.replace("$instance", self._instance).replace("$__rate_interval", "1m")
        with suppress(OSError):
            answer = http(self._url + urlencode({"query": expression}))
            assert answer.status in (200, 503), answer.body
            return json.loads(answer.body)["data"]["result"] if answer.status == 200 else []
        return []

    def values(self, title):
        return [float(row["value"][1]) for row in self.query(PANELS[title]["targets"][0]["expr"])]

    def wait_for_verdict(self, text):
        """Gives its colour."""
        shown = PANELS["Verdict"]["fieldConfig"]["defaults"]["mappings"][0]["options"]
        [value] = [float(value) for value, how in shown.items() if how["text"] == text]
        wait_for(lambda: self.values("Verdict") == [value], text)
        return shown[f"{value:.0f}"]["color"]


@pytest.fixture
def nodes(witnesses):
    async def down(request):
        return Response(503)

    witnesses.registry.grow(3)
    more = f'[gossip]\ninterval = "500ms"\n[[alert]]\nwebhook = "{witnesses.serve(down)}"'
    return witnesses.add(more=more).start(), witnesses.add("bob")


@pytest.fixture
def board(nodes, tmp_path, port):
    instance = f"127.0.0.1:{nodes[0].port}"
    job = {"job_name": "witness", "scrape_interval": "1s", "static_configs": [{"targets": [instance]}]}
    (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    words = [program("prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=tsdb"]
    with subprocess.Popen([*words, f"--web.listen-address=127.0.0.1:{port}"], cwd=tmp_path) as prometheus:
        yield Board(port, instance)
        prometheus.kill()


def test_every_panel_has_data_and_only_a_compared_node_is_green(witnesses, nodes, board):
    (alice, bob), registry = nodes, witnesses.registry
    wait_for(lambda: board.values("Logs compared with nobody") == [1])
    assert board.wait_for_verdict("ok, but unchecked") != "green"
    choices = DASHBOARD["templating"]["list"][1]["query"].removeprefix("label_values(").rpartition(",")[0]
    assert [row["metric"]["instance"] for row in board.query(choices)] == [f"127.0.0.1:{alice.port}"]

    alice.add_peer(bob)
    bob.add_peer(alice)
    bob.start()
    alice.process.send_signal(signal.SIGHUP)
    assert board.wait_for_verdict("ok") == "green"
    assert board.values("Incidents and concerns") == []
    for title, panel in PANELS.items():
        for target in panel["targets"] if title != "Incidents and concerns" else ():
            rows = wait_for(lambda target=target: board.query(target["expr"]), title)
            assert set(re.findall(r"{{(\w+)}}", target.get("legendFormat", ""))) <= set(rows[0]["metric"]), (
                title
            )
    assert (board.values("Log size"), board.values("Leaves not yet compared")) == ([3], [0])

    registry.fork("other", at=2)
    registry.grow(1, branch="other")
    registry.show("other")
    assert "red" in board.wait_for_verdict("diverged")
    assert (board.values("Halted logs"), board.values("Open incidents")) == ([1], [1])
    assert 1 in board.values("Incidents and concerns")

    alice.kill()
    assert board.wait_for_verdict("not scraped") == "red"
    assert board.values("Open incidents") == board.values("Halted logs") == []
