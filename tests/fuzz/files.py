"""Targets that run an offline tool on a folder in which one file, or one answer, is spoiled."""

import asyncio
import io
import shutil
from hashlib import sha256
from pathlib import Path
from types import SimpleNamespace

from tests.fuzz import resign
from tests.fuzz.c2sp import tlog_proof_text
from tests.fuzz.keys import keeping
from tests.fuzz.mutate import dump, parsed, text_of
from tests.fuzz.scene import (
    AGENT,
    BOB,
    CHECKPOINT,
    CONSISTENCY,
    DOSSIER,
    MEMORY,
    NOTE,
    POLICY,
    REGISTRY_KEY,
    SCENE,
    Scene,
    day_file,
    reference_feed,
)
from tests.fuzz.table import empty_folder, saved, target
from tests.sim.world import SimNetwork
from tests.support.command import witness
from witness.admin import takeover
from witness.c2sp.keys import NoteSigner
from witness.core.errors import Invalid, LocalError, Outage
from witness.core.jsontext import dumps
from witness.core.merkle import leaf_hash
from witness.f916.citizens import thumbprint
from witness.f916.dossier import read_page
from witness.seal import Policy
from witness.seal.check import Question, check
from witness.seal.credentials import read_key
from witness.seal.domains import check_binding
from witness.seal.network import Network
from witness.sim.registry import EVENTS
from witness.system.clock import Clock
from witness.system.http import Response
from witness.system.keytext import key_text
from witness.system.urls import base_url
from witness.trail import Broken, Trail, disclose
from witness.trail.event import Draft, in_the_clear, read_line, write_line
from witness.trail.fields import Opening
from witness.trail.folder import KEY, SETTINGS, Folder
from witness.trail.intake import Intake
from witness.trail.recorder import Recorder
from witness.trail.settings import FORMAT_1
from witness.trail.trust import Trust as TrailTrust
from witness.verify.report import Verdict
from witness.verify.run import Files, verify
from witness.verify.tlog import verify_tlog
from witness.verify.trust import Trust

V1 = Path(__file__).parents[1] / "trail" / "v1"
V2 = V1.with_name("v2")
INCLUSION = SCENE.answer(f"/api/proof?log={EVENTS}&event=5")


def _shown(report):
    assert all(each.text.isprintable() for each in report.checks)
    dumps(report.json())
    return report.verdict


def _verified(folder, honest, **spoiled):
    contents = {"witnesses": reference_feed()} | spoiled
    files = Files(**{name: [saved(folder, name, data)] for name, data in contents.items()})
    report = verify(files, Trust(REGISTRY_KEY.public_key, frozenset([BOB.public_key])))
    assert not (report.evidence and honest)
    return _shown(report) is not Verdict.DIVERGED and report.logs.get(EVENTS) is Verdict.WITNESSED


@target(lambda: [CHECKPOINT, CONSISTENCY, INCLUSION], refusals=(), resign=resign.by_everybody, runs=30)
def verify_answer(data, folder, honest=True):
    kind = (
        "checkpoints"
        if b"checkpoints" in data
        else "inclusions"
        if b"leaf_index" in data
        else "consistencies"
    )
    return _verified(folder, honest, **{kind: data})


@target(lambda: [DOSSIER], refusals=(), resign=resign.by_everybody, runs=30)
def verify_dossier(data, folder, honest=True):
    witnessed = _verified(folder, honest, dossiers=data)
    if witnessed and honest and (document := parsed(data)):
        assert document["events"] == DOSSIER["events"]
    return witnessed


@target(lambda: [reference_feed(), day_file()], refusals=(), resign=resign.by_everybody, runs=30)
def verify_feed(data, folder, honest=True):
    return _verified(folder, honest, consistencies=dump(CONSISTENCY), witnesses=data)


@target(lambda: [tlog_proof_text(), NOTE], refusals=(), resign=resign.note, runs=30)
def verify_tlog_file(data, folder, honest=True):
    leaf = leaf_hash(SCENE.log.entry(4)) if data.startswith(b"c2sp") else None
    report = verify_tlog(saved(folder, "policy", POLICY.encode()), [saved(folder, "file", data)], leaf)
    # The log can sign anything, but it cannot make the witness's cosignature.
    assert _shown(report) is not Verdict.WITNESSED or honest
    return report.verdict in (Verdict.WITNESSED, Verdict.WITNESS_UNUSABLE)


async def _seal_matches(scene, folder, content=MEMORY, **bundles):
    registry = scene.registry
    http = SimNetwork({registry.origin: registry.handle})
    terms = {"registry_key": str(REGISTRY_KEY.public_key), "max_age": 3600}
    terms |= {} if "bundle" in bundles else {"registry": registry.origin}
    policy = Policy(handle="ada", agent_keys=[str(AGENT.public_key)], state_dir=folder, **terms)
    outcome = await check(
        Question(content, "diary", policy, **bundles), Network(registry.clock, http, None, http)
    )
    _shown(outcome.report)
    return not outcome.failure


def _seal_answers():
    routes = ("/api/record/ada", "/api/seals?citizen=ada&label=diary", "/api/events?since=4")
    return [SCENE.answer(route) for route in routes]


@target(_seal_answers, refusals=(), resign=resign.by_everybody, runs=12)
async def seal_answer(data, folder, honest=True):
    scene = Scene()
    route = (
        "/api/record/ada" if b'"protocol"' in data else "/api/seals" if b"seals" in data else "/api/events"
    )
    scene.registry.faults[route] = lambda *_: Response(200, data)
    return await _seal_matches(scene, folder)


def _seal_file(name, pattern):
    """A file of a saved bundle, or the one in which a check remembers what it saw."""

    async def checked(folder):
        assert await _seal_matches(SCENE, folder, save_bundle=folder / "bundle")
        return min(folder.glob(pattern))

    def written():
        return [asyncio.run(checked(empty_folder())).read_bytes()]

    async def spoil(data, folder):
        (await checked(folder)).write_bytes(data)
        bundle = {"bundle": folder / "bundle"} if "bundle" in name else {}
        scene = Scene()
        scene.registry.grow()
        return await _seal_matches(scene, folder, **bundle)

    spoil.__name__ = name
    target(written, refusals=(), runs=3)(spoil)


_seal_file("seal_bundle_manifest", "bundle/bundle.json")
_seal_file("seal_bundle_rows", "bundle/rows.jsonl")
_seal_file("seal_bundle_signatures", "bundle/signatures.json")
_seal_file("seal_memory", "*/ada.diary.json")


@target(lambda: [key_text(AGENT, None)], refusals=(LocalError,), runs=40)
def agent_key_file(data, folder):
    return read_key(saved(folder, "key", data))


@target(lambda: [key_text(AGENT, None)], refusals=(LocalError,), runs=20)
def trail_key_file(data, folder):
    settings = {"format": FORMAT_1, "vkey": NoteSigner("agent", AGENT).vkey, "witnesses": []}
    saved(folder, SETTINGS, dump(settings))
    saved(folder, KEY, data)
    return Folder(folder).signer()


def _claims():
    key = thumbprint(AGENT.public_key)
    return [f"v=1; h=ada; k={key}", {"v": 1, "h": "ada", "k": key}]


@target(_claims, refusals=(Outage,))
async def domain_claim(data):
    """As the TXT record, and as the well-known file."""

    async def txt(_):
        return [data.decode(errors="replace")]

    async def well_known(_):
        return Response(200, data)

    http = SimNetwork({"https://ada.example": well_known})
    record = SimpleNamespace(handle="ada", events=read_page(DOSSIER).events)
    binding = await check_binding(
        "ada.example", record, Network(Clock(), http, SimpleNamespace(txt=txt), http)
    )
    return binding.holds


def _logged_events():
    digest, key, tail = (
        sha256(MEMORY).hexdigest(),
        thumbprint(BOB.public_key),
        "unsigned (bearer-authenticated)",
    )
    return [
        {"kind": "memory.seal", "detail": f"label='notes' sha256={digest}, {tail}", "created_at": 1},
        {"kind": "memory.seal-check", "detail": f"label='diary' still sha256={digest} (seal 1), {tail}"},
        {"kind": "key-revoke", "detail": f"{key} revoked", "citizen_seq": None},
    ]


def logged(registry, data, **fields):
    """Have the registry hash and log a row with the fields in `data`. False if it has no such fields."""
    if not isinstance(given := parsed(data), dict) or given.keys() & {"log", "branch", "hash", "id", "self"}:
        return False
    try:
        dumps(registry.append(**fields | given))
    except (Invalid, ValueError):
        return False
    return registry.stamp()


@target(_logged_events, refusals=(), runs=12)
async def seal_event(data, folder):
    """Whatever the registry logs, it cannot make the agent's signature on other content."""
    scene = Scene()
    if not logged(scene.registry, data, citizen_id=scene.ada.id, citizen="ada"):
        return False
    assert not await _seal_matches(scene, folder, b"other content")
    return await _seal_matches(scene, folder)


@target(lambda: [reference_feed()], refusals=(LocalError,), resign=resign.by_everybody, runs=30)
def takeover_feed(data, folder, honest=True):
    saved(folder, takeover.KEY_FILE, key_text(BOB, None))
    saved(folder, takeover.FEED, data)
    found = takeover.read_folder(folder, None, REGISTRY_KEY.public_key)
    roots = {item.root for signed in found.logs.values() for item in signed}
    assert roots <= {SCENE.old.root, SCENE.new.root, SCENE.ledger.root} or not honest
    return roots


def _reference_folder():
    """What `witness.mjs` keeps beside its feed."""
    private = key_text(BOB, None).decode().split("\n")[1]
    heads = {
        head.log.name: {"tree_size": head.size, "root": head.root.hex()} for head in (SCENE.new, SCENE.ledger)
    }
    return {
        "witness-key.json": {"public_key": str(BOB.public_key), "private_key_pkcs8_b64": private},
        "registry-key.json": {"registry_public_key": str(REGISTRY_KEY.public_key), "pinned_at": "2027-01-15"},
        "last-heads.json": heads,
    }


def _takeover_file(name):
    """Whatever it holds, a takeover gets the keys and the heads that the feed bears out, or is refused."""

    def spoil(data, folder):
        for other, content in _reference_folder().items():
            saved(folder, other, data if other == name else dump(content))
        saved(folder, takeover.FEED, reference_feed())
        with keeping(_reference_folder()["witness-key.json"]["private_key_pkcs8_b64"][-20:]):
            found = takeover.read_folder(folder, None, None)
        assert (found.key.public_key, found.pin.key) == (BOB.public_key, REGISTRY_KEY.public_key)
        assert {item.head for signed in found.logs.values() for item in signed} == {
            SCENE.old,
            SCENE.new,
            SCENE.ledger,
        }
        return True

    spoil.__name__ = f"takeover_{name.removesuffix('.json')}"
    beyond = [{EVENTS: {"tree_size": SCENE.new.size + 1}}] if name == "last-heads.json" else []
    target(lambda: [_reference_folder()[name]], refused=beyond, refusals=(LocalError,), runs=20)(spoil)


for _name in _reference_folder():
    _takeover_file(_name)


@target(lambda: [POLICY.replace("group all any bob\nquorum all", "quorum bob")], runs=40)
def trail_policy(data, folder):
    """It takes from the file the witnesses' URLs, which the policy's own reader passes over."""
    trust = TrailTrust.brought(None, (), saved(folder, "policy", data))
    assert trust.witnesses.keys() == set(trust.policy.witnesses.values())
    assert all(base_url(url) == url for url in trust.witnesses.values() if url)
    return all(trust.witnesses.values())


def _trail_file(name):
    def spoil(data, folder):
        shutil.copytree(V1 / "trail", folder, dirs_exist_ok=True)
        saved(folder, name, data)
        report = Trail(folder).verify(policy=V1 / "policy")  # offline
        if report.intact and report.anchored == 4:
            hashes = [[event.hash for event in Trail(path).events()][:4] for path in (folder, V1 / "trail")]
            assert hashes[0] == hashes[1]
        return report.intact

    spoil.__name__ = f"trail_{name.partition('.')[0]}_file"
    target(lambda: [(V1 / "trail" / name).read_bytes()], refusals=(LocalError,), runs=20)(spoil)


for _name in ("trail.json", "head.json", "anchors.jsonl", "events.jsonl"):
    _trail_file(_name)


@target(lambda: [(V1 / "disclosure.json").read_bytes()], refusals=(Invalid, LocalError, Broken), runs=40)
def trail_disclosure(data, folder):
    shown = disclose.check(saved(folder, "file", data), TrailTrust.brought(None, (), V1 / "policy"))
    recorded = {event.hash: event.payload for event in Trail(V1 / "trail").events()}
    assert all(event.redacted or event.payload == recorded[event.hash] for event in shown.events)
    return True


def _openings():
    return [entry["opening"].encode() for entry in parsed((V2 / "disclosure.json").read_bytes())["events"]]


@target(_openings, runs=60)
def trail_opening(data):
    """Whatever has a hash keeps it when a field is hidden."""
    opening = Opening.parse(data)
    assert opening.hash() == opening.without([("*",)]).hash()
    return list(opening.hidden()) or True


@target(lambda: (V1 / "trail" / "events.jsonl").read_bytes().splitlines())
def trail_line(data):
    event = read_line(data)
    assert event.redacted or read_line(event.without_payload()).hash == event.hash
    return dumps(event.json())


def _recorded():
    written = {"kind": "memory_write", "actor": "a", "payload": {"path": "m", "content": text_of(MEMORY)}}
    call = {
        "kind": "tool_call",
        "actor": "a",
        "parents": [-1],
        "payload": {"tool": "t", "arguments": {"n": 1.5}},
    }
    return [dump(written) + b"\n" + dump(call) + b"\n"]


def _trail_commands(folder):
    """The readers of a trail. Exit 70 is a crash."""
    memory = saved(folder, "memory", MEMORY)
    results = [
        witness("trail", command, folder, *more)
        for command, *more in (
            ["verify"],
            ["replay", "--allow-unanchored"],
            ["replay", "--json"],
            ["memory", memory],
            ["disclose", 1],
            ["redact", 1],
        )
    ]
    assert all(result.code != 70 for result in results), [result.err for result in results]
    return results[1].code == 0


@target(_recorded, runs=12)
def trail_input(data, folder):
    trail = Folder.create(folder, None, ())
    list(Intake(Recorder(trail, print), Clock(), lambda _: None).record(io.BytesIO(data)))
    assert Trail(folder).verify().intact
    return _trail_commands(folder)


def _committed():
    leaf = {"time": "2027-01-15T08:00:00.000Z", "actor": "agent"}
    return [
        leaf | {"kind": "memory_write", "payload": {"path": "m", "content": text_of(MEMORY)}},
        leaf | {"kind": "redaction", "payload": {"events": [[0, 0]], "reason": "personal"}},
    ]


@target(_committed, refusals=(), runs=12)
def trail_event(data, folder):
    """The trail's holder hashes whatever it likes into the chain, and hands the folder to a checker."""
    match parsed(data):
        case {"kind": str(kind), "actor": str(actor), "time": str(time), "payload": payload}:
            kind, actor, time = (text.encode(errors="replace").decode() for text in (kind, actor, time))
        case _:
            return False
    journal = Folder.create(folder, None, ()).journal
    first, prev = write_line(Draft("input", "user", (), in_the_clear(b"{}")), 0, time, journal.genesis)
    second, _ = write_line(Draft(kind, actor, (0,), in_the_clear(dump(payload))), 1, time, prev)
    journal.path.write_bytes(first + second)
    return _trail_commands(folder)
