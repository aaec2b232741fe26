"""Reading our own lines back."""

from dataclasses import replace

import pytest

from tests.signer.host import KEY, LOG, NEXT_KEY, ORIGIN, START, stamped
from witness.core.errors import Invalid
from witness.core.head import LogId
from witness.core.jsontext import indented, load_object
from witness.f916.lines import NO_LINE, countersignature, line_hash, seal_line
from witness.signer.signedlines import damaged, is_sound, read_line, signed_lines
from witness.store.lines import Line
from witness.system.clock import iso

KEYS = [KEY.public_key]


def chain(*signers):
    texts = []
    for seq, signer in enumerate(signers, 1):
        fields = countersignature(stamped("a" * seq), None, signer)
        texts.append(seal_line(fields, iso(START), seq, line_hash(texts[-1]) if texts else NO_LINE, signer))
    return texts


TEXTS = chain(KEY, KEY, KEY)
FIELDS = load_object(TEXTS[0], "a line")
LINES = [Line(LOG, n, START, "countersigned", n, stamped("a" * n).root, TEXTS[n - 1]) for n in (1, 2, 3)]


def spoiled(text):
    return text.replace(b"first observation", b"first obserwation")


def read(texts):
    return [each.line for each in signed_lines([text.decode() for text in texts], KEYS)]


@pytest.mark.parametrize(
    "change",
    [
        *({"registry": 1}, {"log": 1}, {"log": None}, {"log": ""}, {"status": 1}, {"root": "ab"}, {"at": 1}),
        *({"seq": seq} for seq in (0, 2**53, True, "1")),
        *({"tree_size": size} for size in (-1, 2**53, True, None)),
        *({name: "a\nb"} for name in ("registry", "log", "status")),
        {"status": "refused", "log": None},
    ],
    ids=str,
)
def test_line_without_a_sound_field_is_invalid(change):
    with pytest.raises(Invalid):
        read_line(FIELDS | change, b"")


def test_line_at_the_limits_is_read():
    for seq, size in [(1, 0), (2**53 - 1, 2**53 - 1)]:
        assert read_line(FIELDS | {"seq": seq, "tree_size": size}, TEXTS[0]) == replace(
            LINES[0], seq=seq, size=size
        )
    gap = FIELDS | {"status": "gap", "log": None, "tree_size": None}
    assert read_line(gap, b"") == Line(LogId(ORIGIN), 1, START, "gap", None, None, b"")


def test_only_lines_that_our_key_signed_are_read():
    assert read(TEXTS) == LINES
    assert read([b"junk", TEXTS[0], b"[", *chain(NEXT_KEY), spoiled(TEXTS[1]), TEXTS[2]]) == LINES[::2]
    assert read([*TEXTS[:2], spoiled(TEXTS[2])]) == LINES[:2]
    assert read([indented(FIELDS)]) == LINES[:1]


def test_signed_line_vouches_for_the_one_that_it_names():
    unsigned = spoiled(TEXTS[0])
    texts = [
        unsigned,
        seal_line(countersignature(stamped("aa"), None, KEY), iso(START), 2, line_hash(unsigned), KEY),
    ]
    assert [line.text for line in read(texts)] == texts
    assert damaged(read(texts), KEYS) == []
    assert is_sound(b"\n".join(texts), KEYS)


@pytest.mark.parametrize("bad", [[], [0], [2], [1, 2]])
@pytest.mark.parametrize("spoil", [spoiled, lambda text: text + b"\xff"])
def test_damaged_lines_are_named(bad, spoil):
    stored = [replace(line, text=spoil(line.text)) if at in bad else line for at, line in enumerate(LINES)]
    assert damaged(stored, KEYS) == [stored[at] for at in bad]
    assert is_sound(b"".join(line.text + b"\n" for line in stored), KEYS) == (not bad)


def test_line_under_another_seq_is_damaged():
    moved = replace(LINES[0], seq=7)
    assert damaged([moved, *LINES[1:]], KEYS) == [moved]


def test_line_that_is_not_ours_vouches_for_nothing():
    texts = chain(NEXT_KEY, NEXT_KEY)
    stored = [replace(line, text=text) for line, text in zip(LINES, texts, strict=False)]
    assert damaged(stored, KEYS) == stored


def test_signed_line_that_lacks_a_field_is_passed_over_and_counts_as_damaged():
    text = seal_line({}, iso(START), 1, NO_LINE, KEY)
    stored = [replace(LINES[0], text=text)]
    assert (read([text]), damaged(stored, KEYS)) == ([], stored)
    assert signed_lines(["\ud800"], KEYS) == []


def test_last_line_whose_columns_differ_from_its_text_is_damaged():
    stored = [replace(LINES[0], size=7)]
    assert damaged(stored, KEYS) == stored


def test_text_that_a_later_line_vouches_for_may_leave_whatever_its_other_columns_say():
    assert damaged([replace(LINES[0], size=7), LINES[1]], KEYS) == []
