import json

import pytest

from tests.sim.tlog import SimLog
from tests.support.command import witness, witness_process
from witness.c2sp.checkpoint import Checkpoint
from witness.core import tree
from witness.core.ed25519 import PrivateKey
from witness.core.judge import SplitView
from witness.evidence.chain import ChainBroken
from witness.evidence.file import FORMAT, evidence_json
from witness.evidence.pins import head_json
from witness.f916.rows import hashed_part
from witness.sim.registry import EVENTS, SimRegistry

REGISTRY, OTHER = SimRegistry(), SimRegistry()
KEY, VKEY = str(REGISTRY.key.public_key), SimLog("reg", REGISTRY.key).vkey
ONE, TWO = b"1" * 32, b"2" * 32


def row(root, log="ledger", registry=REGISTRY):
    return head_json(registry.sign(log, 5, root))


def note(root, origin="reg/ledger", name="reg", registry=REGISTRY):
    return {"note": SimLog(name, registry.key).sign(Checkpoint(origin, 5, root))}


def fork(smaller, larger):
    heads = {"smaller": smaller, "larger": larger}
    return {"format": FORMAT, "kind": "split-view", **heads, "prefix_root": TWO.hex(), "proof": []}


@pytest.fixture
def verify(tmp_path):
    def run(document, *keys, options=(), encoding="utf-8"):
        path = tmp_path / "evidence.json"
        path.write_text(document if isinstance(document, str) else json.dumps(document), encoding=encoding)
        return witness("evidence", "verify", path, *(w for key in keys for w in ("--key", key)), *options)

    return run


@pytest.mark.parametrize("key", [KEY, f' "{KEY}=" ', VKEY], ids=["key", "pasted", "vkey"])
@pytest.mark.parametrize("forms", [(row, row), (note, note), (row, note), (note, row)])
def test_fork_is_proved_in_either_form_of_head_and_key(verify, forms, key):
    result = verify(fork(forms[0](ONE), forms[1](TWO)), str(OTHER.key.public_key), key, options=["--json"])
    assert (result.code, result.json["proved"], result.json["kind"]) == (0, True, "split-view")
    assert result.json["keys"] in ([KEY], [VKEY])


@pytest.mark.parametrize("key", [KEY, VKEY], ids=["key", "vkey"])
@pytest.mark.parametrize(
    "heads",
    [
        (row(ONE), row(TWO, "events")),
        (note(ONE), note(TWO, "reg/events")),
        (note(ONE), note(TWO, "other/ledger", name="other")),
        (note(ONE), note(TWO, "other/ledger")),
        (row(ONE), note(TWO, "reg/events")),
        (row(ONE), note(TWO, "ledger")),
        (row(ONE), note(TWO, "reg/test/ledger", name="reg/test")),
        (row(ONE) | note(ONE, "a"), row(TWO) | note(TWO, "b")),
    ],
)
def test_two_logs_under_one_key_are_no_fork(verify, heads, key):
    assert verify(fork(*heads), key).code == 4


def test_vkey_fixes_the_name_under_which_a_note_is_the_registrys(verify):
    document = fork(row(ONE), note(TWO, "other/ledger"))
    assert verify(document, VKEY).code == 4
    assert "Give the vkey" in verify(document, KEY).out


@pytest.mark.parametrize("form", [row, note])
def test_heads_under_two_keys_are_a_fork_only_on_the_checkers_word(verify, form):
    document, keys = fork(form(ONE), form(TWO, registry=OTHER)), (KEY, str(OTHER.key.public_key))
    assert verify(document, *keys).code == 4
    assert verify(document, *keys, options=["--one-log"]).code == 0


def test_unsigned_registry_field_changes_nothing_and_is_not_repeated(verify):
    result = verify(fork(row(ONE) | {"registry": "https://innocent.example"}, row(TWO)), KEY)
    assert result.code == 0
    assert "innocent" not in result.out


def test_fork_at_different_sizes_needs_its_exact_proof(verify):
    log = SimLog()
    log.grow(9)
    log.fork("other", at=2)
    log.grow(2, "other")
    evidence = SplitView(log.head(branch="other"), log.head(), log.checkpoint(4).root, log.request(4).proof)
    document = evidence_json(evidence)
    assert verify(document, log.vkey, encoding="utf-8-sig").code == 0
    first, second = document["proof"]
    for change in (
        {"proof": [first + second[:2], second[2:]]},
        {"proof": [first]},
        {"prefix_root": ONE.hex()},
        {"smaller": head_json(log.head(4))},
        {"smaller": head_json(log.head(0)), "proof": []},
    ):
        assert verify(document | change, log.vkey).code == 4
    assert verify(document, SimLog().vkey).code == 4


def test_broken_chain_is_proved(verify):
    registry = SimRegistry()
    bad = registry.append(prev_hash="1" * 64)
    head = registry.grow(2)
    proof = tree.inclusion_proof(registry.history().leaves, 0, 3)
    result = verify(
        evidence_json(ChainBroken(head, 0, hashed_part(EVENTS, bad), proof)), registry.key.public_key
    )
    assert (result.code, "chain-broken" in result.out) == (0, True)


@pytest.mark.parametrize("text", ["", "404: Not Found", "[]", "7", "[" * 5000, '{"evidence": []}', "{}"])
def test_file_that_is_no_evidence_exits_4(verify, text):
    result = verify(text, KEY, options=["--json"])
    assert (result.code, result.json["proved"]) == (4, False)


def test_saved_answer_of_a_node_is_checked_piece_by_piece(verify):
    pieces = [fork(row(TWO), row(TWO)), fork(row(ONE), row(TWO))]
    result = verify({"evidence": pieces}, KEY, options=["--json"])
    assert (result.code, [piece["proved"] for piece in result.json["evidence"]]) == (0, [False, True])


def test_bad_key_or_missing_file_is_a_usage_error(verify):
    assert verify(fork(row(ONE), row(TWO)), KEY[:-1]).code == 2
    assert witness("evidence", "verify", "no-such-file", "--key", KEY).code == 2


def test_reads_standard_input_under_a_key_that_begins_with_a_dash(tmp_path):
    keys = (PrivateKey.from_seed(bytes([seed]) * 32) for seed in range(256))
    registry = SimRegistry(key=next(key for key in keys if str(key.public_key)[0] == "-"))
    text = json.dumps(fork(row(ONE, registry=registry), row(TWO, registry=registry)))
    arguments = "evidence", "verify", "-", "--key", registry.key.public_key
    assert witness_process(*arguments, cwd=tmp_path, input=text).code == 0
