"""Targets that send a request to a real node's web application. None may be answered with a fault."""

import asyncio
import re
import shutil
import socket
from contextlib import suppress
from functools import cache
from urllib.parse import quote_from_bytes, unquote_to_bytes

from aiohttp import web

from tests.fuzz import resign
from tests.fuzz.bench import Database, witnessing
from tests.fuzz.nodes import LOG, RUNS
from tests.fuzz.scene import NOTE, SCENE, Scene, evidence
from tests.fuzz.table import empty_folder, saved, target
from tests.sim.nodes import World
from witness.c2sp.checkpoint import origin_hash
from witness.evidence.pins import head_json
from witness.intake.pushes import Pushes
from witness.web.app import application
from witness.web.site import Site

PRIVATE = b"not-for-the-public"


async def ask(node, head, body=b""):
    """The status and the rest of the answer to these bytes, over a pair of sockets."""
    ready = asyncio.Event()
    ready.set()
    runner = web.AppRunner(application(Site(node.ctx, ready)), access_log=None, shutdown_timeout=0.01)
    await runner.setup()
    ours, theirs = socket.socketpair()
    await asyncio.get_running_loop().connect_accepted_socket(runner.server, theirs)
    reader, writer = await asyncio.open_connection(sock=ours)
    answer = b""
    try:
        more = b"Host: alice\r\nConnection: close\r\nContent-Length: %d" % len(body)
        writer.write(b"%b\r\n%b\r\n\r\n%b" % (head, more, body))
        with suppress(ConnectionError, asyncio.IncompleteReadError):
            answer = await reader.readuntil(b"\r\n\r\n")
            if b"text/event-stream" not in answer:
                answer += await reader.read()
    finally:
        writer.close()
        await runner.cleanup()
    status = int(answer[9:12] or 0)
    assert status < 500
    return status, answer


async def _post(node, route, body):
    """A round follows if the store has anything new for it."""
    before = node.db.content()
    status, _ = await ask(node, b"POST %b HTTP/1.1" % route, body)
    node.untouched = node.db.content() == before
    if not node.untouched:
        await node.run()
    return status


def _posted():
    return [head_json(SCENE.new), {"note": NOTE}, *evidence()]


@target(_posted, refusals=(), resign=resign.by_everybody, runs=RUNS)
async def web_submission(data, folder, honest=True):
    route = b"/v1/evidence" if b'"format"' in data else b"/v1/heads"
    async with witnessing(folder, honest=honest and route == b"/v1/heads", more=LOG) as node:
        return await _post(node, route, data) in (200, 202)


@target(lambda: [bytes(SCENE.log.request(3))], refusals=(), resign=resign.note, runs=RUNS)
async def web_add_checkpoint(data, folder, honest=True):
    async with witnessing(folder, honest=honest, more=LOG) as node:
        await node.ctx.part(Pushes).add_checkpoint(bytes(SCENE.log.request(0, 3)))
        return await _post(node, b"/add-checkpoint", data) == 200


@cache
def _published():
    """One node for all who only read. Its folder has what must not be served, and links that lead there."""

    async def start():
        world, scene = World(empty_folder("published")), Scene()
        world.registry, world.hosts[scene.registry.origin] = scene.registry, scene.registry.handle
        node = await world.node("alice", node='cosign = ["ed25519"]', more=LOG)
        node.db = Database()
        shutil.rmtree(node.config.node.public_dir)
        await node.start(init=True)
        await node.ctx.part(Pushes).add_checkpoint(bytes(SCENE.log.request(0, 3)))
        await node.run()
        return node

    node = asyncio.run(start())
    public = node.config.node.public_dir
    for folder in (public / ".git", public.with_name("public-not"), node.config.node.state_dir):
        folder.mkdir(exist_ok=True)
        saved(folder, "secret", PRIVATE)
        saved(folder, PRIVATE.decode(), b"")  # for a listing to show
    saved(public, ".draft", PRIVATE)
    links = {"out": "../state", "in": ".git", "file": "../state/secret", "loop": "loop", "same": "."}
    for name, to in links.items():
        (public / name).symlink_to(to)
    return node


def _get(path, *headers):
    node = _published()
    # Even if the route's guard failed, no request could name a file that is not this test's own.
    if unquote_to_bytes(path).count(b"..") > 2:
        return 0
    path = re.sub(rb"(?i)(?<=/public/)(?=/|%2f)", bytes(node.config.node.state_dir), path, count=1)
    before = node.db.content()
    status, answer = asyncio.run(ask(node, b"\r\n".join([b"GET %b HTTP/1.1" % path, *headers])))
    assert node.db.content() == before
    assert PRIVATE not in answer or PRIVATE in b"".join([path, *headers])
    return status


def _queries():
    return [
        "/v1/countersignatures?after= registry.example:1 &limit= 5 &registry= https://registry.example",
        "/v1/status?offset= 1",
        "/?offset= 1",
        "/v1/countersignatures\nLast-Event-ID: registry.example:1",
        f"/ {origin_hash(SCENE.log.pin.origin)} /checkpoint",
        '/public/ state.json\nRange: bytes=1-20\nAccept-Encoding: gzip\nIf-None-Match: "a"',
    ]


@target(_queries, refusals=(), runs=20)
def web_query(data):
    """A path, in which spaces only set the values apart, and then headers."""
    path, *headers = (line for line in re.split(b"[\r\n]", data + b"\nAccept: */*") if line)
    return _get(path.replace(b" ", b""), *headers) in (200, 206)


_HIDDEN = """\
.. / state / secret
%2e%2e %2f public-not / secret
same / .. / state /
loop / .. / out / secret
/ secret
.git / secret
.draft
out / secret
out /
in / secret
file
loop""".splitlines()


@target(
    lambda: ["state.json", "same / registry.example / latest.jsonl", "registry.example /"],
    refused=_HIDDEN,
    refusals=(),
    runs=20,
)
def web_public_path(data):
    """As it is, and with every byte escaped. Spaces only set the parts apart."""
    path = re.sub(rb"\s", b"", data)
    statuses = [_get(b"/public/" + each) for each in (path, quote_from_bytes(path, "").encode())]
    return 200 in statuses
