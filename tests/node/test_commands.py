"""The commands, as an operator meets them."""

import asyncio
import json
import shlex
import shutil

import pytest

from tests.support.command import wait_for, witness, witness_process
from tests.support.dayfiles import checked_chain
from tests.support.witnesses import http
from witness.core.ed25519 import PrivateKey
from witness.f916.heads import FOUNDING_KEY
from witness.sim.registry import CHECKPOINT, CONSISTENCY, LEDGER, SimRegistry, answer, error
from witness.system.http import Response


@pytest.fixture
def node(witnesses):
    witnesses.registry.grow(3)
    made = witnesses.add()
    assert made("once").code == 0
    return made


def show_a_fork(registry):
    registry.fork("other", 1)
    registry.grow(2, branch="other")
    registry.show("other")


def test_the_demo_leaves_evidence_that_its_own_command_checks(tmp_path):
    result = witness_process("demo", "--dir", tmp_path / "demo")
    assert result.code == 0, result.err
    assert result.out.count("[DIVERGED] split-view") == 3
    words = shlex.split(result.out.splitlines()[-1])
    arguments = words[words.index("evidence") :]
    assert witness(*arguments).code == 0
    assert witness(*arguments[:-1], FOUNDING_KEY).code == 4
    evidence = json.loads((tmp_path / "demo" / "evidence.json").read_text())
    assert evidence["smaller"]["tree_size"] < evidence["larger"]["tree_size"]


def test_a_refusal_an_outage_and_a_crash_have_their_own_exit_codes(witnesses, node, monkeypatch):
    registry = witnesses.registry
    registry.faults[CHECKPOINT] = lambda *_: error(503, "down")
    assert node("once").code == node("status").code == 3
    registry.faults[CHECKPOINT] = lambda _, honest: answer(
        json.loads(honest.body) | {"registry_public_key": "x"}
    )
    assert node("once").code == node("status").code == 4
    registry.faults.clear()
    show_a_fork(registry)
    assert node("once").code == node("status").code == 1
    assert node("once", "--frobnicate").code == 2
    monkeypatch.setattr("witness.signer.rule.judge", lambda *_: 1 / 0)
    assert node("once").code == 70


def test_an_incident_is_listed_shown_saved_and_resolved_while_the_daemon_runs(witnesses, node):
    registry = witnesses.registry
    node.start()
    show_a_fork(registry)
    [incident] = wait_for(lambda: node("incidents", "list", "--json").json["incidents"])
    assert incident["id"] in node("incidents").out
    assert (
        "It does not prove" in node("incidents", "show", incident["id"], "--save", node.folder / "e.json").out
    )
    assert witness("evidence", "verify", node.folder / "e.json", "--key", registry.key.public_key).code == 0

    registry.show("main")
    registry.grow()
    assert node("incidents", "resolve", "nonesuch").code == 2
    assert node("incidents", "resolve", incident["id"], "--note", "a restore, explained").code == 0
    wait_for(lambda: node.sizes() == {"identity_events": 4} and node("status").code == 0)
    assert node("incidents", "show", incident["id"], "--json").json["resolution"] == "a restore, explained"
    assert node.stop() == 0
    checked_chain(node.day_files)


def test_a_hanging_proof_holds_up_no_other_log_and_no_stop(witnesses):
    registry = witnesses.registry
    registry.grow(3)
    registry.grow(1, LEDGER)
    node = witnesses.add(registry="mirror = false").start()
    wait_for(lambda: len(node.sizes()) == 2)

    async def hang(call, response):
        return response if call.query["log"] == LEDGER else await asyncio.Future()

    registry.faults[CONSISTENCY] = hang
    registry.grow()
    for size in (2, 3, 4):
        registry.grow(1, LEDGER)
        wait_for(lambda size=size: node.sizes()[LEDGER] == size)
    assert node.get("/v1/status")["incidents"] == []  # so the deadline has not passed even once
    assert node.stop() == 0


def test_the_published_files_are_served_and_nothing_beside_them(node):
    (node.public / ".git").mkdir()
    (node.public / ".git" / "config").write_text("a token")
    (node.public / "link").symlink_to(node.state)
    node.start()
    latest = http(f"{node.url}/public/registry.example/latest.jsonl")
    assert latest.body == (node.day_files / "latest.jsonl").read_bytes()
    assert b"registry.example/" in http(f"{node.url}/public/").body
    for path in (
        "../witness.toml",
        "%2e%2e/state/witness.db",
        ".git/config",
        "link/witness.db",
        "%00",
        "/etc/passwd",
    ):
        assert http(f"{node.url}/public/{path}").status == 404
    second = node.in_process_of_its_own("run")
    assert (second.code, "cannot listen" in second.err) == (2, True)


def test_two_registries_with_a_log_of_one_name_stay_apart(witnesses, node):
    second = SimRegistry("https://second.example:8443")
    second.grow(2)
    node.configure(
        f'[[registry]]\norigin = "HTTPS://Second.Example:8443/"\nkey = " {second.key.public_key}= "\n'
        f'url = "{witnesses.serve(second.handle)}"'
    )
    assert node("once").code == 0
    [line] = checked_chain(node.public / "second.example_8443")
    assert (line["registry"], line["tree_size"]) == ("https://second.example:8443", 2)
    assert [line["tree_size"] for line in node.lines()] == [3]


def test_a_redirect_to_another_origin_is_not_followed(witnesses, node):
    other = SimRegistry()
    elsewhere = witnesses.serve(other.handle)
    witnesses.registry.faults[CHECKPOINT] = lambda *_: Response(
        302, b"", {"location": elsewhere + CHECKPOINT}
    )
    result = node("once")
    assert (result.code, "another origin" in result.out, other.calls) == (3, True, [])


def test_a_lost_key_is_never_replaced(node):
    [key] = node.state.glob("*.pem")
    key.unlink()
    assert [node(command).code for command in ("once", "init")] == [2, 2]
    shutil.rmtree(node.state)
    assert [node(command).code for command in ("once", "init")] == [2, 2]
    assert not key.exists()


def test_another_key_cannot_use_the_store(witnesses, node):
    [key], [other] = node.state.glob("*.pem"), witnesses.add("bob").state.glob("*.pem")
    shutil.copy(other, key)
    assert "belongs to the witness key" in node("once").err


def test_init_never_overwrites_and_status_makes_no_store(node):
    assert "never overwrites" in node("init").err
    assert "never overwrites" in node("init", "--preset", "1f916").err
    shutil.rmtree(node.public)
    (node.state / "witness.db").unlink()
    assert node("status").code == 2
    assert not (node.state / "witness.db").exists()


def test_a_key_that_begins_with_a_dash_works_as_a_value(tmp_path):
    key = next(key for key in (PrivateKey().public_key for _ in range(10**5)) if str(key)[0] == "-")
    config = tmp_path / "witness.toml"
    assert (
        witness(
            "--config", config, "init", "--registry", "HTTPS://A.example:443/", "--registry-key", key
        ).code
        == 0
    )
    [registry] = witness("--config", config, "status", "--json").json["registries"]
    assert (registry["origin"], registry["key"]) == ("https://a.example", str(key))


def test_a_configuration_saved_on_windows_works(node):
    node.config.write_bytes(node.config.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert node("once").code == 0


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_a_configuration_in_utf_16_is_refused_by_name(node, encoding):
    node.config.write_bytes(node.config.read_text().encode(encoding))
    result = node("once")
    assert (result.code, "UTF-16" in result.err, "Save it as UTF-8" in result.err) == (2, True, True)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ('[node]\npatince = "1h"', "did you mean `patience`?"),
        ("[[registries]]", "did you mean `registry`?"),
        ("[node]\npatience = 3600", '"30s"'),
        ('[node]\nstate_dir = "public/state"', "would publish the private key"),
        ('[node]\npublic_dir = "."', "would publish the private key"),
        ('[node]\nstate_dir = "C:\\Users\\me"', "single quotes"),
        ("[node]\nname = \u201cwitness\u201d", "curly quotes"),
        ('[registry]\norigin = "https://a.example"', "double brackets"),
        ('[[registry]]\norigin = "https://a.example"', "`key` is missing"),
        ('[[registry]]\norigin = "a.example"\nkey = "x"', "must begin with https://"),
        ('[[registry]]\norigin = "https://a.example"\nkey = "x"', "43 characters"),
    ],
)
def test_a_bad_configuration_gets_its_cause_and_remedy(tmp_path, text, advice):
    (tmp_path / "witness.toml").write_text(text)
    result = witness("--config", tmp_path / "witness.toml", "init")
    assert (result.code, advice in result.err) == (2, True), result.err
    assert [path.name for path in tmp_path.iterdir()] == ["witness.toml"]


def test_status_does_not_say_that_all_is_well_when_nothing_polls(witnesses):
    witnesses.registry.grow()
    node = witnesses.add()
    assert "Is the node running?" in node("status").out
    assert node("once").out.startswith("ok, but compared with nobody")


def test_day_files_alone_are_no_record_for_a_witness_of_c2sp_logs(node):
    node.configure('note_name = "registry.example"')
    (node.state / "witness.db").unlink()
    (node.public / "journal.jsonl").unlink()
    result = node("once", "--json")
    assert (result.code, result.json["signing"]["fence"]) == (3, "stopped")
