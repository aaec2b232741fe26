"""Short content is not given away, and a missing key is never taken for changed content."""

import hmac
import json
import shutil
from hashlib import sha256
from pathlib import Path

import pytest

from tests.seal.released import LONG, SHORT, history
from witness import seal
from witness.seal.content import MAX_HELD

MATCH = ("MATCH consistent-unwitnessed", 0)


def test_short_content_is_keyed_unasked_and_checks_with_no_option(enrolled):
    made = enrolled.create(b"4921\n", "--json").json
    assert made["keyed"] and sha256(b"4921\n").hexdigest()[:16] not in json.dumps(
        enrolled.registry.history().rows
    )
    assert Path(made["digest_key"]).stat().st_mode & 0o777 == 0o600
    assert enrolled.check() == MATCH
    assert enrolled.create(b"4921\n", "--json").json["sealed"] is False
    enrolled.create(b"4922\n")
    for content, hint in (
        (b"4921\n", "older sealed version"),
        (b"4922\r\n", "line ends"),
        (bytes(MAX_HELD + 1), ""),
    ):
        enrolled.file.write_bytes(content)
        assert enrolled.check()[1] == 1 and hint in enrolled.result.out


@pytest.mark.parametrize(
    ("size", "options", "keyed"),
    [(0, [], True), (1023, [], True), (1024, [], False), (3, ["--plain-digest"], False)],
)
def test_only_short_content_is_keyed_and_it_can_be_declined(enrolled, size, options, keyed):
    made = enrolled.create(bytes(size), *options, "--json").json
    assert (made["keyed"], made["hash"] != sha256(bytes(size)).hexdigest()) == (keyed, keyed)
    assert enrolled.check() == MATCH


def test_keyed_digest_is_as_the_manual_says_and_differs_by_label(enrolled):
    made, other = (enrolled.create(b"yes", "--label", label, "--json").json for label in ("diary", ""))
    key = bytes.fromhex(Path(made["digest_key"]).read_text())
    keyed = hmac.digest(key, f"diary:{sha256(b'yes').hexdigest()}".encode(), "sha256")
    assert (made["hash"][:8], made["hash"][16:]) == ("6b657931", keyed[:24].hex())
    assert made["hash"] != other["hash"] and enrolled.check("--label", "") == MATCH


def test_another_machine_is_told_where_the_key_belongs_and_each_remedy_works(enrolled, tmp_path):
    key = Path(enrolled.create(b"yes", "--json").json["digest_key"])
    there, wrong = ["--state-dir", tmp_path / "there"], tmp_path / "wrong.key"
    wrong.write_text("ab" * 32)
    belongs = tmp_path / "there" / key.parent.name / key.name
    for options in ([], ["--digest-key", wrong]):
        assert enrolled.check(*there, *options)[1] == 2
        assert "no-digest-key" in enrolled.result.out and str(belongs) in enrolled.result.out
    assert (
        enrolled.check(*there, "--digest-key", key) == enrolled.check(*there, "--key", enrolled.key) == MATCH
    )
    policy = enrolled.policy(state_dir=there[1])
    assert seal.load(enrolled.file, "diary", policy, keys=enrolled.key.parent) == b"yes"
    shutil.copy(key, belongs)
    assert enrolled.check(*there) == MATCH


@pytest.mark.parametrize("size", [2000, MAX_HELD + 1])
def test_copied_key_does_not_spoil_the_check_once_the_content_has_grown(enrolled, size):
    key = enrolled.create(b"yes", "--json").json["digest_key"]
    enrolled.create(bytes(size))
    assert enrolled.check("--digest-key", key) == MATCH
    enrolled.create(bytes(size), "--digest-key", key)
    assert enrolled.check("--digest-key", key) == MATCH


def test_key_that_is_asked_for_gives_a_whole_hmac_which_its_inner_text_cannot_pass_for(enrolled, tmp_path):
    options = ["--digest-key", tmp_path / "digest.key"]
    sealed = enrolled.create(b"yes", *options, "--json").json["hash"]
    key = bytes.fromhex(options[1].read_text())
    assert sealed == hmac.digest(key, b"yes", "sha256").hex()
    inner, outer = (bytes(byte ^ pad for byte in key.ljust(64, b"\0")) for pad in (0x36, 0x5C))
    enrolled.file.write_bytes(forged := outer + sha256(inner + b"yes").digest())
    assert (sha256(forged).hexdigest(), enrolled.check(*options)[1]) == (sealed, 1)


def test_state_of_the_first_release_opens_verifies_and_grows(world):
    shutil.copytree(Path(__file__).parent / "v1", world.folder / "state")
    create, sizes = history(world, state_dir=world.folder / "sealed again")
    keyed = {"digest_key": world.folder / "digest.key"}
    world.registry.fork("past", sizes[0])
    world.registry.show("past")
    assert world.check(b"first") == ("Stop", "replayed")  # which only the stored state can tell
    world.registry.show("main")
    world.registry.calls.clear()
    assert world.check(SHORT)[0] == world.check(LONG, "notes", **keyed)[0] == "match"
    assert ("", "/api/events") not in world.registry.calls  # it goes on from where the release had read to
    assert world.check(b"changed") == ("Quarantine", "mismatch")

    assert not create(SHORT, "diary").new
    assert create(b"third", "diary").keyed and create(LONG + b"!", "notes", **keyed).new
    assert world.check(b"third")[0] == world.check(LONG + b"!", "notes", **keyed)[0] == "match"
