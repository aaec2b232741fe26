"""Whom evidence accuses when there are only keys to go by, and what it leaves open."""

import pytest

from tests.evidence.samples import BROKEN_HEAD, CT_KEY, broken, ct_note, split, vkey
from tests.signer.host import KEY, LOG, noted, stamped
from tests.sim.nodes import key_of
from witness.c2sp.checkpoint import Checkpoint
from witness.c2sp.keys import KeyType, NoteSigner, VerifierKey
from witness.core.errors import Invalid
from witness.core.head import LogId
from witness.evidence.file import evidence_json
from witness.evidence.offline import check, read_key
from witness.evidence.pins import head_json
from witness.sim.registry import EVENTS

PLAIN, OTHER = key_of("registry").public_key, key_of("other").public_key
NAMED = vkey("registry.example")
LIMITS = [
    "Who holds",
    "Which of the two",
    "Which registry",
    "That the note's",
    "The origin",
    "That the two keys",
]


def document(smaller, larger):
    return evidence_json(split(stamped("a"), stamped("b"))) | {
        "smaller": head_json(smaller),
        "larger": head_json(larger),
    }


def limits(proved):
    return [
        number for number, words in enumerate(LIMITS) if any(each.startswith(words) for each in proved.limits)
    ]


@pytest.mark.parametrize(
    ("heads", "keys", "log", "open_points"),
    [
        ((stamped("a"), stamped("b")), [PLAIN], "events", [0, 1, 2]),
        ((stamped("a"), stamped("b")), [NAMED], "events", [0, 1, 2]),
        ((noted("a"), noted("b")), [vkey("log.example")], "log.example", [0, 1]),
        ((noted("a", LOG), noted("b", LOG)), [PLAIN], "registry.example/events", [0, 1]),
        ((noted("a", LOG), stamped("b")), [PLAIN], "events", [0, 1, 2, 3]),
        ((stamped("a"), noted("b", LOG)), [NAMED], "events", [0, 1, 2]),
        ((stamped("a"), noted("b", LOG)), [PLAIN, NAMED], "events", [0, 1, 2]),
    ],
)
def test_key_that_signed_both_heads_is_accused_and_no_other(heads, keys, log, open_points):
    proved = check(document(*heads), [OTHER, *keys, vkey("log.example", "other")])
    assert (proved.keys, proved.log, limits(proved)) == (keys, log, open_points)


def test_broken_chain_rests_on_one_head_of_a_registry():
    proved = check(evidence_json(broken(1)), [PLAIN])
    assert (proved.log, limits(proved)) == (EVENTS, [0, 2])
    note = NoteSigner("registry.example", key_of("registry")).sign(
        Checkpoint(f"registry.example/{EVENTS}", 4, BROKEN_HEAD.root).text
    )
    disguised = document(noted("a"), noted("b")) | evidence_json(broken(1)) | {"head": {"note": note}}
    assert check(disguised, [NAMED]).log == EVENTS


def test_heads_of_two_keys_accuse_both_only_on_the_callers_word():
    evidence, keys = document(stamped("a"), stamped("b", key="other")), [PLAIN, OTHER, KEY.public_key]
    with pytest.raises(Invalid, match="--one-log"):
        check(evidence, keys)
    proved = check(evidence, keys, one_log=True)
    assert (proved.keys, limits(proved)) == ([PLAIN, OTHER], [0, 1, 2, 5])
    for key, which in [(PLAIN, "second"), (OTHER, "first")]:
        with pytest.raises(Invalid, match=f"the {which} head"):
            check(evidence, [key], one_log=True)


@pytest.mark.parametrize(
    ("evidence", "cause"),
    [
        (document(noted("a"), stamped("b")), "of another log"),
        (document(noted("a"), noted("b", LOG)), "different logs"),
        (document(noted("a"), noted("b")) | {"smaller": None}, "a head"),
    ],
)
def test_heads_that_are_not_of_one_log_prove_nothing(evidence, cause):
    with pytest.raises(Invalid, match=cause):
        check(evidence, [PLAIN])


def test_log_name_begins_after_the_name_of_the_vkey():
    signer = NoteSigner("registry.example/v2", key_of("registry"))
    note = signer.sign(Checkpoint("registry.example/v2/events", 1, stamped("a").root).text)
    evidence = document(stamped("a"), stamped("b")) | {"smaller": {"note": note}}
    assert check(evidence, [signer.key]).log == "events"
    with pytest.raises(Invalid, match="different logs"):
        check(evidence, [PLAIN])


def test_cosigners_key_signs_no_json_head():
    with pytest.raises(Invalid, match="any key given"):
        check(
            document(stamped("a"), stamped("b")),
            [VerifierKey.of("witness", KeyType.ED25519_COSIGNATURE, PLAIN.raw)],
        )


def test_ct_logs_key_stands_for_the_log():
    heads = ct_note("a"), ct_note("b")
    assert limits(check(document(*heads), [CT_KEY])) == [0, 1, 4]


def test_key_is_read_as_a_vkey_only_if_it_is_too_long_for_a_plain_one():
    assert (read_key(str(PLAIN)), read_key(str(NAMED))) == (PLAIN, NAMED)
    for text, is_plain in [("+" * 48, True), ("+ " * 48, True), ("+" * 49, False), ("a" * 49, True)]:
        with pytest.raises(Invalid) as refusal:
            read_key(text)
        assert ("a key that is not a vkey" in str(refusal.value)) == is_plain


def test_key_that_signed_only_one_head_is_not_accused_beside_one_that_signed_both():
    twice = noted("a").signed.text + noted("a", key="other").signed.text.rpartition("\n\n")[2]
    evidence = document(noted("a"), noted("b")) | {"smaller": {"note": twice}}
    assert check(evidence, [OTHER, PLAIN]).keys == [PLAIN]


def test_one_ct_key_among_the_accused_leaves_the_origin_open():
    evidence = document(ct_note("a"), noted("b", LogId(CT_KEY.name)))
    assert limits(check(evidence, [CT_KEY, PLAIN], one_log=True)) == [0, 1, 4, 5]
