import shutil
import stat
import tarfile

from tests.support.command import wait_for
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

    restore(alice, archive, "state", "public")
    before = alice.lines()
    assert alice("doctor").code == 0
    registry.grow()
    assert alice("once").code == 0
    assert alice.lines()[: len(before)] == before
    assert alice.lines()[-1]["consistency"].startswith("verified from")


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
        assert opened.getnames() == ["state", "state/witness.db", "public/state.json"]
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
