"""Targets for what a command or a publisher is answered: by a registry, a witness, a web server or git."""

import os
import re
import zlib
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from unittest.mock import patch

import aiohttp
import msgspec

from gossip.tail import RECHECK, Changed, Position, follow
from tests.fuzz import resign
from tests.fuzz.keys import keeping
from tests.fuzz.mutate import dump, parsed, text_of
from tests.fuzz.scene import (
    AGENT,
    BOB,
    CHECKPOINT,
    COSIGNER,
    DOSSIER,
    FORMER_KEY,
    MEMORY,
    NOW,
    REGISTRY_KEY,
    SCENE,
    SECRET,
    Scene,
    configured,
    reference_feed,
)
from tests.fuzz.sockets import speaking
from tests.fuzz.table import empty_folder, saved, target
from tests.sim.world import SimNetwork, VirtualClock
from tests.support.feeds import feed_line
from tests.support.gossip import message
from witness.admin.doctor.remote import Probes
from witness.admin.doctor.results import Verdict
from witness.c2sp.keys import NoteSigner
from witness.core.errors import LocalError, Outage
from witness.core.jsontext import dumps, loads
from witness.f916.client import RegistryClient
from witness.f916.witness_rotation import Rotation, Statement
from witness.keys import load_identity
from witness.keys.history import write_rotations
from witness.keys.identity import Identity
from witness.keys.listing import Registrar
from witness.publish.destination import Edition
from witness.publish.git import GitRemote
from witness.seal import Policy, credentials
from witness.seal.memory import Memory
from witness.seal.write import create, enrol
from witness.system.client import Client
from witness.system.files import MAX_LINE
from witness.system.http import Request, Response
from witness.system.keytext import key_text
from witness.system.pace import Pace
from witness.system.process import Finished
from witness.trail import Trail
from witness.trail.anchor import anchor
from witness.trail.event import draft
from witness.trail.folder import ANCHORS, KEY, SETTINGS, Folder
from witness.trail.journal import EVENTS
from witness.trail.remote import ask
from witness.trail.settings import FORMAT_1
from witness.trail.signing import sign_head
from witness.trail.trust import Trust as TrailTrust
from witness.trail.verify import examine
from witness.verify import report
from witness.verify.bundle import Bundle
from witness.verify.fetch import fetch_bundle
from witness.verify.remote import Remote
from witness.verify.run import verify
from witness.verify.trust import Trust

ORIGIN = SCENE.registry.origin
_ECHO = b"400\n" + dump({"error": f"bad header: Bearer {SECRET}"})


def response_of(data):
    """The status is 200, unless the first line is another."""
    found = re.match(rb"([2-5][0-9][0-9])\n", data)
    return Response(int(found[1]), data[found.end() :]) if found else Response(200, data)


def _lying(route, data):
    """A scene whose registry does what it is asked, but answers `route` with `data`."""
    scene = Scene()
    scene.registry.faults[route] = lambda *_: response_of(data)
    return scene, Remote(SimNetwork({ORIGIN: scene.registry.handle}), ORIGIN, scene.registry.clock)


def _each_route(prefix, check, routes, **options):
    """A route that is sent the bearer secret may also echo it in an error."""
    for name, (route, seeds) in routes.items():

        def spoil(data, folder, route=route):
            return check(*_lying(route, data), folder)

        spoil.__name__ = f"{prefix}_{name}"
        echo = [_ECHO] if route in ("/api/keys", "/api/seal", "/api/witness") else []
        target(lambda seeds=seeds: seeds, refused=echo, **options)(spoil)


async def _enrolled(scene, remote, folder):
    """The key stays as it is, and a secret is kept only if it can be sent."""
    key, secret = saved(folder, "key", key_text(BOB, None)), folder / "secret"
    if "/api/register" not in scene.registry.faults:
        scene.citizens.register("bea").secret = saved(folder, "secret", SECRET.encode()).read_text()
    else:
        scene.registry.faults |= dict.fromkeys(
            ("/api/keys", "/api/keys/bea"), lambda *_: Response(200, b'{"keys":[]}')
        )
    known = secret.exists()
    try:
        with keeping(SECRET if known else "\0"):
            assert (await enrol(remote, "bea", "a model", key, secret)).key == BOB.public_key
    finally:
        assert key.read_bytes() == key_text(BOB, None)
        if secret.exists():
            assert secret.read_text().strip() == (SECRET if known else credentials.read_secret(secret))
    return True


_LISTED = {"handle": "bea", "keys": [{"public_key": str(BOB.public_key), "status": "active"}]}
_each_route(
    "enrol",
    _enrolled,
    {
        "register": ("/api/register", [{"handle": "bea", "secret": SECRET}]),
        "keys": ("/api/keys/bea", [_LISTED]),
        "bind": ("/api/keys", [{"bound": True, "chained": "0" * 64}]),
    },
    refusals=(LocalError, Outage),
    runs=12,
)


async def _sealed(scene, remote, folder):
    """The seal is remembered if, and only if, the command says that it was made."""
    files = saved(folder, "key", key_text(AGENT, None)), saved(folder, "secret", SECRET.encode())
    key = str(REGISTRY_KEY.public_key)
    policy = Policy(handle="ada", registry_key=key, registry=ORIGIN, state_dir=folder, plain_digest=True)
    digest = None
    try:
        with keeping(SECRET):
            digest = (await create(remote, MEMORY, "diary", policy, *files)).digest
        assert digest == sha256(MEMORY).hexdigest()
    finally:
        remembered = Memory(policy, "diary").read().seal
        assert (remembered and remembered.digest) == digest
    return True


_each_route(
    "seal_create",
    _sealed,
    {
        "seal": (
            "/api/seal",
            [{"sealed": new, "checked": not new, "chained": "0" * 64} for new in (True, False)],
        ),
        "list": ("/api/seals", [SCENE.answer("/api/seals?citizen=ada&label=diary")]),
    },
    refusals=(LocalError, Outage),
    runs=12,
)


async def _registered(scene, remote, folder):
    """It makes a row or moves one to the new key. Whatever it is told, our rotation stays what it was."""
    rotating = "/api/witnesses" in scene.registry.faults
    config = configured(folder, '[key]\nfile = "key"', "witness_id = 1" if rotating else "")
    saved(folder, "key", key_text(FORMER_KEY, None) + key_text(BOB, None)).chmod(0o600)
    config.node.state_dir.mkdir()
    statement = Statement.make(ORIGIN, 1, 1, FORMER_KEY, BOB)
    write_rotations(config, [Rotation.make(FORMER_KEY, BOB, NOW, [statement])])
    scene.directory.rows[1]["public_key"] = str(FORMER_KEY.public_key)
    client = RegistryClient(remote.http, ORIGIN, Pace(remote.clock))
    registrar = Registrar(config, config.registry[0], client, load_identity(config), SECRET, NOW)
    try:
        with keeping(SECRET):
            outcome = await registrar.run("bob", "https://bob.example/latest.jsonl")
    finally:
        [kept] = load_identity(config).rotations
        assert (kept.old, kept.new, kept.starts_at) == (FORMER_KEY.public_key, BOB.public_key, NOW)
    assert outcome.public_key == str(BOB.public_key)
    return dumps(outcome._asdict())


_ROW = SCENE.directory.rows[1] | {"public_key": str(FORMER_KEY.public_key)}
_each_route(
    "register",
    _registered,
    {
        "rows": ("/api/witnesses", [{"witnesses": [_ROW]}]),
        "answer": ("/api/witness", [{"registered": True, "witness_id": 2}]),
    },
    refusals=(LocalError, Outage),
    runs=12,
)


async def _fetched(scene, remote, folder):
    """The bundle that it saves gets the same verdict offline, and an honest registry is never accused."""
    ahead = feed_line(scene.registry.grow(), BOB, NOW, consistency="verified from 6")
    feed = saved(folder, "feed.jsonl", reference_feed() + ahead)
    scene.registry.faults.setdefault("/api/record/ada", lambda *_: Response(200, dump(DOSSIER)))
    trust = Trust(REGISTRY_KEY.public_key, frozenset([BOB.public_key]))
    found = await fetch_bundle(remote, "ada", [str(feed)], trust, folder / "bundle")
    assert not found.evidence
    assert all(check.text.isprintable() for check in found.checks)
    assert {path.name for path in folder.iterdir()} == {"feed.jsonl", "bundle"}
    if witnessed := found.verdict is report.Verdict.WITNESSED:
        assert verify(Bundle(folder / "bundle").files(), trust).verdict is found.verdict
    return witnessed


def _bridge():
    scene = Scene()
    scene.registry.grow()
    return scene.answer("/api/checkpoint/consistency?log=identity_events&from=6&to=7")


_each_route(
    "fetch",
    _fetched,
    {
        "dossier": ("/api/record/ada", [DOSSIER]),
        "proof": (
            "/api/checkpoint/consistency",
            [_bridge()],
        ),
    },
    refusals=(Outage,),
    runs=8,
)


async def _examined(folder, registry, peer):
    async def bob(_):
        return Response(200, peer, resign.as_bob(peer))

    more = f'[[peer]]\nurl = "https://bob.example"\nkey = "{BOB.public_key}"'
    _, remote = _lying("/api/checkpoint", registry)
    remote.http.hosts["https://bob.example"] = bob
    pins = {ORIGIN: SCENE.registry.pin}
    results = await Probes(
        configured(folder, more), Identity.of(AGENT), pins, remote.http, remote.clock
    ).run()
    assert all(result.detail.isprintable() for result in results)
    return all(
        result.verdict is Verdict.OK for result in results if result.area in ("pins", "peers", "clock")
    )


_GREETING = message(BOB, AGENT.public_key, NOW)[0].replace(b'"have":{}', b'"have":{"heads":1}')


@target(lambda: [CHECKPOINT], refusals=(), resign=resign.by_everybody, runs=12)
async def doctor_registry(data, folder, honest=True):
    return await _examined(folder, data, _GREETING)


@target(lambda: [_GREETING], refusals=(), runs=12)
async def doctor_peer(data, folder):
    return await _examined(folder, dump(CHECKPOINT), data)


def _trail(folder):
    """The same in every run, with two events and Bob as its witness."""
    listed = [{"url": "https://bob.example", "vkey": COSIGNER.vkey}]
    saved(
        folder,
        SETTINGS,
        dump({"format": FORMAT_1, "vkey": NoteSigner("agent", AGENT).vkey, "witnesses": listed}),
    )
    for name, content in ((KEY, key_text(AGENT, None)), (EVENTS, b""), (ANCHORS, b"")):
        saved(folder, name, content)
    trail = Folder(folder)
    with patch("secrets.token_hex", lambda size: "00" * size):  # the events' salts
        trail.journal.append([draft("input", "user", (), {})] * 2, VirtualClock())
    return trail


@cache
def _cosigned():
    """The trail's own note, and Bob's line for it."""
    note = sign_head(_trail(empty_folder("seed"))).note
    return str(note), COSIGNER.cosign(note.checkpoint, NOW // 1000)


def _bob_says(*answers):
    """In turn, and the last one for good."""
    left = list(answers)

    async def bob(_):
        return response_of(left.pop(0) if len(left) > 1 else left[0])

    return SimNetwork({"https://bob.example": bob})


@target(lambda: [_cosigned()[1], b"409\n1\n"], refused=[b"422\nno"], refusals=(), runs=12)
async def trail_anchor_answer(data, folder):
    """No answer can break a sound trail, and only a cosignature that verifies counts."""
    done = await anchor(
        _trail(folder), _bob_says(data, _cosigned()[1].encode() if data[:3] == b"409" else data)
    )
    found = Trail(folder).verify()
    assert found.intact
    assert bool(found.anchored) == bool(done.cosigned)
    return found.anchored


@target(lambda: ["".join(_cosigned())], refusals=(), runs=20)
async def trail_held_answer(data, folder):
    trail = _trail(folder)
    answers = await ask(_bob_says(data), "agent", {COSIGNER.key: "https://bob.example"})
    found = examine(trail, TrailTrust([trail.key]), answers)
    assert found.intact and found.anchored in (0, 2)
    assert not found.anchored or data.count(_cosigned()[0].partition("\n\n")[0].encode())
    return found.anchored


_OLD = b"".join(b"line %d of a feed that is long enough to be asked for by range\n" % n for n in range(6))
_NEW = _OLD + b"one more\nand another\n"
_START = len(_OLD) - 256


async def _followed(position, now, serve):
    """The lines taken. The position must survive being stored."""
    taken = []

    def take(line, whole):
        taken.extend([line] * whole)
        return True

    async def server(request):
        assert all(re.fullmatch("[ -~]+", value) for value in request.headers.values())
        return serve(request)

    try:
        await follow(
            SimNetwork({"https://bob.example": server}), "https://bob.example/feed", position, now, take
        )
    finally:
        assert msgspec.convert(loads(dumps(msgspec.to_builtins(position)), "it"), Position) == position
    return taken


def _honestly(content):
    def serve(request):
        if not (wanted := request.headers.get("Range")):
            return Response(200, content)
        start = int(wanted.removeprefix("bytes=").removesuffix("-"))
        span = {"content-range": f"bytes {start}-{len(content) - 1}/{len(content)}"}
        return Response(206, content[start:], span) if start < len(content) else Response(416)

    return serve


def _feed_answers():
    whole = f"{len(_NEW) - 1}/{len(_NEW)}"
    return [f'206\netag: "two"\ncontent-range: bytes {_START}-{whole}', '200\netag: W/"two"', "304"]


@target(_feed_answers, refused=["416\ncontent-range: bytes */0"], refusals=(), runs=100)
async def feed_headers(data):
    """One answer has a spoiled status and headers. After an honest one, each line has been taken once."""
    status, *lines = text_of(data).split("\n")
    status = int(status) if re.fullmatch("[2-5][0-9][0-9]", status) else 206
    headers = {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}
    position, heeded = Position(), False
    taken = await _followed(position, NOW, lambda _: Response(200, _OLD, {"etag": '"one"'}))
    with suppress(Outage, Changed):
        body = _NEW if status == 200 else _NEW[_START:]
        taken += await _followed(position, NOW, lambda _: Response(status, body, headers))
        heeded = True
    taken += await _followed(position, NOW, _honestly(_NEW))
    assert taken == _NEW.splitlines()
    return heeded


@target(lambda: [_NEW], refusals=(), runs=100)
async def feed_growth(data):
    """A whole reading notices every change but growth. One by range notices those in its last bytes."""
    for now, start in ((NOW + RECHECK, 0), (NOW, _START)):
        await _followed(position := Position(), NOW, _honestly(_OLD))
        try:
            taken = await _followed(position, now, _honestly(data))
        except Changed:
            taken = None
        added = [
            line.strip() if len(line) <= MAX_LINE else None for line in data[len(_OLD) :].split(b"\n")[:-1]
        ]
        assert taken == (added if data[start:].startswith(_OLD[start:]) else None)
    return taken


def _http_answers():
    return [
        b"HTTP/1.1 200 OK\r\nETag: a\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Encoding: deflate\r\nContent-Length: 10\r\n\r\n" + zlib.compress(b"{}"),
        b"HTTP/1.1 302 Found\r\nLocation: http://bob.example:80/moved?a=b\r\nContent-Length: 0\r\n\r\n",
        b"HTTP/1.1 308 Moved\r\nLocation: ../moved\r\nContent-Length: 0\r\n\r\n",
    ]


_ELSEWHERE = b"HTTP/1.1 302 Found\r\nLocation: //eve.example/\r\nContent-Length: 0\r\n\r\n"


@target(_http_answers, refused=[_ELSEWHERE], refusals=(Outage,), runs=40)
async def http_answer(data, folder):
    """The real client. Its connector leads to our socket whatever the URL, so a redirect reaches nobody else."""
    moved = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}"
    with speaking(folder / "web", lambda request: data if b"/hidden/feed " in request else moved) as requests:
        try:
            async with Client(5, aiohttp.UnixConnector(str(folder / "web"), force_close=True)) as http:
                with keeping("/hidden/feed"):
                    return (await http.fetch(Request("http://bob.example/hidden/feed"))).body == b"{}"
        finally:
            assert all(b"\r\nHost: bob.example\r\n" in request for request in requests)


class _Git:
    """Answers each run from a script: by subcommand, a list of outputs, in which a number is an exit status.

    The remote and the work tree decide the names in an output. What git works out itself has git's form.
    """

    def __init__(self, script, folder):
        self.script, self.folder, self.runs = script, folder, []
        self.parents, self.deadline = {}, 1

    async def run(self, words, stdin, variables):
        command = words[1:]
        while command[0] == "-c":
            command = command[2:]
        self.runs.append((command, stdin))
        if command == ["rev-parse", "--show-prefix"]:
            return Finished(0, "\n", "")
        if "--git-dir" in command:
            return Finished(0, f"{self.folder.parent}\n", "")
        outputs = self.script.get(command[0])
        output = outputs.pop(0) if isinstance(outputs, list) and outputs else ""
        if isinstance(output, int):
            return Finished(1, "", "fatal: no")
        output = str(output).encode(errors="surrogatepass")
        return Finished(0, self._output(command, stdin, output), "")

    def _output(self, command, stdin, scripted):
        new = f"{len(self.runs):040}"
        match command:
            case ["hash-object", "-w", *_]:
                return f"{new}\n" * stdin.count(b"\n")
            case ["commit-tree", "-p", parent, *_]:
                self.parents[new] = parent
            case ["rev-parse" | "merge-base", *_]:
                return f"{sha256(scripted).hexdigest()}\n" if scripted else ""
            case ["checkout-index", prefix, *_]:
                Path(prefix.removeprefix("--prefix=")).mkdir()
            case [name, *_] if name not in ("hash-object", "commit-tree", "write-tree", "merge-tree"):
                return os.fsdecode(scripted)
        return new + "\n"


_DAY = "registry.example/2027-01-15.jsonl"


def _git_scripts():
    start = {"symbolic-ref": ["refs/heads/main\n"] * 2, "ls-files": [f"state.json\0{_DAY}\0notes.txt\0"]}
    behind = start | {
        "ls-remote": [f"{'a' * 40}\trefs/heads/main\n"],
        "cat-file": [1],
        "rev-parse": ["b"] * 2,
    }
    behind |= {"merge-base": ["c"] * 2, "ls-tree": [f"journal.jsonl\0{_DAY}\0"], "push": [""]}
    return [start, behind, behind | {"diff": [f"{_DAY}\0", f"journal.jsonl\0{_DAY}\0", "notes.txt\0"]}]


@target(_git_scripts, refused=[_git_scripts()[1] | {"push": [1]}], refusals=(Outage,))
async def git_output(data, folder):
    """Nothing is forced, only published files are committed, and a push rests on the commit that was read."""
    if not isinstance(script := parsed(data), dict):
        return False
    git, into = _Git(script, folder / "public"), folder / "fetched"
    for made in (git.folder / "registry.example", into):
        made.mkdir(parents=True)
    for name in ("state.json", _DAY, "notes.txt"):
        saved(git.folder, name, b"")
    remote, published = GitRemote(git, "origin", None, "alice"), ["state.json", _DAY, "journal.jsonl"]
    try:
        with keeping("\0"):
            fetched = await remote.fetch(into, whole=False)
            await remote.send(Edition(published[:2], {"journal.jsonl": b""}))
    finally:
        read = [command[-1] for command, _ in git.runs if command[0] == "ls-tree"]
        for command, stdin in git.runs:
            if command[0] == "push":
                commit = command[-1].partition(":")[0]
                assert command[1:-1] == ["--quiet", "origin"] and commit.isalnum()
                assert not read or git.parents[commit] == read[0]
            if "--index-info" in command:
                assert {entry.partition("\t")[2] for entry in stdin.decode().split("\0")[:-1]} <= {*published}
            assert command[0] not in ("add", "commit")
    return fetched


@target(lambda: ["fatal: unable to access ' URL ': denied\nremote: ARGUMENT is wrong"], refusals=())
def program_errors(data):
    """What git or a hook says goes into a published incident, without the secrets that it was given."""
    text = data.decode(errors="replace").replace("ARGUMENT", SECRET)
    said = Finished(1, "", text.replace("URL", "https://alice:hunter2@git.example/x")).complaint(
        [f"--a={SECRET}"]
    )
    assert said.isprintable() and SECRET[-16:] not in said
    assert "hunter2" not in said or b"hunter2" in data
    return True
