import os

import pytest

from tests.ops.support import clone, config_in, git, remote_in
from tests.support.outside import program
from witness.core.errors import Outage
from witness.publish.publishers import publishers
from witness.sim.world import SimNetwork, VirtualClock
from witness.system.files import write_atomic
from witness.system.http import Response

GIT = '[[publish]]\ngit = "origin"\n'
DAY = "public/registry.example/2026-01-01.jsonl"


def write(folder, name, text):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    write_atomic(folder / name, text.encode())


def publisher(folder, text=GIT, http=None, clock=None):
    (folder / "state").mkdir(exist_ok=True)
    return publishers(config_in(folder, text), http or SimNetwork(), clock)[0]


@pytest.fixture
def remote(tmp_path):
    return remote_in(tmp_path, {"README.md": "a witness\n", DAY: "one\n"})


async def test_git_publishes_only_the_public_files(remote, tmp_path):
    ours = clone(remote, tmp_path / "ours")
    for name in (DAY, "public/state.json", "public/.state.json.0a1b2c3d.tmp", "state/witness.key"):
        write(ours, name, "one\ntwo\n")
    write(ours, ".gitignore", "*.json\n")
    git(ours, "add", "state")
    await publisher(ours).publish()
    assert git(remote, "ls-tree", "-r", "--name-only", "main").split() == [
        "README.md",
        DAY,
        "public/state.json",
    ]
    assert git(remote, "show", f"main:{DAY}") == "one\ntwo\n"


async def test_a_rejected_push_is_rebased_without_touching_the_day_files(remote, tmp_path):
    ours, theirs = clone(remote, tmp_path / "ours", "--depth=1"), clone(remote, tmp_path / "theirs")
    write(theirs, "README.md", "edited on the web\n")
    git(theirs, "commit", "-am", "Edit")
    git(theirs, "push")
    write(ours, DAY, "one\ntwo\n")
    before = (ours / DAY).stat()
    await publisher(ours).publish()
    assert git(remote, "show", f"main:{DAY}", "main:README.md") == "one\ntwo\nedited on the web\n"
    assert git(remote, "rev-list", "--merges", "main") == git(ours, "status", "--porcelain", "-uno") == ""
    assert (ours / DAY).stat().st_mtime_ns == before.st_mtime_ns


@pytest.mark.parametrize(
    "theirs_wrote", [DAY, "public/registry.example/2026-01-02.jsonl", "public/state.json"]
)
async def test_another_runners_lines_are_neither_merged_nor_overwritten(remote, tmp_path, theirs_wrote):
    ours, theirs = clone(remote, tmp_path / "ours"), clone(remote, tmp_path / "theirs")
    write(theirs, theirs_wrote, "one\ntheirs\n")
    await publisher(theirs).publish()
    published = git(remote, "rev-parse", "main")
    write(ours, DAY, "one\nours\n")
    late = publisher(ours)
    for _ in range(2):
        with pytest.raises(Outage, match="second runner with this key"):
            await late.publish()
    assert git(remote, "rev-parse", "main") == published
    assert (ours / DAY).read_text() == "one\nours\n"


async def test_nodes_that_share_a_store_go_on_from_each_others_files(remote, tmp_path):
    shared = f'[node]\nstore = "postgresql://127.0.0.1/witness"\n{GIT}'
    clones, text = [clone(remote, tmp_path / name) for name in ("a", "b")], "one\n"
    write(clones[0], "public/receipts/registry.example/2026-01-01.jsonl", "a receipt\n")
    for turn in range(3):
        leader, text = clones[turn % 2], f"{text}line {turn}\n"
        write(leader, DAY, text)
        write(leader, "public/state.json", f"state {turn}\n")
        await publisher(leader, shared).publish()
        assert git(remote, "show", f"main:{DAY}", "main:public/state.json") == f"{text}state {turn}\n"
    assert "receipts" in git(remote, "ls-tree", "-r", "main")

    write(clones[1], DAY, "one\nanother history\n")
    with pytest.raises(Outage, match="second runner with this key"):
        await publisher(clones[1], shared).publish()


async def test_a_commit_that_could_not_be_pushed_is_pushed_after_a_restart(remote, tmp_path):
    ours = clone(remote, tmp_path / "ours")
    write(ours, DAY, "one\ntwo\n")
    remote.rename(tmp_path / "away")
    with pytest.raises(Outage, match="git push ended"):
        await publisher(ours).publish()
    (tmp_path / "away").rename(remote)
    await publisher(ours).publish()
    assert git(remote, "show", f"main:{DAY}") == "one\ntwo\n"


async def test_public_dir_may_be_the_clone_of_an_empty_repository(tmp_path):
    git(tmp_path, "init", "--bare", "empty.git")
    write(clone(tmp_path / "empty.git", tmp_path / "public"), "state.json", "{}")
    await publisher(tmp_path, GIT + 'branch = "pages"').publish()
    assert git(tmp_path / "empty.git", "show", "pages:state.json") == "{}"


async def test_a_folder_outside_any_clone_is_explained(tmp_path):
    write(tmp_path, DAY, "one\n")
    with pytest.raises(Outage, match="must be in a git clone"):
        await publisher(tmp_path).check()


async def test_rsync_gets_readable_files_and_no_drafts(tmp_path):
    write(tmp_path, DAY, "one\n")
    write(tmp_path, "public/.state.json.0a1b2c3d.tmp", "half")
    copier = publisher(tmp_path, f'[[publish]]\ncommand = "{program("rsync")} -a {{public_dir}}/ www"')
    mask = os.umask(0o077)
    try:
        await copier.publish()
    finally:
        os.umask(mask)
    copied = {path.name: path.stat().st_mode & 0o777 for path in (tmp_path / "www").rglob("*")}
    assert copied == {"registry.example": 0o755, "2026-01-01.jsonl": 0o644}
    assert not list((tmp_path / "state").iterdir())


async def test_a_command_runs_again_only_after_a_change_or_a_failure(tmp_path):
    write(tmp_path, DAY, "one\n")
    copier = publisher(tmp_path, '[[publish]]\ncommand = ["sh", "-c", "echo >> runs; test -e works"]')
    with pytest.raises(Outage, match="exit status 1"):
        await copier.publish()
    (tmp_path / "works").touch()
    await copier.publish()
    await copier.publish()
    assert (tmp_path / "runs").read_text() == "\n" * 2
    write(tmp_path, DAY, "one\ntwo\n")
    await copier.publish()
    assert (tmp_path / "runs").read_text() == "\n" * 3


async def test_read_back_forgives_a_cache_but_not_a_copy_that_stays_behind(tmp_path):
    served = [Response(200, b"old")]

    async def site(request):
        assert request.url == "https://www.example/w/state.json"
        return served[-1]

    clock, network = VirtualClock(), SimNetwork({"https://www.example": site})
    write(tmp_path, "public/state.json", "old")
    text = '[[publish]]\ncommand = "true"\nread_back = "https://www.example/w/"'
    copier = publisher(tmp_path, text, network, clock)
    write(tmp_path, "public/state.json", "new")
    await copier.publish()
    clock.advance(901)
    with pytest.raises(Outage, match="more than 15m behind"):
        await copier.publish()
    served.append(Response(404))
    with pytest.raises(Outage, match="HTTP 404"):
        await copier.publish()
    served.append(Response(200, b"new"))
    await copier.publish()
    network.cut.add("https://www.example")
    await copier.publish()
