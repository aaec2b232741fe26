"""A real daemon behind a bastion whose TLS and HTTP/2 are Node's."""

import asyncio
import json
import random
import shutil
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from http.client import HTTPConnection

import pytest

from tests.sim.tlog import SimLog
from tests.support.bastion import Bastion, write_certificate
from tests.support.command import wait_for
from tests.support.subtrees import subtree_request
from tests.support.witnesses import http
from witness.c2sp.checkpoint import origin_hash
from witness.c2sp.keys import VerifierKey
from witness.c2sp.note import SignedNote
from witness.config.load import parse
from witness.core.errors import Invalid
from witness.keys.bastion import key_hash, own_key
from witness.system.http import Response
from witness.web.connections import MAX_CONNECTIONS, MAX_HELD


@pytest.fixture
def bastion(witnesses):
    return Bastion(witnesses)


@pytest.fixture
def alice(witnesses, bastion):
    def make(node="", more=""):
        log = SimLog()
        made = witnesses.add(
            registry=None, node=node, more=f'[[log]]\nvkey = "{log.vkey}"\n{more}\n{bastion.entry}'
        )
        [shown] = made("bastion", "--json").json["bastions"]
        made.tlog, made.hash, made.behind = log, shown["key_hash"], shown["url"]
        return made

    return make


def connected(node, bastion):
    bastion.start(node.hash)
    node.start()
    bastion.wait_for_back_end()
    return node


def push(node):
    request = node.tlog.request(node.tlog.grow() - 1)
    return http(f"{node.behind}/add-checkpoint", bytes(request)).status


def troubles(node):
    return [each["detail"] for each in node.get("/v1/status")["incidents"] if each["kind"] == "bastion-down"]


def begin(stack, node, bastion, line, more="", body=b""):
    """A caller who sends this much, and then neither sends nor reads."""
    caller = stack.enter_context(socket.create_connection(("127.0.0.1", bastion.front), 60))
    method, route = line.split()
    caller.sendall(f"{method} /{node.hash}{route} HTTP/1.1\r\nHost: bastion\r\n{more}\r\n".encode() + body)
    return caller


def is_cut(caller):
    try:
        return not caller.recv(1)
    except ConnectionError:
        return True


def test_a_log_gets_cosignatures_and_every_route_answers_as_it_does_directly(alice, bastion):
    node = connected(alice(), bastion)
    log, keys = node.tlog, [VerifierKey.parse(vkey) for vkey in node("key", "show", "--json").json["vkeys"]]
    assert bastion.seen().items() >= {"type": "ed25519", "version": "TLSv1.3", "alpn": "bastion/0"}.items()

    request = log.request(0, log.grow(5))
    note = request.note + http(f"{node.behind}/add-checkpoint", bytes(request)).body.decode()
    assert len(SignedNote.parse(note).verify(keys)) == 2
    assert http(f"{node.behind}/sign-subtree", bytes(subtree_request(log, 2, 4, note))).status == 200

    (node.public / "large").write_bytes(random.Random(0).randbytes(3 << 20))
    for route, body, headers in (
        (f"/{origin_hash(log.origin)}/checkpoint", None, {}),
        ("/add-checkpoint", bytes(request), {}),
        ("/add-checkpoint", b"x" * (129 << 10), {}),
        ("/add-checkpoint", b"x", {"Content-Encoding": "gzip"}),
        ("/v1/heads", b" " * 900_000 + b"{}", {}),
        ("/v1/status?offset=x", None, {}),
        ("/public/large", None, {}),
        ("/public/large", None, {"Range": "bytes=5-9"}),
        ("/absent", None, {}),
    ):
        direct, behind = (http(url + route, body, headers) for url in (node.url, node.behind))
        assert (behind.status, behind.body) == (direct.status, direct.body), route
        assert behind.headers["content-type"] == direct.headers["content-type"]

    front, prefix = HTTPConnection("127.0.0.1", bastion.front, timeout=60), f"/{node.hash}"
    front.request("HEAD", f"{prefix}/public/large")
    with front.getresponse() as answer:
        assert (answer.status, answer.headers["content-length"], answer.read()) == (200, str(3 << 20), b"")
    body = bytes(log.request(5, log.grow()))
    front.request("POST", f"{prefix}/add-checkpoint", iter([body[:9], body[9:]]))  # of no stated length
    assert front.getresponse().status == 200
    front.close()

    with ThreadPoolExecutor(16) as pool:
        assert {*pool.map(lambda _: http(f"{node.behind}/healthz").status, range(200))} == {200}
    assert bastion.seen()["connections"] == 1
    assert node.stop() == 0
    assert "Traceback" not in node.log.read_text()


def test_a_malformed_request_costs_only_its_own_stream(alice, bastion):
    node = connected(alice(), bastion)
    assert http(f"{node.behind}/", headers={"X-Test-Path": "/caf\xe9"}).status == 400
    assert http(f"{node.behind}/healthz", headers={"X-Long": "x" * 9000}).status == 400
    node.process.send_signal(signal.SIGSTOP)  # so that a request arrives together with its end
    with ExitStack() as stack:
        caller = begin(stack, node, bastion, "POST /add-checkpoint", "Content-Length: 9\r\n", b"old")
        caller.shutdown(socket.SHUT_WR)
        caller.recv(1)
    bastion.seen()
    node.process.send_signal(signal.SIGCONT)
    assert (push(node), bastion.seen()["connections"]) == (200, 1)
    assert "Traceback" not in node.log.read_text()


def test_each_caller_has_its_own_allowance_and_events_come_as_they_happen(alice, bastion):
    node = connected(alice(), bastion)

    def listen(caller):
        front = HTTPConnection("127.0.0.1", bastion.front, timeout=60)
        stack.callback(front.close)
        headers = {"Accept": "text/event-stream", "X-Test-Caller": caller}
        front.request("GET", f"/{node.hash}/v1/countersignatures", headers=headers)
        answer = front.getresponse()
        return answer.readline() if answer.status == 200 else answer.status

    with ExitStack() as stack:
        assert [listen("192.0.2.7") for _ in range(33)] == [b"retry: 2000\n"] * 32 + [429]
        assert listen("192.0.2.8") == b"retry: 2000\n"
    with ExitStack() as stack:
        wait_for(lambda: listen("192.0.2.7") != 429, "the streams of callers who left to end")


@pytest.mark.parametrize(("count", "size"), [(MAX_CONNECTIONS + 30, 1), (MAX_HELD // 100_000 + 5, 100_000)])
def test_callers_who_hold_all_streams_or_all_memory_do_not_keep_a_log_out(alice, bastion, count, size):
    node = connected(alice('timeout = "10m"'), bastion)
    with ExitStack() as stack:
        length = "Content-Length: 120000\r\n"
        callers = [
            begin(stack, node, bastion, "POST /add-checkpoint", length, b" " * size) for _ in range(count)
        ]
        assert is_cut(callers[0])
        assert push(node) == 200
        for caller in callers[-3:]:  # Node ends the body of a caller who leaves, short as it is
            caller.shutdown(socket.SHUT_WR)
            caller.recv(1)
        assert (push(node), bastion.seen()["connections"]) == (200, 1)


def test_a_caller_who_stalls_is_cut_off_and_holds_up_nobody(alice, bastion):
    node = connected(alice('timeout = "3s"'), bastion)
    (node.public / "large").write_bytes(bytes(64 << 20))
    with ExitStack() as stack:
        reader = begin(stack, node, bastion, "GET /public/large")
        assert reader.recv(12) == b"HTTP/1.1 200"
        for _ in range(2):  # each lasts for the timeout
            sender = begin(stack, node, bastion, "POST /add-checkpoint", "Content-Length: 9\r\n", b"old")
            assert push(node) == 200
            assert sender.recv(12) == b"HTTP/1.1 408"
        received = 0
        with suppress(ConnectionError):
            while received < 64 << 20 and (data := reader.recv(1 << 20)):
                received += len(data)
        assert received < 64 << 20
    assert bastion.seen()["connections"] == 1


def test_a_bastion_that_stays_down_is_alerted_and_its_return_too(witnesses, alice, bastion):
    alerts = []

    async def hook(request):
        alerts.append(json.loads(request.body))
        return Response(200)

    node = alice('timeout = "2s"\nalert_after = "100ms"', f'[[alert]]\nwebhook = "{witnesses.serve(hook)}"')
    connected(node, bastion)
    bastion.stop()
    wait_for(lambda: alerts)
    assert node("status").code == 3
    bastion.start(node.hash)
    wait_for(lambda: len(alerts) == 2)
    assert [(alert["kind"], alert["subject"], alert["event"]) for alert in alerts] == [
        ("bastion-down", bastion.address, event) for event in ("opened", "recovered")
    ]
    assert push(node) == 200

    bastion.process.send_signal(signal.SIGSTOP)  # as when a router forgets the connection
    wait_for(lambda: troubles(node))
    bastion.process.send_signal(signal.SIGCONT)
    wait_for(lambda: not troubles(node))
    assert push(node) == 200


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("unlisted", "a key that it does not know"),
        ("misnamed", "certificate is refused"),
        ("untrusted", "certificate is refused"),
        ("tls-1.2", "handshake failed"),
        ("no-alpn", "it is no bastion"),
        ("mute", "has not answered"),
        ("garbage", "does not keep to HTTP/2"),
        ("flap", "it closed the connection"),
    ],
)
async def test_each_way_of_failing_is_one_incident_that_names_it(witnesses, serve, bastion, fault, words):
    if fault == "misnamed":
        write_certificate(bastion.certificate, "192.0.2.1")
    entry = bastion.entry.partition("ca_file")[0] if fault == "untrusted" else bastion.entry
    node = await serve(entry, node='timeout = "2s"')
    key = own_key(node.config, node.config.bastion[0], frozenset())
    await asyncio.to_thread(
        bastion.start, "0" * 64 if fault == "unlisted" else key_hash(key.public_key), fault
    )
    async with asyncio.timeout(60):
        while words not in str((await node.status())["incidents"]) or (
            fault == "flap" and bastion.seen()["connections"] < 3
        ):
            await asyncio.sleep(0.05)
    assert await node.kinds() == ["bastion-down"]
    assert await node.ctx.store.read(lambda tx: tx.incidents.closed(9)) == []


def test_a_reload_keeps_adds_and_drops_bastions(witnesses, alice, bastion):
    node, second = connected(alice(), bastion), Bastion(witnesses)
    before = node.config.read_text()
    node.configure(second.entry)
    node.process.send_signal(signal.SIGHUP)
    wait_for(lambda: troubles(node) == ["cannot connect: Connection refused"])
    assert (push(node), bastion.seen()["connections"]) == (200, 1)

    node.config.write_text(before.replace(bastion.entry, ""))
    node.process.send_signal(signal.SIGHUP)
    wait_for(lambda: not bastion.seen()["connected"] and not troubles(node))


def test_the_key_is_private_lasts_and_comes_back_from_a_backup(alice, tmp_path):
    node = alice()
    assert (node.state / "bastion-key.pem").stat().st_mode & 0o777 == 0o600
    assert node("backup", tmp_path / "saved.tar.gz", "--with-key").code == 0
    shutil.rmtree(node.state)
    assert node("restore", tmp_path / "saved.tar.gz").code in (0, 3)
    assert node.hash in node("bastion").out


def test_a_key_file_that_is_missing_published_or_the_witnesss_is_refused(alice):
    node = alice()
    before, own = (
        node.config.read_text(),
        next(p for p in node.state.glob("*.pem") if "bastion" not in p.name),
    )
    node.public.mkdir(exist_ok=True)
    shutil.copy(node.state / "bastion-key.pem", node.public / "key.pem")
    for path, words in (
        ("public/key.pem", "public_dir"),
        (own, "the witness's key"),
        ("absent.pem", "absent.pem"),
    ):
        node.config.write_text(f'{before}key_file = "{path}"')
        result = node("bastion")
        assert (result.code, words in result.err) == (2, True)
    node.start()
    [detail] = wait_for(lambda: troubles(node))
    assert "absent.pem" not in detail and "absent.pem" in node.log.read_text()


@pytest.mark.parametrize(
    ("text", "address"),
    [
        (" Bastion.Example ", ("bastion.example", 443)),
        ("bastion.example:8443", ("bastion.example", 8443)),
        ("[::1]", ("::1", 443)),
        *((text, None) for text in ("https://bastion.example", "bastion.example:0", "", "a..b", "host/path")),
    ],
)
def test_an_address_is_a_host_and_perhaps_a_port(text, address, tmp_path):
    entry = f'[[bastion]]\naddress = "{text}"'
    if address:
        assert parse(entry, tmp_path).bastion[0].address.address == address
    else:
        with pytest.raises(Invalid, match="a host and a port"):
            parse(entry, tmp_path)
