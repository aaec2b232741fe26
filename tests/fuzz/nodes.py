"""Targets that put spoiled input through a real node, on a simulated network. None of its jobs may fault."""

import asyncio

from gossip import messages
from tests.fuzz import resign
from tests.fuzz.bench import start_without_a_store, witnessing
from tests.fuzz.c2sp import LOG_LIST
from tests.fuzz.files import logged
from tests.fuzz.mutate import text_of
from tests.fuzz.scene import BOB, CHECKPOINT, CONSISTENCY, NOTE, NOW, SCENE, Scene, day_file
from tests.fuzz.scene import reference_feed as feed
from tests.fuzz.table import empty_folder, target
from tests.sim.nodes import key_of
from tests.support.gossip import message, post
from witness.core.encoding import b64url
from witness.core.errors import LocalError
from witness.evidence.pins import head_json
from witness.f916.receipts import receipt_payload
from witness.runtime.jobs import Stage
from witness.signer import journal
from witness.signer.signedlines import signed_lines
from witness.sim.registry import EVENTS
from witness.system.http import Response

ALICE = key_of("alice").public_key
RUNS = 3
LOG = f'[[log]]\nvkey = "{SCENE.log.vkey}"\n'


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


@target(_messages, refusals=(), resign=resign.by_everybody, runs=RUNS)
async def node_gossip_request(data, folder, honest=True):
    data = resign.by_the_witness(data)
    async with witnessing(folder, honest=honest, peers=["bob"], more=LOG) as node:
        response = await post(node, data, resign.as_bob(data))
        await node.run()
        return response.status == 200


@target(_messages, refusals=(), runs=RUNS)
async def node_gossip_answer(data, folder):
    async def bob(request):
        body = resign.by_the_witness(data).replace(b"REQUEST", messages.digest(request.body).encode())
        return Response(200, body, resign.as_bob(body))

    async with witnessing(folder, peers=["bob"], more=LOG) as node:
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
    more = f'{LOG}url = "https://log.example"\n[[feed]]\nurl = "https://bob.example/{{origin_hash}}/checkpoint"\n'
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


def _own_file(name, pattern, **settings):
    """A published file after the loss of the store, or the mirror's after a crash."""

    async def written():
        async with witnessing(folder := empty_folder(), **settings) as node:
            await node.run()
            return [min(folder.glob(pattern)).read_bytes()]

    async def spoil(data, folder):
        async with witnessing(folder, **settings) as node:
            await node.run()
            (path := min(folder.glob(pattern))).write_bytes(data)
            await (node.start() if "mirror" in name else start_without_a_store(node))
            node.world.registry.show("other")
            await node.run()
            # The journal and the day file each hold the last head, and only one of them is spoiled.
            assert await node.last() == SCENE.new
            if pattern.endswith(".jsonl") and path.name != journal.FILE:
                texts = text_of(path.read_bytes()).split("\n")
                newest = await node.ctx.store.read(lambda tx: tx.lines.last(SCENE.registry.origin))
                assert newest.seq in [item.line.seq for item in signed_lines(texts, [ALICE])]
            return True

    spoil.__name__ = name
    target(lambda: asyncio.run(written()), refusals=(LocalError,), runs=2)(spoil)


_own_file("node_state_file", "alice/public/state.json")
_own_file("node_journal_file", "alice/public/journal.jsonl")
_own_file("node_day_file", "alice/public/*/2*.jsonl")
_own_file("node_latest_file", "alice/public/*/latest.jsonl")
_own_file("node_appended_feed", "alice/feed.jsonl", registry='append_to = ["feed.jsonl"]')
_own_file("node_mirror_cursor", f"alice/state/**/*{EVENTS}*/cursor")
_own_file("node_mirror_tree", f"alice/state/**/*{EVENTS}*/*.tree")
