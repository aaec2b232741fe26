"""`witness peers add`, `alerts add` and `publish add`."""

import json
import shutil

import pytest

from tests.ops.support import Receiver, git, remote_in, static
from tests.support.command import witness_process
from witness.admin.adding.peers import find
from witness.config.load import load, parse
from witness.core.ed25519 import PrivateKey
from witness.core.errors import LocalError
from witness.system.http import Response

LATEST = "registry.example/latest.jsonl"


@pytest.fixture
def alice(witnesses):
    witnesses.registry.grow(3)
    return witnesses.add(more="# a remark of mine")


@pytest.fixture
def bob(witnesses, alice):
    made = witnesses.add("bob")
    assert made("once").code == 0
    return made


@pytest.fixture
def bare(tmp_path):
    git(tmp_path, "init", "--bare", "--initial-branch=main", "empty.git")
    return tmp_path / "empty.git"


def adds(node, *words):
    before, result = node.config.read_bytes(), node(*words)
    assert result.code == 0, result.err
    after = node.config.read_bytes()
    assert after.startswith(before) and after != before
    assert ("Already there" in node(*words).out, node.config.read_bytes()) == (True, after)
    return result.out


def refuses(node, code, cause, *words):
    before, result = node.config.read_bytes(), node(*words)
    assert (result.code, cause in result.err, node.config.read_bytes()) == (code, True, before), result.err
    return result.err


def agreements(node):
    assert node("once").code == 0
    return [peer["agreement"] for peer in node("peers", "--json").json["peers"]]


def test_a_node_is_added_as_a_peer_under_the_key_that_it_signs_with(alice, bob):
    bob.add_peer(alice)
    bob.start()
    refuses(alice, 2, bob.key, "peers", "add", bob.url, f"--key={PrivateKey().public_key}")
    said = adds(alice, "peers", "add", f"{bob.url}/", "--name", 'b"ob')
    assert "its own word" in said and "does not list us" not in said
    assert [(str(peer.key), peer.name) for peer in load(alice.config).peer] == [(bob.key, 'b"ob')]
    assert agreements(alice) == ["agrees"]


def test_a_peer_that_does_not_list_us_is_said_to_need_our_key(alice, bob):
    said = adds(alice, "peers", "add", bob.start().url, f"--key={bob.key}")
    assert alice.key in said and "its own word" not in said
    refuses(bob, 2, "itself", "peers", "add", bob.url)


@pytest.mark.parametrize("file", [LATEST, "registry.example/{date}.jsonl"])
def test_a_file_is_added_as_a_feed(alice, bob, witnesses, file):
    url = f"{witnesses.serve(static(bob.public))}/{file}"
    refuses(alice, 2, bob.key, "peers", "add", url, f"--key={PrivateKey().public_key}")
    refuses(bob, 2, "itself", "peers", "add", url)
    adds(alice, "peers", "add", url)
    assert [(feed.url, str(feed.key)) for feed in load(alice.config).feed] == [(url, bob.key)]
    assert agreements(alice) == ["agrees"]


def test_a_key_that_a_line_only_names_is_not_pinned_and_a_pin_is_never_replaced(alice, bob, witnesses):
    url, claimed = f"{witnesses.serve(static(bob.public))}/{LATEST}", str(PrivateKey().public_key)
    (bob.public / "claim.jsonl").write_text((bob.public / LATEST).read_text().replace(bob.key, claimed))
    assert alice("peers", "add", url.replace(LATEST, "claim.jsonl"), "--json").json["key"] is None
    alice.configure(f'[[feed]]\nurl = "{url}"\nkey = "{claimed}"')
    refuses(alice, 2, "the configuration pins", "peers", "add", url)


@pytest.mark.parametrize("body", [b"<html>a page</html>", b'{"log": "other"}\n', b""])
def test_what_is_no_witness_is_not_added(alice, witnesses, body):
    async def serve(request):
        return Response(200, body)

    refuses(alice, 3, "As a feed", "peers", "add", witnesses.serve(serve))


def test_a_dead_or_malformed_url_is_not_added(alice, port):
    refuses(alice, 3, "As a peer", "peers", "add", f"http://127.0.0.1:{port}")
    refuses(alice, 2, "https://", "peers", "add", "nonsense")


async def test_no_key_is_taken_from_plain_http_to_another_machine(tmp_path):
    with pytest.raises(LocalError, match="--key"):
        await find(parse("", tmp_path), "http://peer.example", None, http=None, now=0)


def test_an_alerts_url_is_tried_and_stays_out_of_all_that_is_committed(alice, witnesses):
    url = f"{witnesses.serve(hook := Receiver())}/t0ken-0f-mine"
    hook.status = 500
    assert "t0ken" not in refuses(alice, 3, "HTTP 500", "alerts", "add", url)
    assert not (alice.folder / "secrets").exists()
    hook.status = 200
    assert "t0ken" not in adds(alice, "alerts", "add", url, "--min-level", "suspect")
    adds(alice, "alerts", "add", f"{url}-2")
    assert [alert["drill"] for alert in hook.bodies] == [True, True]
    assert {path.stat().st_mode & 0o777 for path in alice.folder.glob("secrets/*.url")} == {0o600}

    witnesses.registry.fork("other", at=2)
    assert alice("once").code == 0
    witnesses.registry.grow(1, branch="other")
    witnesses.registry.show("other")
    assert (alice("once").code, hook.events[2:]) == (
        1,
        [("opened", "split-view")] * 2 + [("explained", "split-view")] * 2,
    )
    git(alice.folder, "init")
    git(alice.folder, "add", ".")
    committed = git(alice.folder, "diff", "--cached", "--text")
    assert "a remark of mine" in committed and "t0ken" not in committed


def test_a_ping_and_an_apprise_url_from_standard_input(alice, witnesses):
    url = witnesses.serve(hook := Receiver())
    adds(alice, "alerts", "add", "--ping", url)
    given = f"\ufeff{url.replace('http', 'json')}/x \r\n"
    assert witness_process("--config", alice.config, "alerts", "add", "-", input=given).code == 0
    assert [section.kind for section in load(alice.config).alert] == ["ping", "apprise"]
    assert [request.method for request in hook.requests] == ["GET", "POST"]
    assert alice("alerts", "test").code == 0


def test_nothing_is_sent_for_a_channel_that_could_not_be_added(alice, witnesses):
    url = witnesses.serve(hook := Receiver())
    refuses(alice, 2, "no slash", "alerts", "add", url, "--name", "a/b")
    refuses(alice, 2, "Apprise URL", "alerts", "add", "nonsense")
    alice.config.write_text(
        alice.config.read_text().replace("[node]", '[node]\npublic_dir = "."\nstate_dir = "../s"')
    )
    refuses(alice, 2, "inside public_dir", "alerts", "add", url)
    assert hook.requests == []
    assert alice("alerts", "add", url, "--env", "HOOK").code == 0
    assert url not in alice.config.read_text()
    refuses(alice, 2, "reads $HOOK", "alerts", "add", f"{url}/2", "--env", "HOOK")


@pytest.mark.parametrize("has_readme", [False, True])
def test_a_repositorys_url_is_all_that_a_git_publisher_needs(alice, bare, tmp_path, has_readme):
    remote = remote_in(tmp_path, {"README.md": "mine"}) if has_readme else bare
    assert alice("once").code == 0
    before = git(remote, "for-each-ref")
    adds(alice, "publish", "add", "--git", remote.as_uri())
    assert git(remote, "for-each-ref") == before and remote.name not in alice.config.read_text()
    assert (alice.public / ".git/config").stat().st_mode & 0o777 == 0o600
    assert alice("once").code == 0
    assert json.loads(git(remote, "show", f"main:{LATEST}").splitlines()[-1])["tree_size"] == 3
    assert ("README.md" in git(remote, "ls-tree", "main")) == has_readme


def test_a_remote_that_fails_leaves_nothing_behind(alice, bare, tmp_path):
    refuses(alice, 3, "nothing was added", "publish", "add", "--git", tmp_path / "none.git")
    refuses(alice, 3, "remote origin", "publish", "add", "--git", "origin")
    assert not (alice.public / ".git").exists()
    adds(alice, "publish", "add", "--git", bare)
    refuses(alice, 3, "nothing was added", "publish", "add", "--git", tmp_path / "none.git")
    assert git(alice.public, "remote") == "origin\n"


def test_a_remote_that_can_only_be_read_is_not_added(alice, bare, witnesses):
    git(bare, "update-server-info")
    url = witnesses.serve(static(bare)).replace("://", "://me:t0ken-0f-mine@")
    assert "t0ken" not in refuses(alice, 3, "git push", "publish", "add", "--git", url)


def test_another_witnesss_place_is_not_added(alice, bob, bare, witnesses, tmp_path):
    adds(bob, "publish", "add", "--git", bare)
    assert bob("once").code == 0
    refuses(alice, 3, "our key did not sign", "publish", "add", "--git", bare)
    copying = ("--read-back", witnesses.serve(static(bob.public)), "--", "touch", tmp_path / "ran")
    refuses(alice, 3, "our key did not sign", "publish", "add", *copying)
    assert not (tmp_path / "ran").exists()


def test_nothing_of_another_witnesss_place_is_published_as_ours(alice, bob, bare, witnesses):
    witnesses.registry.fork("other", at=2)
    witnesses.registry.grow(1, branch="other")
    witnesses.registry.show("other", "bob")
    (receipts := bob.public / "receipts/registry.example/2026-01-01.jsonl").parent.mkdir(parents=True)
    receipts.write_text('{"witness_id": 7}\n')
    adds(bob, "publish", "add", "--git", bare)
    assert bob("once").code == 1 and "evidence.json" in git(bare, "ls-tree", "-r", "main")
    refuses(alice, 3, "our key did not sign", "publish", "add", "--git", bare)
    refuses(alice, 2, "no record of this key", "store", "adopt", "--from", bob.public)
    assert [*alice.public.glob("receipts"), *alice.public.glob("*/evidence*")] == []


def test_an_option_that_the_existing_entry_does_not_follow_is_refused(alice, bob, bare, witnesses):
    url, site = witnesses.serve(Receiver()), witnesses.serve(static(bob.public))
    adds(alice, "alerts", "add", url, "--name", "mine")
    refuses(alice, 2, "that min_level", "alerts", "add", url, "--min-level", "diverged")
    refuses(alice, 2, "that name", "alerts", "add", url, "--name", "other")
    refuses(alice, 2, "that env", "alerts", "add", url, "--env", "HOOK")
    adds(alice, "alerts", "add", "--ping", f"{url}/ping")
    refuses(alice, 2, "that kind", "alerts", "add", f"{url}/ping")
    adds(alice, "publish", "add", "--git", bare)
    refuses(alice, 2, "that read_back", "publish", "add", "--git", bare, "--read-back", site)
    alice.configure(f'[[feed]]\nurl = "{site}/{LATEST}"')
    refuses(alice, 2, "that key", "peers", "add", f"{site}/{LATEST}", f"--key={bob.key}")
    assert "Already there" in alice("peers", "add", f"{site}/{LATEST}").out


def test_init_refuses_a_name_or_an_address_that_the_configuration_does_not_have(witnesses):
    node = witnesses.add(init=False)
    refuses(node, 2, "that name", "init", "--name", "other")
    refuses(node, 2, "that listen", "init", "--listen", "127.0.0.1:1")
    assert not node.state.exists() and node("init", "--name", "alice").code == 0


def test_a_clone_around_public_dir_is_published_only_by_the_name_of_its_remote(alice, bare):
    git(alice.folder, "init", "--initial-branch=main")
    refuses(alice, 2, "would be published too", "publish", "add", "--git", bare)
    git(alice.folder, "remote", "add", "mine", bare)
    adds(alice, "publish", "add", "--git", "mine")
    assert alice("once").code == 0
    assert git(bare, "ls-tree", "--name-only", "main") == "public\n"


def test_a_command_is_run_and_read_back(alice, witnesses, tmp_path):
    assert alice("once").code == 0
    (www := tmp_path / "www").mkdir()
    add = ("publish", "add", "--read-back", witnesses.serve(static(www)), "--")
    refuses(alice, 3, "exit status 1", *add, "false")
    refuses(alice, 3, "reading back", *add, "true")
    refuses(alice, 3, "not installed", *add, "no-such-program")
    refuses(alice, 2, "password", *add, "true", "ftp://me:secret@127.0.0.1/")
    refuses(alice, 2, "--git", "publish", "add", "file:///srv/w.git")
    adds(alice, *add, "cp", "-r", "{public_dir}/.", www)
    assert (www / LATEST).read_bytes() == (alice.public / LATEST).read_bytes()
    assert alice("once").code == 0


def test_a_copy_runs_no_command(alice, tmp_path):
    assert alice("once").code == 0
    alice.config = shutil.copytree(alice.folder, tmp_path / "copy") / "witness.toml"
    refuses(alice, 2, "may not publish", "publish", "add", "--", "touch", tmp_path / "ran")
    assert not (tmp_path / "ran").exists()


def test_a_file_from_windows_keeps_its_line_ends(alice, bare):
    alice.config.write_bytes(b"\xef\xbb\xbf" + alice.config.read_bytes().rstrip().replace(b"\n", b"\r\n"))
    adds(alice, "publish", "add", "--git", bare)
    assert b"\n" not in alice.config.read_bytes().replace(b"\r\n", b"")
