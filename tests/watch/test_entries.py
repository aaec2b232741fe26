"""The parts that read what strangers put in a log, against anything at all."""

from contextlib import suppress
from itertools import combinations

import pytest
from cryptography import x509
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.entrylogs import certificate, ct_entry, go_record, rekor_entry, sigsum_leaf
from witness.config.watches import Format
from witness.core import tree
from witness.core.errors import Invalid
from witness.core.head import Head, LogId, Note
from witness.core.merkle import leaf_hash
from witness.watch import bundles, entries, proofs
from witness.watch.stretch import Mismatch, Stretch, beside

SAMPLES = [
    (Format.CT, ct_entry("a.example", common_name="b.example")[0]),
    (Format.CT, ct_entry("a.example", pre=True)[0]),
    (Format.SUMDB, go_record("a.example")),
    (Format.SIGSUM, sigsum_leaf(b"key")),
    (Format.REKOR, rekor_entry(certificate(x509.RFC822Name("me@example.com")))),
]


@settings(max_examples=300, deadline=None)
@given(st.sampled_from(SAMPLES), st.lists(st.tuples(st.integers(0, 999), st.binary(max_size=2)), max_size=4))
def test_a_damaged_entry_is_read_or_refused_and_can_always_be_described(sample, edits):
    format, entry = sample[0], bytearray(sample[1])
    for at, new in edits:
        entry[at % len(entry) : at % len(entry) + 1] = new
    with suppress(Invalid):
        assert entries.read(format, bytes(entry)).names
    assert proofs.describe(format, bytes(entry))


@pytest.mark.parametrize(
    "join",
    [
        b"\n".join,
        lambda records: b"".join(record + b"\n" for record in records),
        lambda records: b"".join(b"%d\n%b\n" % pair for pair in enumerate(records)),
    ],
    ids=["between", "after", "numbered"],
)
def test_each_way_of_serving_go_records_gives_the_hashed_text(join):
    records = [go_record(f"{name}.example") for name in "abc"]
    assert bundles.records(join(records), 3) == bundles.records(join(records), 256) == records
    assert bundles.records(join(records), 2) == records[:2]


def test_every_stretch_of_every_small_tree_gives_the_usual_proofs_and_refuses_a_changed_leaf():
    leaves = [leaf_hash(bytes([number])) for number in range(18)]
    whole = tree.MemoryTree(leaves)
    for size in range(1, 19):
        head = Head(LogId("log"), size, tree.root_at(whole, size), Note(""))
        for start, end in combinations(range(size + 1), 2):
            around = {span: span.root(whole) for span in beside(start, end, size)}
            stretch = Stretch(head, start, ours := leaves[start:end], ours, around)
            for index in range(start, end):
                assert tuple(stretch.inclusion(index)) == tree.inclusion_proof(whole, index, size)
                changed = [bytes(32) if leaf == leaves[index] else leaf for leaf in ours]
                with pytest.raises(Mismatch):
                    Stretch(head, start, ours, changed, around)
