"""Targets that only parse the C2SP formats."""

import tomllib
from contextlib import suppress
from functools import partial
from hashlib import sha256

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.fuzz import resign
from tests.fuzz.mutate import text_of
from tests.fuzz.scene import (
    COSIGNER,
    NOTE,
    POLICY,
    SCENE,
)
from tests.fuzz.table import target
from tests.sim.world import SimNetwork, VirtualClock
from tests.support.subtrees import subtree_request
from witness.c2sp.cosign import MlDsaCosigner
from witness.c2sp.fields import b64, read_utf8
from witness.c2sp.heads import LogPin
from witness.c2sp.keys import KeyType, VerifierKey
from witness.c2sp.lists import LogList
from witness.c2sp.note import SignedNote
from witness.c2sp.policy import Policy
from witness.c2sp.proof import TlogProof
from witness.c2sp.protocol import AddCheckpoint
from witness.c2sp.subtree import SignSubtree
from witness.c2sp.tiles import TilesClient
from witness.c2sp.untiled import RekorClient, SigsumClient
from witness.catalog.files import read_logs
from witness.catalog.known import KNOWN
from witness.core import tree
from witness.core.errors import Outage
from witness.core.judge import Extends, Forks, judge
from witness.core.merkle import leaf_hash
from witness.evidence.pins import Pins
from witness.system.http import Response
from witness.system.pace import Pace


def _vkeys():
    form = serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
    spki = ec.derive_private_key(7, ec.SECP256R1()).public_key().public_bytes(*form)
    others = [VerifierKey.of("log.example/main", kind, spki) for kind in (KeyType.ECDSA, KeyType.RFC6962)]
    return [SCENE.log.pin.key, COSIGNER.key, MlDsaCosigner("bob.example", bytes(32)).key, *others]


@target(lambda: map(str, _vkeys()))
def vkey(data):
    key = VerifierKey.parse(text_of(data))
    assert VerifierKey.parse(str(key)) == key
    return True


@target(lambda: [bytes([key.type]) + key.raw for key in _vkeys()])
def vkey_material(data):
    """Under an id that fits, and with the same bytes as a signature."""
    if not data or data[0] not in set(KeyType):
        return False
    key = VerifierKey.parse(str(VerifierKey.of("log.example/main", KeyType(data[0]), data[1:])))
    assert not key.verifies(data[1:], SCENE.log.checkpoint())
    return True


@target(lambda: [NOTE], resign=resign.note)
def note(data, honest=True):
    signed = SignedNote.parse(text_of(data))
    assert data.startswith(signed.checkpoint.text.encode())
    found = Policy.parse(POLICY).check(signed)
    assert signed.checkpoint == SCENE.log.checkpoint() or not honest
    return found


@target(lambda: [bytes(SCENE.log.request(3))])
def add_checkpoint(data):
    assert bytes(AddCheckpoint.parse(data)) == data
    return True


@target(lambda: [bytes(SCENE.log.request(3))], resign=resign.note, runs=60)
def pushed_head(data, honest=True):
    head = Pins((), [SCENE.log.pin]).open_note(SignedNote.parse(AddCheckpoint.parse(data).note))
    assert SignedNote.parse(head.signed.text).checkpoint == SCENE.log.checkpoint() or not honest
    return head


def tlog_proof_text():
    return str(TlogProof(4, tree.inclusion_proof(SCENE.log.branches["main"], 4, 6), NOTE, b"extra"))


@target(lambda: [tlog_proof_text()])
def tlog_proof(data):
    proof = TlogProof.parse(read_utf8(data, "it"))
    assert str(proof).encode() == data
    assert not proof.includes(leaf_hash(b"never logged"))
    return proof.includes(leaf_hash(SCENE.log.entry(4)))


@target(lambda: [POLICY])
def policy(data):
    parsed = Policy.parse(text_of(data))
    assert parsed.is_quorum(parsed.witnesses)
    assert parsed.is_quorum(()) == (parsed.quorum == "none")
    return True


LOG_LIST = f"logs/v0\n# a remark\nvkey {SCENE.log.vkey}\norigin log.example/main\nqpd 24\ncontact nobody\n"


@target(lambda: [b"".join(SCENE.log.branches["main"](0, index) for index in range(6))], refusals=(Outage,))
async def tile(data):
    async def log(_):
        return Response(200, data)

    client = TilesClient(
        SimNetwork({"https://log.example": log}), "https://log.example", Pace(VirtualClock())
    )
    verdict = judge(SCENE.log.head(3), SCENE.log.head(), await client.proof(3, 6))
    assert not isinstance(verdict, Forks)
    return verdict == Extends()


@target(lambda: [LOG_LIST])
def log_list(data):
    return [log for part in LogList.parts(text_of(data), 3) for log in part.logs]


_UNTILED = [
    f"size=3\nroot_hash={'0' * 64}\nsignature={'0' * 128}\n",
    f"node_hash={'0' * 64}\n" * 5,
    {"treeID": "1", "inactiveShards": [{"treeID": "2", "signedTreeHead": SCENE.log.note()}]},
    {"hashes": ["0" * 64] * 5},
]


@target(lambda: _UNTILED)
async def untiled_answer(data):
    async def log(_):
        return Response(200, data)

    network, pin, answers = SimNetwork({"https://log.example": log}), LogPin("a - 2", SCENE.log.pin.key), []
    for kind in (SigsumClient, RekorClient):
        client = kind(network, "https://log.example", Pace(VirtualClock()), pin)
        for ask in (client.checkpoint, partial(client.proof, 4, 6)):
            with suppress(Outage):
                answers.append(await ask())
    return answers


_REKOR = KNOWN["rekor-v1"].pin.key.raw
_CT_LOG = {"key": b64(_REKOR), "log_id": b64(sha256(_REKOR).digest()), "state": {"usable": {}}}
_CATALOGS = [
    f"log {SCENE.log.vkey} https://log.example\nquorum none\n",
    {"tlogs": [{"baseUrl": "https://a.example", "publicKey": {"rawBytes": b64(_REKOR), "validFor": {}}}]},
    {
        "operators": [
            {
                "tiled_logs": [
                    _CT_LOG | dict.fromkeys(("submission_url", "monitoring_url"), "https://a.example")
                ]
            }
        ]
    },
]


@target(lambda: _CATALOGS)
def file_of_logs(data):
    entries, _ = read_logs(text_of(data), "a file", 0)
    written = "\n".join(line for entry in entries for line in entry.toml())
    assert [table["url"] for table in tomllib.loads(written).get("log", []) if "url" in table] == [
        entry.url for entry in entries if entry.url
    ]
    return entries


@target(lambda: [bytes(subtree_request(SCENE.log, 0, 3, SCENE.log.note()))])
def sign_subtree(data):
    request = SignSubtree.parse(data)
    assert SignSubtree.parse(bytes(request)) == request
    return request.subtree.is_in(request.note.checkpoint.size, request.note.checkpoint.root, request.proof)
