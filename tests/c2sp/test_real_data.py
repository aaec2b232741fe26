"""Checkpoints, proofs, tiles and lists that other implementations wrote."""

import base64
from dataclasses import replace

import pytest

from tests.sim.world import SimNetwork, VirtualClock
from tests.support.outside import shared
from witness.c2sp.checkpoint import origin_hash
from witness.c2sp.heads import LogPin
from witness.c2sp.keys import VerifierKey
from witness.c2sp.lists import LogList
from witness.c2sp.note import SignedNote
from witness.c2sp.policy import Policy
from witness.c2sp.proof import TlogProof
from witness.c2sp.tiles import TilesClient
from witness.core.errors import BadSignature, UnknownLog
from witness.core.judge import Extends, judge
from witness.core.merkle import verify_consistency
from witness.evidence.pins import Pins
from witness.system.http import Response
from witness.system.pace import Pace

ROME = "000de184301123b9278c086a7d9f68c9577e83872224c197058fd90784ea9706"
TYPES_THAT_VERIFY = {
    "checkpoints/arche-4-witnesses.txt": [1, 4, 4, 4, 4],
    "checkpoints/armored-ci3.txt": [1, 4, 4],
    "checkpoints/coachandhorses-mldsa.txt": [1, 4, 6],
    "checkpoints/pixel.txt": [2, 4, 4],
    "checkpoints/rekor-v1.txt": [2],
    "checkpoints/rekor-v2-3-witnesses.txt": [1, 4, 4, 4],
    "checkpoints/rome-static-ct.txt": [5],
    "checkpoints/sigsum-serviceberry.txt": [1, *[4] * 8],
    "checkpoints/sumdb-30055305.txt": [1],
    "checkpoints/sumdb-35225469.txt": [1],
    "tiles/tessera/checkpoint": [1],
    "tiles/skylight-300/checkpoint": [4],
    f"monitoring/{ROME}/checkpoint": [4, 5],
}


def text(name):
    return shared(f"data/c2sp/{name}").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def keys():
    return [VerifierKey.parse(line) for line in text("keys.txt").splitlines() if not line.startswith("#")]


def named(keys, name):
    return next(key for key in keys if key.name == name)


def tiles(name):
    folder = shared(f"data/c2sp/tiles/{name}")

    async def serve(request):
        path = folder / request.url.removeprefix("http://tiles.example/")
        return Response(200, path.read_bytes()) if path.is_file() else Response(404)

    network = SimNetwork({"http://tiles.example": serve})
    return TilesClient(network, "http://tiles.example", Pace(VirtualClock()))


def test_every_vkey_prints_as_it_was_read(keys):
    assert [str(key) for key in keys] == [line for line in text("keys.txt").splitlines() if line[0] != "#"]


@pytest.mark.parametrize(("name", "types"), TYPES_THAT_VERIFY.items())
def test_known_signatures_verify_and_none_survives_a_change(keys, name, types):
    note = SignedNote.parse(text(name))
    verified = note.verify(keys)
    assert sorted(key.type for key, _ in verified) == types
    for key, data in verified:
        assert not key.verifies(data, replace(note.checkpoint, size=note.checkpoint.size + 1))
        assert not key.verifies(data, replace(note.checkpoint, root=bytes(32)))
        assert not key.verifies(data, replace(note.checkpoint, origin="another.example"))
        for spoiled in (data[:-1], data + b"\0", data[:9], data[:7] + bytes([data[7] ^ 1]) + data[8:]):
            assert not key.verifies(spoiled, note.checkpoint)


def test_timestamps_are_big_endian(keys):
    times = {
        signature.time for signature in SignedNote.parse(text("checkpoints/armored-ci3.txt")).verify(keys)
    }
    assert times == {None, 0x67191AC3, 0x67191AC7}


@pytest.mark.parametrize("name", ["sumdb-35225469", "rekor-v1", "pixel", "armored-ci3"])
def test_origin_need_not_be_the_key_name(keys, name):
    note = text(f"checkpoints/{name}.txt")
    parsed = SignedNote.parse(note)
    key = named(keys, parsed.signatures[0].name)
    head = Pins(logs=[LogPin(parsed.checkpoint.origin, key)]).open({"note": note})
    assert head.log.origin == note.split("\n")[0] != key.name
    with pytest.raises(UnknownLog):
        Pins(logs=[LogPin(key.name, key)]).open({"note": note})


def test_line_with_the_logs_name_and_another_id_is_dropped(keys):
    note, origin = text("checkpoints/arche-4-witnesses.txt"), "arche2025h1.staging.ct.transparency.dev"
    head = Pins(logs=[LogPin(origin, named(keys, origin))]).open({"note": note})
    lines = note.splitlines(keepends=True)
    assert head.signed.text == "".join([*lines[:4], lines[5]])


def test_ct_signature_admits_no_extension_line(keys):
    note = text("checkpoints/rome-static-ct.txt").replace("\n\n", "\nanything\n\n")
    with pytest.raises(BadSignature):
        SignedNote.parse(note).verify(keys)


def test_monitoring_path_is_the_hash_of_the_origin():
    assert origin_hash(SignedNote.parse(text(f"monitoring/{ROME}/checkpoint")).checkpoint.origin) == ROME


@pytest.mark.parametrize("name", ["rekor-v1", "rekor-v2-3-witnesses"])
def test_proof_includes_its_leaf_only_at_its_index(name):
    proof = TlogProof.parse(text(f"proofs/{name}.tlog-proof"))
    leaf = base64.b64decode(text(f"proofs/{name}.leafhash"))
    assert str(proof) == text(f"proofs/{name}.tlog-proof")
    assert proof.includes(leaf)
    assert not proof.includes(bytes(32))
    assert not replace(proof, index=proof.index - 1).includes(leaf)


@pytest.mark.parametrize(("threshold", "met"), [("3", True), ("all", False)])
def test_policy_counts_real_cosignatures(keys, threshold, met):
    witnesses = [
        "witness.stagemole.eu",
        "staging.witness.transparency.goog/ring-any-bells",
        "remora.n621.de",
    ]
    navigli = next(key for key in keys if "navigli" in key.name and key.type == 4)
    lines = [f"log {named(keys, 'log2025-alpha3.rekor.sigstage.dev')}", f"witness w3 {navigli}"]
    lines += [f"witness w{number} {named(keys, name)}" for number, name in enumerate(witnesses)]
    policy = Policy.parse("\n".join([*lines, f"group g {threshold} w0 w1 w2 w3", "quorum g"]))
    found = policy.check(SignedNote.parse(text("checkpoints/rekor-v2-3-witnesses.txt")))
    assert (set(found.cosignatures), found.quorum_met) == ({"w0", "w1", "w3"}, met)


async def test_tessera_tiles_link_every_pair_of_checkpoints(keys):
    origin, client = "example.com/log/testdata", tiles("tessera")
    pins = Pins(logs=[LogPin(origin, named(keys, origin))])
    heads = [pins.open({"note": text(f"tiles/tessera/checkpoint.{size}")}) for size in range(16)]
    assert pins.open_note(await client.checkpoint()) == heads[-1]
    for new in heads:
        for old in heads[: new.size]:
            proof = await client.proof(old.size, new.size)
            assert proof.prefix_root == old.root
            assert judge(old, new, proof) == Extends()


@pytest.mark.parametrize("old", [1, 7, 128, 255, 256, 257, 299])
async def test_two_levels_of_tiles_lead_to_the_checkpoint(old):
    client = tiles("skylight-300")
    root, proof = (await client.checkpoint()).checkpoint.root, await client.proof(old, 300)
    assert verify_consistency(old, proof.prefix_root, 300, root, proof.hashes)


@pytest.mark.parametrize(
    ("name", "count", "first_qpd"),
    [
        ("testing-log-list.1", 9, 86400),
        ("staging-log-list-100qps-40klogs.1", 11, 86400),
        ("staging-log-list-10qps-4klogs.1", 1, 8640),
    ],
)
def test_log_lists_are_read_whole(name, count, first_qpd):
    [found] = LogList.parts(text(f"log-lists/{name}"), 100_000)
    assert (len(found.logs), found.logs[0].qpd, found.unusable) == (count, first_qpd, [])
