import base64
import struct

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa

from tests.sim.tlog import SimLog
from witness.c2sp.checkpoint import Checkpoint
from witness.c2sp.cosign import Ed25519Cosigner, MlDsaCosigner
from witness.c2sp.keys import KeyType, VerifierKey
from witness.c2sp.lists import LogList
from witness.c2sp.note import SignedNote
from witness.c2sp.policy import Policy
from witness.c2sp.proof import TlogProof
from witness.c2sp.protocol import AddCheckpoint
from witness.core.ed25519 import PrivateKey
from witness.core.errors import BadSignature, Invalid, UnknownLog

LOG = SimLog(key=PrivateKey.from_seed(bytes(32)))
LOG.grow(7)
NOTE, CHECKPOINT = LOG.note(), LOG.checkpoint()
ZEROS = base64.b64encode(bytes(32)).decode()
A, B, C = (Ed25519Cosigner(name, PrivateKey.from_seed(name.encode() * 32)) for name in "abc")


def spki(private):
    form = serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
    return private.public_key().public_bytes(*form)


@pytest.mark.parametrize("size", ["07", "+7", "7 ", "1_0", "\u0667", "-1", "", "7.0", str(2**63), "9" * 5000])
def test_size_has_one_spelling(size):
    with pytest.raises(Invalid):
        Checkpoint.parse(f"log\n{size}\n{ZEROS}\n")


@pytest.mark.parametrize("root", [ZEROS[:-2] + "B=", ZEROS[:-1], ZEROS + "=", " " + ZEROS, "AAAA", "é" * 44])
def test_root_has_one_spelling(root):
    with pytest.raises(Invalid):
        Checkpoint.parse(f"log\n1\n{root}\n")


def test_only_the_newline_ends_a_line():
    text = f"a\u2028b\u0085c\n{2**63 - 1}\n{ZEROS}\nextra\u2028line\n"
    checkpoint = SignedNote.parse(LOG.signer.sign(text)).checkpoint
    assert (checkpoint.origin, len(checkpoint.extensions), checkpoint.text) == ("a\u2028b\u0085c", 1, text)


@pytest.mark.parametrize(
    "note",
    [
        "",
        CHECKPOINT.text,
        CHECKPOINT.text + "\n",
        NOTE[:-1],
        NOTE + "\n",
        NOTE.replace("\n", "\r\n"),
        NOTE.replace("—", "-"),
        NOTE.replace("\n\n", "\n\n\n"),
        NOTE + "— a+b AAAAAAAA\n",
        NOTE + "— a\u00a0b AAAAAAAA\n",
        NOTE + "— short AAAAAA==\n",
        NOTE + "— many AAAAAAAA\n" * 100,
        "\ud800" + NOTE,
    ],
    ids=lambda note: str(len(note)),
)
def test_malformed_note_is_refused(note):
    with pytest.raises(Invalid):
        SignedNote.parse(note)


def test_sixteen_large_signatures_are_accepted():
    others = "".join(f"— w{n} {base64.b64encode(bytes(5000)).decode()}\n" for n in range(15))
    note = SignedNote.parse(NOTE + others)
    assert note.keeping(note.open([LOG.pin.key])) == NOTE


def test_failing_line_of_a_known_key_spoils_the_note_beside_a_good_one():
    with pytest.raises(BadSignature):
        SignedNote.parse(NOTE + LOG.pin.key.line(bytes(64))).open([LOG.pin.key])


@pytest.mark.parametrize(
    ("vkey", "cause"),
    [
        ("name", "a vkey is"),
        (f"PRIVATE+KEY+{LOG.vkey}", "private key"),
        ("x" + LOG.vkey, "does not fit"),
        (LOG.vkey[:-4], "does not fit"),
        ("a+00000000+AwAA", "type 0x03"),
        (str(VerifierKey.of("a", KeyType.ED25519, bytes(32))), "placeholder"),
        (str(VerifierKey.of("a", KeyType.ECDSA, b"junk")), "usable key"),
        (str(VerifierKey.of("a", KeyType.ML_DSA_44, bytes(5))), "usable key"),
    ],
)
def test_unusable_vkey_names_its_fault(vkey, cause):
    with pytest.raises(Invalid, match=cause):
        VerifierKey.parse(vkey)


@pytest.mark.parametrize("curve", [ec.SECP384R1, ec.SECP521R1])
def test_larger_ecdsa_curves_verify(curve):
    private = ec.generate_private_key(curve())
    key = VerifierKey.parse(str(VerifierKey.of("log", KeyType.ECDSA, spki(private))))
    assert key.verifies(private.sign(CHECKPOINT.text.encode(), ec.ECDSA(hashes.SHA256())), CHECKPOINT)


def test_rsa_tree_head_verifies_only_when_labelled_rsa():
    private = rsa.generate_private_key(65537, 2048)
    key = VerifierKey.of(LOG.origin, KeyType.RFC6962, spki(private))
    head = struct.pack(">BBQQ", 0, 1, 99, 7) + CHECKPOINT.root
    signature = private.sign(head, padding.PKCS1v15(), hashes.SHA256())
    assert key.verifies(struct.pack(">QBBH", 99, 4, 1, 256) + signature, CHECKPOINT)
    assert not key.verifies(struct.pack(">QBBH", 99, 4, 3, 256) + signature, CHECKPOINT)


def test_ed25519_cosignature_covers_extension_lines_and_a_big_endian_time():
    checkpoint = Checkpoint("log", 1, bytes(32), ("extra",))
    data = base64.b64decode(A.cosign(checkpoint, 258).split()[2])
    message = f"cosignature/v1\ntime 258\nlog\n1\n{ZEROS}\nextra\n".encode()
    assert data == A.key.id + b"\0\0\0\0\0\0\1\2" + PrivateKey.from_seed(b"a" * 32).sign(message)


def test_ml_dsa_cosignature_verifies_with_or_without_extension_lines():
    cosigner = MlDsaCosigner("w", bytes(32))
    line = cosigner.cosign(CHECKPOINT, 258)
    for text in (CHECKPOINT.text, CHECKPOINT.text + "extra\n"):
        [signature] = SignedNote.parse(f"{text}\n{line}").verify([VerifierKey.parse(cosigner.vkey)])
        assert signature.time == 258


def test_ml_dsa_log_key_does_not_vouch_for_extension_lines():
    log = MlDsaCosigner(LOG.origin, bytes(32))
    line = log.cosign(CHECKPOINT, 1)
    assert SignedNote.parse(f"{CHECKPOINT.text}\n{line}").open([log.key])
    with pytest.raises(BadSignature, match="extension"):
        SignedNote.parse(f"{CHECKPOINT.text}a stranger's line\n\n{line}").open([log.key])


def test_cosignature_never_omits_its_time():
    with pytest.raises(ValueError, match="time"):
        A.cosign(CHECKPOINT, 0)


@pytest.mark.parametrize("old", [0, 3, 7])
def test_request_reads_what_it_prints(old):
    assert AddCheckpoint.parse(bytes(LOG.request(old))) == LOG.request(old)


def test_proof_keeps_its_extra_data():
    proof = TlogProof(3, (bytes(32),), NOTE, b"context")
    assert TlogProof.parse(str(proof)) == proof


@pytest.mark.parametrize("change", [("@v1", "@v2"), ("index 3", "index 03"), ("index 3\n", ""), (NOTE, "")])
def test_malformed_proof_is_refused(change):
    with pytest.raises(Invalid):
        TlogProof.parse(str(TlogProof(3, (bytes(32),), NOTE)).replace(*change))


POLICY = f"""# two organisations
log {LOG.vkey} https://log.example
\twitness a  {A.vkey}
witness b {B.vkey} https://b.example
witness c {C.vkey}
group first any a b
group both all first c
quorum both
"""


@pytest.mark.parametrize(
    ("cosigners", "met"), [([A, C], True), ([B, C], True), ([A, B], False), ([C, C], False), ([], False)]
)
def test_quorum_follows_nested_groups(cosigners, met):
    lines = "".join(cosigner.cosign(CHECKPOINT, time) for time, cosigner in enumerate(cosigners, 1))
    assert Policy.parse(POLICY).check(SignedNote.parse(NOTE + lines)).quorum_met is met


def test_policy_takes_another_origin_under_a_key_only_when_told():
    note = SignedNote.parse(LOG.sign(Checkpoint("other", 1, bytes(32))))
    policy = Policy.parse(f"log {LOG.vkey}\nquorum none\n")
    assert policy.check(note, "other").quorum_met
    for origin in (None, LOG.origin):
        with pytest.raises(UnknownLog):
            policy.check(note, origin)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("quorum both", "", "no quorum"),
        ("quorum both", "quorum both\nquorum a", "already"),
        ("quorum both", "quorum both # why", "expected"),
        ("any a b", "any a a", "only once"),
        ("all first c", "all first a", "only once"),
        ("any a b", "any a none", "no earlier line"),
        ("any a b", "any a both", "no earlier line"),
        ("any a b", "0 a b", "threshold"),
        ("any a b", "3 a b", "threshold"),
        ("group first", "group c", "taken"),
        ("witness c", "witness none", "taken"),
        (C.vkey, str(VerifierKey.of("renamed", A.key.type, A.key.raw)), "same public key"),
        (C.vkey, LOG.vkey, "type 0x04"),
        ("witness c ", "witness\u00a0c ", "expected"),
        ("two organisations", "\x1b", "control"),
    ],
)
def test_policy_that_breaks_a_rule_is_refused(old, new, cause):
    with pytest.raises(Invalid, match=cause):
        Policy.parse(POLICY.replace(old, new))


def test_one_unusable_list_entry_costs_only_itself():
    entries = [
        (LOG.vkey[:-4], "", 5),
        (LOG.vkey, "", 0),
        (LOG.vkey, "origin an origin\n", 24),
        ("junk", "", 1),
    ]
    text = "".join(f" vkey {vkey}\n{origin}qpd {qpd}\r\ncontact me\n\n" for vkey, origin, qpd in entries)
    [found] = LogList.parts(f"# list\nlogs/v0\n{text}", 500)
    assert [(log.pin.origin, log.qpd) for log in found.logs] == [("an origin", 24)]
    assert [why.partition(":")[0] for why in found.unusable] == ["line 3", "line 7", "line 16"]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "<html>",
        f"logs/v0\nvkey {LOG.vkey}\nqpd 8",
        f"logs/v0\nvkey {LOG.vkey}\nqpd 8\ncontact me\nvkey {LOG.vkey}",
        f"logs/v0\norigin a\nvkey {LOG.vkey}\nqpd 1\ncontact me",
    ],
)
def test_cut_or_disordered_list_is_refused_whole(text):
    with pytest.raises(Invalid):
        next(LogList.parts(text, 1))
