"""Evidence of either kind: its conditions, and its file."""

from dataclasses import replace

import pytest

from tests.evidence.samples import BROKEN, BROKEN_HEAD, BROKEN_REGISTRY, broken, split
from tests.signer.host import LOG, noted, stamped
from witness.core.errors import Invalid
from witness.evidence.file import (
    evidence_json,
    heads_of,
    kind_of,
    open_evidence,
    same_pair,
    summary,
    trees_in,
)
from witness.evidence.pins import Pins, head_json
from witness.f916.rows import GENESIS

PINS = Pins([BROKEN_REGISTRY.pin])


def test_split_view_is_written_as_the_reference_says():
    evidence = split(stamped("a"), stamped("bb"))
    assert evidence_json(evidence) == {
        "format": "witness-node.evidence.v1",
        "kind": "split-view",
        "smaller": head_json(stamped("a")),
        "larger": head_json(stamped("bb")),
        "prefix_root": stamped("b").root.hex(),
        "proof": [stamped("b").root.hex()],
    }
    assert open_evidence(evidence_json(evidence), PINS) == evidence
    assert heads_of(evidence) == (stamped("a"), stamped("bb"))


@pytest.mark.parametrize("index", [0, 1, 3])
@pytest.mark.parametrize("row_id", [None, 7])
def test_broken_chain_comes_back_from_its_file(index, row_id):
    evidence = broken(index, row_id=row_id)
    opened = open_evidence(evidence_json(evidence), PINS)
    assert (opened, opened.row_id, heads_of(opened)) == (broken(index), row_id, (BROKEN_HEAD,))
    assert broken(index).row_id is None


@pytest.mark.parametrize(
    ("index", "change", "cause"),
    [
        (2, {}, "whole there"),
        (1, {"row": BROKEN.rows[3]}, "do not hash to leaf"),
        (1, {"previous": BROKEN.rows[2]["hash"]}, "is not leaf 0"),
        (1, {"previous": "zz"}, "previous must be"),
        (0, {"previous": "1" * 64}, "nothing before it"),
        (0, {"previous_proof": (GENESIS.encode(),)}, "nothing before it"),
    ],
)
def test_broken_chain_fails_by_each_of_its_conditions(index, change, cause):
    with pytest.raises(Invalid, match=cause):
        broken(index, **change)


def test_unknown_kind_is_refused_whatever_else_the_file_holds():
    with pytest.raises(Invalid, match="kind must be"):
        open_evidence(evidence_json(broken(1)) | {"kind": "rollback"}, PINS)


def test_summary_names_what_is_proved():
    a, b = (stamped(leaf).root.hex()[:12] for leaf in "ab")
    assert f"size 1: {a} and {b}." in summary(split(stamped("a"), stamped("b")))
    assert summary(split(stamped("a"), stamped("bb"))).endswith(f"size 2 whose first 1 leaves have root {b}.")
    assert ", leaf 1 does" in summary(broken(1))
    assert ", row 7 (leaf 1) does" in summary(replace(broken(1), row_id=7))


def test_same_pair_is_the_same_two_heads_in_either_order():
    pairs = [("a", "b"), ("b", "a"), ("a", "c")]
    one, swapped, other = (evidence_json(split(*map(stamped, pair))) for pair in pairs)
    chain = evidence_json(broken(1))
    assert [same_pair(one, each) for each in (one, swapped, other, chain)] == [True, True, False, False]
    assert [same_pair(chain, each) for each in (chain, evidence_json(broken(3)), one)] == [True, False, False]


def test_trees_of_stored_evidence_are_read_without_a_key():
    document = evidence_json(split(stamped("a"), noted("bb", LOG)))
    assert trees_in(document) == ((1, stamped("a").root.hex()), (2, stamped("bb").root.hex()))


def test_kind_is_the_one_in_the_file():
    assert [kind_of(each) for each in (split(stamped("a"), stamped("b")), broken(1))] == [
        "split-view",
        "chain-broken",
    ]
