"""One witness counts once, however many keys it has had."""

import json
import shutil

import pytest

from tests.sim.tlog import SimLog
from tests.support.citizens import DayFiles, Feed
from tests.support.command import witness
from tests.support.rotation import pins, rotate
from witness.c2sp.cosign import Ed25519Cosigner
from witness.core.ed25519 import PrivateKey
from witness.sim.server import serving_in_thread
from witness.system.clock import iso


@pytest.fixture
def head(scene):
    return scene.seal(b"memory")


@pytest.fixture
def other(tmp_path):
    return DayFiles(tmp_path / "other" / "registry.example")


@pytest.fixture(params=["verify", "fetch", "seal check"])
def passes(request, scene, head, tmp_path):
    """Whether the command finds the head witnessed."""
    (tmp_path / "memory").write_bytes(b"memory")
    with serving_in_thread(scene.registry.handle) as url:
        what = ["--handle", "ada", "--label", "diary", "--registry", url, "--state-dir", tmp_path / "state"]
        command, short = {
            "verify": (["verify", "--checkpoint", scene.checkpoint(head)], 3),
            "fetch": (["fetch", "ada", "--registry", url, "--out", tmp_path / "bundle"], 3),
            "seal check": (["seal", "check", tmp_path / "memory", *what], 4),
        }[request.param]

        def run(sources, keys, *options):
            given = [word for source in sources for word in ("--witness", source)]
            result = witness(*command, "--registry-key", scene.key, *given, *pins(*keys), *options, "--json")
            run.out = result.out
            assert (result.code, result.json["verdict"]) in ((0, "witnessed"), (short, "witness-unusable"))
            return result.code == 0

        yield run


def key_of(days):
    return str(days.signer.public_key)


@pytest.mark.parametrize("supplied", ["public_dir", "folder", "files", "scattered"])
@pytest.mark.parametrize("record", [True, False])
def test_a_rotated_witness_is_no_quorum_of_two(passes, head, days, other, tmp_path, supplied, record):
    files = [days.sign(head, day=1)]
    days.sign(head, day=2)
    keys = [*rotate(days, record=record), key_of(other)]
    days.sign(head, day=3)
    files.append(days.sign(head, day=4))
    if supplied == "scattered":
        for number in (0, 1):
            (folder := tmp_path / "far" / "away" / str(number)).mkdir(parents=True)
            files[number] = shutil.copy(files[number], folder / "lines.jsonl")
    sources = {"public_dir": [days.folder.parent], "folder": [days.folder]}.get(supplied, files)
    assert not passes(sources, keys, "--quorum", 2)
    assert "count once" in passes.out
    for day in (1, 4):
        other.sign(head, day=day)
    assert passes([*sources, other.folder], keys, "--quorum", 2)
    assert not passes([*sources, other.folder], keys, "--quorum", 3)


@pytest.mark.parametrize("known_by", ["record", "pin"])
def test_a_leaked_old_key_that_signs_on_is_no_second_witness(passes, head, days, other, known_by):
    other.signer = days.signer
    old, new = rotate(days, record=known_by == "record")
    for each in (days, other):
        each.sign(head, day=2)
    keys = [old, new] if known_by == "record" else [f"{old},{new}"]
    assert not passes([days.folder, other.folder], [*keys, PrivateKey().public_key], "--quorum", 2)


@pytest.mark.parametrize("known_by", ["record", "pin"])
def test_by_default_each_witness_must_sign_with_any_of_its_keys(passes, head, days, other, known_by):
    old, new = rotate(days, record=known_by == "record")
    keys = [*([old, new] if known_by == "record" else [f"{old},{new}"]), key_of(other)]
    days.sign(head)
    assert not passes([days.folder], keys)
    other.sign(head)
    assert passes([days.folder, other.folder], keys)


def test_every_pinned_key_is_enough_but_is_not_called_two_witnesses(passes, head, days):
    days.sign(head, day=1)
    keys = rotate(days)
    days.sign(head, day=2)
    assert passes([days.folder], keys)
    assert "may be only 1 witness" in passes.out


def test_files_that_only_look_like_a_rotation_lower_no_quorum(passes, scene, head, days, other):
    days.sign(head, day=1)
    other.seq = 5
    other.sign(scene.registry.sign(head.log.name, 1, bytes(32)), day=2)
    assert not passes([days.folder, other.folder], [key_of(days), key_of(other)])


def test_a_witness_that_began_later_is_another_one(passes, head, days, other):
    days.sign(head, day=1)
    other.sign(head, day=2)
    assert passes([days.folder, other.folder], [key_of(days), key_of(other)], "--quorum", 2)


def test_a_forged_line_cannot_make_the_old_key_outlast_the_new(passes, head, days, other):
    line = json.loads(days.sign(head, day=1).read_text())
    keys = [*rotate(days), key_of(other)]
    days.sign(head, day=2)
    for changes in ({"line_sig": None}, {"registry": "https://b.example", "log": "other"}):
        (other.folder / "a.jsonl").write_text(json.dumps(line | {"at": iso(2**40)} | changes))
        assert not passes([days.folder, other.folder], keys, "--quorum", 2)


def test_a_reference_witness_that_changed_its_key_counts_once(passes, head, feed):
    later = Feed(feed.path)
    for time, each in enumerate((feed, later)):
        each.append(each.signed(head) | {"at": iso(time)})
    assert not passes([feed.path], [feed.key, later.key], "--quorum", 2)
    feed.append(feed.signed(head) | {"at": iso(2)})
    assert passes([feed.path], [feed.key, later.key], "--quorum", 2)


def test_keys_pinned_together_cannot_be_asked_for_a_quorum_of_two(scene, head, days):
    together = pins(",".join(rotate(days)))
    assert witness("verify", "--checkpoint", scene.checkpoint(head), *together, "--quorum", 2).code == 2


def test_a_policy_counts_the_keys_of_one_name_once(tmp_path):
    log = SimLog()
    log.grow(2)
    cosigners = [Ed25519Cosigner(name, PrivateKey()) for name in ("one.test", "one.test", "two.test")]
    listed = "".join(f"witness w{number} {each.vkey}\n" for number, each in enumerate(cosigners))
    (tmp_path / "policy").write_text(f"log {log.vkey}\n{listed}group g 2 w0 w1 w2\nquorum g\n")

    def verify(signing):
        lines = "".join(each.cosign(log.checkpoint(), 1) for each in signing)
        (tmp_path / "note").write_text(log.head().signed.text + lines)
        return witness("verify", "--policy", tmp_path / "policy", "--checkpoint", tmp_path / "note")

    rotated = verify(cosigners[:2])
    assert (rotated.code, "one.test count as one witness" in rotated.out) == (3, True)
    assert verify(cosigners[1:]).code == 0
