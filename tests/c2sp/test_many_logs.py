"""What is done in parts, or packed, for a node with very many logs gives what the plain way would."""

import gc
import json

from nacl.signing import SigningKey

from tests.sim.nodes import key_of
from tests.sim.tlog import SimLog
from witness.c2sp.checkpoint import origin_hash
from witness.c2sp.heads import LogPin
from witness.core.custody import ChainMark, Position, Reach
from witness.core.head import Head, LogId, Note, Stamp
from witness.evidence.pins import Pins
from witness.publish import state
from witness.signer import journal
from witness.store.logs import LogState
from witness.store.sqlite import SqliteConnection
from witness.system.http import Response

KEY = key_of("many")
MANY = 2100  # more than any page


async def test_list_of_many_pages_outlives_the_store(world, serve):
    logs = [SimLog(f"log{'é' * (number % 2)}{number}", KEY) for number in range(MANY)]
    entries = "".join(f"vkey {log.vkey}\nqpd 1000\ncontact me\n" for log in logs)

    async def handle(_):
        return Response(200, f"logs/v0\n{entries}".encode())

    world.hosts["https://lists.example"] = handle
    node = await serve('[[log_list]]\nurl = "https://lists.example/all"\n')
    await node.run()
    fingerprint, path = node.ctx.pins.fingerprint(), node.config.node.public_dir / state.FILE
    values = json.loads(path.read_text())["state"]["values"]
    assert {f"listed/{log.origin}": [log.vkey, 1000] for log in logs}.items() <= values.items()

    node.db.close()
    node.db = SqliteConnection(None)
    await node.start()  # and no job has run
    assert dict(node.ctx.pins.logs) == {log.origin: (log.pin.key,) for log in logs}
    assert node.ctx.pins.fingerprint() == fingerprint
    last = max(logs, key=lambda log: log.origin)
    assert (await node.push(last.request(0))).status == 200
    wanted = origin_hash(last.origin)
    assert (await node.get(f"/{wanted}/checkpoint")).status == 200
    assert (await node.get(f"/{wanted[:32]}{'0' * 32}/checkpoint")).status == 404


async def test_status_counts_logs_beyond_a_page(serve):
    node = await serve("".join(f'[[log]]\nvkey = "{SimLog(f"log{n}", KEY).vkey}"\n' for n in range(MANY)))

    def fill(tx):
        for number in range(MANY + 1):
            tx.logs.advance(None, LogState(Head(LogId(f"log{number}"), 1, bytes(32), Note("")), None, tx.now))
        tx.logs.set_retired(LogId("log999"), True)

    await node.ctx.store.write(fill)
    status = await node.status()
    assert [status[f"{name}_count"] for name in ("log", "watched", "uncompared")] == [
        MANY + 1,
        MANY,
        MANY - 1,
    ]


def test_usual_pin_keeps_no_object_for_the_collector():
    logs, pins = [SimLog(f"log{number}", KEY) for number in range(200)], Pins()
    gc.disable()
    try:
        before = len(gc.get_objects())
        for log in logs:
            pins.add(log.pin)
        assert len(gc.get_objects()) - before < 20
    finally:
        gc.enable()
    second = SimLog("log0").pin
    pins.add(second)
    pins.add(LogPin("elsewhere", second.key))
    assert (pins.logs["log0"], pins.logs["elsewhere"]) == ((logs[0].pin.key, second.key), (second.key,))


def test_journal_begins_anew_with_the_last_mark_of_each_log():
    def batch(number, *logs):
        heads = [Head(log, number, bytes(32), Stamp(5, "s") if log.name else Note('"é\n')) for log in logs]
        marks = {head.log: LogState(head, (1, bytes(32)), number) for head in heads}
        chains = {log.origin: ChainMark(log.origin, number, "ab") for log in logs if log.name}
        return journal.Journal(Position("0a", number), Reach.DIRECT, marks=marks, chains=chains)

    a, b, c, d, e = LogId("r", "a"), LogId("r", "b"), LogId("é"), LogId("q", "z"), LogId("c")
    content, end = b"", None
    for part in (batch(1, a, c, d), batch(2, b, c), batch(3, a)):
        text, end = journal.seal(part, end, KEY)
        content += text
    scan, news = journal.scan(content, [KEY.public_key]), batch(4, b, e)
    whole, end = journal.seal_record(journal.snapshot(scan, news), news.position, None, KEY)
    assert (whole, end) == journal.seal(scan.read().then(news), None, KEY)
    again = journal.scan(whole, [KEY.public_key])
    assert again.end == end
    assert {log: mark.head.size for log, mark in again.read().marks.items()} == {a: 3, b: 4, c: 2, d: 1, e: 4}


def test_long_message_gets_the_same_signature_from_either_library():
    message = bytes(2 << 20)
    signature = KEY.sign(message)
    assert signature == SigningKey(KEY.key.private_bytes_raw()).sign(message).signature
    assert KEY.public_key.verifies(signature, message)
    assert not KEY.public_key.verifies(signature, message + b"!")
