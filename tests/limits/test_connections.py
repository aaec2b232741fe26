"""Callers that hold connections without using them, against a real daemon."""

import socket
import sys
from contextlib import suppress
from http.client import HTTPResponse
from select import select

import pytest

from tests.sim.tlog import SimLog
from tests.support.capped import has_open, open_files, peak_megabytes, start_capped
from tests.support.command import wait_for
from tests.support.witnesses import http
from witness.sim.registry import EVENTS

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc, and calls from 127.0.0.2")

HEALTH = b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n"
LARGE = b"GET /public/large HTTP/1.1\r\nHost: x\r\n\r\n"
STREAM = b"GET /v1/countersignatures HTTP/1.1\r\nHost: x\r\nAccept: text/event-stream\r\n\r\n"
POST = b"POST %s HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n"
SLOW = (b"", b"GET / HTTP/1.1\r\nHo", POST % (b"/add-checkpoint", 99) + b"old", HEALTH, LARGE, STREAM)


def status_on(caller):
    answer = HTTPResponse(caller)
    answer.begin()
    answer.read()
    return answer.status


def is_closed(caller):
    with suppress(ConnectionError):
        while select([caller], [], [], 0)[0]:
            if not caller.recv(1 << 16):
                return True
        return False
    return True


def with_large_file(node):
    with (node.public / "large").open("wb") as file:
        file.truncate(32 << 20)
    return node


def test_slow_callers_keep_out_neither_polling_nor_pushes_nor_peers(witnesses, connect):
    log = SimLog()
    witnesses.registry.grow(1)
    node, peer = witnesses.add(more=f'[[log]]\nvkey = "{log.vkey}"'), witnesses.add("bob")
    peer.add_peer(node)
    start_capped(with_large_file(node), files=128)
    body = bytes(log.request(0, log.grow()))
    far_log = connect(node, POST % (b"/add-checkpoint", len(body)), source="127.0.0.2")

    for kind in SLOW:
        for _ in range(140):
            connect(node, kind)
        size, old = witnesses.registry.grow().size, log.grow(0)
        wait_for(lambda: node.lines() and node.lines()[-1]["tree_size"] == size)  # noqa: B023
        assert node.sizes()[EVENTS] == size
        if far_log:  # the oldest connection of all, but not of the address that holds too many
            far_log.sendall(body)
            assert status_on(far_log) == 200
            far_log = None
        assert node.post("/add-checkpoint", bytes(log.request(old, log.grow()))).status == 200
    assert peer("once").code == 0
    assert node.stop() == 0
    text = node.log.read_text()
    assert (text.count("closing the oldest"), '"error"' in text) == (1, False), text


def test_a_slow_caller_is_cut_off_in_time_and_a_stream_is_not(witnesses, connect):
    witnesses.registry.grow(1)
    node = start_capped(with_large_file(witnesses.add(node='timeout = "1s"')))
    wait_for(node.lines)
    stream, kept, before = connect(node, STREAM), connect(node, HEALTH), open_files(node)
    assert status_on(kept) == 200
    silent, body, reader = connect(node), connect(node, SLOW[2]), connect(node, LARGE)
    dripping, second = connect(node, b"GET / HTTP/1.1\r\nA: "), connect(node, HEALTH)
    assert status_on(second) == 200
    second.sendall(b"GET /")

    def drip():
        with suppress(ConnectionError):
            dripping.sendall(b"a")
        return is_closed(dripping)

    wait_for(drip, seconds=20)
    wait_for(lambda: is_closed(silent) and is_closed(second), seconds=20)
    assert status_on(body) == 408
    body.close()
    assert reader.recv(1, socket.MSG_PEEK)  # its answer has begun
    wait_for(lambda: not has_open(node, "large"), "the stalled reader's file to be closed", 20)
    wait_for(lambda: open_files(node) <= before + 2, "its socket to be closed", 20)
    received = 0
    with suppress(ConnectionError):
        while data := reader.recv(1 << 20):
            received += len(data)
    assert 0 < received < 32 << 20

    kept.sendall(HEALTH)
    assert status_on(kept) == 200
    witnesses.registry.grow(41)
    assert any(b'"tree_size":42' in line for line in stream.makefile("rb"))
    assert len(http(f"{node.url}/public/large").body) == 32 << 20


def test_unfinished_requests_share_a_bounded_amount_of_memory(witnesses, connect):
    witnesses.registry.grow(1)
    node = start_capped(witnesses.add())
    before, kept = peak_megabytes(node), connect(node, HEALTH)
    assert status_on(kept) == 200
    body = POST % (b"/gossip/v1/exchange", 1 << 20) + bytes((1 << 20) - 1)
    headers = b"GET / HTTP/1.1\r\n" + b"".join(b"X%d: %s\r\n" % (n, b"a" * 8000) for n in range(120))
    for number in range(400):
        with suppress(ConnectionError):
            connect(node, body if number % 2 else headers)
    kept.sendall(HEALTH)
    assert status_on(kept) == 200
    assert node.sizes() == {EVENTS: 1}
    assert peak_megabytes(node) - before < 150  # they sent 400
