"""Evidence files, each with its keys and whether it is a proof. The command and the page both get them."""

import json
from hashlib import sha256
from itertools import product
from typing import NamedTuple

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa, utils

from tests.c2sp.test_evidence_verify import KEY, ONE, OTHER, REGISTRY, TWO, VKEY, fork, note, row
from tests.sim.tlog import SimLog
from tests.support.curve import ODDITIES
from witness.c2sp.checkpoint import Checkpoint
from witness.c2sp.cosign import Ed25519Cosigner, MlDsaCosigner
from witness.c2sp.keys import KeyType, VerifierKey
from witness.core import tree
from witness.core.encoding import b64url
from witness.core.jsontext import loads
from witness.core.merkle import EMPTY_ROOT, node_hash
from witness.evidence.file import FORMAT
from witness.evidence.pins import head_json
from witness.evidence.published import paginate
from witness.f916.heads import checkpoint_payload
from witness.f916.rows import GENESIS, row_hash, row_leaf
from witness.sim.registry import EVENTS, LEDGER

LOG = SimLog()
MARKUP = "<img src=x onerror=alert(1)></script><b>\u202e"


class Vector(NamedTuple):
    name: str
    data: bytes
    keys: list[str]
    proved: bool | None  # None leaves that to the command
    one_log: bool = False


def vector(name, document, keys, proved, one_log=False):
    text = document if isinstance(document, str | bytes) else json.dumps(document)
    data = text.encode() if isinstance(text, str) else text
    return Vector(name, data, [keys] if isinstance(keys, str) else keys, proved, one_log)


def notes(line, origin=LOG.origin, size=5, extensions=()):
    """A fork whose notes each have the signature lines that `line(checkpoint)` gives."""
    checkpoints = [Checkpoint(origin, size, root, extensions) for root in (ONE, TWO)]
    return fork(*({"note": f"{each.text}\n{line(each)}"} for each in checkpoints))


def by_log(checkpoint):
    return LOG.signer.line(checkpoint.text)


def dialects():
    other = str(OTHER.key.public_key)
    for forms, key in product(product((row, note), repeat=2), (KEY, f' "{KEY}=" ', VKEY)):
        yield vector("either form", fork(forms[0](ONE), forms[1](TWO)), [other, key], True)
    for heads, key in product(
        [
            (row(ONE), row(TWO, "events")),
            (note(ONE), note(TWO, "reg/events")),
            (note(ONE), note(TWO, "other/ledger", name="other")),
            (row(ONE), note(TWO, "ledger")),
            (row(ONE), note(TWO, "reg/test/ledger", name="reg/test")),
            (row(ONE) | note(ONE, "a"), row(TWO) | note(TWO, "b")),
            (row(TWO), row(TWO)),
            (row(ONE, "a:b"), row(TWO, "a:b")),
            (row(ONE, "a\u00a0b"), row(TWO, "a\u00a0b")),
            (row(ONE, "😀" * 129), row(TWO, "😀" * 129)),
        ],
        (KEY, VKEY),
    ):
        yield vector("no fork", fork(*heads), key, False)
    yield vector("a long name", fork(row(ONE, "😀" * 128), row(TWO, "😀" * 128)), KEY, True)
    for key in (KEY, VKEY):
        yield vector("another name", fork(row(ONE), note(TWO, "other/ledger")), key, key == KEY)
    for form, one_log in product((row, note), (False, True)):
        yield vector("two keys", fork(form(ONE), form(TWO, registry=OTHER)), [KEY, other], one_log, one_log)
    yield vector("a wrong key", fork(row(ONE), row(TWO)), other, False)
    yield vector("markup", notes(by_log, MARKUP), LOG.vkey, True)
    yield vector("a stranger's line", notes(lambda c: by_log(c) + "— x AAAAAAAA\n"), LOG.vkey, True)
    yield vector("a bad line too", notes(lambda c: by_log(c) + LOG.signer.line("x")), LOG.vkey, False)
    for count in (100, 101):
        yield vector("many lines", notes(lambda c, n=count: by_log(c) * n), LOG.vkey, count == 100)


def sizes():
    log = SimLog()
    log.fork("other")
    log.grow(11), log.grow(11, "other")
    for small, large in product(range(12), repeat=2):
        proof = tree.consistency_proof(log.branches["main"], small, max(small, large))
        for branch in ("other", "main") if large in (8, 11) else ("other",):
            document = fork(head_json(log.head(small, branch)), head_json(log.head(large)))
            document |= {"prefix_root": log.checkpoint(small).root.hex(), "proof": [h.hex() for h in proof]}
            yield vector(f"{small} and {large}", document, log.vkey, branch == "other" and 0 < small <= large)

    equal = [ONE]  # the roots of trees of equal leaves, by height
    while len(equal) < 63:
        equal.append(node_hash(equal[-1], equal[-1]))

    def subtrees(height, index):
        return equal[height]

    for small, large in ((2**53, 2**53 + 1), (2**53 + 1, 2**53 + 3), (2**62 + 5, 2**63 - 1), (3, 2**63 - 1)):
        prefix, root = tree.root_at(subtrees, small), tree.root_at(subtrees, large)
        for claimed in (TWO, prefix):
            document = fork(
                *({"note": LOG.sign(Checkpoint(LOG.origin, *h))} for h in ((small, claimed), (large, root)))
            )
            proof = [h.hex() for h in tree.consistency_proof(subtrees, small, large)]
            document |= {"prefix_root": prefix.hex(), "proof": proof}
            yield vector("past 2^53", document, LOG.vkey, claimed == TWO)
    rounded = [{"note": LOG.sign(Checkpoint(LOG.origin, *h))} for h in ((2**53, ONE), (2**53 + 1, TWO))]
    yield vector("sizes that a double takes for one", fork(*rounded), LOG.vkey, False)
    yield vector("2^63", notes(by_log, size=2**63), LOG.vkey, False)
    for size in (2**53 - 1, 2**53):
        heads = (head_json(REGISTRY.sign(LEDGER, size, root)) for root in (ONE, TWO))
        yield vector("the largest JSON head", fork(*heads), KEY, size < 2**53)
    empty = [{"note": LOG.sign(Checkpoint(LOG.origin, 0, root))} for root in (EMPTY_ROOT, TWO)]
    yield vector("size 0", fork(*empty), LOG.vkey, False)
    for spelling in ("5.0", "5e0", '"5"', "5.0000000000000001"):
        text = json.dumps(fork(row(ONE), row(TWO))).replace('"tree_size": 5', f'"tree_size": {spelling}')
        yield vector(spelling, text, KEY, False)


def oddities():
    for name, (key, sign, accepted) in ODDITIES.items():
        heads = [
            row(root) | {"created_at": 1, "sig": b64url(sign(checkpoint_payload(LEDGER, 5, root, 1)))}
            for root in (ONE, TWO)
        ]
        yield vector(name, fork(*heads), b64url(key), accepted)


def _spki_key(kind, private):
    form = serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
    return VerifierKey.of(LOG.origin, kind, private.public_key().public_bytes(*form))


def _ecdsa(curve):
    private = ec.generate_private_key(curve)
    key = _spki_key(KeyType.ECDSA, private)

    def mirrored(der):
        r, s = utils.decode_dss_signature(der)
        return utils.encode_dss_signature(r, curve.group_order - s)

    def padded(der):
        at = 3 if der[1] == 0x81 else 2
        return der[: at - 1] + bytes([der[at - 1] + 1, 2, der[at + 1] + 1, 0]) + der[at + 2 :]

    for spell, proved in ((bytes, True), (mirrored, True), (padded, False), (lambda der: der + b"\0", False)):
        document = notes(
            lambda c, f=spell: key.line(f(private.sign(c.text.encode(), ec.ECDSA(hashes.SHA256()))))
        )
        yield vector(curve.name, document, str(key), proved)


def _tree_heads(private, algorithm, *how):
    key = _spki_key(KeyType.RFC6962, private)

    def line(checkpoint, time=bytes(8), algorithm=algorithm):
        signature = private.sign(b"\0\1" + time + checkpoint.size.to_bytes(8) + checkpoint.root, *how)
        return key.line(time + bytes([4, algorithm]) + len(signature).to_bytes(2) + signature)

    yield vector("tree heads", notes(line, size=2**60 + 1), str(key), True)
    yield vector("tree heads of another origin", notes(line, "other.example"), str(key), False)
    yield vector("tree heads with more lines", notes(line, extensions=("x",)), str(key), False)
    yield vector("tree heads after 2^63", notes(lambda c: line(c, b"\x80" * 8)), str(key), False)
    yield vector("tree heads of another algorithm", notes(lambda c: line(c, algorithm=2)), str(key), False)


ML_DSA = MlDsaCosigner(LOG.origin, bytes(32))


def key_types():
    for curve in (ec.SECP256R1(), ec.SECP384R1(), ec.SECP521R1()):
        yield from _ecdsa(curve)
    yield from _tree_heads(ec.generate_private_key(ec.SECP256R1()), 3, ec.ECDSA(hashes.SHA256()))
    yield from _tree_heads(rsa.generate_private_key(65537, 2048), 1, padding.PKCS1v15(), hashes.SHA256())
    for cosigner in (Ed25519Cosigner(LOG.origin, LOG.key), ML_DSA):
        name, stale = cosigner.key.type.name, cosigner.cosign(Checkpoint(LOG.origin, 5, ONE), 1)
        for extensions in ((), ("x",)):
            document = notes(lambda c, by=cosigner: by.cosign(c, 2**60 + 1), extensions=extensions)
            yield vector(name, document, cosigner.vkey, cosigner is not ML_DSA or not extensions)
        yield vector(name, notes(lambda _, line=stale: line), cosigner.vkey, False)
        yield vector(f"JSON heads under {name}", fork(row(ONE), row(TWO)), cosigner.vkey, False)


def _chain(log, fields, index=2, link="ab" * 32):
    """`fields` is JSON text, so that its spelling reaches the checkers."""
    text = f'{{"prev_hash": {json.dumps(link)}, {fields}}}'
    chain = [sha256(b"%d" % number).hexdigest() for number in range(5)]
    chain[index] = row_hash(log, loads(text, "a row"))
    leaves = tree.MemoryTree(map(row_leaf, chain))
    proof, before = (
        [h.hex() for h in tree.inclusion_proof(leaves, at, 5)] for at in (index, max(index - 1, 0))
    )
    document = {
        "format": FORMAT,
        "kind": "chain-broken",
        "head": head_json(REGISTRY.sign(log, 5, tree.root_at(leaves, 5))),
        "leaf_index": index,
        "row_id": index or None,
        "row": "ROW",
        "proof": proof,
        "previous": chain[index - 1] if index else GENESIS,
        "previous_proof": before if index else [],
    }
    return json.dumps(document).replace('"ROW"', text)


def chains():
    for index, log in product(range(5), (EVENTS, LEDGER)):
        whole = sha256(b"%d" % (index - 1)).hexdigest() if index else GENESIS
        yield vector("a broken chain", _chain(log, '"created_at": 1', index), KEY, True)
        yield vector("a whole chain", _chain(log, '"created_at": 1', index, whole), KEY, False)
    for detail in (
        r'"é😀\ud800 \u2028\u007f\u0001\"\\/"',
        '{"b": 1, "2": [true, null], "1": {}, "__proto__": 3, "b": 4}',
        "[9007199254740993, 1e21, 1e-7, 0.000001, -0, -0.0, 5.0, 1E+2, 123456789012345678901234567890]",
    ):
        yield vector("an odd row", _chain(EVENTS, f'"detail": {detail}'), KEY, True)
    newer = _chain(EVENTS, '"citizen_seq": 0, "citizen_prev": "x", "unhashed": 1')
    yield vector("the citizen's chain", newer, KEY, True)
    yield vector("a changed row", newer.replace('"x"', '"y"'), KEY, False)
    yield vector(
        "too large for a double",
        _chain(EVENTS, '"detail": null').replace("null}", "9" * 400 + "}"),
        KEY,
        False,
    )
    document = json.loads(newer)
    checkpoint = Checkpoint(f"reg/{EVENTS}", 5, bytes.fromhex(document["head"]["root"]))
    noted = document | {"head": {"note": SimLog("reg", REGISTRY.key).sign(checkpoint)}}
    yield vector("a broken chain under a note", noted, VKEY, True)


def files():
    good, bad = fork(row(ONE), row(TWO)), fork(row(TWO), row(TWO))
    text = json.dumps(good, indent=2)
    for name, document in (
        ("a list", [bad, good]),
        ("an answer", {"evidence": [bad, good, 7]}),
        ("a page", paginate([good])[0]),
        ("as Windows saves it", "\ufeff" + text.replace("\n", "\r\n") + "\r\n\r\n"),
        ("a member twice", text.replace("{", '{"proof": 1,', 1)),
        ("deep", text.replace("{", '{"x": ' + "[" * 63 + "]" * 63 + ",", 1)),
    ):
        yield vector(name, document, KEY, True)
    extras = ("[" * 64 + "]" * 64, "1e999", "NaN", "9" * 4301, '"\x01"')
    for document in (
        *(
            "",
            "404: Not Found",
            "[]",
            "7",
            "null",
            "[" * 5000,
            '{"evidence": []}',
            '{"evidence": null}',
            "{}",
        ),
        *(text.replace("{", f'{{"x": {extra},', 1) for extra in extras),
        text.encode("utf-16"),
        text.encode().replace(b"https", b"\xff"),
        text[:-1],
    ):
        yield vector("no evidence", document, KEY, False)


def vectors():
    return [each for kind in (dialects, sizes, oddities, key_types, chains, files) for each in kind()]
