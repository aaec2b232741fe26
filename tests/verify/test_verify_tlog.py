"""Real C2SP checkpoints and proofs against a tlog-policy."""

import pytest

from tests.support.command import witness
from tests.support.outside import shared
from witness.c2sp.checkpoint import Checkpoint
from witness.c2sp.keys import NoteSigner
from witness.c2sp.note import SignedNote
from witness.c2sp.proof import TlogProof
from witness.core.ed25519 import PrivateKey
from witness.core.merkle import leaf_hash

REKOR = "log2025-alpha3.rekor.sigstage.dev"
CHECKPOINT, PROOF = "checkpoints/rekor-v2-3-witnesses.txt", "proofs/rekor-v2-3-witnesses.tlog-proof"


def real(name):
    return shared(f"data/c2sp/{name}")


def vkeys():
    return [line for line in real("keys.txt").read_text().splitlines() if line and line[0] != "#"]


def vkey(name):
    return next(line for line in vkeys() if line.startswith(f"{name}+"))


@pytest.fixture
def policy(tmp_path):
    """Three witnesses that cosigned, and one that did not."""
    lines = SignedNote.parse(real(CHECKPOINT).read_text()).signatures[1:]
    known = [key for key in vkeys() for line in lines if key.startswith(f"{line.name}+{line.id.hex()}+")]
    witnesses = [f"witness w{n} {key}" for n, key in enumerate([*known, vkey("witness.example.org")])]

    def write(threshold):
        text = [f"log {vkey(REKOR)}", *witnesses, f"group g {threshold} w0 w1 w2 w3", "quorum g"]
        (tmp_path / "policy").write_bytes("\r\n".join(text).encode("utf-8-sig"))
        return ["verify", "--policy", tmp_path / "policy"]

    return write


def test_cosigned_checkpoint_is_witnessed_only_with_its_quorum(policy):
    assert "VERDICT: witnessed" in witness(*policy(3), "--checkpoint", real(CHECKPOINT)).out
    short = witness(*policy("all"), "--checkpoint", real(CHECKPOINT))
    assert (short.code, "no cosignature by w3" in short.out) == (3, True)


def test_checkpoint_saved_on_windows_holds_and_an_edited_one_does_not(policy, tmp_path):
    text, copy = real(CHECKPOINT).read_text(), tmp_path / "checkpoint"
    copy.write_bytes(text.rstrip().replace("\n", "\r\n").encode("utf-8-sig"))
    assert witness(*policy(3), "--checkpoint", copy).code == 0
    copy.write_text(text.replace("\n", "\n1", 1))
    assert witness(*policy(3), "--checkpoint", copy).code == 1


def test_tlog_proof_proves_only_its_own_entry(policy):
    leaf = real(PROOF.replace("tlog-proof", "leafhash")).read_text()
    assert (
        witness(*policy(3), "--proof", real(PROOF), "--leaf-hash", leaf, "--require", "witnessed").code == 0
    )
    assert witness(*policy(3), "--proof", real(PROOF), "--leaf-hash", "0" * 64).code == 1
    assert witness(*policy(3), "--proof", real(PROOF)).code == 4
    assert witness(*policy(3), "--proof", real(PROOF), "--entry", real(PROOF).with_name("absent")).code == 4
    assert witness(*policy(3), "--proof", real(CHECKPOINT), "--leaf-hash", leaf).code == 4


def test_log_whose_key_is_not_named_for_its_origin_needs_the_origin(tmp_path):
    (tmp_path / "policy").write_text(f"log {vkey('sum.golang.org')}\nquorum none\n")
    run = ["verify", "--policy", tmp_path / "policy", "--checkpoint", real("checkpoints/sumdb-35225469.txt")]
    assert "pass --log ORIGIN" in witness(*run).out
    assert "VERDICT: consistent-unwitnessed" in witness(*run, "--log", "go.sum database tree").out


def test_entry_is_hashed_as_it_is_and_two_roots_at_one_size_diverge(tmp_path):
    signer = NoteSigner("log.example", PrivateKey())
    notes = [signer.sign(Checkpoint("log.example", 1, leaf_hash(entry)).text) for entry in (b"a\r\n", b"b")]
    files = {"policy": f"log {signer.vkey}\nquorum none\n", "proof": str(TlogProof(0, (), notes[0]))}
    for name, text in (files | {"entry": "a\r\n", "twin": notes[1], "bad": "quorum"}).items():
        (tmp_path / name).write_bytes(text.encode())
    run = [
        "verify",
        "--policy",
        tmp_path / "policy",
        "--proof",
        tmp_path / "proof",
        "--entry",
        tmp_path / "entry",
    ]
    assert witness(*run).code == 0
    assert "two different roots" in witness(*run, "--checkpoint", tmp_path / "twin").out
    assert witness(*run, "--policy", tmp_path / "bad").code == 2
