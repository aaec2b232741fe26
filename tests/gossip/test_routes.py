"""The routes and commands, on real sockets."""

import json
import subprocess
import sys
import time
import tomllib

from gossip.directory import suggestions
from gossip.messages import ROUTE
from tests.support.command import wait_for
from tests.support.feeds import FileHost, feed_line
from tests.support.gossip import message
from tests.support.outside import ROOT, shared
from witness.config.load import parse
from witness.core.ed25519 import PrivateKey
from witness.evidence.pins import head_json
from witness.sim.registry import answer
from witness.web.app import PAUSE
from witness.web.strangers import BURST, CROWD, RATE, Strangers


def said(response):
    return response.status, json.loads(response.body).get("result")


def test_anybody_can_have_a_head_checked_and_hand_the_evidence_on(witnesses):
    registry = witnesses.registry
    old = head_json(registry.grow(3))
    registry.fork("other")
    registry.grow(5)
    nodes = alice, bob = [witnesses.add(name).start(wait=False) for name in ("alice", "bob")]
    for node in nodes:
        node.wait_until_ready()
    wait_for(lambda: said(alice.post("/v1/heads", old)) == (200, "agrees"), "the mirror")

    for route in ("/v1/heads", "/v1/evidence", ROUTE):
        for body in (old | {"root": "0" * 64}, b"", b"[" * 1000, b"\xff", [], {"note": 5}):
            assert alice.post(route, body).status == 400
    assert alice.post("/v1/heads", b"", {"Content-Length": str(2 << 20)}).status == 413
    flood = message(PrivateKey(), alice.key, registry.clock.now(), heads=[old] * 256, lines=["x" * 200_000])

    def refused():
        began = time.monotonic()
        return alice.post(ROUTE, *flood).status == 429 and time.monotonic() - began

    assert wait_for(refused, "a refusal") >= PAUSE / 2  # which slows a caller who will not wait
    assert alice.get("/v1/status")["level"] == "ok"

    forked = head_json(registry.grow(2, branch="other"))
    assert said(alice.post("/v1/heads", head_json(registry.grow(9, branch="other")))) == (202, "not compared")
    assert said(alice.post("/v1/heads", forked)) == (200, "differs")
    evidence = alice.get("/v1/evidence")["evidence"][0]
    assert bob.post("/v1/evidence", evidence | {"proof": evidence["proof"][::-1]}).status == 400
    assert said(bob.post("/v1/evidence", evidence)) == (200, "diverged")
    assert bob.get("/v1/status")["level"] == "diverged"


def test_each_address_and_all_together_have_an_allowance_that_refills():
    strangers = Strangers()
    assert sum(strangers.admit("a", "heads", 1, 0) for _ in range(2 * BURST)) == BURST
    assert strangers.admit("a", "evidence", 1, 0)
    assert sum(strangers.admit(str(n), "heads", 1, 0) for n in range(2000)) == (CROWD - 1) * BURST
    assert sum(strangers.admit("a", "heads", 1, 1) for _ in range(BURST)) == RATE


def test_only_a_trusted_proxy_can_say_who_is_calling():
    assert Strangers.address("192.0.2.1", "192.0.2.9", []) == "192.0.2.1"
    assert Strangers.address("10.0.0.1", "192.0.2.8, 192.0.2.9", ["10.0.0.0/8"]) == "192.0.2.9"
    assert Strangers.address("2001:db8::1", "", []) == Strangers.address("2001:db8::2", "", [])


def test_peers_shows_each_feed_and_why_one_is_not_compared(witnesses):
    host, head = FileHost(), witnesses.registry.grow(3)
    host.files["/good"] = feed_line(head, PrivateKey(), head.signed.created_at)
    url = witnesses.serve(host.handle)
    alice = witnesses.add(more=f'[[feed]]\nurl = "{url}/good"\n[[feed]]\nurl = "{url}/dead"')
    assert alice("once").code == 3
    assert [row["agreement"] for row in alice("peers", "--json").json["peers"]] == ["agrees", "not compared"]
    assert f"{url}/dead: it answered HTTP 404" in alice("peers").out


def test_suggestions_are_toml_that_no_directory_entry_can_steer(witnesses):
    alice = witnesses.add()
    urls = [
        "https://w.example/f.jsonl",
        'https://w.example/"\n[[alert]]',
        "http://w.example/f",
        "https://10.0.0.1/f",
    ]
    urls += ["https://w.example/", "https://localhost/f", None]
    name = 'x"\n[[alert]]\nwebhook = "https://w.example"\x1b[2J\ud800'
    listed = [
        {"name": name, "operator": name, "url": url, "public_key": str(PrivateKey().public_key)}
        for url in urls
    ]
    listed += [5, {"url": urls[0]}, {"url": urls[0], "public_key": alice.key}]
    witnesses.registry.routes["GET /api/witnesses"] = lambda _: answer({"witnesses": listed})
    text = alice("peers", "suggest").out
    assert list(tomllib.loads(text)) == ["feed"] and "\x1b" not in text
    assert [feed.url for feed in parse(text, alice.folder).feed] == urls[:1]
    alice.configure(text)
    assert "feed" not in tomllib.loads(alice("peers", "suggest").out)


def test_the_real_directory_gives_usable_feeds():
    directory = json.loads(shared("data/1f916/responses/witnesses-2026-10-20.json").read_text())
    usable = [found for found in suggestions(directory["witnesses"], ()) if not found.obstacle]
    assert len(usable) == 8
    assert usable[1].url.endswith("/witness/{date}.jsonl") and "not independent" in usable[1].note


def test_the_client_in_the_docs_reads_a_nodes_heads(witnesses):
    head = witnesses.registry.grow(3)
    alice = witnesses.add().start()
    wait_for(alice.sizes, "the first poll")
    script = (ROOT / "docs/internals/gossip.md").read_text().split("```python")[1].split("```")[0]
    answer = subprocess.check_output(
        [sys.executable, "-c", script, alice.url, alice.key], env={"no_proxy": "*"}
    )
    assert json.loads(answer)["pages"]["heads"]["items"] == [head_json(head)]
