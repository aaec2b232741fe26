"""The journal's format, and what is left of a damaged one."""

import json
from dataclasses import replace
from hashlib import sha256

import pytest

from tests.signer.host import (
    ELSEWHERE,
    KEY,
    LEDGER,
    LOG,
    NEXT_KEY,
    ORIGIN,
    REMOTE,
    TLOG,
    noted,
    stamped,
    start_of,
)
from witness.core.custody import ChainMark, Position, Reach
from witness.core.encoding import b64url
from witness.core.errors import LocalError
from witness.signer.journal import End, Journal, scan, seal, snapshot
from witness.store.logs import LogState

KEYS = [KEY.public_key, NEXT_KEY.public_key]


def part(batch, *heads, chains=(), **terms):
    marks = {head.log: LogState(head, start_of("a"), 7) for head in heads}
    return Journal(
        Position("1f", batch), Reach.GIT, marks=marks, chains={c.origin: c for c in chains}, **terms
    )


CHAINS = [ChainMark(ORIGIN, 1, "ab"), ChainMark(ELSEWHERE, 2, "cd")]
PARTS = [
    part(1, stamped("aa"), noted("aa"), chains=CHAINS),
    part(2, stamped("aaa"), shared=True),
    part(4, stamped("aa", LEDGER), chains=[ChainMark(ORIGIN, 2, "ef")], pending=True, remote=REMOTE),
]


def written(signers=(KEY, KEY, NEXT_KEY)):
    texts, end = [], None
    for each, signer in zip(PARTS, signers, strict=True):
        text, end = seal(each, end, signer)
        texts.append(text)
    return texts, end


def line(format, record, **fields):
    signature = b64url(KEY.sign(f"{format}:{json.dumps(record)}".encode()))
    named = {"format": format, "witness_public_key": str(KEY.public_key), "sig": signature, "record": record}
    return json.dumps(named | fields).encode() + b"\n"


def test_snapshot_is_as_the_reference_says():
    text, _ = seal(PARTS[0], None, KEY)
    stamp, start = stamped("aa"), [1, stamped("a").root.hex()]
    record = {
        "prev": None,
        "run": "1f",
        "batch": 1,
        "reach": 1,
        "shared": False,
        "pending": False,
        "remote": "",
    }
    record["marks"] = [
        [[*LOG, 2, stamp.root.hex(), 0, stamp.signed.sig], start, 7],
        [[*TLOG, 2, stamp.root.hex(), None, noted("aa").signed.text], start, 7],
    ]
    record["chains"] = [[ELSEWHERE, 2, "cd"], [ORIGIN, 1, "ab"]]
    assert json.loads(text)["record"] == record
    assert scan(line("witness-node.journal.v1", record), KEYS).read() == replace(PARTS[0], key=KEY.public_key)
    assert seal(replace(PARTS[0], marks=dict(reversed(PARTS[0].marks.items()))), None, KEY)[0] == text


def test_later_records_move_the_marks_of_earlier_ones():
    texts, end = written()
    content = b"".join(texts)
    found = scan(content, KEYS)
    digest = sha256(texts[2][:-1]).hexdigest()
    assert found.end == end == End(Position("1f", 4), digest, 3, len(texts[0]) - 1, len(content))
    assert found.read() == replace(PARTS[0].then(PARTS[1]).then(PARTS[2]), key=NEXT_KEY.public_key)
    assert found.read().claims == [
        stamped("aaa"),
        noted("aa"),
        stamped("aa", LEDGER),
        CHAINS[1],
        (ORIGIN, 2, "ef"),
    ]
    assert not found.torn
    assert scan(content.replace(b"\n", b"\r\n"), KEYS).end.digest == digest


def test_last_signature_vouches_for_records_of_a_key_that_no_longer_counts():
    assert scan(b"".join(written()[0]), KEYS[1:]).end == written()[1]
    assert scan(b"".join(written()[0]), KEYS[:1]).end is None


def test_last_line_without_its_newline_counts_for_nothing():
    found = scan(b"".join(written()[0])[:-1], KEYS)
    assert (found.torn, found.end.position.batch, found.read().position.batch) == (True, 2, 2)


@pytest.mark.parametrize("at", range(3))
@pytest.mark.parametrize(
    "spoil",
    [
        lambda text: text.replace(b'"reach":1', b'"reach":2'),
        lambda text: b"junk\n",
        lambda text: text.replace(b"witness-node", b"\xff"),
        lambda text: b'{"format":"","record":' + b"[" * 100_000 + b"\n",
        lambda text: line("witness-node.journal.v1", {}),
        lambda text: line("witness-node.line.v1", {}),
        lambda text: line("witness-node.journal.v2", {}, sig=""),
    ],
)
def test_damaged_journal_has_no_end_and_gives_its_sound_records(at, spoil):
    texts, _ = written()
    texts[at] = spoil(texts[at])
    found, (one, other) = scan(b"".join(texts), KEYS), PARTS[:at] + PARTS[at + 1 :]
    assert (found.end, replace(found.read(), key=None)) == (None, one.then(other))


@pytest.mark.parametrize("kept", [(), (1, 2), (0, 2), (1, 0)])
def test_journal_that_lacks_a_record_has_no_end(kept):
    found = scan(b"".join(written()[0][at] for at in kept), KEYS)
    assert (found.end, len(found.records), bool(found.read())) == (None, len(kept), bool(kept))


def test_journal_of_a_newer_release_is_refused():
    with pytest.raises(LocalError, match="newer release"):
        scan(line("witness-node.journal.v2", {}), KEYS)


def test_journal_begins_anew_once_256_records_outweigh_its_snapshot():
    cases = [(256, 201), (255, 201), (256, 200)]
    assert [End(Position("", 0), "", count, 100, size).is_long for count, size in cases] == [
        True,
        False,
        False,
    ]


def test_key_of_a_damaged_journal_is_that_of_its_last_sound_record():
    texts, _ = written()
    assert scan(texts[0] + texts[2], KEYS).key == NEXT_KEY.public_key


def test_marks_come_back_with_their_signatures():
    marks = scan(written()[0][0], KEYS).read().marks
    assert [state.head.signed for state in marks.values()] == [stamped("aa").signed, noted("aa").signed]


def test_new_snapshot_holds_the_marks_and_chains_of_all_records():
    whole, _ = seal(PARTS[0].then(PARTS[1]).then(PARTS[2]), None, KEY)
    earlier = scan(b"".join(written()[0][:2]), KEYS)
    assert json.loads(snapshot(earlier, PARTS[2])) == json.loads(whole)["record"]


def test_blank_first_line_is_damage_and_an_empty_file_is_not_torn():
    assert scan(b"\n" + written()[0][0], KEYS).end is None
    assert not scan(b"", KEYS).torn
