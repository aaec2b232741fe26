"""`witness log`, and `init` for a monitor. No node here is run with a URL that is not on loopback."""

import json
from base64 import b64encode
from hashlib import sha256

import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from tests.ops.support import Receiver
from tests.sim.tlog import SimLog
from tests.support.command import witness
from tests.support.outside import shared
from witness.c2sp.keys import VerifierKey
from witness.c2sp.note import SignedNote
from witness.c2sp.untiled import sigsum_key
from witness.catalog.known import KNOWN
from witness.config.load import load
from witness.system.http import Response

SPKI = Encoding.DER, PublicFormat.SubjectPublicKeyInfo


@pytest.fixture
def run(tmp_path):
    def command(*words):
        return witness("--config", tmp_path / "witness.toml", *words)

    command.config = tmp_path / "witness.toml"
    return command


@pytest.fixture
def add(run, tmp_path):
    """Adds from a file with this content, and gives the result and the configured logs."""
    run.config.write_text("# mine\n")

    def from_file(content, *words):
        text = content if isinstance(content, str) else json.dumps(content, indent=1)
        (tmp_path / "file").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
        result = run("log", "add", "--from", tmp_path / "file", *words)
        return result, [(log.pin.origin, log.api, log.url) for log in load(run.config).log]

    return from_file


def text(data):
    return b64encode(data).decode()


def ct_log(name, spki=None, **more):
    spki = spki or ec.generate_private_key(ec.SECP256R1()).public_key().public_bytes(*SPKI)
    urls = {"submission_url": f"https://{name}/", "monitoring_url": f"https://mon.example/{name}/"}
    return urls | {"key": text(spki), "log_id": text(sha256(spki).digest())} | more


def test_names_are_added_once_and_leave_the_rest_of_the_file_alone(run):
    run.config.write_text("# mine")
    assert "Would add" in run("log", "add", "go-sumdb", "--dry-run").out
    assert run.config.read_text() == "# mine"
    assert len(run("log", "add", "go-sumdb", "rekor", "--json").json["added"]) == 3
    names = [log["name"] for log in run("log", "list", "--json").json["logs"]]
    again = run("log", "add", *names, "--json")
    assert (again.code, len(again.json["present"])) == (0, 3)
    assert {(log.pin, log.url, log.api) for log in load(run.config).log} == {
        (entry.pin, entry.url, entry.api) for entry in KNOWN.values()
    }
    assert len(load(run.config).log) == len(KNOWN)
    assert run.config.read_text().startswith("# mine\n")


@pytest.mark.parametrize(
    ("config", "words", "cause"),
    [
        ("", ["go-sumdb", "go-sum"], "There are go-sumdb"),
        ("", [], "witness log list"),
        ("", ["rekor", "--url", "http://127.0.0.1:1"], "one log"),
        ("\n".join(KNOWN["go-sumdb"].toml()), ["go-sumdb", "--url", "http://127.0.0.1:1"], "that url"),
        ("", ["--from", "missing.json"], "cannot read"),
        ('[node]\nname = "my witness"', ["go-sumdb"], "space"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_nothing(run, config, words, cause):
    run.config.write_text(config)
    result = run("log", "add", *words)
    assert (result.code, cause in result.err, run.config.read_text()) == (2, True, config)


def test_a_ct_list_gives_its_live_static_logs(add):
    first = ct_log("a.example/2099", state={"usable": {}})
    tiled = [
        first,
        ct_log("retired.example", state={"retired": {}}),
        ct_log("old.example", temporal_interval={"end_exclusive": "2020-01-01T00:00:00Z"}),
        ct_log("damaged.example", log_id=first["log_id"]),
        ct_log("junk.example", b"junk"),
        first | {"submission_url": "https://twin.example"},
        ct_log("quote.example", monitoring_url='https://mon.example/"\n[[alert]]'),
        ct_log("b.example"),
    ]
    document = {"operators": [{"logs": [{"url": "https://classic.example"}], "tiled_logs": tiled}]}
    assert add(document, "B.example")[1] == [("b.example", "static-ct", "https://mon.example/b.example")]
    result, logs = add(document, "--json")
    assert logs[1:] == [("a.example/2099", "static-ct", "https://mon.example/a.example/2099")]
    assert len(result.json["left_out"]) == 7
    assert add(document, "classic")[0].code == add(document, "b.example", "nowhere")[0].code == 2


def test_a_ct_lists_key_opens_the_real_logs_checkpoint(add, run):
    vkey = next(
        line for line in shared("data/c2sp/keys.txt").read_text().split() if line.startswith("rome.ct")
    )
    add({"operators": [{"tiled_logs": [ct_log("rome.ct.filippo.io/2024h1", VerifierKey.parse(vkey).raw)]}]})
    note = SignedNote.parse(shared("data/c2sp/checkpoints/rome-static-ct.txt").read_text())
    assert note.open([load(run.config).log[0].pin.key])


def test_a_trusted_root_gives_rekor_v2_and_the_rekor_v1_that_we_know(add, run):
    def tlog(host, spki, id=None, **valid):
        key, id = {"rawBytes": text(spki), "validFor": valid}, id or sha256(spki).digest()
        return {"baseUrl": f"https://{host}", "publicKey": key, "logId": {"keyId": text(id)}}

    log = SimLog("v2.example")
    spki = log.key.key.public_key().public_bytes(*SPKI)
    id = sha256(b"v2.example\n\1" + log.key.public_key.raw).digest()
    tlogs = [
        tlog("rekor.sigstore.dev", KNOWN["rekor-v1"].pin.key.raw),
        tlog("v2.example", spki, id),
        tlog("v1.example", spki),
        tlog("old.example", spki, id, end="2020-01-01T00:00:00Z"),
    ]
    result, logs = add({"tlogs": tlogs})
    assert logs == [
        ("rekor.sigstore.dev - 1193050959916656506", "rekor-v1", "https://rekor.sigstore.dev"),
        ("v2.example", "tiles", "https://v2.example/api/v2"),
    ]
    assert load(run.config).log[1].pin == log.pin
    assert "v1.example: the file lacks its origin" in result.out
    assert "old.example: its key has expired" in result.out


def test_a_policy_gives_its_logs_but_never_a_second_key(add):
    tiled, pushing, raw = SimLog("tiled"), SimLog("pushing"), SimLog().key.public_key.raw
    policy = f"log {tiled.vkey} https://t.example/\nlog {pushing.vkey}\n\tlog {raw.hex()} https://s.example\n"
    result, logs = add(f"# logs\n{policy}log {SimLog('tiled').vkey}\nlog junk\nquorum none\n")
    assert logs == [
        ("tiled", "tiles", "https://t.example"),
        ("pushing", "tiles", None),
        (sigsum_key(raw).name, "sigsum", "https://s.example"),
    ]
    assert "tiled: the configuration has another key" in result.out
    assert "line 6: a vkey is" in result.out


@pytest.mark.parametrize(
    "content", ["", "<html>", "{", {}, {"tlogs": 1}, {"operators": [{"tiled_logs": [1]}]}]
)
def test_another_file_is_refused_by_name(add, content):
    result, logs = add(content)
    assert (result.code, logs, "/file: " in result.err) == (2, [], True)


def test_one_command_makes_a_monitor_that_raises_the_alarm_and_signs_nothing(witnesses, run, tmp_path):
    registry, hook = witnesses.registry, Receiver()
    registry.grow(4)
    place = (
        "--registry",
        registry.origin,
        "--registry-key",
        registry.key.public_key,
        "--url",
        witnesses.registry_url,
    )
    made = run("init", "--watch-only", *place, "--alert", witnesses.serve(hook))
    assert (made.code, run.config.stat().st_mode & 0o777) == (0, 0o600)
    assert run("once").code == 0
    registry.fork("other", at=2)
    registry.grow(2, branch="other")
    registry.show("other")
    assert (run("once").code, hook.events) == (1, [("opened", "split-view"), ("explained", "split-view")])
    assert not any("witness_sig" in path.read_text() for path in (tmp_path / "public").rglob("*.json*"))


def test_a_monitor_of_a_named_log_takes_its_real_head(witnesses, run):
    note = shared("data/c2sp/checkpoints/sumdb-30055305.txt").read_bytes()

    async def serve(request):
        return Response(200, note) if request.url.endswith("/latest") else Response(404)

    made = run("init", "--watch-only", "--log", "go-sumdb", "--url", url := witnesses.serve(serve))
    assert "alerts nobody" in made.out
    assert [log.url for log in load(run.config).log] == [url]
    status = run("once", "--json").json
    assert (status["level"], status["watch_only"], status["logs"][0]["tree_size"]) == ("ok", True, 30055305)


def test_init_makes_nothing_that_was_not_asked_for(run, tmp_path):
    for words in (["--watch-only"], ["--log", "nope"], ["--log", "go-sumdb", "--alert", "nonesuch://x"]):
        assert run("init", *words).code == 2
    assert list(tmp_path.iterdir()) == []
    run.config.write_text("")
    assert "watch_only = true" in run("init", "--watch-only").err
    assert list(tmp_path.iterdir()) == [run.config]
