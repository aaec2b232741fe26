"""Targets that only parse. No URL, path or command in their input is opened."""

import json
import tomllib
from base64 import b64encode
from dataclasses import replace
from ipaddress import ip_address
from itertools import pairwise
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization

from gossip import directory, messages
from gossip.discovery import Record
from gossip.sightings import Sightings
from tests.fuzz import resign
from tests.fuzz.mutate import parsed, text_of
from tests.fuzz.scene import (
    BOB,
    CHECKPOINT,
    DOSSIER,
    FORMER_KEY,
    HONEST,
    NOTE,
    NOW,
    SCENE,
    day_file,
    evidence,
    reference_feed,
)
from tests.fuzz.table import target
from tests.sim.world import SimNetwork, VirtualClock
from tests.support.gossip import message
from witness.cli import seal as seal_options
from witness.cli import verify as verify_options
from witness.cli._trail_options import read_runs
from witness.config.load import parse
from witness.core import jsontext
from witness.core.ed25519 import PublicKey
from witness.core.encoding import b64url, printable
from witness.core.errors import Invalid, LocalError, Outage
from witness.core.jsontext import load_object, loads
from witness.evidence import offline
from witness.evidence.file import evidence_json, heads_of, open_evidence, summary
from witness.evidence.pins import head_json
from witness.f916.citizens import key_history
from witness.f916.client import RegistryClient
from witness.f916.directory import listing, rows
from witness.f916.dossier import read_page
from witness.f916.receipts import open_receipt, receipt_payload
from witness.f916.registry_rotation import RegistryRotation, read_history
from witness.f916.rows import row_hash
from witness.f916.seals import read_seal
from witness.f916.witness_rotation import Rotation, Statement
from witness.node.node import pins_of
from witness.publish.cursor import Cursor
from witness.signer import signedlines
from witness.sim.registry import EVENTS, LEDGER
from witness.system.clock import iso, read_duration, read_iso, span
from witness.system.dns import read_domain
from witness.system.files import decode_text
from witness.system.http import Response
from witness.system.keytext import key_text, parse_keys
from witness.system.pace import Pace, Rate
from witness.system.urls import base_url, canonical_origin, folder_of
from witness.web.strangers import Strangers

EXAMPLES = Path(__file__).parents[2] / "config"


@target(
    lambda: [CHECKPOINT, '{"a":[1.5e300,-0.0,"\\ud800\\u0000",{"\\"[":null}],"é":true}', "[" * 64 + "]" * 64]
)
def json_text(data):
    value = loads(data, "it")
    assert value == json.loads(data.decode("utf-8-sig"))
    canonical = jsontext.canonical(value)
    assert jsontext.canonical(loads(canonical, "it")) == canonical
    return True


@target(
    lambda: ["é\r\nb\n".encode("utf-8-sig")], refused=["a\n".encode(name) for name in ("utf-16", "utf-16-be")]
)
def saved_text(data):
    text = decode_text(data, "it")
    assert "\r" not in text
    assert printable(text).isprintable()
    return text.encode()


@target(lambda: ["https://Registry.example:443/", "http://[::1]:80", "https://bücher.example:8/a/"])
def url(data):
    prefix = base_url(text_of(data))
    assert base_url(prefix) == prefix
    origin = canonical_origin("/".join(prefix.split("/")[:3]))
    assert canonical_origin(origin) == origin
    assert Cursor.parse(f"{folder_of(origin)}:1")
    return True


@target(lambda: ["Example.org.", "bücher.example"])
def domain(data):
    name = read_domain(text_of(data))
    assert read_domain(name) == name
    return True


@target(lambda: [iso(NOW), "2026-01-01T00:00:00+02:00"])
def instant(data):
    at = read_iso(text_of(data), "it")
    assert read_iso(iso(at), "it") == at
    return True


@target(lambda: ["1.5h", "200ms"])
def duration(data):
    return span(read_duration(text_of(data)))


@target(lambda: ["8/10s", "1 / m"])
def rate(data):
    assert Rate.parse(text_of(data)).seconds > 0
    return True


@target(lambda: ["120", "Fri, 15 Jan 2027 08:10:00 GMT"], refusals=())
def retry_after(data):
    pace = Pace(VirtualClock())
    pace.heed(Response(429, b"", {"retry-after": text_of(data)}))
    assert 0 <= pace.pause <= 3600
    return pace.pause


@target(lambda: ["203.0.113.7, 10.0.0.1", "2001:db8::1, ::ffff:10.0.0.2"], refusals=())
def forwarded_for(data):
    caller = Strangers.address("10.0.0.9", text_of(data), ["10.0.0.0/8"])
    assert caller.isascii()
    return caller != "10.0.0.9"


@target(lambda: ["0", "a.example:12,b.example_8080:7"])
def cursor(data):
    found = Cursor.parse(text_of(data))
    assert Cursor.parse(str(found)) == found
    return True


@target(lambda: [str(BOB.public_key)])
def public_key(data):
    assert str(PublicKey.parse(text_of(data))).encode() == data
    return True


@target(lambda: [f' "{BOB.public_key}=" ', f"{SCENE.log.vkey[:30]}\n{SCENE.log.vkey[30:]}"])
def pasted_key(data):
    key = offline.read_key(text_of(data))
    assert offline.read_key(str(key)) == key
    return True


@target(lambda: ["7 10-19,15-30 0"])
def event_numbers(data):
    spans = read_runs([text_of(data)]).spans
    assert all(first <= last for first, last in spans)
    assert all(last + 1 < first for (_, last), (first, _) in pairwise(spans))
    assert read_runs([f"{first}-{last}" for first, last in spans]).spans == spans
    return spans


@target(lambda: [SCENE.new.root.hex(), b64encode(SCENE.new.root)])
def leaf_hash_option(data):
    raw = verify_options._leaf_hash(text_of(data))
    assert verify_options._leaf_hash(raw.hex()) == raw
    return True


@target(lambda: ["192.0.2.1", "[2001:db8::1]:5353"])
def name_server_option(data):
    host, port = seal_options._address(text_of(data))
    assert ip_address(host) is not None and 0 < port < 65536
    return True


def _private_keys():
    form = serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH, serialization.NoEncryption()
    pem = key_text(BOB, None)
    reference = {"public_key": str(BOB.public_key), "private_key_pkcs8_b64": pem.decode().split("\n")[1]}
    return [pem, BOB.key.private_bytes(*form), reference]


@target(_private_keys, refusals=(LocalError,))
def private_key(data):
    for key in parse_keys(text_of(data), "it"):
        assert parse_keys(key_text(key, None).decode(), "it")[0].public_key == key.public_key
    return True


def _configurations():
    key, vkey = BOB.public_key, SCENE.log.vkey
    ssh = BOB.key.public_key().public_bytes(
        serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
    )
    full = f"""
        [node]
        name = "alice"
        state_dir = "state"
        listen = "[::1]:7916"
        trusted_proxies = ["10.0.0.0/8"]
        cosign = ["ed25519"]
        [key]
        ssh_agent = "{ssh.decode()}"
        [[registry]]
        origin = "https://registry.example"
        key = "{SCENE.registry.key.public_key}"
        rate = "8/10s"
        witness_id = 6
        note_name = "registry.example"
        append_to = ["feed.jsonl"]
        [[log]]
        vkey = "{vkey}"
        origin = "log.example/main"
        qpd = 24
        [gossip]
        discover = ["example.org"]
        resolver = "127.0.0.1:53"
        [[peer]]
        key = "{key}"
        name = "bob"
        [[feed]]
        url = "https://bob.example/feed.jsonl"
        max_silence = "1d"
        [[alert]]
        webhook = {{ env = "ALERT_URL" }}
        [[publish]]
        command = "true word"
        [[subscriber]]
        name = "reader"
        webhook = "https://reader.example"
        """
    return [full, (EXAMPLES / "witness.toml").read_text()]


@target(_configurations, refusals=(Invalid, LocalError))
def configuration(data):
    return pins_of(parse(decode_text(data, "it"), Path("/nonexistent")))


@target(lambda: [head_json(SCENE.new), {"note": NOTE}], resign=resign.by_everybody)
def head(data, honest=True):
    opened = SCENE.pins.open(loads(data, "it"))
    assert opened in HONEST or not honest
    assert SCENE.pins.open(loads(jsontext.dumps(head_json(opened)), "it")) == opened
    return True


def _signed_in_evidence():
    return {each for document in evidence() for each in heads_of(open_evidence(document, SCENE.pins))}


_ACCUSED = _signed_in_evidence()


@target(evidence, resign=resign.by_everybody, runs=100)
def evidence_file(data, honest=True):
    document = loads(data, "it")
    proved = offline.check(document, [SCENE.registry.key.public_key, SCENE.log.pin.key])
    assert {each.root for each in heads_of(proved.evidence)} <= {each.root for each in _ACCUSED} or not honest
    opened = open_evidence(document, SCENE.pins)
    assert open_evidence(loads(jsontext.dumps(evidence_json(opened)), "it"), SCENE.pins) == opened
    return summary(opened).encode()


@target(lambda: [CHECKPOINT], resign=resign.by_everybody, runs=80)
def key_history_of_a_registry(data, honest=True):
    rotations = read_history(load_object(data, "it"))
    assert rotations in ((), read_history(CHECKPOINT)) or not honest
    for rotation in rotations:
        assert RegistryRotation.open(rotation.to_json(), rotation.old) == rotation
    return rotations


_ROTATION = Rotation.make(FORMER_KEY, BOB, NOW, [Statement.make(None, 6, 1, FORMER_KEY, BOB)])


@target(lambda: [_ROTATION.to_json()], runs=80)
def rotation_of_a_witness(data):
    rotation = Rotation.open(loads(data, "it"))
    assert replace(rotation, statements=()) == replace(_ROTATION, statements=())
    assert Rotation.open(rotation.to_json()) == rotation
    return True


_RECEIPT = receipt_payload(SCENE.new.log, SCENE.new.size, SCENE.new.root, 6, 0, NOW)


@target(
    lambda: [{"payload": _RECEIPT, "sig": b64url(SCENE.registry.key.sign(_RECEIPT.encode()))}],
    resign=resign.by_everybody,
)
def receipt(data, honest=True):
    opened = open_receipt(loads(data, "it"), SCENE.registry.pin, 6, SCENE.new)
    assert opened.payload == _RECEIPT or not honest
    return iso(opened.received_at) if honest else True


@target(lambda: [SCENE.registry.history(log).rows[-1] for log in (EVENTS, LEDGER)])
def row(data):
    fields = load_object(data, "it")
    return [row_hash(log, fields) for log in (EVENTS, LEDGER)]


@target(lambda: [DOSSIER])
def dossier_page(data):
    events = read_page(load_object(data, "it")).events
    seals = [seal for event in events if (seal := read_seal(event, "diary"))]
    return key_history(events).active and [seal.payload("ada") for seal in seals]


def _answering(data):
    async def registry(_):
        return Response(200, data)

    origin = SCENE.registry.origin
    return RegistryClient(SimNetwork({origin: registry}), origin, Pace(VirtualClock()))


@target(lambda: [SCENE.answer("/api/witnesses")], refusals=(Outage,))
async def witness_directory(data):
    found = directory.suggestions(await rows(_answering(data)), ())
    for suggestion in found:
        assert all(line.isprintable() for line in suggestion.toml())
        entry = {"name": suggestion.name, "url": suggestion.url, "key": suggestion.key}
        assert tomllib.loads("\n".join(suggestion.toml())) == (
            {} if suggestion.obstacle else {"feed": [entry | {"poll": "5m", "optional": True}]}
        )
    return found


@target(lambda: [SCENE.answer("/api/witnesses")], refusals=(Outage,), runs=60)
async def own_listing(data):
    return await listing(_answering(data), 1)


@target(lambda: [str(Record("https://bob.example", BOB.public_key))])
def dns_record(data):
    record = Record.parse(text_of(data))
    assert Record.parse(str(record)) == record
    return True


@target(lambda: [message(BOB, BOB.public_key, NOW, heads=[head_json(SCENE.new)])[0]])
def gossip_message(data):
    return messages.unpack(data)


@target(lambda: [resign.as_bob(b"{}")], runs=60)
def gossip_headers(data):
    if not isinstance(headers := parsed(data), dict):
        return False
    assert messages.sender_of(b"{}", {name: str(value) for name, value in headers.items()}) == BOB.public_key
    with pytest.raises(Invalid):
        messages.sender_of(b"{ }", {name: str(value) for name, value in headers.items()})
    return True


@target(lambda: [reference_feed(), day_file()], refusals=(), resign=resign.by_everybody, runs=60)
def feed_lines(data, honest=True):
    seen = Sightings(SCENE.pins, BOB.public_key)
    for line in data.split(b"\n"):
        seen.take(line)
    assert seen.heads.keys() <= HONEST or not honest
    return any(seen.heads.values())


@target(lambda: [day_file()], refusals=(), resign=resign.by_the_witness, runs=60)
def signed_lines(data, honest=True):
    found = signedlines.signed_lines(text_of(data).split("\n"), [BOB.public_key])
    assert {item.line.text for item in found} <= set(day_file().split(b"\n")) or not honest
    return found
