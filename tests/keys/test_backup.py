import shutil
import stat
import tarfile

import pytest

from tests.ops.support import git, static
from tests.sim.nodes import key_of
from tests.support.command import wait_for
from tests.support.dayfiles import checked_chain
from witness.sim.registry import EVENTS


def restore(node, archive, *folders):
    for folder in folders:
        shutil.rmtree(node.folder / folder)
    with tarfile.open(archive) as opened:
        members = [member for member in opened if member.name.split("/")[0] in folders]
        opened.extractall(node.folder, members, filter="tar")


def test_backup_of_a_busy_daemon_restores_to_one_history(witnesses, tmp_path):
    registry, archive = witnesses.registry, tmp_path / "backup.tar.gz"
    registry.grow(3)
    alice = witnesses.add(registry='poll = "20ms"\nmirror = false').start()
    wait_for(alice.lines)
    registry.faults["/api/checkpoint"] = lambda call, honest: registry.grow() and honest
    wait_for(lambda: alice.sizes()[EVENTS] > 4)
    assert alice("backup", archive, "--with-key", "--json").json["store"]
    assert stat.S_IMODE(archive.stat().st_mode) == 0o600
    alice.kill()
    registry.faults.clear()

    shutil.rmtree(alice.folder)
    assert alice("restore", archive, "--json").json["adopted"]
    before = alice.lines()
    assert alice("doctor").code == 0
    registry.grow()
    assert alice("once").code == 0
    assert alice.lines()[: len(before)] == before
    assert alice.lines()[-1]["consistency"].startswith("verified from")


def test_a_restore_that_succeeds_does_not_log_that_signing_has_stopped(witnesses, tmp_path):
    witnesses.registry.grow(3)
    alice, archive = witnesses.add(), tmp_path / "backup.tar.gz"
    assert (alice("once").code, alice("backup", archive, "--with-key").code) == (0, 0)
    shutil.rmtree(alice.folder)
    result = alice("restore", archive)
    assert "Adopted the store" in result.out and result.err == ""


def test_old_store_beside_newer_files_does_not_sign_a_fork(witnesses, tmp_path):
    registry, archive = witnesses.registry, tmp_path / "backup.tar.gz"
    registry.grow(3)
    alice = witnesses.add(registry="mirror = false")
    assert (alice("once").code, alice("backup", archive, "--with-key").code) == (0, 0)
    registry.fork("other")
    registry.grow(2)
    assert alice("once").code == 0

    restore(alice, archive, "state")
    forked = registry.grow(2, branch="other")
    registry.show("other")
    assert alice("once").code == 1
    assert forked.root.hex() not in {line["root"] for line in alice.lines() if "witness_sig" in line}


def test_backup_holds_the_key_only_on_request_and_is_never_published_or_overwritten(witnesses, tmp_path):
    alice, archive = witnesses.add(), tmp_path / "backup.tar.gz"
    assert "does not hold the private key" in alice("backup", archive).out
    with tarfile.open(archive) as opened:
        assert opened.getnames() == [
            "state",
            "witness.toml",
            "state/witness.db",
            "public/journal.jsonl",
            "public/state.json",
        ]
    assert "never overwrites" in alice("backup", archive).err
    assert "inside public_dir" in alice("backup", alice.public / "backup.tar.gz").err


def test_damaged_store_gives_no_backup(witnesses, tmp_path):
    alice, folder = witnesses.add(), tmp_path / "backups"
    folder.mkdir()
    with (alice.state / "witness.db").open("r+b") as file:
        file.seek(8192)
        file.write(b"\xff" * 8192)
    assert alice("backup", folder / "backup.tar.gz").code == 2
    assert not list(folder.iterdir())


@pytest.fixture
def saved(witnesses, tmp_path):
    """A witness that signed size 3, its backup, and then size 5. The branch "other" leaves at 3."""
    registry, archive = witnesses.registry, tmp_path / "backup.tar.gz"
    registry.grow(3)
    alice = witnesses.add(registry="mirror = false")
    assert (alice("once").code, alice("backup", archive, "--with-key").code) == (0, 0)
    registry.fork("other")
    registry.grow(2)
    registry.grow(4, branch="other")
    assert alice("once").code == 0
    registry.show("other")
    return alice, archive


@pytest.mark.parametrize("lost", ["nothing", "state", "public", "a page of the store"])
def test_restore_replaces_nothing_that_is_newer(saved, lost):
    alice, archive = saved
    if lost in ("state", "public"):
        shutil.rmtree(alice.folder / lost)
    elif lost != "nothing":
        with (alice.state / "witness.db").open("r+b") as file:
            file.seek(8192)
            file.write(b"\xff" * 8192)
    result = alice("restore", archive, "--json")
    assert (result.code, [log["tree_size"] for log in result.json["logs"]]) == (0, [5])
    alice("once")
    assert [line["tree_size"] for line in checked_chain(alice.day_files)] == [3, 5]
    assert len([*alice.state.glob("set-aside/store-*/witness.db")]) == (lost == "a page of the store")


def test_restore_asks_the_publisher_and_says_whom_it_could_not_ask(witnesses, saved, tmp_path, port):
    alice, archive = saved
    site = shutil.copytree(alice.public, tmp_path / "site")
    alice.configure(f'[[publish]]\ncommand = "true"\nread_back = "{witnesses.serve(static(site))}"')
    alice.configure(
        f'[[peer]]\nname = "bob"\nurl = "http://127.0.0.1:{port}"\nkey = "{key_of("bob").public_key}"'
    )
    for folder in (alice.state, alice.public):
        shutil.rmtree(folder)
    result = alice("restore", archive)
    assert "Asked the publisher command-1" in result.out
    assert "Could not ask the peer bob: cannot connect" in result.out
    assert "Kept the configuration" in result.out
    assert [line["tree_size"] for line in checked_chain(alice.day_files)] == [3, 5]


def test_a_restored_key_is_private_and_out_of_git(saved):
    alice, archive = saved
    shutil.rmtree(alice.folder)
    assert alice("restore", archive).code == 0
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (alice.state, alice.state / "witness-key.pem")]
    git(alice.folder, "init")
    assert (modes, "state/" in git(alice.folder, "status", "--porcelain")) == ([0o700, 0o600], False)


def test_restore_waits_for_the_daemon_to_stop(saved):
    alice, archive = saved
    assert "the node is running" in alice.start()("restore", archive).err


@pytest.mark.parametrize("spoil", [lambda data: data[:-9], lambda data: b"", lambda data: b"<html>" + data])
def test_a_spoiled_archive_changes_nothing(saved, spoil):
    alice, archive = saved
    archive.write_bytes(spoil(archive.read_bytes()))
    shutil.rmtree(alice.folder)
    result = alice("restore", archive)
    assert (result.code, "not a whole .tar.gz" in result.err, alice.folder.exists()) == (2, True, False)


def test_an_archive_writes_nothing_outside_the_nodes_folders(saved, tmp_path):
    alice, archive = saved
    odd = tmp_path / "odd.tar.gz"
    with tarfile.open(archive) as old, tarfile.open(odd, "w:gz") as new:
        for member in old:
            new.addfile(member, old.extractfile(member))
        for name in ("public/../../escaped", f"{tmp_path}/escaped", "public/.git/config"):
            new.addfile(tarfile.TarInfo(name))
    shutil.rmtree(alice.folder)
    assert alice("restore", odd).code == 0
    assert ([*tmp_path.rglob("escaped")], (alice.public / ".git").exists()) == ([], False)


def test_a_backup_without_the_key_says_so_before_it_changes_anything(witnesses, tmp_path):
    alice, archive = witnesses.add(), tmp_path / "backup.tar.gz"
    alice("backup", archive)
    shutil.rmtree(alice.folder)
    assert ("this backup holds none" in alice("restore", archive).err, alice.folder.exists()) == (True, False)
