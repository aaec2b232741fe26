"""What a copy of the folder, or a disclosure, gives away."""

import json
import os
import pickle
import shutil
import subprocess
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from tests.support.command import witness
from tests.trail.parties import (
    contents,
    edit_settings,
    lines_of,
    own_policy,
    record_input,
    record_run,
    verdict,
)
from witness.c2sp.keys import NoteSigner
from witness.core.ed25519 import PrivateKey
from witness.system.clock import Clock
from witness.system.keytext import key_text
from witness.trail import (
    MemoryRead,
    MemoryWrite,
    ModelCall,
    ModelResult,
    ToolCall,
    Trail,
    WitnessError,
    digest,
)
from witness.trail.environment import capture
from witness.trail.event import Body, Draft, draft
from witness.trail.folder import Folder
from witness.trail.recorder import Recorder

FORMS = {
    "ssh": (Encoding.OpenSSH, PublicFormat.OpenSSH),
    "pem": (Encoding.PEM, PublicFormat.SubjectPublicKeyInfo),
}


def recipient(folder, name="escrow", form="ssh"):
    """The files of a public key and its private key."""
    key, public, private = PrivateKey(), folder / f"{name}.pub", folder / name
    public.write_bytes(key.key.public_key().public_bytes(*FORMS[form]))
    private.write_bytes(key_text(key, None))
    return public, private


def payloads(path, *options):
    return [event["payload"] for event in witness("trail", "replay", path, "--json", *options).json["events"]]


def test_the_folder_holds_no_key_and_no_payload(anchored, path):
    everything = b"".join(contents(path).values())
    assert b"PRIVATE" not in everything and b"secret-" not in everything and b"search" not in everything
    assert payloads(path)[3] == {"tool": "search", "arguments": {"query": "secret-3."}}


def test_init_names_the_files_to_back_up_and_they_are_enough(path, tmp_path, notary, monkeypatch):
    made = witness("trail", "init", path, *notary.option)
    record_run(Trail(path), 1)
    named = [Path(line.strip()) for line in made.err.splitlines() if line.endswith(".key")]
    assert "Back up" in made.err and named == Trail(path).key_files
    assert {file.stat().st_mode & 0o077 for file in (*named, named[0].parent)} == {0}

    monkeypatch.setenv("WITNESS_TRAIL_KEYS", str(elsewhere := tmp_path / "new-machine"))
    newer = Trail.create(tmp_path / "newer")
    record_run(newer, 1)
    for file in named:
        shutil.copy(file, elsewhere)
    record_run(Trail(path), 1)
    assert Trail(path).anchor().cosigned
    assert all(payloads(path)) and all(payloads(tmp_path / "newer"))


def test_one_reading_key_serves_every_trail_with_a_secret_for_each(trail, path, tmp_path):
    other = Trail.create(tmp_path / "other")
    assert other.key_files[0] == trail.key_files[0] and other.key_files[1] != trail.key_files[1]
    assert other.keyed(digest("yes")) != trail.keyed(digest("yes"))


def test_keys_go_to_the_users_data_folder(path, tmp_path, monkeypatch):
    monkeypatch.delenv("WITNESS_TRAIL_KEYS")
    monkeypatch.delenv("XDG_DATA_HOME", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert Trail.create(path).key_files[0].parent == tmp_path / "home/.local/share/witness-node/trail-keys"


@pytest.mark.parametrize(("keys", "words"), [("run/keys", "inside the trail"), ("file/keys", "cannot keep")])
def test_no_trail_is_made_where_its_keys_cannot_be_kept(path, tmp_path, monkeypatch, keys, words):
    (tmp_path / "file").touch()
    monkeypatch.setenv("WITNESS_TRAIL_KEYS", str(tmp_path / keys))
    result = witness("trail", "init", path)
    assert (result.code, words in result.err, path.exists()) == (2, True, False)


def test_a_stranger_verifies_all_and_reads_nothing(anchored, path, stranger):
    anchored.redact([1])
    anchored.redact([2], fields=["arguments"])
    anchored.anchor()
    stranger()
    result = witness("trail", "replay", path, *own_policy(path), "--online")
    assert (result.code, result.out.count("(encrypted)"), "secret-" in result.out) == (0, 9, False)
    assert "not decrypted, for want of the reading key: 9" in result.out
    with pytest.raises(WitnessError, match="encrypted"):
        _ = next(Trail(path).events()).payload


@pytest.mark.parametrize(
    "command", ["record", "anchor", "close", "disclose 0", "redact 0 --field tool", "memory /dev/null"]
)
def test_what_needs_a_key_says_where_it_should_be(anchored, path, stranger, command):
    stranger()
    before, (name, *rest) = contents(path), command.split()
    result = record_input(path, "{}") if name == "record" else witness("trail", name, path, *rest)
    assert (result.code, result.out) == (2, "")
    assert f"key is not at {os.environ['WITNESS_TRAIL_KEYS']}/" in result.err
    assert contents(path) == before


def test_a_whole_payload_is_redacted_without_a_key(trail, path, stranger):
    ciphertext = json.loads(lines_of(path)[2])["ciphertext"].encode()
    stranger()
    assert Trail(path).redact([2]) == 1
    assert ciphertext not in b"".join(contents(path).values())
    assert trail.verify().intact


def test_a_ciphertext_of_something_else_than_was_committed_is_caught_with_the_key(path, stranger):
    Trail.create(path)
    folder = Folder(path)
    told, kept = (draft("input", "a", (), text, folder.cipher()).body.text for text in ("told", "kept"))
    body = json.loads(b"{" + kept[1:] + b"}") | {"root": json.loads(b"{" + told[1:] + b"}")["root"]}
    commitment = digest(f"witness-node.trail.payload.v2\n{body['root']}{digest(body['ciphertext'])}")
    text = f',"root":"{body["root"]}","ciphertext":"{body["ciphertext"]}"'.encode()
    folder.journal.append([Draft("input", "a", (), Body(commitment, text))], Clock())
    assert verdict(path) == (1, 0, "edited")
    stranger()
    assert "not that they open" in witness("trail", "verify", path).out


def test_the_length_of_a_line_does_not_tell_yes_from_no(path):
    trail = Trail.create(path)
    for answer in ("yes", "no"):
        trail.record(ModelResult(answer), actor="a")
    assert len({len(line) for line in lines_of(path)}) == 1


@pytest.mark.parametrize("form", FORMS)
def test_an_escrow_recipient_reads_and_discloses_but_cannot_sign(path, tmp_path, notary, stranger, form):
    public, private = recipient(tmp_path, form=form)
    assert witness("trail", "init", path, "--escrow", public, *notary.option).code == 0
    (notes := tmp_path / "notes.md").write_text("six")
    Trail(path).record(MemoryWrite.of("notes.md", "six"), actor="agent")
    Trail(path).anchor()
    stranger()
    identity = "--identity", private
    assert (payloads(path), payloads(path, *identity)[0]["path"]) == ([None], "notes.md")
    assert witness("trail", "memory", path, notes, *identity, *own_policy(path)).code == 0
    assert "notes.md" in witness("trail", "disclose", path, 0, *identity).out
    with pytest.raises(WitnessError, match="signing key is not at"):
        Trail(path, identity=private).anchor()


def test_a_recipient_who_is_named_later_reads_that_trail_alone(trail, path, tmp_path):
    (public, private), other = recipient(tmp_path), tmp_path / "other"
    record_run(Trail.create(other), 1)
    assert "nor an escrow recipient" in witness("trail", "replay", path, "--identity", private).err
    assert witness("trail", "escrow", path, public).code == 0
    assert all(payloads(path, "--identity", private))
    edit_settings(other, escrow=json.loads((path / "trail.json").read_text())["escrow"])
    assert "secret-" not in witness("trail", "replay", other, "--identity", private).out


@pytest.mark.parametrize("fault", ["private key", "several keys", "Ed25519 public key"])
def test_a_file_that_is_no_recipient_makes_no_trail(path, tmp_path, fault):
    public, private = recipient(tmp_path)
    texts = {"private key": private.read_text(), "several keys": (public.read_text() + " a@b\n") * 2}
    public.write_text(texts.get(fault, "ssh-rsa AAAA"))
    result = witness("trail", "init", path, "--escrow", public)
    assert (result.code, fault in result.err, path.exists()) == (2, True, False)


@pytest.mark.parametrize("encrypted", [True, False])
def test_no_digest_confirms_a_guess(path, encrypted):
    trail, pin = Trail.create(path, encrypted=encrypted), digest("1234")
    for payload in (ModelCall("m", "1", pin, pin), MemoryRead("pin", pin), MemoryWrite("pin", pin)):
        trail.record(payload, actor="agent")
    record_input(
        path, [{"kind": "memory_write", "actor": "a", "payload": {"digest": f"sha256:{pin.upper()}"}}]
    )
    shown = witness("trail", "disclose", path, "0-3").out
    assert pin not in (shown + b"".join(contents(path).values()).decode()).lower()
    assert shown.count(trail.keyed(pin)) == 5


def test_a_disclosure_can_prove_what_one_digest_stands_for(path, tmp_path):
    trail = Trail.create(path)
    trail.record(ModelCall("m", "1", digest("prompt"), digest("context")), actor="agent")
    (prompt := tmp_path / "prompt").write_text("prompt")
    text = witness("trail", "disclose", path, 0, "--content", prompt).out

    def opened(text):
        (file := tmp_path / "shown.json").write_text(text)
        return witness("trail", "check", file, "--key", trail.vkey, "--json").json["digests"]

    assert opened(text) == {trail.keyed(digest("prompt")): digest("prompt")}
    assert opened(text.replace(digest("prompt"), digest("context"))) == {}
    prompt.write_text("another")
    assert witness("trail", "disclose", path, 0, "--content", prompt).code == 2


def test_a_trail_goes_to_another_process_without_its_secret(trail):
    data = pickle.dumps(trail)
    assert b"Cipher" not in data
    assert pickle.loads(data).record(ToolCall("t"), actor="child") == 10


@pytest.fixture
def old(path):
    """Of format 1, with its key inside: a model call with its result, and a write."""
    path.mkdir()
    (path / "private.key").write_bytes(key_text(key := PrivateKey(), None))
    (path / "events.jsonl").touch()
    settings = {"format": "witness-node.trail.v1", "vkey": NoteSigner("old", key).vkey, "witnesses": []}
    (path / "trail.json").write_text(json.dumps(settings))
    drafts = [
        draft("model_call", "a", (), {"model": "m", "version": "1", "prompt_sha256": digest("plan")}),
        draft("model_result", "a", (0,), {"output": "go"}),
        draft("memory_write", "a", (1,), {"path": "old.md", "sha256": digest("old")}),
    ]
    Folder(path).journal.append(drafts, Clock())
    return Trail(path)


GROW = [{"kind": "input", "actor": "a", "payload": "a new secret"}]


def test_an_old_trail_loses_its_key_and_is_encrypted_when_it_grows(old, path, tmp_path, notary, stranger):
    assert old.anchor(notary.witness).cosigned
    handed_out = shutil.copy(path / "private.key", tmp_path)  # anchoring and checking move nothing
    grown = record_input(path, GROW)
    assert (grown.code, grown.out) == (0, "3\n")
    assert all(str(file) in grown.err for file in old.key_files)
    everything = b"".join(contents(path).values())
    assert b"PRIVATE" not in everything and b"a new secret" not in everything
    assert record_input(path, GROW).err == ""
    assert old.anchor().size == 5
    assert (verdict(path, *own_policy(path), "--online"), payloads(path)[3]) == (0, "a new secret")
    stranger()
    assert witness("trail", "replay", path, "--identity", handed_out).code == 2


def test_plain_digests_of_an_old_trail_still_match_beside_keyed_ones(old, path, tmp_path):
    read = old.record(MemoryRead.of("old.md", "old"), actor="b")
    old.record(MemoryWrite.of("new.md", "new"), actor="b", parents=[read])
    for name, steps in (("old", [0, 1]), ("new", [0, 1, 2])):
        (file := tmp_path / f"{name}.md").write_text(name)
        found = witness("trail", "memory", path, file, "--json").json
        assert (found["verdict"], [step["seq"] for step in found["steps"]]) == ("written", steps)
    assert old.rerun().model(ModelCall("m", "1", digest("plan")), actor="a").output == "go"


def test_an_old_key_stays_until_it_is_safe_elsewhere(old, path, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("WITNESS_TRAIL_KEYS", str(tmp_path / "file" / "keys"))
    before = contents(path)
    assert record_input(path, GROW).code == 2
    assert contents(path) == before


def test_a_capture_that_brings_an_old_trail_up_to_date_holds_no_plain_digest(old, tmp_path):
    (work := tmp_path / "work").mkdir()
    subprocess.run(["git", "init", "-q", work], check=True)
    (work / "pin").write_text("1234")
    event = capture(old, root=work).event
    assert list(old.events())[event].get("tree")["changes"] == {"pin": old.keyed(digest("1234"))}


@pytest.mark.parametrize("which", [0, 1], ids=["reading", "signing"])
def test_a_key_is_named_before_an_old_trail_depends_on_it(old, path, which):
    """A recorder that dies in the upgrade leaves it to the next one to say what to back up."""
    told = []

    def die(text):
        if ("reading", "signing")[which] + "-" in text:
            raise SystemExit

    with pytest.raises(SystemExit):
        Recorder(Folder(path), die)
    Recorder(Folder(path), told.append)
    assert str(old.key_files[which]) in told[0]
    assert [event.seq for event in old.events()] == [0, 1, 2] and not (path / "private.key").exists()


def test_a_trail_whose_reading_key_is_lost_can_still_be_closed(anchored, path):
    anchored.key_files[0].unlink()
    assert witness("trail", "close", path).code == 0
    report = witness("trail", "verify", path, *own_policy(path), "--online", "--json").json
    assert (report["confirmed"], report["closed_by"], report["locked"]) == (True, 10, 10)


def test_a_program_is_told_of_each_new_key_that_other_trails_will_share(tmp_path, caplog):
    reading, owner = Trail.create(tmp_path / "first", owner="acme").key_files
    assert str(reading) in caplog.text and str(owner) in caplog.text
    caplog.clear()
    Trail.create(tmp_path / "second", owner="acme")
    assert caplog.text == ""


def test_init_says_when_the_reading_key_is_not_the_one_that_was_backed_up(tmp_path, monkeypatch):
    first, second = (witness("trail", "init", tmp_path / name).err for name in ("first", "second"))
    assert ("is new" in first, "is new" in second) == (True, False)
    monkeypatch.setenv("WITNESS_TRAIL_KEYS", str(elsewhere := tmp_path / "new-machine"))
    backup = next(line.strip() for line in first.splitlines() if "reading-" in line)
    elsewhere.mkdir()
    shutil.copy(backup, elsewhere)
    third = witness("trail", "init", tmp_path / "third").err
    assert "is new" in third and "all your trails" not in third


def test_a_record_that_is_refused_leaves_an_old_trail_to_its_release(old, path):
    before = contents(path)
    assert "lists no witness" in record_input(path, GROW, "--anchor-every", "30s").err
    assert contents(path) == before
