import shutil
from types import SimpleNamespace

import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.mldsa import MLDSA44PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from tests.sim.nodes import key_of
from tests.sim.tlog import SimLog
from tests.support.restores import backup_of, restart_with, roll_back_files
from witness.admin import adopt
from witness.c2sp.keys import KeyType, VerifierKey
from witness.runtime.jobs import Stage
from witness.store.sqlite import SqliteConnection
from witness.system.http import Response

FOLLOW = '[[log_list]]\nurl = "https://lists.example/secret-path"\n'


@pytest.fixture
def publish(world):
    """Serves a list of these logs, or one raw answer, and lets the refresh come due."""

    def serve(*logs, qpd=100, answer=None):
        entries = "".join(f"vkey {log.vkey}\norigin {log.origin}\nqpd {qpd}\ncontact me\n" for log in logs)

        async def handle(request):
            return answer or Response(200, f"logs/v0\n{entries}".encode())

        world.hosts["https://lists.example"] = handle
        world.clock.advance(3600)

    return serve


async def statuses(node, *logs):
    await node.run()
    return [(await node.push(log.request(0))).status for log in logs]


async def test_first_listed_key_stays_through_a_restore_and_an_adoption(serve, publish, tmp_path):
    real, impostor, node = SimLog("first"), SimLog("first"), await serve(FOLLOW)
    publish()
    await node.run()
    store, files = (
        backup_of(node),
        shutil.copytree(public := node.config.node.public_dir, tmp_path / "backup"),
    )
    publish(real)
    assert await statuses(node, real) == [200]
    await node.run()
    published = shutil.copytree(public, tmp_path / "published")

    publish(impostor)
    roll_back_files(node, files)
    await restart_with(node, store)
    await node.run()
    await adopt.adopt(node.ctx, await adopt.ask_outside(node.ctx, [published]))
    assert await statuses(node, real, impostor) == [200, 403]


async def test_list_adds_logs_but_never_changes_or_removes_one(serve, publish):
    first, second, impostor = SimLog("first"), SimLog("second"), SimLog("first")
    node = await serve(FOLLOW)
    publish(first, impostor)
    assert await statuses(node, first, second, impostor) == [200, 404, 403]
    for _ in range(2):
        publish(impostor, second)
        assert await statuses(node, first, second, impostor) == [200, 200, 403]
        await node.start()


@pytest.mark.parametrize("answer", [Response(404), Response(200, b"<html>"), Response(200, b"\xff\xfe\xfd")])
async def test_listed_logs_outlive_the_list_and_the_store(serve, publish, log, answer):
    node = await serve(FOLLOW)
    publish(log)
    await node.run()
    publish(answer=answer)
    node.db.close()
    node.db = SqliteConnection(None)
    await node.start()
    assert await statuses(node, log) == [200]
    assert await node.kinds() == ["unreachable"]
    assert "secret-path" not in (node.config.node.public_dir / "state.json").read_text()
    publish()
    await node.run()
    assert await node.kinds() == []


async def test_listed_qpd_is_enforced_and_a_later_list_does_not_raise_it(serve, publish, log):
    node = await serve(FOLLOW)
    log.grow(2)
    for qpd in (1, 100):
        publish(log, qpd=qpd)
        await node.run(Stage.PREPARE)
    assert [(await node.push(log.request(old, old + 1))).status for old in (0, 1)] == [200, 429]


async def test_list_overrides_neither_the_configuration_nor_a_registry_nor_our_name(serve, publish, log):
    node = await serve(f'{FOLLOW}[[log]]\nvkey = "{log.vkey}"', registry='note_name = "reg"')
    listed = SimLog(log.origin), SimLog("reg/ledger"), SimLog("alice"), SimLog("new")
    publish(*listed)
    assert await statuses(node, *listed) == [403, 403, 404, 200]


async def test_list_is_fetched_only_when_due(world, serve, publish, log):
    node = await serve(FOLLOW)
    publish()
    await node.run()
    publish(log)
    world.clock.advance(-3000)
    assert await statuses(node, log) == [404]
    world.clock.advance(3000)
    assert await statuses(node, log) == [200]


async def test_list_carries_every_key_type_and_one_ct_key_only_once(serve, publish):
    from_curve = ec.generate_private_key(ec.SECP256R1()).public_key()
    spki = from_curve.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    other = ec.generate_private_key(ec.SECP256R1()).public_key()
    raws = {
        KeyType.ED25519: key_of("a log").public_key.raw,
        KeyType.ECDSA: other.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo),
        KeyType.ED25519_COSIGNATURE: key_of("a log").public_key.raw,
        KeyType.RFC6962: spki,
        KeyType.ML_DSA_44: MLDSA44PrivateKey.generate().public_key().public_bytes_raw(),
    }
    keys = [VerifierKey.of(f"log-{type.value}", type, raws[type]) for type in KeyType]
    twin, last = VerifierKey.of("a-twin", KeyType.RFC6962, spki), SimLog("last")
    node = await serve(FOLLOW)
    publish(*(SimpleNamespace(vkey=key, origin=key.name) for key in (*keys, twin)), last)
    for _ in range(2):
        assert await statuses(node, last) == [200]
        assert {origin: pinned for origin, pinned in node.ctx.pins.logs.items() if origin != "last"} == {
            key.name: (key,) for key in keys
        }
        await node.start()


async def test_a_listed_log_that_was_merged_from_an_older_state_is_pinned(serve, publish):
    log, node = SimLog(), await serve(FOLLOW)
    await node.ctx.store.write(lambda tx: tx.values.set(f"listed/{log.origin}", [log.vkey, 100], public=True))
    publish(log)
    assert await statuses(node, log) == [200]
