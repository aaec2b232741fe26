"""Stored trails outlive releases. The files in `v1/` and `v2/` are never made again."""

import json
import shutil
from base64 import b64decode
from hashlib import sha256
from pathlib import Path

import pytest

from tests.support.command import witness
from tests.trail.parties import contents, edit_settings, record_input, record_run
from witness.core.ed25519 import PrivateKey
from witness.system.keytext import key_text
from witness.trail import ToolCall, Trail, digest, restore

V1, V2 = map(Path(__file__).with_name, ("v1", "v2"))
V2_READING_KEY = PrivateKey.from_seed(sha256(b"the reading key of tests/trail/v2").digest())


def test_a_trail_of_format_1_verifies_and_grows(path):
    shutil.copytree(V1 / "trail", path)
    report = Trail(path).verify(policy=V1 / "policy")
    assert (report.fault, report.events, report.anchored, report.redacted) == (None, 4, 4, 1)
    assert Trail(path).record(ToolCall("t"), actor="agent") == 4
    assert Trail(path).verify().intact


def test_a_disclosure_of_format_1_holds():
    result = witness("trail", "check", V1 / "disclosure.json", "--policy", V1 / "policy", "--json")
    assert (result.code, result.json["events"][0]["payload"]["output"]) == (0, "marée haute")


def test_a_trail_of_format_2_verifies_with_no_key_and_reads_with_it(tmp_path):
    report = Trail(V2 / "trail").verify(policy=V2 / "policy")
    assert (report.proved, report.locked, report.partly_redacted, report.closed_by) == (True, 3, 1, 6)
    (identity := tmp_path / "key").write_bytes(key_text(V2_READING_KEY, None))
    trail = Trail(V2 / "trail", identity=identity)
    asked, paid, result, *_ = trail.events()
    assert asked.get("prompt_sha256") == trail.keyed(digest("plan"))
    assert (paid.get("arguments")["amount"], paid.hidden) == (20.5, [("arguments", "card")])
    assert restore(result.get("output")) == ["marée", b"\0", 1e22, None, True, {}, list(range(257))]


def test_a_disclosure_of_format_2_holds():
    result = witness("trail", "check", V2 / "disclosure.json", "--policy", V2 / "policy", "--json")
    assert (result.code, result.json["events"][1]["hidden"]) == (0, ["tool", "arguments.card"])
    assert list(result.json["digests"].values()) == [digest("plan")]


@pytest.mark.parametrize("encrypted", [True, False])
def test_the_documented_recipe_gives_the_signed_root(path, notary, encrypted):
    record_run(trail := Trail.create(path, encrypted=encrypted), 4)
    trail.anchor(notary.witness)
    prev, leaves = sha256(f"witness-node.trail.v1\n{trail.vkey}\n".encode()).hexdigest(), []
    for line in (path / "events.jsonl").read_bytes().splitlines():
        event, payload = json.loads(line), line.partition(b',"payload":')[2][:-1]
        if encrypted:
            digest = sha256(event["ciphertext"].encode()).hexdigest()
            committed = f"witness-node.trail.payload.v2\n{event['root']}{digest}".encode()
        else:
            committed = b"witness-node.trail.payload.v1\n" + event["salt"].encode() + payload
        assert (event["prev"], event["commitment"]) == (prev, sha256(committed).hexdigest())
        prev = sha256(b"\0" + line.partition(b',"hash":')[0] + b"}").hexdigest()
        leaves.append(bytes.fromhex(prev))
    halves = [sha256(b"\1" + leaves[index] + leaves[index + 1]).digest() for index in (0, 2)]
    note = json.loads((path / "anchors.jsonl").read_text().splitlines()[0])["note"]
    assert b64decode(note.split("\n")[2]) == sha256(b"\1" + b"".join(halves)).digest()


@pytest.mark.parametrize(
    "command", ["record", "anchor", "verify", "replay", "policy", "redact 0", "disclose 0", "memory file"]
)
def test_a_trail_from_a_newer_release_is_refused_untouched(trail, path, command):
    edit_settings(path, format="witness-node.trail.v3", vkey=None)
    before = contents(path)
    name, *rest = command.split()
    result = record_input(path, "{}") if name == "record" else witness("trail", name, path, *rest)
    assert result.code == 2
    assert "newer release" in result.err
    assert contents(path) == before


@pytest.mark.parametrize("text", [None, "", "[]", '{"format": "witness-node.trail.v1"}'])
def test_a_folder_that_is_no_trail_is_not_called_broken(tmp_path, text):
    if text is not None:
        (tmp_path / "trail.json").write_text(text)
    result = witness("trail", "verify", tmp_path)
    assert result.code == 2
    assert "trail.json" in result.err
