"""Each status of c2sp.org/tlog-witness, and each mistake that other witnesses have made."""

import asyncio
import base64
import threading
from dataclasses import replace

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.sim.tlog import SimLog
from witness.admin.adopt import adopt
from witness.c2sp.checkpoint import Checkpoint, origin_hash
from witness.c2sp.cosign import MlDsaCosigner
from witness.c2sp.keys import KeyType, VerifierKey
from witness.c2sp.note import SignedNote
from witness.c2sp.protocol import AddCheckpoint
from witness.config.load import parse
from witness.core import tree
from witness.core.errors import LocalError
from witness.core.merkle import node_hash
from witness.evidence.offline import check
from witness.intake.pushes import Cosigned, Pushes
from witness.node import node as nodes
from witness.runtime.jobs import Stage
from witness.store.sqlite import SqliteConnection
from witness.store.store import Store


def entry(log, more=""):
    return f'[[log]]\nvkey = "{log.vkey}"\norigin = "{log.origin}"\n{more}\n'


def route(log):
    return f"/{origin_hash(log.origin)}/checkpoint"


def cosignatures(node, request, answer):
    assert answer.status == 200, answer.body
    keys = [cosigner.key for cosigner in node.ctx.identity.cosigners(0)]
    return SignedNote.parse(request.note + answer.body.decode()).verify(keys)


@pytest.fixture
async def alice(serve, log):
    """She has cosigned size 5 of a log of size 9."""
    made = await serve(entry(log))
    log.grow(9)
    assert (await made.push(log.request(0, 5))).status == 200
    return made


async def assert_refused(node, log, request, status):
    answer = await node.push(request)
    assert (answer.status, "—" in answer.body.decode()) == (status, False)
    assert await node.kinds() == []
    assert (await node.push(log.request(5))).status == 200


@pytest.mark.parametrize(
    "spoil",
    [
        lambda body: b"",
        lambda body: body.replace(b"old 5", b"old 05"),
        lambda body: body.replace(b"old 5", b"old +5"),
        lambda body: body.replace(b"old 5", b"old 9223372036854775808"),
        lambda body: body.replace(b"old 5\n", b"old 5\nAAAA\n"),
        lambda body: body.replace(b"old 5\n", b"old 5\n" + (b"A" * 43 + b"=\n") * 63),
        lambda body: body.replace(b"\n", b"\r\n"),
        lambda body: body.replace(b"\n\n", b"\n", 1),
        lambda body: body.replace(b"main", b"m\xffin"),
        lambda body: body[:-1],
    ],
)
async def test_malformed_body_is_400(alice, log, spoil):
    await assert_refused(alice, log, spoil(bytes(log.request(5))), 400)


async def test_oversized_body_is_413(alice, log):
    await assert_refused(alice, log, bytes(128 * 1024 + 1), 413)


async def test_unknown_origin_is_404(alice, log):
    await assert_refused(alice, log, SimLog("other", log.key, log.origin).request(0), 404)


async def test_no_trusted_signature_is_403(alice, log):
    await assert_refused(alice, log, replace(log.request(5), note=SimLog().sign(log.checkpoint())), 403)


async def test_failing_line_of_the_trusted_key_is_403_beside_a_good_one(alice, log):
    note = log.note() + log.pin.key.line(bytes(64))
    await assert_refused(alice, log, replace(log.request(5), note=note), 403)


@pytest.mark.parametrize(("old", "size"), [(10, 9), (5, 3)])
async def test_old_size_above_the_checkpoints_is_400(alice, log, old, size):
    await assert_refused(alice, log, AddCheckpoint(old, (), log.note(size)), 400)


@pytest.mark.parametrize(("old", "size"), [(0, 9), (4, 9), (7, 9), (0, 3)])
async def test_other_old_size_is_409_with_ours_and_the_exact_type(alice, log, old, size):
    answer = await alice.push(log.request(old, size))
    assert (answer.status, answer.body, answer.headers["content-type"]) == (409, b"5\n", "text/x.tlog.size")
    await assert_refused(alice, log, log.request(old, size), 409)


@pytest.mark.parametrize("spoil", [lambda p: (), lambda p: p[1:], lambda p: p[::-1], lambda p: p + p[:1]])
async def test_failing_proof_is_422_and_accuses_nobody(alice, log, spoil):
    await assert_refused(alice, log, replace(log.request(5), proof=spoil(log.request(5).proof)), 422)


async def test_needless_proof_at_the_same_size_is_422(alice, log):
    await assert_refused(alice, log, replace(log.request(5, 5), proof=(bytes(32),)), 422)


async def test_empty_tree_has_one_root_takes_no_proof_and_can_grow(serve, log):
    node = await serve(entry(log))
    assert (
        await node.push(AddCheckpoint(0, (), log.sign(Checkpoint(log.origin, 0, bytes(32)))))
    ).status == 422
    log.grow(3)
    assert (await node.push(log.request(2))).body == b"0\n"
    assert (await node.push(replace(log.request(0), proof=(bytes(32),)))).status == 422
    assert (await node.get(route(log))).status == 404
    assert (await node.push(log.request(0, 0))).status == 200
    assert (await node.push(replace(log.request(0), proof=(bytes(32),)))).status == 422
    assert (await node.push(log.request(0))).status == 200


@pytest.mark.parametrize(("old", "size", "status"), [(5, 5, 422), (5, 8, 422), (0, 5, 409)])
async def test_fork_is_refused_proved_and_halts_the_log(alice, log, old, size, status):
    log.fork("other", at=2)
    log.grow(6, "other")
    assert (await alice.push(log.request(old, size, "other"))).status == status
    [evidence] = await alice.evidence()
    assert check(evidence, [log.pin.key]).log == log.origin
    assert [(await alice.push(log.request(old))).status for old in (0, 5)] == [422, 422]


async def test_push_that_lost_a_race_is_still_checked_against_the_head_it_started_from(alice, log):
    await alice.push(log.request(5))
    log.fork("other", at=2)
    log.grow(6, "other")
    assert (await alice.push(log.request(5, branch="other"))).status == 409
    assert await alice.kinds() == ["split-view"]


async def test_refused_head_is_remembered_until_its_size_comes(alice, log):
    log.fork("other", at=6)
    log.grow(3, "other")
    assert (await alice.push(log.request(0, branch="other"))).status == 409
    assert (await alice.push(log.request(5))).status == 422
    assert await alice.kinds() == ["split-view"]


async def test_fork_of_one_log_leaves_another_alone(serve, log):
    other = SimLog("other.example")
    node = await serve(entry(log) + entry(other))
    for root in (b"1" * 32, b"2" * 32):
        await node.push(AddCheckpoint(0, (), log.sign(Checkpoint(log.origin, 1, root))))
    assert (await node.kinds(), (await node.push(other.request(0))).status) == (["split-view"], 200)


async def test_same_checkpoint_again_gets_fresh_cosignatures_of_both_types(world, alice, log):
    alice.cosign = ("ed25519", "ml-dsa-44")
    await alice.start()
    world.clock.advance(100)
    answer = await alice.push(request := log.request(5, 5))
    now = world.clock.now() // 1000
    assert [(found.key.type, found.time) for found in cosignatures(alice, request, answer)] == [
        (4, now),
        (6, now),
    ]
    assert (await alice.get(route(log))).body == request.note.encode() + answer.body


async def test_unverified_lines_are_neither_obeyed_nor_kept(alice, log):
    ours = alice.ctx.identity.cosigners(0)[0].key.line(bytes(72))
    junk = "".join(f"— {log.origin} {base64.b64encode(bytes(n)).decode()}\n" for n in (5, 68, 104))
    answer = await alice.push(
        replace(
            log.request(5),
            note=f"{log.checkpoint().text}\n{junk}{ours}{log.signer.line(log.checkpoint().text)}",
        )
    )
    assert (await alice.get(route(log))).body == log.note().encode() + answer.body
    assert (await alice.push(log.request(9))).status == 200


async def test_extension_lines_are_cosigned_as_they_came(alice, log):
    for old, line in ((5, "first"), (9, "second")):
        request = replace(log.request(old), note=log.sign(replace(log.checkpoint(), extensions=(line,))))
        answer = await alice.push(request)
        assert cosignatures(alice, request, answer)
        assert (await alice.get(route(log))).body == request.note.encode() + answer.body


@pytest.mark.parametrize("kind", [KeyType.ECDSA, KeyType.RFC6962, KeyType.ML_DSA_44])
async def test_log_may_sign_with_any_type_of_key(serve, kind):
    checkpoint, private = Checkpoint("ct.example", 3, bytes(32)), ec.generate_private_key(ec.SECP256R1())
    form = serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
    key = VerifierKey.of("ct.example", kind, private.public_key().public_bytes(*form))
    if kind is KeyType.ECDSA:
        line = key.line(private.sign(checkpoint.text.encode(), ec.ECDSA(hashes.SHA256())))
    elif kind is KeyType.RFC6962:
        signature = private.sign(b"\0\1" + bytes(15) + b"\3" + bytes(32), ec.ECDSA(hashes.SHA256()))
        line = key.line(bytes(8) + bytes([4, 3, 0, len(signature)]) + signature)
    else:
        signer = MlDsaCosigner("ct.example", bytes(32))
        key, line = signer.key, signer.cosign(checkpoint, 1)
    node, request = (
        await serve(f'[[log]]\nvkey = "{key}"'),
        AddCheckpoint(0, (), f"{checkpoint.text}\n{line}"),
    )
    assert cosignatures(node, request, await node.push(request))


@pytest.mark.parametrize(("old", "new"), [(1, 2**32 + 1), (2**32 + 1, 2**53 + 1), (2**62 + 1, 2**63 - 1)])
async def test_sizes_beyond_32_and_53_bits_are_exact(serve, log, old, new):
    levels = [bytes(32)]
    for _ in range(63):
        levels.append(node_hash(levels[-1], levels[-1]))

    def uniform(height, index):
        return levels[height]

    def request(start, size, proof):
        return AddCheckpoint(
            start, proof, log.sign(Checkpoint(log.origin, size, tree.root_at(uniform, size)))
        )

    node, proof = await serve(entry(log)), tree.consistency_proof(uniform, old, new)
    assert (await node.push(request(0, old, ()))).status == 200
    assert (await node.push(request(old, new, proof[:1]))).status == 422
    if len(proof) > 63:  # one more than a request may carry, so go by way of a size that needs fewer
        step = old + 1
        assert (await node.push(request(old, step, tree.consistency_proof(uniform, old, step)))).status == 200
        old, proof = step, tree.consistency_proof(uniform, step, new)
    assert (await node.push(request(old, new, proof))).status == 200
    assert (await node.push(request(0, new, ()))).body == b"%d\n" % new


@pytest.mark.parametrize("landed", [True, False])
async def test_failed_commit_releases_no_signature_and_the_store_is_read_again(
    alice, log, monkeypatch, landed
):
    commit = alice.db.commit

    def fail():
        if landed:
            commit()
        raise LocalError("the disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(alice.db, "commit", fail)
        answer = await alice.push(log.request(5))
    assert (answer.status, "—" in answer.body.decode()) == (503, False)
    assert (await alice.push(log.request(0))).body == (b"9\n" if landed else b"5\n")


def test_every_commit_is_synced_to_disk(tmp_path):
    db = SqliteConnection(tmp_path / "witness.db")
    assert db.rows("PRAGMA synchronous") == [(2,)]
    db.close()


async def test_log_that_is_removed_and_added_again_keeps_its_state(alice, log):
    config = alice.config
    alice.config = type(config)(node=config.node)
    await alice.start()
    await alice.run()
    assert (await alice.push(log.request(5))).status == 404
    alice.config = config
    await alice.start()
    assert (await alice.push(log.request(0))).body == b"5\n"


async def test_state_belongs_to_the_origin_and_not_the_key(serve, log):
    twin = SimLog("twin.example", log.key, log.origin)
    node = await serve(entry(log) + entry(twin))
    for each, size in ((log, 3), (twin, 3)):
        each.grow(size)
        assert (await node.push(each.request(0))).status == 200
    assert (await node.get(route(twin))).body.startswith(twin.note().encode())
    assert await node.kinds() == []


async def test_log_may_not_have_the_witnesss_name(serve):
    with pytest.raises(LocalError, match="own name"):
        await serve(entry(SimLog("alice")))


@pytest.mark.parametrize("setting", ["watch_only", "publish_first"])
async def test_node_that_cannot_cosign_is_503(serve, log, setting):
    node = await serve(entry(log), node=f"{setting} = true")
    assert (await node.push(log.request(0))).status == 503


async def test_qpd_counts_only_growth_and_survives_a_restart(world, serve, log):
    node = await serve(entry(log, "qpd = 3"))
    log.grow(9)
    for size in (1, 2, 3):
        assert (await node.push(log.request(size - 1, size))).status == 200
        replays = [log.request(size, size), log.request(0, size), AddCheckpoint(size, (), log.note())]
        assert [(await node.push(request)).status for request in replays] == [200, 409, 422]
    await node.start()
    answer = await node.push(log.request(3, 4))
    assert (answer.status, answer.headers["retry-after"]) == (429, str(8 * 3600))
    world.clock.advance(8 * 3600)
    assert [(await node.push(log.request(n, n + 1))).status for n in (3, 4)] == [200, 429]

    log.fork("other", at=1)
    log.grow(9, "other")
    assert (await node.push(log.request(4, 4, "other"))).status == 422
    assert await node.kinds() == ["split-view"]


async def test_only_growth_ends_a_silence(world, serve, log):
    node = await serve(entry(log, 'max_silence = "1h"'))
    log.grow(2)
    for old, silent in ((0, []), (1, ["log-silent"])):
        await node.run(Stage.UPKEEP)
        world.clock.advance(3601)
        await node.run(Stage.UPKEEP)
        assert await node.kinds() == ["log-silent"]
        assert (await node.push(log.request(old, 1))).status == 200
        await node.run(Stage.UPKEEP)
        assert await node.kinds() == silent


async def test_a_halted_log_is_not_called_silent(world, serve, log):
    node = await serve(entry(log, 'max_silence = "1h"'))
    log.fork("fork")
    assert (await node.push(log.request(0, log.grow(2)))).status == 200
    refusal = await node.push(log.request(log.branches["main"].size, log.grow(2, "fork"), "fork"))
    assert (refusal.status, b"halted by evidence" in refusal.body) == (422, True)
    world.clock.advance(3601)
    await node.run(Stage.UPKEEP)
    assert await node.kinds() == ["split-view"]


async def test_old_heads_are_trimmed_but_never_the_state(alice, log, monkeypatch):
    monkeypatch.setattr("witness.intake.tlogs.KEPT_HEADS", 16)
    log.grow(31)
    for old in range(5, 40):
        await alice.push(log.request(old, old + 1))
    await alice.run(Stage.UPKEEP)
    assert alice.db.rows("SELECT min(size), max(size) FROM heads") == [(25, 40)]
    assert (await alice.push(log.request(0))).body == b"40\n"


@pytest.mark.parametrize("stores", [1, 2])
async def test_forced_race_of_two_branches_gives_one_signature_and_one_piece_of_evidence(
    world, alice, log, tmp_path, stores
):
    """Both requests are verified and waiting while a transaction holds the database."""
    path, config = tmp_path / "witness.db", parse(f'[[log]]\nvkey = "{log.vkey}"', tmp_path)
    config.node.state_dir.mkdir()
    opened = [Store(world.clock, SqliteConnection(path), SqliteConnection(path)) for _ in range(stores)]
    sides = [nodes.context(config, s, alice.ctx.identity, world.clock, alice.network) for s in opened]
    await nodes.start(sides[0])
    await adopt(sides[0], ())
    first, second = sides[0].part(Pushes), sides[-1].part(Pushes)
    await first.add_checkpoint(bytes(log.request(0, 5)))
    log.fork("other", at=5)
    log.grow(4, "other")

    held, go = threading.Event(), threading.Event()
    holding = asyncio.create_task(opened[0].write(lambda tx: (held.set(), go.wait(60))))
    await asyncio.to_thread(held.wait)
    racing = asyncio.gather(
        first.add_checkpoint(bytes(log.request(5))),
        second.add_checkpoint(bytes(log.request(5, branch="other"))),
    )
    await asyncio.sleep(0)
    assert not racing.done()
    go.set()
    outcomes, _ = await racing, await holding

    evidence = await opened[0].read(lambda tx: tx.incidents.evidence_after(0, 10))
    for store in opened:
        await store.close()
    assert sorted(isinstance(outcome, Cosigned) for outcome in outcomes) == [False, True]
    assert [check(document, [log.pin.key]).log for _, document in evidence] == [log.origin]
