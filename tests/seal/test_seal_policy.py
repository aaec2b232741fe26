"""One policy file for `seal`, `verify` and `fetch`."""

import re

import pytest

from tests.support.citizens import Feed
from tests.support.command import witness
from tests.support.outside import ROOT
from witness import seal
from witness.core.ed25519 import PrivateKey
from witness.verify.policy import read_policy


@pytest.fixture
def scene(enrolled, tmp_path):
    enrolled.feeds = {name: Feed(tmp_path / f"{name}.jsonl") for name in ("north", "south", "west")}
    text = f'quorum = 2\n[registry]\nurl = "{enrolled.url}"\nkey = "{enrolled.pin}"\n'
    for name, feed in enrolled.feeds.items():
        text += f'[[witness]]\nname = "{name}"\nkey = "{feed.key}"\nsource = "{name}.jsonl"\n'
    enrolled.text, enrolled.path = (
        text + '[seal]\nhandle = "ada"\nstate_dir = "seen"\n',
        tmp_path / "policy.toml",
    )
    enrolled.path.write_text(enrolled.text)
    enrolled.what = [enrolled.file, "--label", "diary", "--policy", enrolled.path]
    assert enrolled.create(b"memory").code == 0
    return enrolled


def test_every_command_takes_the_quorum_from_the_file_and_names_its_witnesses(scene, tmp_path):
    bundle, checkpoint = tmp_path / "bundle", tmp_path / "dossier.json"

    def codes():
        fetched = witness("fetch", "ada", "--policy", scene.path, "--out", bundle)
        again = fetched.out.splitlines()[-1].split()[1:]
        assert again == ["verify", "--bundle", str(bundle), "--policy", str(scene.path)]
        checkpoint.write_bytes((bundle / "record-0001.json").read_bytes())
        direct = witness("verify", "--dossier", checkpoint, "--policy", scene.path)
        return scene.check()[1], fetched.code, witness(*again).code, direct.code

    scene.feeds["north"].sign(scene.head)
    assert codes() == (4, 3, 3, 3)
    assert "(south) has signed no head" in scene.result.out
    assert scene.check("--quorum", 1) == ("MATCH witnessed", 0)
    scene.feeds["west"].sign(scene.head, "first observation")
    assert codes() == (4, 5, 5, 5)
    scene.feeds["south"].sign(scene.head)
    assert codes() == (0, 0, 0, 0)
    assert seal.load(scene.file, "diary", seal.Policy.from_file(scene.path)) == b"memory"
    assert list(tmp_path.glob("seen/*/ada.diary.json"))
    scene.feeds["south"].refuse(scene.registry.sign("identity_events", 99, bytes(32)))
    assert codes() == (4, 1, 1, 1)
    assert "(south) refuses" in scene.result.out


def test_bundle_is_checked_without_the_policys_sources(scene, tmp_path):
    for feed in scene.feeds.values():
        feed.sign(scene.head)
    assert scene.check("--save-bundle", tmp_path / "bundle")[1] == 0
    scene.path.write_text(scene.text.replace('source = "', f'source = "{scene.url}/'))
    scene.registry.calls.clear()
    assert scene.check("--bundle", tmp_path / "bundle") == ("MATCH witnessed", 0)
    assert witness("verify", "--bundle", tmp_path / "bundle", "--policy", scene.path).code == 0
    assert scene.registry.calls == []


def test_terms_for_seals_apply_and_options_go_first(scene):
    scene.path.write_bytes((scene.text + 'max_age = "1ms"\n\n').replace("\n", "\r\n").encode("utf-8-sig"))
    for feed in scene.feeds.values():
        feed.sign(scene.head)
    assert (scene.check()[1], scene.check("--max-age", "1h")[1]) == (3, 0)
    assert scene.check("--witness-key", scene.feeds["north"].key)[1] == 2
    scene.path.write_text(scene.text + f'agent_keys = ["{PrivateKey().public_key}"]')
    assert scene.check()[1] == 4 and "wrong-key" in scene.result.out
    assert "not a pinned agent key" in scene.create(b"more").err
    with pytest.raises(seal.Stop, match=r"policy .* lies inside"):
        seal.verify(scene.folder, "diary", seal.Policy.from_file(scene.path, state_dir=scene.folder.parent))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("quorum", "qorum", "unknown field `qorum`"),
        ("[seal]", "quorum = 1\n[seal]", "above the first table"),
        ("quorum = 2", "quorum = 4", "cannot be met by 3"),
        ("quorum = 2", "quorum = 0", "cannot be met"),
        ('"south"', '"north"', "two witnesses have the name north"),
        ("{south}", "{north}", "two witnesses have the key"),
        ('"{south}"', "[]", "witness south"),
        ("{south}", "{registry}", "registry's own key"),
        ("west.jsonl", "https://", "witness west"),
        ("[registry]", "[registry", "not valid TOML"),
    ],
)
def test_policy_that_cannot_be_used_is_refused_with_its_cause(scene, old, new, cause):
    keys = {name: feed.key for name, feed in scene.feeds.items()} | {"registry": scene.pin}
    scene.path.write_text(scene.text.replace(old.format(**keys), new.format(**keys)))
    for words in (["seal", "check", *scene.what[:3]], ["fetch", "ada"], ["verify", "--bundle", "none"]):
        result = witness(*words, "--policy", scene.path)
        assert (result.code, cause in result.err) == (2, True), result
    with pytest.raises(seal.Stop, match=cause):
        seal.Policy.from_file(scene.path)


def test_the_manuals_policy_loads(tmp_path):
    (text,) = re.findall(r"```toml policy\n(.*?)```", (ROOT / "docs/reference/policy.md").read_text(), re.S)
    (tmp_path / "policy.toml").write_text(text)
    policy = read_policy(tmp_path / "policy.toml")
    assert (len(policy.witnesses), policy.terms["quorum"], policy.terms["max_age"]) == (3, 2, 7 * 86400)


@pytest.mark.parametrize(
    "terms", [{"domain": ""}, {"digest_key": ""}, {"origin": ""}, {"max_age": "1h"}], ids=str
)
def test_a_term_that_cannot_be_used_is_not_dropped(world, terms):
    with pytest.raises(seal.Stop):
        world.policy(**terms)
