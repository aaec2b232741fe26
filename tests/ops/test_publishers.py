import os
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.ops.support import clone, config_in, git, remote_in
from tests.sim.world import SimNetwork, VirtualClock
from tests.support.outside import program
from witness.core.errors import Outage
from witness.publish.destination import Moved
from witness.publish.git import _digest_of
from witness.publish.publishers import publishers
from witness.system.files import write_atomic
from witness.system.http import Response

GIT = '[[publish]]\ngit = "origin"\n'
DAY = "public/registry.example/2026-01-01.jsonl"


def write(folder, name, text):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    write_atomic(folder / name, text.encode())


class Driven:
    """One publisher, driven as the node drives it. It keeps the files that it last fetched."""

    def __init__(self, folder, text=GIT, http=None, clock=None):
        self.state = folder / "state"
        self.state.mkdir(exist_ok=True)
        self.real = publishers(config_in(folder, text), http or SimNetwork(), clock)[0]
        self.check = self.real.check

    async def fetch(self):
        with TemporaryDirectory(dir=self.state) as scratch:
            (into := Path(scratch, "files")).mkdir()
            found = await self.real.fetch(into)
            self.fetched = {str(p.relative_to(into)): p.read_text() for p in into.rglob("*") if p.is_file()}
        return found

    async def publish(self, overrides=None):
        if overrides or await self.real.has_news():
            if self.real.is_git:
                await self.fetch()
            await self.real.send(overrides or {})
        await self.real.confirm()


@pytest.fixture
def remote(tmp_path):
    return remote_in(tmp_path, {"README.md": "a witness\n", DAY: "one\n"})


async def test_git_publishes_only_the_public_files(remote, tmp_path):
    ours = clone(remote, tmp_path / "ours")
    for name in (DAY, "public/state.json", "public/.state.json.0a1b2c3d.tmp", "state/witness.key"):
        write(ours, name, "one\ntwo\n")
    write(ours, ".gitignore", "*.json\n")
    git(ours, "add", "state")
    await Driven(ours).publish()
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
    await Driven(ours).publish()
    assert git(remote, "show", f"main:{DAY}", "main:README.md") == "one\ntwo\nedited on the web\n"
    assert git(remote, "rev-list", "--merges", "main") == git(ours, "status", "--porcelain", "-uno") == ""
    assert (ours / DAY).stat().st_mtime_ns == before.st_mtime_ns


@pytest.mark.parametrize(
    "theirs_wrote", [DAY, "public/registry.example/2026-01-02.jsonl", "public/state.json"]
)
async def test_what_somebody_else_has_published_is_fetched_and_never_pushed_over_unseen(
    remote, tmp_path, theirs_wrote
):
    ours, theirs = clone(remote, tmp_path / "ours"), clone(remote, tmp_path / "theirs")
    write(ours, DAY, "one\nours\n")
    late = Driven(ours)
    await late.fetch()
    write(theirs, theirs_wrote, "one\ntheirs\n")
    await Driven(theirs).publish()
    published, name = git(remote, "rev-parse", "main"), theirs_wrote.removeprefix("public/")
    with pytest.raises(Moved):
        await late.real.send({})
    assert ((await late.fetch()).changed, late.fetched[name]) == ({name}, "one\ntheirs\n")
    assert (git(remote, "rev-parse", "main"), (ours / DAY).read_text()) == (published, "one\nours\n")


async def test_what_is_held_back_is_in_no_commit_of_the_clone_until_the_remote_has_it(remote, tmp_path):
    ours, held = clone(remote, tmp_path / "ours"), {DAY.removeprefix("public/"): b"one\nheld\n"}
    hook = remote / "hooks" / "pre-receive"
    write_atomic(hook, b"#!/bin/sh\nexit 1\n", mode=0o755)
    with pytest.raises(Outage, match="git push ended"):
        await Driven(ours).publish(held)
    assert "held" not in git(ours, "log", "--all", "--reflog", "--patch") + (ours / DAY).read_text()
    hook.unlink()
    await Driven(ours).publish(held)
    assert git(remote, "show", f"main:{DAY}") == git(ours, "show", f"HEAD:{DAY}") == "one\nheld\n"


@pytest.mark.parametrize("moved", [False, True])
async def test_the_operators_own_commits_go_out_with_the_files(remote, tmp_path, moved):
    ours, theirs = clone(remote, tmp_path / "ours"), clone(remote, tmp_path / "theirs")
    for folder, name in ((ours, "ours.md"), (theirs, "theirs.md"))[: 1 + moved]:
        write(folder, name, "text")
        git(folder, "add", name)
        git(folder, "commit", "-m", "Write")
    git(theirs, "push")
    write(ours, DAY, "one\ntwo\n")
    await Driven(ours).publish()
    assert git(remote, "ls-tree", "--name-only", "main").split() == [
        "README.md",
        "ours.md",
        "public",
        *["theirs.md"] * moved,
    ]
    assert git(ours, "rev-parse", "HEAD") == git(remote, "rev-parse", "main")


async def test_a_commit_that_could_not_be_pushed_is_pushed_after_a_restart(remote, tmp_path):
    ours = clone(remote, tmp_path / "ours")
    write(ours, DAY, "one\ntwo\n")
    remote.rename(tmp_path / "away")
    with pytest.raises(Outage, match="git ls-remote ended"):
        await Driven(ours).publish()
    (tmp_path / "away").rename(remote)
    await Driven(ours).publish()
    assert git(remote, "show", f"main:{DAY}") == "one\ntwo\n"


async def test_public_dir_may_be_the_clone_of_an_empty_repository(tmp_path):
    git(tmp_path, "init", "--bare", "empty.git")
    write(clone(tmp_path / "empty.git", tmp_path / "public"), "state.json", "{}")
    await Driven(tmp_path, GIT + 'branch = "pages"').publish()
    assert git(tmp_path / "empty.git", "show", "pages:state.json") == "{}"


async def test_a_folder_outside_any_clone_is_explained(tmp_path):
    write(tmp_path, DAY, "one\n")
    with pytest.raises(Outage, match="must be in a git clone"):
        await Driven(tmp_path).check()


async def test_rsync_gets_readable_files_and_no_drafts(tmp_path):
    write(tmp_path, DAY, "one\n")
    write(tmp_path, "public/.state.json.0a1b2c3d.tmp", "half")
    copier = Driven(tmp_path, f'[[publish]]\ncommand = "{program("rsync")} -a {{public_dir}}/ www"')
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
    copier = Driven(tmp_path, '[[publish]]\ncommand = ["sh", "-c", "echo >> runs; test -e works"]')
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
    copier = Driven(tmp_path, text, network, clock)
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


async def test_one_copy_that_is_not_ours_does_not_hide_another(world):
    async def site(request):
        return Response(404)

    world.registry.grow(3)
    world.hosts["https://www.example"] = site
    entry = '[[publish]]\ncommand = "true"\nname = "{0}"\nread_back = "https://www.example/{0}"\n'
    node = await world.node("alice", node="publish_first = true", more=entry.format("a") + entry.format("b"))
    await node.run()
    assert sorted(incident["subject"] for incident in (await node.status())["incidents"]) == ["a", "b"]


def test_a_remote_is_the_same_however_its_url_is_spelled():
    same = [
        "git@Host.example:us/w.git",
        "ssh://git@host.example:22/us/w",
        "https://x:secret@host.example/us/w/",
    ]
    digests = [*map(_digest_of, [*same, "https://host.example/us/v", "https://other.example/us/w"])]
    assert (len(set(digests[:3])), len(set(digests))) == (1, 3)


async def test_a_command_is_run_once_more_when_that_of_a_killed_node_can_no_longer_land(tmp_path):
    write(tmp_path, DAY, "one\n")
    clock = VirtualClock()
    driven = Driven(tmp_path, '[[publish]]\ncommand = "true"\ntimeout = "1m"', clock=clock)
    news = []
    for seconds in (0, 59, 1, 3600):
        clock.advance(seconds)
        news.append(await driven.real.has_news())
        await driven.publish()
    assert news == [True, False, True, False]
    driven.real.doubt()  # as when the node takes the lead again
    await driven.publish()
    clock.advance(60)
    assert await driven.real.has_news()
