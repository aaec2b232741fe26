import json

import pytest

from tests.ops.support import static
from tests.support.command import witness
from tests.support.rotation import rotate
from witness.f916 import lines
from witness.f916.heads import head_row
from witness.f916.witness_rotation import Rotation, record_text
from witness.sim.registry import CONSISTENCY, LEDGER, error
from witness.sim.server import serving_in_thread


def test_the_newest_lines_of_each_witness_verify_in_place_of_its_files(stage):
    for _ in range(20):
        stage.north.sign(stage.registry.grow(1, LEDGER))
        head = stage.all_sign()
    assert stage.collect("--log", "identity_events").code == 0
    assert (stage.log["size"], stage.log["root"]) == (head.size, head.root.hex())
    assert len(stage.records()) == 4
    result = stage.verify(head)
    assert result.code == 0 and "3 of 3 pinned witnesses" in result.out, result.out
    assert "whoever made the collected file left out no refusal" in result.out


def test_a_quiet_logs_line_from_long_before_is_no_cut(stage):
    quiet = stage.registry.grow(1, LEDGER)
    for each in stage.all.values():
        each.sign(quiet)
    heads = [stage.all_sign() for _ in range(15)]
    assert stage.collect().code == 0
    assert stage.verify(heads[-1]).code == stage.verify(quiet).code == 0


def test_witnesses_at_different_sizes_cover_the_smaller_through_a_proof(stage):
    first, second, third = (stage.registry.grow(2) for _ in range(3))
    stage.west.sign(first), stage.south.sign(second), stage.north.sign(third)
    assert stage.collect().code == 0
    assert (stage.log["size"], stage.log["newest_size"]) == (second.size, third.size)
    assert [each["lag_leaves"] for each in stage.log["witnesses"]] == [0, 2, 4]
    assert "3 of 3" in stage.verify(first).out
    assert "2 of 3" in stage.verify(second).out
    assert stage.verify(third).code == 3


def test_without_proofs_only_a_size_in_common_is_covered(stage):
    common = stage.all_sign()
    stage.south.sign(stage.registry.grow()), stage.north.sign(stage.registry.grow())
    stage.registry.faults[CONSISTENCY] = lambda *_: error(500, "down")
    result = stage.collect()
    assert stage.log["size"] == common.size and "no proof links size" in result.json["problems"][0]
    assert stage.verify(common).code == 0


def test_a_proof_that_does_not_hold_links_nothing(stage):
    older = stage.registry.grow(2)
    stage.south.sign(older), stage.north.sign(stage.registry.grow(3))
    assert stage.collect().code == 0
    records = stage.records()
    records[-1]["consistency"]["proof"][-1] = "0" * 64
    stage.rewrite(records)
    result = stage.verify(older)
    assert result.code == 3 and "does not link two heads" in result.out


def test_one_witness_is_no_quorum(stage):
    stage.north.sign(head := stage.registry.grow())
    assert (stage.collect().code, stage.log["size"]) == (3, None)
    assert stage.states == {"north": "current", "south": "unreadable", "west": "absent"}
    assert stage.verify(head).code == 3


def test_first_observations_are_no_quorum(stage):
    head = stage.registry.grow()
    stage.north.sign(head, None), stage.south.sign(head, None), stage.west.sign(head, "first observation")
    assert (stage.collect().code, stage.log["verdict"], stage.log["size"]) == (
        5,
        "consistent-unwitnessed",
        None,
    )


def test_a_forged_countersignature_is_named_and_does_not_count(stage):
    head = stage.registry.grow()
    stage.north.sign(head)
    stage.west.append(stage.west.signed(head) | {"witness_sig": "A" * 86})
    result = stage.collect()
    assert result.code == 3 and "does not verify" in result.json["problems"][-1]


@pytest.mark.parametrize("read_before", [False, True])
@pytest.mark.parametrize(
    ("damage", "said"), [("cut", "seq=2 to 3 were cut out"), ("edit", "seq=2 was edited")]
)
def test_a_witness_whose_lines_were_tampered_with_counts_only_once_they_are_sound(
    stage, damage, said, read_before
):
    stage.quorum = 3
    head = [stage.all_sign() for _ in range(5)][-1]
    if read_before:
        assert stage.collect().code == 0
    [path] = stage.south.folder.glob("2*.jsonl")
    sound = path.read_text().splitlines(keepends=True)
    changed = [] if damage == "cut" else [sound[1].replace("from 1", "from 22"), sound[2]]
    path.write_text("".join([sound[0], *changed, *sound[3:]]))
    for _ in range(2):
        result = stage.collect()
        assert (result.code, stage.states["south"]) == (3, "broken") and said in result.json["problems"][0]
    assert stage.verify(head).code == 3
    path.write_text("".join(sound))
    assert stage.collect().code == 0


def test_a_line_cut_between_two_runs_shows_unless_a_note_says_that_it_was_lost(stage):
    stage.all_sign()
    assert stage.collect().code == 0
    [path] = stage.south.folder.glob("2*.jsonl")
    before = path.read_bytes()
    stage.all_sign()
    path.write_bytes(before)
    stage.all_sign()
    assert (stage.collect().code, stage.states["south"]) == (0, "broken")
    stage.south.append(lines.gap(stage.registry.origin, 2, 2, lines.LOST))
    assert (stage.collect().code, stage.states["south"]) == (0, "current")


def test_one_source_cannot_discredit_another_witness(stage):
    stage.quorum, heads = 2, [stage.all_sign() for _ in range(3)]
    [path] = stage.north.folder.glob("2*.jsonl")
    for line in path.read_text().splitlines()[::2]:
        stage.west.append(json.loads(line))
    assert stage.collect().code == 0
    assert stage.states == {"north": "current", "south": "current", "west": "broken"}
    assert stage.verify(heads[-1]).code == 0


def test_a_signed_rotation_is_followed_and_counts_once(stage):
    head = stage.registry.grow()
    stage.north.sign(head, ago=1)
    assert stage.collect().code == 3
    old, new = rotate(stage.north, record=True)
    stage.north.sign(head), stage.north.sign(later := stage.registry.grow())
    assert (stage.collect().code, stage.log["witnesses"][0]["size"]) == (3, later.size)
    stage.south.sign(later)
    (stage.north.folder.parent / "key-rotations.json").unlink()  # it is remembered
    assert stage.collect().code == 0
    assert f"pin {old},{new}" in stage.verify(later).out
    stage.north.key = f"{old},{new}"
    assert stage.verify(later).code == 0


def test_a_new_key_with_no_rotation_is_not_followed_until_one_is_published(stage):
    stage.all_sign()
    signer = stage.north.signer
    _, new = rotate(stage.north)
    stage.north.sign(head := stage.registry.grow())
    assert new in stage.collect().json["problems"][0] and stage.states["north"] == "behind"
    record = record_text([Rotation.make(signer, stage.north.signer, 2**40, ())])
    (stage.north.folder.parent / "key-rotations.json").write_bytes(record)
    assert not stage.collect().json["problems"] and stage.log["witnesses"][0]["size"] == head.size


@pytest.mark.parametrize("record", [True, False])
def test_two_pinned_keys_of_one_witness_are_no_quorum(stage, record):
    stage.north.sign(head := stage.registry.grow(), ago=1)
    _, stage.south.key = rotate(stage.north, record=record)
    stage.north.sign(head)
    stage.south.source = stage.north.source
    assert (stage.collect().code, stage.log["size"]) == (3, None)
    assert stage.verify(head).code == 3


def test_two_witnesses_are_two_just_after_midnight(stage):
    head = stage.registry.grow()
    stage.north.sign(head, ago=1), stage.south.sign(head, ago=1), stage.south.sign(head)
    assert stage.collect().code == stage.verify(head).code == 0


def test_two_feeds_are_two_witnesses_in_one_file(stage):
    stage.all["south"], head = type(stage.west)(stage.folder / "east.jsonl"), stage.registry.grow()
    for name, time in (("west", "00:00:00"), ("south", "00:00:01")):
        line = stage.all[name].signed(head)
        stage.all[name].append(line | {"at": f"{line['at'][:11]}{time}.000Z"})
    assert stage.collect().code == stage.verify(head).code == 0


def test_the_file_alone_is_checked_for_the_heads_that_it_names(stage):
    def verify(source):
        return witness("verify", "--policy", stage.policy(sources=False), "--witness", source)

    stage.north.sign(first := stage.registry.grow())
    stage.collect()
    assert verify(stage.out).code == 3
    stage.rewrite([stage.records()[0] | {"heads": [head_row(first)]}, *stage.records()[1:]])
    assert verify(stage.out).code == 3
    stage.south.sign(stage.registry.grow())
    stage.collect()
    assert f"quorum  identity_events size={first.size}: 2 of 3" in verify(stage.out).out
    stage.west.refuse(stage.registry.grow())
    stage.collect()
    assert (verify(stage.out).code, verify(stage.west.path).code) == (1, 2)


@pytest.mark.parametrize(
    "form",
    [
        "north/registry.example/{date}.jsonl",
        "north/registry.example/",
        "north/",
        "north/registry.example/latest.jsonl",
    ],
)
def test_static_files_at_a_url(stage, form):
    with serving_in_thread(static(stage.folder)) as url:
        stage.north.source, stage.west.source, stage.quorum = f"{url}/{form}", f"{url}/west.jsonl", 3
        for _ in range(2):
            head = stage.all_sign()
            assert (stage.collect("--origin", stage.registry.origin).code, stage.log["size"]) == (
                0,
                head.size,
            )
    assert stage.collect("--origin", stage.registry.origin).code == 3  # what was read before is no check
    assert (stage.states["north"], stage.log["size"]) == ("unreadable", head.size)


def test_the_options_of_fetch_do_in_place_of_a_policy(stage):
    stage.all_sign()
    result = witness(
        *("collect", "--registry", stage.url, "--registry-key", stage.key, "--out", stage.out, "--once"),
        *(*stage.north.options, *stage.west.options),
    )
    assert result.code == 0 and "identity_events: witnessed; size 5 is covered" in result.out, result.out


def test_a_seal_is_checked_against_the_file(stage):
    (diary := stage.folder / "diary.md").write_bytes(b"Dear diary")
    stage.north.sign(stage.seal(b"Dear diary"))

    def check():
        stage.collect()
        terms = ("--policy", stage.policy(sources=False), "--handle", "ada", "--witness", stage.out)
        return witness("seal", "check", diary, "--label", "diary", *terms)

    assert "no-quorum" in check().out
    stage.south.sign(stage.registry.grow())
    stage.registry.grow()
    assert check().out.startswith("MATCH witnessed")
    stage.west.refuse(stage.registry.grow())
    assert "refuse" in (result := check()).out and result.code != 0


def test_verify_mjs_sees_the_lead_witness_alone(stage):
    head = stage.all_sign()
    stage.collect()
    assert stage.reference(head, stage.north.key) == "witnessed"
    stage.collect("--lead", "west")
    assert stage.reference(head, stage.west.key) == "witnessed"
    assert stage.verify(head).code == 0


def test_only_the_lead_stands_where_verify_mjs_looks(stage):
    stage.all_sign()
    stage.collect("--lead", "south")
    assert [each["witness_public_key"] for each in stage.records() if "witness_sig" in each] == [
        stage.south.key
    ]


def test_bad_terms_and_files_are_refused_and_left_alone(stage):
    def refused(*more):
        result = witness("collect", "--policy", stage.policy(), "--out", stage.out, "--once", *more)
        assert result.code == 2
        return result.err

    assert "lead must be" in refused("--lead", "east")
    assert "folder that exists" in refused("--out", stage.folder / "no" / "file")
    assert "webhook's URL" in refused("--alert", "me@example.org")
    stage.all_sign()
    feed = stage.west.path.read_bytes()
    assert (
        "not a collector's file" in refused("--out", stage.west.path) and stage.west.path.read_bytes() == feed
    )
    (stage.out.parent / ".quorum.jsonl.state").write_text("{")
    assert "Move it away" in refused()
