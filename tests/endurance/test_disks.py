"""A running daemon on real small disks that fill up or turn read-only, and then recover."""

import errno
import json
import shutil
import subprocess
from contextlib import ExitStack

import pytest

from tests.ops.support import Receiver
from tests.sim.tlog import SimLog
from tests.support.command import wait_for
from tests.support.dayfiles import checked_chain
from tests.support.witnesses import http
from witness.sim.registry import EVENTS


def mount(*arguments):
    return subprocess.run(["mount", *map(str, arguments)], capture_output=True, text=True)


def fill(folder):
    with pytest.raises(OSError) as raised, (folder / "ballast").open("wb", buffering=0) as file:
        while True:
            file.write(bytes(1 << 16))
    assert raised.value.errno == errno.ENOSPC


@pytest.fixture
def log():
    return SimLog()


@pytest.fixture
def hook():
    return Receiver()


@pytest.fixture
def node(witnesses, log, hook):
    """Running, with size 3 signed. Its two folders are each a disk of their own."""
    made = witnesses.add(node='alert_after = "100ms"', more=f'[[log]]\nvkey = "{log.vkey}"', init=False)
    made.configure(f'[[alert]]\nwebhook = "{witnesses.serve(hook)}"')
    with ExitStack() as stack:
        for folder in (made.state, made.public):
            folder.mkdir()
            if (
                not shutil.which("mount")
                or mount("-t", "tmpfs", "-osize=8m,mode=700", "tmpfs", folder).returncode
            ):
                pytest.skip("needs the right to mount a tmpfs")
            stack.callback(subprocess.run, ["umount", folder], check=True)
        stack.callback(made.kill)
        witnesses.registry.grow(3)
        assert made("init").code == 0
        made.start()
        wait_for(lambda: published(made) == [3])
        yield made
        assert made.stop() == 0
        assert "Traceback" not in made.log.read_text()


def published(node):
    return [line["tree_size"] for line in checked_chain(node.day_files)]


def served(node):
    return [line["tree_size"] for line in node.get("/v1/countersignatures")["lines"]]


def kinds(node):
    return [incident["kind"] for incident in node.get("/v1/status")["incidents"]]


def test_with_the_stores_disk_full_nothing_is_signed_until_there_is_room(witnesses, node, log, hook):
    registry = witnesses.registry
    assert node.post("/add-checkpoint", bytes(log.request(0, log.grow(3)))).status == 200
    fill(node.state)
    wait_for(lambda: "poll" in json.loads(http(f"{node.url}/healthz").body)["failing"])
    registry.fork("other"), log.fork("other")
    registry.grow(2), log.grow(2)
    assert node.post("/add-checkpoint", bytes(log.request(3))).status == 503
    polls = len(registry.calls)
    wait_for(lambda: len(registry.calls) > polls + 1)
    assert served(node) == published(node) == [3]
    assert "free some space" in node.log.read_text()
    wait_for(lambda: hook.events)
    assert hook.events == [("opened", "job-failing")]

    registry.grow(4, branch="other"), log.grow(4, "other")
    registry.show("other")
    polls = len(registry.calls)
    wait_for(lambda: len(registry.calls) > polls + 1)
    (node.state / "ballast").unlink()
    assert node.post("/add-checkpoint", bytes(log.request(3, branch="other"))).status == 200
    wait_for(lambda: published(node) == [3, 7])
    node.wait_until_ready()
    assert kinds(node) == []


@pytest.mark.parametrize("fault", ["full", "read-only"])
def test_a_public_folder_that_fails_stays_whole_is_reported_and_catches_up(witnesses, node, fault):
    if fault == "full":
        fill(node.public)
    else:
        wait_for(lambda: mount("-o", "remount,ro", node.public).returncode == 0)
    witnesses.registry.grow(2)
    wait_for(lambda: kinds(node) == ["publish-failed"] and node.sizes() == {EVENTS: 5})
    # A full disk still has room in the journal's last block. Without the journal, no signature leaves.
    assert served(node) == ([3, 5] if fault == "full" else [3])
    [incident] = node("status", "--json").json["incidents"]
    assert ("No space left" if fault == "full" else "Read-only file system") in incident["detail"]
    assert published(node) == [3]
    assert json.loads((node.public / "state.json").read_bytes())["sig"]

    if fault == "full":
        (node.public / "ballast").unlink()
    else:
        assert mount("-o", "remount,rw", node.public).returncode == 0
    witnesses.registry.grow(2)
    wait_for(lambda: published(node) == [3, 5, 7] and not kinds(node))
    assert served(node) == [3, 5, 7]
    wait_for(lambda: not list(node.public.rglob("*.tmp")))


@pytest.mark.parametrize("command", ["once", "run"])
def test_a_read_only_store_is_refused_with_its_cause(witnesses, node, command):
    assert node.stop() == 0
    assert mount("-o", "remount,ro", node.state).returncode == 0
    witnesses.registry.grow(2)
    result = node.in_process_of_its_own(command)
    assert (result.code, published(node)) == (2, [3])
    assert "can write" in result.err or "Read-only" in result.err, result.err

    assert mount("-o", "remount,rw", node.state).returncode == 0
    node.start()
    wait_for(lambda: published(node) == [3, 5])
    assert node.sizes() == {EVENTS: 5}
