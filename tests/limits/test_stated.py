"""Each stated limit, just below and far above, against a real daemon under a cap on memory and CPU time."""

import json
import socket
import sys
import threading
import zlib
from contextlib import suppress
from itertools import repeat

import pytest

from tests.sim.tlog import SimLog
from tests.support.capped import once_capped, peak_megabytes, start_capped
from tests.support.command import wait_for
from tests.support.feeds import feed_line
from witness.core.ed25519 import PrivateKey
from witness.f916.heads import head_row
from witness.sim.registry import CHECKPOINT, CONSISTENCY, EVENTS, answer

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

KIB, MIB = 1 << 10, 1 << 20
OK = b"HTTP/1.1 200 OK\r\nConnection: close\r\n"


@pytest.fixture
def raw():
    """A host that answers each request with the pieces that `raw.pieces()` gives, however many."""

    class Host:
        pieces = list

    def serve():
        with suppress(OSError):
            while True:
                with listener.accept()[0] as caller, suppress(OSError):
                    caller.recv(1 << 16)
                    for piece in Host.pieces():
                        caller.sendall(piece)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        Host.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        threading.Thread(target=serve, daemon=True).start()
        yield Host
        listener.shutdown(socket.SHUT_RDWR)


def endless_gzip():
    packer = zlib.compressobj(wbits=31)
    yield (
        OK + b"Content-Encoding: gzip\r\n\r\n" + packer.compress(b" " * MIB) + packer.flush(zlib.Z_FULL_FLUSH)
    )
    yield from repeat((packer.compress(b" " * MIB) + packer.flush(zlib.Z_FULL_FLUSH)) * 256)


def endless():
    yield OK + b"\r\n"
    yield from repeat(b" " * MIB)


def reports(node, words):
    def found():
        return any(words in incident["detail"] for incident in node.get("/v1/status")["incidents"])

    wait_for(found, f"an incident that says {words!r}")


def signs(node, head):
    wait_for(lambda: node.sizes().get(EVENTS) == head.size and not node.get("/v1/status")["incidents"])


def nested(depth):
    return b"[" * depth + b"]" * depth


def test_a_fetched_body_its_nesting_and_its_time(witnesses, raw):
    registry, witnesses.registry_url = witnesses.registry, raw.url
    head = registry.grow(1)

    def body(padding):
        return b'{"checkpoints":[%s],"padding":%s}' % (json.dumps(head_row(head)).encode(), padding)

    def of_size(size):
        return body(b'"%s"' % (b"a" * (size - len(body(b'""')))))

    def sends(content):
        return lambda: [OK + b"\r\n", content]

    def drips():
        yield OK + b"\r\n"
        while raw.pieces is drips:
            yield b" "
            threading.Event().wait(0.05)

    raw.pieces = sends(body(b"0"))
    node = start_capped(witnesses.add(node='timeout = "2s"', registry='mirror = false\npoll = "50ms"'))
    larger, deeper = "larger than the limit of 8,388,608 bytes", "deeper than the limit of 64"
    for above, words, below in (
        (sends(of_size(8 * MIB + 1)), larger, of_size(8 * MIB)),
        (endless, larger, body(b"0")),
        (endless_gzip, larger, body(b"0")),
        (sends(body(nested(64))), deeper, body(nested(63))),
        (sends(body(nested(400_000))), deeper, body(b"0")),
        (sends(body(b"[%s0]" % (b"[]," * 2_700_000))), "500,000 values", body(b"[%s0]" % (b"[]," * 249_000))),
        (sends(body(nested(4_000_000))), "500,000 values", body(b'"%s"' % (b'[\\",' * 1_000_000))),
        (drips, "no whole answer within 2s", body(b"0")),
    ):
        raw.pieces = above
        reports(node, words)
        raw.pieces = sends(below)
        signs(node, head)
    assert peak_megabytes(node) < 160


def test_a_posted_body_its_nesting_and_a_strangers_requests(witnesses):
    log, head = SimLog(), witnesses.registry.grow(3)
    node = start_capped(witnesses.add(more=f'[[log]]\nvkey = "{log.vkey}"'))
    signs(node, head)
    known = json.dumps(head_row(head) | {"registry": head.log.origin}).encode()

    def says(route, body):
        refusal = node.post(route, body)
        return refusal.status, json.loads(refusal.body).get("error", "")

    assert says("/v1/heads", known[:-1] + b',"a":%s}' % nested(63))[0] == 200
    assert says("/v1/heads", known[:-1] + b',"a":%s}' % nested(64))[1].endswith("limit of 64")
    assert says("/v1/heads", known.ljust(MIB))[0] == 200
    assert says("/v1/evidence", nested(MIB // 2))[1].endswith("limit of 64")
    for route in ("/v1/heads", "/v1/evidence", "/gossip/v1/exchange"):
        for size in (MIB + 1, 64 * MIB):
            assert says(route, bytes(size)) == (413, "the body is larger than the limit of 1,048,576 bytes")

    push = bytes(log.request(0, log.grow(3)))
    assert "larger" not in says("/add-checkpoint", push.ljust(128 * KIB))[1]
    for size in (128 * KIB + 1, 64 * MIB):
        assert says("/add-checkpoint", bytes(size)) == (
            413,
            "the body is larger than the limit of 131,072 bytes",
        )
    assert node.post("/add-checkpoint", push).status == 200

    assert any(node.post("/v1/heads", known.ljust(64 * KIB)).status == 429 for _ in range(1000))
    signs(node, witnesses.registry.grow())
    assert peak_megabytes(node) < 100


def test_the_hashes_of_a_proof(witnesses):
    registry = witnesses.registry
    first = registry.grow(3)
    node = start_capped(witnesses.add(registry='mirror = false\npoll = "50ms"'))
    signs(node, first)
    for count, words in ((64, "do not link"), (65, "the limit is 64"), (120_000, "the limit is 64")):
        registry.faults[CONSISTENCY] = lambda *_, count=count: answer({"proof": ["ab" * 32] * count})
        head = registry.grow()
        reports(node, words)
        del registry.faults[CONSISTENCY]
        signs(node, head)

    assert peak_megabytes(node) < 160


def test_the_logs_of_a_registry(witnesses):
    registry, node = witnesses.registry, witnesses.add(registry="mirror = false")
    heads = [registry.grow(1, f"log{number}") for number in range(1000)]
    assert (once_capped(node)["level"], len(node.lines())) == ("ok", 1000)
    for count in (1001, 30_000):
        rows = [head_row(heads[0])] * count
        registry.faults[CHECKPOINT] = lambda *_, rows=rows: answer({"checkpoints": rows})
        [incident] = once_capped(node)["incidents"]
        assert f"lists {count:,} logs; the limit is 1,000" in incident["detail"]


def test_a_feed_line(witnesses, raw):
    registry, key = witnesses.registry, PrivateKey()
    heads = [registry.grow() for _ in range(3)]

    def line(head, size):
        short = feed_line(head, key, head.signed.created_at, padding="")
        return feed_line(head, key, head.signed.created_at, padding="a" * (size + 1 - len(short)))

    too_long = [line(heads[1], 64 * KIB + 2), *repeat(b"a" * MIB, 64), b"\n"]
    raw.pieces = lambda: [OK + b"\r\n", line(heads[0], 64 * KIB), *too_long, line(heads[2], 2000)]
    node = start_capped(witnesses.add(more=f'[[feed]]\nurl = "{raw.url}/feed"'))
    [feed] = wait_for(lambda: [row for row in node.get("/v1/status")["peers"] if row["heard_at"]])
    assert (feed["lines"], feed["unused_lines"]) == (4, 2)
    assert peak_megabytes(node) < 100
