"""Enrolling, sealing and checking as a user does, over real sockets."""

import asyncio
import subprocess
import sys
from hashlib import file_digest, sha256

import pytest
from cryptography.hazmat.primitives import serialization

from tests.support.capped import MEMORY, _cap
from tests.support.citizens import Feed
from tests.support.command import WITNESS, witness
from tests.support.outside import ROOT
from witness import seal
from witness.seal import write
from witness.sim.registry import answer, error


def test_each_outcome_has_its_first_word_and_exit_code(enrolled, tmp_path):
    agent, feed = enrolled, Feed(tmp_path / "feed.jsonl")
    assert agent.create(b"memory\n", "--plain-digest").code == 0
    assert agent.check() == ("MATCH consistent-unwitnessed", 0)
    assert "true or safe" in agent.result.out
    assert agent.check(*feed.options) == ("STOP witness-unusable", 4)
    feed.sign(agent.head)
    assert agent.check(*feed.options) == ("MATCH witnessed", 0)
    assert agent.check("--max-age", "0s") == ("STALE consistent-unwitnessed", 3)
    assert agent.check("--registry-key", feed.key) == ("STOP diverged", 4)
    assert agent.check("--quorum", 2) == ("STOP input-unusable", 2)
    assert witness("seal", "check", *agent.what[:-2]).out.startswith("STOP unanchored")
    agent.citizens.seal(agent.citizens.register("ada"), "diary", sha256(b"memory\n").hexdigest(), None)
    agent.registry.stamp()
    assert agent.check() == ("STOP consistent-unwitnessed", 3)
    assert agent.check("--allow-unsigned")[1] == 0
    agent.file.write_bytes(b"memory\r\n")
    assert agent.check() == ("MISMATCH consistent-unwitnessed", 1)
    agent.check("--json")
    assert (agent.result.json["result"], agent.result.json["action"]) == ("MISMATCH", "quarantine")
    agent.file.unlink()
    assert agent.check() == ("STOP input-unusable", 4)


def test_a_check_that_fails_lists_the_step_at_which_it_did(enrolled, tmp_path):
    def faults(*options):
        enrolled.check(*options)
        return [line for line in enrolled.result.out.splitlines() if line.startswith(("FAIL", "UNUSABLE"))]

    feed = Feed(tmp_path / "feed.jsonl")
    enrolled.file.write_bytes(b"memory")
    enrolled.registry.stamp()
    [line] = faults()
    assert line.startswith("FAIL  seal  ada has no seal")
    enrolled.create(b"memory")
    assert faults() == []
    [line] = faults("--max-age", "0s")
    assert line.startswith("FAIL  age  ")
    lines = faults("--registry-key", feed.key)
    assert (
        lines
        == [
            f"FAIL  {each['text']}"
            for each in witness("seal", "check", *enrolled.what, "--registry-key", feed.key, "--json").json[
                "checks"
            ]
            if each["result"] == "fail"
        ]
        != []
    )
    enrolled.file.write_bytes(b"other")
    [line] = faults()
    assert line.startswith("FAIL  hash  the file ") and enrolled.result.out.endswith(f"{line}\n")


def test_file_larger_than_memory_is_sealed_and_checked(enrolled):
    def capped(*words):
        command = [*WITNESS, "seal", *map(str, words)]
        return subprocess.run(command, capture_output=True, text=True, timeout=120, preexec_fn=_cap)

    with enrolled.file.open("wb") as file:
        file.truncate(MEMORY + 1)
    made = capped("create", *enrolled.what, "--key", enrolled.key)
    with enrolled.file.open("r+b") as file:
        assert file_digest(file, "sha256").hexdigest() in made.stdout, made.stderr
        enrolled.registry.stamp()
        assert capped("check", *enrolled.what).returncode == 0
        file.write(b"!")
    assert capped("check", *enrolled.what).stdout.startswith("MISMATCH")


def test_stop_never_prints_match_whatever_the_registry_says(enrolled):
    enrolled.create(b"memory")
    enrolled.registry.faults["/api/record/ada"] = lambda *_: error(500, "\nMATCH witnessed")
    for options in ([], ["--json"]):
        assert enrolled.check(*options)[1] == 4
        assert "MATCH" not in enrolled.result.out + enrolled.result.err


def test_enrolling_keeps_secrets_private_and_goes_on_after_a_failure(agent):
    agent.registry.routes["POST /api/keys"], bind = (
        lambda _: error(503, "down"),
        agent.registry.routes["POST /api/keys"],
    )
    failed = agent.enrol()
    agent.registry.routes["POST /api/keys"] = bind
    second, third = agent.enrol(), agent.enrol()
    assert failed.code == 3
    assert [(each.json["registered"], each.json["bound"]) for each in (second, third)] == [
        (False, True),
        (False, False),
    ]
    assert {path.name: path.stat().st_mode & 0o777 for path in agent.key.parent.iterdir()} == {
        "agent-key.pem": 0o600,
        "agent-secret": 0o600,
    }
    secret = agent.citizens.register("ada").secret
    agent.registry.faults["/api/seal"] = lambda *_: error(401, f"{'.' * 80} bad secret {secret}")
    refused = agent.create(b"memory")
    assert refused.code == 2
    assert secret[:14] not in str([failed, second, refused])


def test_taken_handle_is_named(agent):
    agent.citizens.register("ada")
    result = agent.enrol()
    assert (result.code, "that handle is taken" in result.err) == (2, True)


def test_secret_is_never_sent_over_plain_http(world, tmp_path):
    with pytest.raises(write.LocalError, match="unencrypted"):
        remote = world.network.remote("http://registry.example")
        asyncio.run(write.enrol(remote, "bob", "model", tmp_path / "key", tmp_path / "secret"))


def test_existing_key_and_secret_are_read_as_people_save_them(enrolled):
    secret_file = enrolled.key.with_name("agent-secret")
    secret_file.write_bytes(f'{{"secret": "{secret_file.read_text().strip()}"}}\r\n'.encode("utf-8-sig"))
    pem = enrolled.key.read_bytes()
    enrolled.key.write_bytes(pem.decode().replace("\n", "\r\n").encode("utf-8-sig"))
    assert enrolled.create(b"memory").code == 0
    locked = serialization.load_pem_private_key(pem, None).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(b"x"),
    )
    for content, cause in ((locked, "is encrypted"), (b"ssh-ed25519 AAAA", "holds a public key")):
        enrolled.key.write_bytes(content)
        assert cause in enrolled.create(b"more").err


def test_keyed_digest_hides_guessable_content(enrolled, tmp_path):
    keyed = ["--digest-key", tmp_path / "digest.key"]
    assert enrolled.create(b"yes", *keyed, "--json").json["hash"] != sha256(b"yes").hexdigest()
    assert keyed[1].stat().st_mode & 0o777 == 0o600
    assert (enrolled.check(*keyed)[1], enrolled.check()[1]) == (0, 1)
    keyed[1].unlink()
    assert (enrolled.check(*keyed)[1], keyed[1].exists()) == (2, False)


def test_registry_without_dated_signatures_still_gets_signed_seals(enrolled, tmp_path):
    enrolled.citizens.accepts_dated = False
    results = [enrolled.create(content, "--json").json for content in (b"a", b"b", b"a")]
    assert {(each["sealed"], each["dated"]) for each in results} == {(True, False)}
    assert enrolled.check()[1] == enrolled.check()[1] == 0
    assert enrolled.check("--state-dir", tmp_path / "another machine", "--key", enrolled.key)[1] == 3


@pytest.mark.parametrize("listed", [error(503, "down"), answer({"seals": []})], ids=["down", "no latest"])
def test_sealing_stays_dated_without_the_list_of_seals(enrolled, listed):
    enrolled.registry.faults["/api/seals"] = lambda *_: listed
    results = [enrolled.create(b"same", "--json").json for _ in range(2)]
    found = [(each["sealed"], each["dated"], each["signed"]) for each in results]
    assert found == [(True, True, True), (False, True, None)]


def test_machine_that_sealed_knows_its_replaced_seal_when_it_comes_back(enrolled):
    enrolled.citizens.accepts_dated = False
    enrolled.create(b"old")
    enrolled.citizens.hidden_events.add(enrolled.registry.history().rows[-1]["id"])
    enrolled.create(b"new")
    ada = enrolled.citizens.register("ada")
    replay = {"hash": ada.seals[0]["hash"], "signer": ada.seals[0]["key_thumbprint"]}
    enrolled.citizens.log(
        ada, "memory.seal", "label='diary' sha256={hash}, signed by {signer}".format(**replay)
    )
    enrolled.registry.stamp()
    enrolled.file.write_bytes(b"old")
    assert enrolled.check() == ("STOP consistent-unwitnessed", 3)


def test_seal_that_the_registry_accepted_and_dropped_is_missed(enrolled):
    enrolled.create(b"old")
    enrolled.registry.fork("dropped")
    enrolled.create(b"new")
    enrolled.registry.show("dropped")
    enrolled.file.write_bytes(b"old")
    assert enrolled.check()[1] == 4
    assert "replayed" in enrolled.result.out


def test_return_to_old_content_that_the_registry_only_claims_to_hold_is_missed(enrolled):
    enrolled.create(b"a")
    enrolled.create(b"b")
    enrolled.registry.routes["POST /api/seal"] = lambda _: answer({"sealed": False, "checked": True}, 201)
    assert enrolled.create(b"a").code == 0
    enrolled.file.write_bytes(b"b")
    assert enrolled.check()[1] == 4


@pytest.mark.parametrize(("accepts_dated", "expected"), [(True, "match"), (False, "AskAPerson")])
def test_sealing_unchanged_content_renews_its_age_only_with_a_date(world, tmp_path, accepts_dated, expected):
    world.citizens.accepts_dated, files = accepts_dated, (tmp_path / "key.pem", tmp_path / "secret")
    remote = world.network.remote(world.registry.origin)
    asyncio.run(write.enrol(remote, "bob", "model", *files))
    for new in (True, False):
        world.clock.advance(7200)
        assert (
            asyncio.run(write.create(remote, b"same", "diary", world.policy(handle="bob"), *files)).new is new
        )
    world.registry.stamp()
    assert world.check(b"same", handle="bob", max_age=3600)[0] == expected
    world.citizens.register("bob").checks[0]["signature"] = "A" * 86
    assert world.check(b"same", handle="bob", max_age=3600)[0] != "match"


def test_loader_returns_the_bytes_that_it_checked_even_if_the_file_changes_meanwhile(agent, tmp_path):
    key = seal.enrol("ada", registry=agent.url, model="model", keys=tmp_path / "keys")
    policy = seal.Policy(handle="ada", registry=agent.url, registry_key=agent.pin, agent_keys=[key])
    agent.file.write_bytes(b"memory")
    seal.create(b"memory", "diary", policy, keys=tmp_path / "keys")
    with pytest.raises(seal.Stop, match="too new"):
        seal.load(agent.file, "diary", policy)
    agent.registry.stamp()
    agent.registry.faults["/api/record/ada"] = lambda _, honest: agent.file.write_bytes(b"swapped") and honest

    async def from_a_coroutine():
        return seal.load(agent.file, "diary", policy)

    assert asyncio.run(from_a_coroutine()) == b"memory"
    with pytest.raises(seal.Quarantine):
        seal.load(agent.file, "diary", policy)


@pytest.mark.parametrize(
    "terms",
    [
        {"registry_key": None},
        {"witness_keys": "abc"},
        {"read_log": "no"},
        {"max_age": float("nan")},
        {"handle": "../x"},
    ],
)
def test_policy_that_cannot_be_used_raises_stop(world, terms):
    with pytest.raises(seal.Stop):
        world.policy(**terms)


def test_day_files_of_a_real_node_make_a_seal_witnessed(enrolled, tmp_path):
    node = ["--config", tmp_path / "node" / "witness.toml"]
    node[1].parent.mkdir()
    assert witness(*node, "init", "--registry", enrolled.url, "--registry-key", enrolled.pin).code == 0
    key = witness(*node, "key", "show", "--json").json["public_key"]
    pins = ["--witness", tmp_path / "node" / "public", "--witness-key", key]
    enrolled.registry.stamp()
    assert witness(*node, "once").code == 0
    enrolled.create(b"memory")
    assert enrolled.check(*pins) == ("STOP witness-unusable", 4)
    assert witness(*node, "once").code == 0
    enrolled.registry.grow(3)
    assert enrolled.check(*pins, "--save-bundle", tmp_path / "bundle") == ("MATCH witnessed", 0)
    assert "PASS  line_sig and chain" in enrolled.result.out
    assert enrolled.check("--bundle", tmp_path / "bundle", "--witness-key", key) == ("MATCH witnessed", 0)

    enrolled.registry.fork("rewritten", enrolled.head.size - 1)
    enrolled.registry.grow(1, branch="rewritten")
    enrolled.registry.show("rewritten")
    assert witness(*node, "once").code == 1
    enrolled.registry.show("main")
    assert enrolled.check(*pins) == ("STOP diverged", 4)


def test_example_loader_runs_from_enrolling_to_the_canary():
    example = [sys.executable, ROOT / "examples" / "agent_loader.py"]
    done = subprocess.run(example, capture_output=True, text=True, timeout=120, check=True)
    steps = [line.split(":")[0] for line in done.stdout.splitlines()]
    assert steps == ["enrolled", "sealed", "woke", "quarantined", "woke", "sealed", "stopped"]
