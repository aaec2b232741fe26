"""Each status of sign-subtree, and each state in which the signer must refuse it."""

import base64
import shutil
import struct
from dataclasses import replace
from functools import partial

import pytest
from cryptography.hazmat.primitives.asymmetric.mldsa import MLDSA44PublicKey

from tests.sim.tlog import SimLog
from tests.support.restores import adopted, backup_of, restart_with
from tests.support.subtrees import subtree_request
from witness.admin import retiring
from witness.c2sp.checkpoint import origin_hash
from witness.c2sp.cosign import MlDsaCosigner
from witness.core.ed25519 import PrivateKey
from witness.core.head import LogId
from witness.f916.witness_rotation import Rotation
from witness.keys import Identity
from witness.keys.sources import Keyring
from witness.signer.journalfile import JournalFile
from witness.signer.signer import Signer
from witness.store.heads import Standing
from witness.store.logs import LogState


async def cosigned(node, request):
    answer = await node.push(request)
    assert answer.status == 200, answer.body
    return request.note.rpartition("\n\n")[0] + "\n\n" + answer.body.decode()


def stolen(node, checkpoint):
    """What a twin, or a thief of the key, could show."""
    return (
        checkpoint.text
        + "\n"
        + "".join(each.cosign(checkpoint, 1) for each in node.ctx.identity.cosigners(0))
    )


async def status(node, request):
    answer = await node.get("/sign-subtree", bytes(request))
    assert ("—" in answer.body.decode()) == (answer.status == 200)
    return answer.status


@pytest.fixture
async def alice(serve, log):
    """She has cosigned size 14 of a log of size 20, and `asked` is for its leaves 8 to 13."""
    made = await serve(f'[[log]]\nvkey = "{log.vkey}"')
    made.cosign = ("ed25519", "ml-dsa-44")
    await made.start()
    log.grow(20)
    made.note = await cosigned(made, log.request(0, 14))
    made.asked = subtree_request(log, 8, 13, made.note)
    return made


@pytest.mark.parametrize(("start", "end"), [(8, 13), (0, 14), (0, 5), (13, 14)])
async def test_the_answer_is_the_specified_message_under_our_ml_dsa_key(alice, log, start, end):
    request = subtree_request(log, start, end, alice.note)
    answer = await alice.get("/sign-subtree", bytes(request))
    [line] = answer.body.decode().splitlines(keepends=True)
    dash, name, encoded = line.split(" ")
    signature, key = base64.b64decode(encoded), alice.ctx.identity.cosigners(0)[1].key
    assert (answer.status, dash, name, line[-1], signature[:12]) == (
        200,
        "—",
        "alice",
        "\n",
        key.id + bytes(8),
    )
    message = b"subtree/v1\n\0\5alice" + bytes(8) + b"\x10log.example/main" + struct.pack(">QQ", start, end)
    MLDSA44PublicKey.from_public_bytes(key.raw).verify(signature[12:], message + request.subtree.root)


async def test_either_cosignature_will_do_also_after_the_log_has_grown(alice, log):
    await cosigned(alice, log.request(14))
    served = (await alice.get(f"/{origin_hash(log.origin)}/checkpoint")).body.decode()
    assert await status(alice, subtree_request(log, 16, 20, served)) == 200
    note = alice.asked.note
    for signature in note.signatures:
        assert await status(alice, replace(alice.asked, note=replace(note, signatures=(signature,)))) == 200


async def test_malformed_requests_get_400(alice):
    body = bytes(alice.asked)
    first, root, rest = body.split(b"\n", 2)
    ranges = (
        b"subtree 8 15",
        b"subtree 7 13",
        b"subtree 8 8",
        b"subtree 08 13",
        b"subtree 8",
        b"subtree  8 13",
    )
    for spoiled in (
        *(body.replace(first, each) for each in ranges),
        b"\n".join([first, root[1:], rest]),
        b"\n".join([first, *[root] * 61, rest]),
        first + b"\n\n" + alice.note.encode(),
        body.replace(b"\n", b"\r\n"),
        body[:-1],
        b"\xff",
    ):
        assert await status(alice, spoiled) == 400, spoiled[:40]


async def test_a_wrong_hash_or_proof_gets_422_and_accuses_nobody(alice):
    asked = alice.asked
    assert await status(alice, replace(asked, subtree=replace(asked.subtree, root=bytes(32)))) == 422
    assert await status(alice, replace(asked, proof=asked.proof[:-1])) == 422
    assert (await alice.kinds(), await status(alice, asked)) == ([], 200)


async def test_an_unknown_origin_gets_404(alice):
    other = SimLog("other.example")
    other.grow(2)
    assert await status(alice, subtree_request(other, 0, 1, stolen(alice, other.checkpoint()))) == 404


async def test_a_checkpoint_without_our_cosignature_gets_403(alice, log):
    checkpoint = log.checkpoint(14)
    namesake = checkpoint.text + "\n" + MlDsaCosigner("alice", bytes(32)).cosign(checkpoint, 1)
    of_another = checkpoint.text + "\n" + stolen(alice, log.checkpoint(13)).partition("\n\n")[2]
    for note in (log.note(14), namesake, of_another):
        assert await status(alice, subtree_request(log, 8, 13, note)) == 403


@pytest.mark.parametrize(("branch", "size"), [("other", 13), ("other", 14), ("other", 15), ("main", 15)])
async def test_our_own_keys_word_is_not_enough_for_what_the_store_has_not_marked(alice, log, branch, size):
    log.fork("other", at=9)
    log.grow(6, "other")
    note = stolen(alice, log.checkpoint(size, branch))
    assert await status(alice, subtree_request(log, 8, 13, note, branch)) == 403


async def test_a_head_that_is_accepted_but_not_yet_marked_gets_no_subtree(alice, log):
    def as_if_it_waited_for_git(tx):
        assert tx.logs.advance(log.head(14), LogState(log.head(), None, tx.now))
        tx.heads.add(log.head(), Standing.SIGNED)

    await alice.ctx.store.write(as_if_it_waited_for_git)
    assert await status(alice, subtree_request(log, 16, 20, stolen(alice, log.checkpoint()))) == 403
    assert await status(alice, alice.asked) == 200


async def test_a_halted_log_gets_no_subtree_of_either_branch(alice, log):
    log.fork("other", at=9)
    log.grow(5, "other")
    await alice.push(log.request(14, 14, "other"))
    assert (await alice.kinds(), await status(alice, alice.asked)) == (["split-view"], 422)


async def test_a_retired_log_gets_no_subtree(alice, log):
    await alice.ctx.store.write(partial(retiring.retire, alice.ctx, log=LogId(log.origin)))
    assert await status(alice, alice.asked) == 422


async def test_a_stopped_node_signs_no_subtree_until_it_is_adopted(alice):
    shutil.rmtree(alice.config.node.public_dir)
    shutil.rmtree(alice.config.node.state_dir)
    await restart_with(alice, backup_of(alice))
    assert await status(alice, alice.asked) == 503
    await adopted(alice)
    assert await status(alice, alice.asked) == 200


async def test_no_subtree_leaves_before_its_mark_is_in_the_journal(alice, log, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    request = subtree_request(log, 16, 20, stolen(alice, log.checkpoint()))
    with monkeypatch.context() as patch:
        for name in ("extend", "replace"):
            patch.setattr(JournalFile, name, full)
        assert (await alice.push(log.request(14))).status == 503
        assert await status(alice, request) == 503
    assert await status(alice, request) == 200


async def test_a_witness_without_ml_dsa_says_that_it_signs_no_subtrees(alice):
    alice.cosign = ("ed25519",)
    await alice.start()
    answer = await alice.get("/sign-subtree", bytes(alice.asked))
    assert (answer.status, b"ML-DSA-44" in answer.body) == (404, True)


async def test_a_node_that_only_watches_signs_no_subtree(serve, log):
    node = await serve(f'[[log]]\nvkey = "{log.vkey}"', node="watch_only = true")
    log.grow(2)
    assert await status(node, subtree_request(log, 0, 1, stolen(node, log.checkpoint()))) == 503


async def test_replays_are_limited(alice):
    assert [await status(alice, alice.asked) for _ in range(201)] == [200] * 200 + [429]


async def test_a_key_that_was_given_up_vouches_for_nothing(world, alice, log):
    ctx, new = alice.ctx, PrivateKey()
    keyring = Keyring(alice.key.public_key, {key.public_key: key for key in (alice.key, new)}.get)
    identity = Identity(keyring, "alice", alice.cosign)
    identity._adopt(keyring, (Rotation.make(alice.key, new, world.clock.now() + 1000, ()),))
    ctx.identity, ctx.signer = identity, Signer(ctx.config, ctx.store, identity, ctx.pins, ctx.blocking)
    assert await status(alice, alice.asked) == 200
    world.clock.advance(2 * 86400)
    renewed = subtree_request(log, 8, 13, await cosigned(alice, log.request(14, 14)))
    assert await status(alice, alice.asked) == 403
    line = (await alice.get("/sign-subtree", bytes(renewed))).body.split()[2]
    assert base64.b64decode(line)[:4] == identity.cosigners_of(new)[1].key.id
