"""Watches as an operator runs them: `once`, a daemon that is killed, `search` and `matches`."""

import json
import os
import pty
import shutil
import signal
import subprocess
from base64 import b64decode, b64encode
from contextlib import suppress

import pytest

from tests.ops.support import clone, git, remote_in
from tests.support.command import WITNESS, wait_for, witness
from tests.support.entrylogs import EntryLog, ct_entry, tile_leaf
from tests.support.postgres import server
from tests.support.witnesses import http
from witness.core.ed25519 import PrivateKey
from witness.sim.citizens import SimCitizens
from witness.system.http import Response

OURS, THEIRS = ct_entry("www.example.com"), ct_entry("other.example")


class Operator:
    def __init__(self, witnesses, node="", more=""):
        self.registry, self.citizens = witnesses.registry, SimCitizens(witnesses.registry)
        self.agent, self.log, self.alerts = self.citizens.register("my-agent"), EntryLog(api="static-ct"), []
        self.registry.grow(3)
        self.log.add(THEIRS, OURS)
        more += self.log.toml(witnesses.serve(self.log.handle), 'poll = "200ms"')
        more += f'[[alert]]\nwebhook = "{witnesses.serve(self._hook)}"\n'
        more += '[[watch]]\ndomain = "example.com"\n[[watch]]\ncitizen = "my-agent"\n'
        self.node = witnesses.add(node=node, more=more)

    async def _hook(self, request):
        self.alerts.append(json.loads(request.body))
        return Response(200)

    def bind(self):
        self.citizens.bind(self.agent, PrivateKey().public_key)
        self.registry.stamp()

    def told(self):
        return sorted({(a["log"] or "ct", a["index"]) for a in self.alerts if a["kind"] == "match"})


@pytest.fixture
def operator(witnesses):
    return Operator(witnesses)


@pytest.fixture(params=["sqlite", "postgres"])
def on_each_store(request, witnesses):
    return Operator(witnesses, f'store = "{server().empty()}"' if request.param == "postgres" else "")


def test_once_alerts_exits_0_and_the_alert_checks_offline(on_each_store, tmp_path):
    operator, node = on_each_store, on_each_store.node
    assert node("matches").code == 3
    assert node("once").code == 0 and node("matches").out == "No matches.\n"
    operator.log.add(*[OURS] * 12)
    operator.bind()
    done = node("once")
    assert done.code == 0 and "a key was bound" in node("matches").out and "WATCHED LOG" in done.out
    assert node("once").code == 0 and len(operator.alerts) == 1 + 10 + 1

    for alert in filter(lambda alert: alert["proof"], operator.alerts):
        (file := tmp_path / "alert.json").write_text(json.dumps(alert))
        key = operator.registry.key.public_key if alert["log"] else operator.log.vkey
        assert witness("matches", "verify", file, "--key", key, "--json").json["index"] == alert["index"]
    summed = next(m for m in node("matches", "--json").json["matches"] if m["index"] == 13)
    assert node("matches", "show", summed["id"], "--save", file).code == 0
    assert (
        "certificate for www.example.com"
        in witness("matches", "verify", file, "--key", operator.log.vkey).out
    )


def test_a_daemon_that_is_killed_in_the_middle_of_a_log_skips_nothing(on_each_store):
    operator, node = on_each_store, on_each_store.node.start()
    wait_for(lambda: [row["read_up_to"] for row in node.get("/v1/status")["watches"]] == [3, 2])
    operator.log.fault = lambda route, honest: Response(503) if "data/002" in route else honest
    operator.log.add(*[OURS, *[THEIRS] * 299] * 3)
    operator.bind()
    wait_for(lambda: len(operator.told()) == 3)
    behind = b'witness_incidents_open{kind="watch-behind",level="outage"} 1'
    wait_for(lambda: behind in http(f"{node.url}/metrics").body)
    assert b"example.com" not in http(node.url).body + http(f"{node.url}/v1/status").body
    node.kill()
    operator.log.fault = None
    operator.log.add(OURS)
    node.start()
    wait_for(lambda: len(operator.told()) == 5)
    assert operator.told() == [("ct", 2), ("ct", 302), ("ct", 602), ("ct", 902), ("identity_events", 3)]
    wait_for(lambda: node("status").code == 0)


def test_a_watch_that_is_added_is_an_outage_until_the_daemon_reloads(operator):
    node = operator.node.start()
    wait_for(lambda: node("status").code == 0)
    node.configure('[[watch]]\ndomain = "other.example"\nstart = 0')
    assert node("status").code == 3
    node.process.send_signal(signal.SIGHUP)
    assert wait_for(operator.told) == [("ct", 0)]
    wait_for(lambda: node("status").code == 0)


def test_search_reads_the_past_and_changes_nothing(operator, tmp_path):
    node = operator.node
    assert (before := node("search")).code == 3 and "run `witness once` first" in before.out
    operator.bind()
    operator.log.add(*[THEIRS] * 300, OURS)
    node("once")

    def found(*arguments):
        result = node("search", *arguments, "--json")
        assert result.code == 0
        return [match["index"] for match in result.json["matches"]]

    assert found() == [3, 1, 302]
    assert found("--log", "log.example/*") == [1, 302]
    assert found("--domain", "example.com", "--from", 1, "--to", 301) == [1]
    assert found("--domain", "example.com", "--newest", 1, "--save", tmp_path / "found") == [302]
    assert found("--pattern", "entry 2 of", "--citizen", "MY-AGENT") == [1, 3]
    assert found("--domain", "nobody.example") == []
    [saved] = (tmp_path / "found").iterdir()
    assert witness("matches", "verify", saved, "--key", operator.log.vkey).code == 0
    assert operator.alerts == [] and node("matches").out == "No matches.\n"


def test_a_search_that_has_not_seen_everything_does_not_exit_0(operator):
    node = operator.node
    operator.log.add(*[THEIRS] * 300, tile_leaf(b"not DER"))
    node("once")
    for arguments, complaint in (
        (("--domain", "example.com"), "1 could not be parsed"),
        (("--pattern", "x", "--from", 1000), "past the node's newest head"),
        (("--citizen", "nobody"), "no citizen"),
    ):
        assert (result := node("search", *arguments)).code == 3 and complaint in result.out
    operator.log.fault = lambda route, honest: Response(500) if "data/001" in route else honest
    result = node("search", "--domain", "example.com")
    assert (
        result.code == 3 and "searched entries 0 to 255; 1 matched" in result.out and "HTTP 500" in result.out
    )
    for wrong in (("--module", "example.com/m"), ("--log", "typo"), ("--key", "k"), ("--from", 2, "--to", 1)):
        assert node("search", *wrong).code == 2


def test_search_shows_a_progress_bar_on_a_terminal(operator):
    operator.log.add(*[THEIRS] * 600)
    operator.node("once")
    ours, theirs = pty.openpty()
    command = [*WITNESS, "--config", operator.node.config, "search", "--domain", "example.com"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=theirs, env=os.environ | {"TERM": "xterm"}
    ) as run:
        os.close(theirs)
        shown = b""
        with suppress(OSError):
            while part := os.read(ours, 65536):
                shown += part
        assert b"1 matched" in run.stdout.read()
    os.close(ours)
    assert b"Reading log.example/main" in shown and b"/602" in shown


def test_a_proof_that_was_changed_or_is_of_another_key_proves_nothing(operator, tmp_path):
    operator.bind()
    operator.node("once")
    row, certificate = (match["proof"] for match in operator.node("search", "--json").json["matches"])
    registry, vkey = operator.registry.key.public_key, operator.log.vkey

    def verify(document, key, save=lambda text: text.encode()):
        (file := tmp_path / "proof.json").write_bytes(save(json.dumps(document, indent=1)))
        return witness("matches", "verify", file, "--key", key)

    for proof, key, others in ((row, registry, certificate), (certificate, vkey, row)):
        clean = verify(proof, key)
        assert clean.code == 0
        assert (
            verify(proof, key, lambda text: ("\ufeff" + text + "\n\n").replace("\n", "\r\n").encode())
            == clean
        )
        assert verify({"proof": proof, "detail": "a lie"}, key) == clean
        for name in ("entry", "index", "hashes", "head", "format"):
            for value in (others[name] if name != "format" else "v0", None, {}):
                assert verify(proof | {name: value}, key).code == 4, name
        for wrong in (PrivateKey().public_key, EntryLog().vkey):
            assert verify(proof, wrong).code == 4


def test_what_no_hash_covers_is_not_saved_as_proved(operator, tmp_path):
    operator.bind()
    operator.node("once")
    proof = operator.node("search", "--json").json["matches"][0]["proof"]
    padded = json.loads(entry := b64decode(proof["entry"])) | {"citizen": "somebody-else"}
    file, saved = tmp_path / "proof.json", tmp_path / "entry"
    file.write_text(json.dumps(proof | {"entry": b64encode(json.dumps(padded).encode()).decode()}))
    result = witness(
        "matches", "verify", file, "--key", operator.registry.key.public_key, "--save-entry", saved
    )
    assert (result.code, saved.read_bytes()) == (0, entry)


def test_a_runner_that_keeps_only_its_key_resumes_from_its_git_remote(witnesses, tmp_path):
    remote = remote_in(tmp_path, {"README.md": "a witness\n"})
    operator = Operator(witnesses, "publish_first = true", '[[publish]]\ngit = "origin"\n')
    node = operator.node
    kept = {path: path.read_bytes() for path in (node.config, node.state / "witness-key.pem")}
    clone(remote, tmp_path / "clone").joinpath(".git").rename(node.folder / ".git")
    git(node.folder, "checkout", "README.md")
    assert node("once").code == 0

    def run():
        shutil.rmtree(node.folder)
        clone(remote, node.folder).joinpath("state").mkdir(0o700)
        for path, content in kept.items():
            path.touch(0o600)
            path.write_bytes(content)
        return node("once").code

    assert run() == 0
    operator.log.add(OURS)
    operator.bind()
    assert run() == run() == 0 and len(operator.alerts) == 2
    history = git(remote, "log", "-p")
    assert "state.json" in history and "example.com" not in history and "my-agent" not in history


def test_matches_and_incidents_repeat_what_status_says_of_a_copy(operator, tmp_path):
    assert operator.node("once").code == 0
    copy = "--config", shutil.copytree(operator.node.folder, tmp_path / "copy") / "witness.toml"
    assert witness(*copy, "status").code == witness(*copy, "matches").code == 3
    assert "But that says little" in witness(*copy, "incidents").out


@pytest.mark.parametrize("kind", ["unreachable", "split-view"])
def test_no_matches_is_not_exit_0_while_the_node_gets_no_further_in_a_watched_log(operator, kind):
    node, registry = operator.node, operator.registry
    registry.fork("other")
    registry.grow()
    assert node("once").code == node("matches").code == 0
    if kind == "unreachable":
        registry.faults["/api/checkpoint"] = lambda call, honest: Response(500)
    else:
        registry.grow(branch="other")
        registry.show("other")
    assert node("once").code != 0
    assert (result := node("matches")).code == 3 and "There may be more" in result.out and kind in result.out
    assert (result := node("search", "--citizen", "my-agent")).code == 3 and "not complete" in result.out
    assert node("search", "--domain", "example.com").code == 0
