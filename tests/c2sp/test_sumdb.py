"""Against the Go checksum database's own server."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.support.outside import ROOT, lacking, program
from tests.support.witnesses import http


@pytest.fixture
def sumdb(tmp_path):
    settings = {"GO111MODULE": "off", "GOPATH": "/usr/share/gocode", "GOFLAGS": "", "CGO_ENABLED": "0"}
    go, built = program("go"), tmp_path / "sumdb"
    if not Path(settings["GOPATH"], "src/golang.org/x/mod/sumdb").is_dir():
        lacking("golang-golang-x-mod-dev")
    subprocess.run(
        [go, "build", "-o", built, ROOT / "tests/support/sumdb.go"], env=os.environ | settings, check=True
    )
    with subprocess.Popen([built], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        yield server.stdout.readline().split()


def grow(url, numbers, module="example.org/m"):
    for number in numbers:
        assert http(f"{url}/lookup/{module}@v1.0.{number}").status == 200


def test_a_node_follows_it_across_tiles_and_proves_its_fork(witnesses, sumdb):
    url, vkey = sumdb
    entry = f'[[log]]\nvkey = "{vkey}"\norigin = "go.sum database tree"\napi = "sumdb"\nurl = "{url}/a"'
    node, size = witnesses.add(registry=None, more=entry), 0
    for target in (3, 256, 300):
        grow(f"{url}/a", range(size, size := target))
        result = node("once", "--json")
        assert (result.code, result.json["logs"][0]["tree_size"]) == (0, size)
    assert "signs under the pinned key, at size 300" in node("doctor").out

    grow(f"{url}/b", range(290))
    grow(f"{url}/b", range(30), "example.org/other")
    node.config.write_text(node.config.read_text().replace(f"{url}/a", f"{url}/b"))
    (incident,) = node("once", "--json").json["incidents"]
    assert node("incidents", "show", incident["id"], "--save", saved := node.folder / "fork.json").code == 0
    assert (incident["kind"], node("evidence", "verify", saved, "--key", vkey).code) == ("split-view", 0)
