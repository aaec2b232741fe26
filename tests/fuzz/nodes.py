"""Targets that put spoiled input through a real node, on a simulated network. None of its jobs may fault."""

import asyncio
import re
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import unquote_to_bytes

from aiohttp import web

from gossip import messages
from tests.fuzz import resign
from tests.fuzz.c2sp import LOG_LIST
from tests.fuzz.files import logged
from tests.fuzz.scene import BOB, CHECKPOINT, CONSISTENCY, HONEST, NOTE, NOW, SCENE, Scene, day_file, evidence
from tests.fuzz.scene import reference_feed as feed
from tests.fuzz.table import target
from tests.support.gossip import message, post
from witness.core.encoding import b64url
from witness.core.errors import LocalError
from witness.core.jsontext import dumps
from witness.evidence.file import open_evidence
from witness.evidence.pins import head_json
from witness.f916.receipts import receipt_payload
from witness.node.lanes import Stage
from witness.sim.nodes import World, key_of
from witness.sim.registry import EVENTS
from witness.store.sqlite import SqliteConnection
from witness.system.http import Response
from witness.web.app import application
from witness.web.site import Site

ALICE = key_of("alice").public_key
RUNS = 3
_LOG = f'[[log]]\nvkey = "{SCENE.log.vkey}"\n'


@asynccontextmanager
async def witnessing(folder, *, honest=True, **settings):
    """A node that has signed size 3, and is shown size 6 next. Afterwards it must still be sound.

    `honest` says that nobody has used the registry's key or the log's for the input.
    """
    world, scene = World(folder), Scene()
    world.registry, world.hosts[scene.registry.origin] = scene.registry, scene.registry.handle
    try:
        node = await world.node("alice", node='cosign = ["ed25519"]', **settings)
        _refuse_nul(node.db)
        scene.registry.show("other")
        await node.run(Stage.POLL, Stage.MIRROR)
        scene.registry.show("main")
        world.clock.advance(30)
        yield node
        dumps(await node.status())
        proved = [open_evidence(document, node.ctx.pins) for document in await node.evidence()]
        signed = await node.ctx.store.read(lambda tx: {state.head for state in tx.logs.all()})
        assert not honest or (signed <= HONEST and not proved)
        await _start_without_a_store(node)  # so all that it published can be read back
    finally:
        world.close()


async def _start_without_a_store(node):
    node.db.close()
    node.db = SqliteConnection(None)
    await node.start()


def _refuse_nul(db):
    """PostgreSQL cannot store a NUL in text, although SQLite can."""

    def guarded(run):
        def guard(sql, values=()):
            assert not any(isinstance(value, str) and "\0" in value for value in values), sql
            return run(sql, values)

        return guard

    db.rows, db.change = guarded(db.rows), guarded(db.change)


def serving(data, status=200, headers=None):
    async def handle(*_):
        return Response(status, data, headers or {})

    return handle


async def _signs(node):
    """Whether a round takes it to the new head. A second one comes after its patience has run out."""
    await node.run()
    signed = await node.last() == SCENE.new
    if await node.kinds():
        node.world.clock.advance(4000)
        await node.run()
    return signed


@target(lambda: [CHECKPOINT], refusals=(), resign=resign.by_everybody, runs=RUNS)
async def node_checkpoint(data, folder, honest=True):
    async with witnessing(folder, honest=honest) as node:
        node.world.registry.faults["/api/checkpoint"] = serving(data)
        return await _signs(node)


@target(lambda: [CONSISTENCY], refusals=(), resign=resign.by_everybody, runs=RUNS)
async def node_proof(data, folder, honest=True):
    async with witnessing(folder, honest=honest, registry="mirror = false") as node:
        node.world.registry.faults["/api/checkpoint/consistency"] = serving(data)
        return await _signs(node)


@target(lambda: [SCENE.answer("/api/events?since=0")], refusals=(), runs=RUNS)
async def node_rows(data, folder):
    async with witnessing(folder) as node:
        node.world.registry.faults["/api/checkpoint/consistency"] = serving(b"", 404)
        node.world.registry.faults["/api/events"] = serving(data)
        await _signs(node)
        return await node.last() == SCENE.new


def _rows():
    row = {"citizen_id": 1, "kind": "moderation", "detail": "text", "created_at": NOW}
    return [row | {"citizen_seq": 1, "citizen_prev": "0" * 64}, row | {"prev_hash": "1" * 64}]


@target(_rows, refusals=(), runs=RUNS)
async def node_logged_row(data, folder):
    async with witnessing(folder, honest=False) as node:
        head = logged(node.world.registry, data)
        await (node.run() if head else node.run(Stage.PUBLISH))
        return head and await node.last() == head


@target(lambda: [{"error": "try later"}], refusals=(), runs=RUNS)
async def node_error_page(data, folder):
    async with witnessing(folder, peers=["bob"]) as node:
        node.world.hosts = node.network.hosts = dict.fromkeys(
            (node.world.registry.origin, "https://bob.example"), serving(data, 500)
        )
        await _signs(node)
        return "unreachable" in await node.kinds()


def _pushed():
    payload = receipt_payload(SCENE.new.log, SCENE.new.size, SCENE.new.root, 2, 0, NOW)
    receipt = {"payload": payload, "sig": b64url(SCENE.registry.key.sign(payload.encode()))}
    return [{"accepted": True, "receipt": receipt}, {"accepted": False, "reason": "a larger head is held"}]


@target(_pushed, refusals=(), resign=resign.by_everybody, runs=RUNS)
async def node_receipt(data, folder, honest=True):
    async with witnessing(folder, registry="witness_id = 2") as node:
        node.world.registry.faults["/api/witnesses/2/countersignatures"] = serving(data)
        await _signs(node)
        return await node.ctx.store.read(lambda tx: tx.values.get(f"pushed/{SCENE.new.log}"))


def _messages():
    heads = [head_json(SCENE.new), {"note": NOTE}]
    questions = [{"head": head_json(SCENE.ledger), "hearsay": True}]
    items = {"heads": heads, "questions": questions, "lines": day_file().decode().splitlines()}
    body = message(BOB, ALICE, NOW + 30_000, **items)[0]
    return [body[:-1] + b',"remind":true,"reminder":["{}"],"re":"REQUEST"}']


def _as_bob(body):
    signature = b64url(BOB.sign(f"{messages.FORMAT}:{messages.digest(body)}".encode()))
    return {messages.KEY_HEADER: str(BOB.public_key), messages.SIGNATURE_HEADER: signature}


@target(_messages, refusals=(), resign=resign.by_everybody, runs=RUNS)
async def node_gossip_request(data, folder, honest=True):
    data = resign.by_the_witness(data)
    async with witnessing(folder, honest=honest, peers=["bob"], more=_LOG) as node:
        response = await post(node, data, _as_bob(data))
        await node.run()
        return response.status == 200


@target(_messages, refusals=(), runs=RUNS)
async def node_gossip_answer(data, folder):
    async def bob(request):
        body = resign.by_the_witness(data).replace(b"REQUEST", messages.digest(request.body).encode())
        return Response(200, body, _as_bob(body))

    async with witnessing(folder, peers=["bob"], more=_LOG) as node:
        node.world.hosts["https://bob.example"] = bob
        return await _signs(node) and not await node.kinds()


@target(lambda: [feed(), day_file()], refusals=(), resign=resign.by_everybody, runs=RUNS)
async def node_feed(data, folder, honest=True):
    more = f'[[feed]]\nurl = "https://bob.example/latest.jsonl"\nkey = "{BOB.public_key}"\n'
    async with witnessing(folder, honest=honest, more=more) as node:
        node.world.hosts["https://bob.example"] = serving(resign.by_the_witness(data))
        return await _signs(node) and not await node.kinds()


@target(lambda: [NOTE], refusals=(), resign=resign.note, runs=RUNS)
async def node_tiled_log(data, folder, honest=True):
    """The note comes from the log's own route, and from another witness's."""
    more = f'{_LOG}url = "https://log.example"\n[[feed]]\nurl = "https://bob.example/{{origin_hash}}/checkpoint"\n'
    async with witnessing(folder, honest=honest, more=more) as node:
        log = Scene().log
        node.world.hosts |= {"https://log.example": log.handle, "https://bob.example": serving(data)}
        for note in (log.note(3).encode(), data):
            log.fault = lambda route, tile, note=note: Response(200, note) if route == "/checkpoint" else tile
            await node.run(Stage.POLL)
        await _signs(node)
        return (await node.ctx.store.read(lambda tx: tx.logs.get(log.pin.log))).head == log.head()


@target(lambda: [LOG_LIST], refusals=(), runs=RUNS)
async def node_log_list(data, folder):
    async with witnessing(folder, more='[[log_list]]\nurl = "https://list.example/logs"') as node:
        node.world.hosts["https://list.example"] = serving(data)
        await _signs(node)
        return node.ctx.pins.logs


def _own_file(name, pattern):
    """A published file after the loss of the store, or the mirror's after a crash."""

    async def written():
        with TemporaryDirectory(prefix="witness-fuzz-") as folder:
            async with witnessing(Path(folder)) as node:
                await node.run()
                return [min(Path(folder).glob(pattern)).read_bytes()]

    async def spoil(data, folder):
        async with witnessing(folder) as node:
            await node.run()
            min(folder.glob(pattern)).write_bytes(data)
            await (node.start() if "mirror" in name else _start_without_a_store(node))
            node.world.registry.show("other")
            await node.run()
            # The state file and the day file each hold the last head, and only one of them is spoiled.
            assert await node.last() == SCENE.new
            return True

    spoil.__name__ = name
    target(lambda: asyncio.run(written()), refusals=(LocalError,), runs=2)(spoil)


_own_file("node_state_file", "alice/public/state.json")
_own_file("node_day_file", "alice/public/*/2*.jsonl")
_own_file("node_mirror_cursor", f"alice/state/**/*{EVENTS}*/cursor")
_own_file("node_mirror_tree", f"alice/state/**/*{EVENTS}*/*.tree")


async def _status_of(node, head, body=b""):
    """The status that the node's web application gives these bytes, on a loopback port of its own."""
    ready = asyncio.Event()
    ready.set()
    runner = web.AppRunner(application(Site(node.ctx, ready)), access_log=None, shutdown_timeout=0.01)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        reader, writer = await asyncio.open_connection(*runner.addresses[0])
        writer.write(b"%b\r\nHost: alice\r\nContent-Length: %d\r\n\r\n%b" % (head, len(body), body))
        try:
            status = int((await reader.readline())[9:12] or 0)
        except ConnectionError:
            status = 0
        writer.close()
    finally:
        await runner.cleanup()
    assert status < 500
    return status


def _posted():
    return [head_json(SCENE.new), {"note": NOTE}, *evidence()]


@target(_posted, refusals=(), resign=resign.by_everybody, runs=RUNS)
async def web_submission(data, folder, honest=True):
    route = b"evidence" if b'"format"' in data else b"heads"
    async with witnessing(folder, honest=honest and route == b"heads", more=_LOG) as node:
        status = await _status_of(node, b"POST /v1/%b HTTP/1.1" % route, data)
        await node.run()
        return status in (200, 202)


@target(lambda: [bytes(SCENE.log.request(3))], refusals=(), resign=resign.note, runs=RUNS)
async def web_add_checkpoint(data, folder, honest=True):
    async with witnessing(folder, honest=honest, more=_LOG) as node:
        bodies = (bytes(SCENE.log.request(0, 3)), data)
        statuses = [await _status_of(node, b"POST /add-checkpoint HTTP/1.1", body) for body in bodies]
        await node.run()
        return statuses == [200, 200]


def _queries():
    lines = "/v1/countersignatures?after= registry.example:1 &limit= 5 &registry= https://registry.example"
    return [
        lines,
        "/v1/status?offset= 1",
        "/?offset= 1",
        "/v1/countersignatures\nLast-Event-ID: registry.example:1",
    ]


@target(_queries, refusals=(), runs=RUNS)
async def web_query(data, folder):
    """A path, in which spaces only set the values apart, and then headers."""
    path, *headers = (line for line in re.split(b"[\r\n]", data + b"\nAccept: */*") if line)
    if b"public" in unquote_to_bytes(path := path.replace(b" ", b"")):  # that route opens what it is given
        return False
    async with witnessing(folder) as node:
        await node.run(Stage.PUBLISH)
        return await _status_of(node, b"\r\n".join([b"GET %b HTTP/1.1" % path, *headers])) == 200
