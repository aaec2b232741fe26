"""Polling logs that have paths of their own."""

import json
import re

import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from tests.sim.tlog import SimLog
from tests.support.outside import shared
from witness.c2sp.keys import KeyType, VerifierKey
from witness.c2sp.note import SignedNote
from witness.c2sp.untiled import sigsum_key
from witness.catalog.known import KNOWN
from witness.config.load import parse
from witness.core.ed25519 import PrivateKey
from witness.core.errors import Invalid
from witness.core.judge import Extends, Forks, judge
from witness.system.http import Response

PATHS = {
    "sumdb": "/latest|/tile/8/.*",
    "sigsum": "/get-tree-head|/get-consistency-proof/.*",
    "rekor-v1": "/api/v1/log(/proof.*)?",
    "static-ct": "/checkpoint|/tile/([0-9]|data)/.*",
}
each_api = pytest.mark.parametrize("api", PATHS)


def log_of(world, api):
    key = PrivateKey()
    origin = sigsum_key(key.public_key.raw).name if api == "sigsum" else "log.example - 12"
    log = SimLog(origin, key, None if api == "sigsum" else "log.example")
    log.api, world.hosts["https://log.example"] = api, log.handle
    if api == "rekor-v1":  # each answer has a fresh ECDSA signature
        secret = ec.generate_private_key(ec.SECP256R1())
        spki = secret.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
        log.vkey = public = VerifierKey.of("log.example", KeyType.ECDSA, spki)
        log.sign = lambda head: (
            f"{head.text}\n{public.line(secret.sign(head.text.encode(), ec.ECDSA(SHA256())))}"
        )
    return log


def entry(vkey, origin, api):
    return f'[[log]]\nvkey = "{vkey}"\norigin = "{origin}"\napi = "{api}"\nurl = "https://log.example"\n'


async def node_of(world, log):
    return await world.node("alice", more=entry(log.vkey, log.origin, log.api))


async def polled(node):
    node.world.clock.advance(600)
    await node.run()
    return [
        log["tree_size"] for log in (await node.status())["logs"] if not log["registry"]
    ], await node.kinds()


@each_api
async def test_growth_is_proved_through_the_logs_own_paths(world, api):
    log = log_of(world, api)
    node = await node_of(world, log)
    for entries in (0, 1, 1, 2, 0, 3, 249, 300):
        size = log.grow(entries)
        assert await polled(node) == ([size], [])
    assert [route for _, route in log.calls if not re.fullmatch(PATHS[api], route)] == []


@pytest.mark.parametrize("api", ["sigsum", "rekor-v1"])
async def test_a_logs_own_proof_shows_its_fork_even_from_a_power_of_two(world, api):
    log = log_of(world, api)
    client = (await node_of(world, log)).config.log[0].client(world.nodes[0].network, world.clock)
    log.grow(20)
    log.fork("other", at=2)
    log.grow(18, "other")
    for new in range(4, 21):
        for old in range(3, new):
            proof = await client.proof(old, new)
            assert judge(log.head(old), log.head(new), proof) == Extends()
            assert isinstance(judge(log.head(old, "other"), log.head(new), proof), Forks)


@each_api
@pytest.mark.parametrize("body", [b"", b"<html>", b"\xff", b'{"inactiveShards":[1],"hashes":[1]}', b"[]"])
async def test_an_answer_of_another_shape_is_an_outage_and_accuses_nobody(world, api, body):
    log = log_of(world, api)
    node = await node_of(world, log)
    log.grow(5)
    await polled(node)
    log.grow(4)
    log.fault = lambda route, honest: Response(200, body) if re.search("proof|tile", route) else honest
    assert await polled(node) == ([5], ["proof-unavailable"])
    log.fault = lambda route, honest: Response(200, body)
    assert "unreachable" in (await polled(node))[1]
    log.fault = None
    assert await polled(node) == ([9], [])


async def test_a_sigsum_head_that_its_signature_does_not_cover_is_refused(world):
    log = log_of(world, "sigsum")
    log.grow(5)
    log.fault = lambda route, honest: Response(200, honest.body.replace(b"size=5", b"size=6"))
    assert await polled(await node_of(world, log)) == ([], ["bad-signature"])


async def test_rekors_next_shard_is_not_taken_for_the_pinned_one(world):
    log, next_shard = log_of(world, "rekor-v1"), SimLog("log.example - 13", name="log.example")
    node = await node_of(world, log)
    log.grow(5)
    await polled(node)
    log.grow(2)

    def sharded(route, honest):
        active = {
            "treeID": "13",
            "signedTreeHead": next_shard.note(),
            "inactiveShards": [json.loads(honest.body)],
        }
        return Response(200, json.dumps(active).encode()) if route == "/api/v1/log" else honest

    log.fault = sharded
    assert await polled(node) == ([7], [])


def test_rekor_v1_without_its_tree_is_refused(tmp_path):
    with pytest.raises(Invalid, match="treeID"):
        parse(entry(SimLog().vkey, "log.example", "rekor-v1"), tmp_path)


def real(name):
    return shared(f"data/c2sp/checkpoints/{name}.txt").read_text()


async def polled_once(world, text, route, body):
    async def serve(request):
        return Response(200, body.encode()) if request.url == f"https://log.example{route}" else Response(404)

    world.hosts["https://log.example"] = serve
    return await polled(await world.node("alice", more=text))


async def test_the_known_key_opens_the_real_checksum_database(world):
    pin = KNOWN["go-sumdb"].pin
    text = entry(pin.key, pin.origin, "sumdb")
    assert await polled_once(world, text, "/latest", real("sumdb-35225469")) == ([35225469], [])


async def test_the_known_key_opens_a_real_shard_of_rekor(world):
    text = entry(KNOWN["rekor-v1"].pin.key, "rekor.sigstore.dev - 2605736670972794746", "rekor-v1")
    shard = {"treeID": "2605736670972794746", "signedTreeHead": real("rekor-v1")}
    body = json.dumps({"treeID": "1193050959916656506", "inactiveShards": [shard]})
    assert await polled_once(world, text, "/api/v1/log", body) == ([75441653], [])


async def test_a_real_sigsum_head_is_a_checkpoint(world):
    note = SignedNote.parse(real("sigsum-serviceberry"))
    key = sigsum_key(bytes.fromhex("47e481606d8acba747a6b053d6c2d191605fb122175d410a1202a91430abce39"))
    body = f"size=381382\nroot_hash={note.checkpoint.root.hex().upper()}\nsignature={note.signatures[0].data.hex()}\n"
    body += f"cosignature={'0' * 64} 1 {'0' * 128}\n"
    assert await polled_once(world, entry(key, key.name, "sigsum"), "/get-tree-head", body) == ([381382], [])
