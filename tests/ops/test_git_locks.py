"""What a killed git leaves in the publishing clone."""

import os
import time

import pytest

from tests.ops.support import clone, git, remote_in
from tests.ops.test_publishers import DAY, Driven, write
from witness.core.errors import Outage
from witness.system.files import write_atomic

LOCKS = ["index.lock", "HEAD.lock", "refs/heads/main.lock", "refs/remotes/origin/main.lock"]


@pytest.fixture
def remote(tmp_path):
    return remote_in(tmp_path, {DAY: "one\n"})


@pytest.fixture
def ours(remote, tmp_path):
    return clone(remote, tmp_path / "ours")


async def publish(ours, remote, text):
    write(ours, DAY, text)
    await Driven(ours).publish()
    assert git(remote, "show", f"main:{DAY}") == text


def is_level(ours, remote):
    return git(ours, "rev-parse", "HEAD") == git(remote, "rev-parse", "main") and not [
        *ours.glob(".git/**/*.lock")
    ]


@pytest.mark.parametrize("name", LOCKS)
async def test_a_lock_from_before_a_power_cut_is_removed(ours, remote, name):
    (lock := ours / ".git" / name).touch()
    before_boot = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) - 60
    os.utime(lock, (before_boot, before_boot))
    await Driven(ours).check()
    await publish(ours, remote, "one\ntwo\n")
    assert is_level(ours, remote)


async def test_the_locks_of_our_own_killed_git_are_removed(ours, remote):
    hook = ours / ".git/hooks/reference-transaction"
    hook.parent.mkdir(exist_ok=True)
    write_atomic(hook, b"#!/bin/sh\nif grep -q refs/heads/main; then kill -9 $PPID; fi\n", mode=0o755)
    await publish(ours, remote, "one\ntwo\n")
    assert (ours / ".git/refs/heads/main.lock").exists()
    hook.unlink()
    await publish(ours, remote, "one\ntwo\nthree\n")
    assert is_level(ours, remote)


@pytest.mark.parametrize("name", LOCKS[:3])
async def test_another_lock_stays_is_named_and_does_not_stop_publishing(ours, remote, name):
    await publish(ours, remote, "one\ntwo\n")
    (lock := ours / ".git" / name).touch()
    await publish(ours, remote, "one\ntwo\nthree\n")
    await publish(ours, remote, "one\ntwo\nthree\nfour\n")
    with pytest.raises(Outage, match=f"delete {lock}"):
        await Driven(ours).check()
    lock.unlink()
    await publish(ours, remote, "one\ntwo\nthree\nfour\nfive\n")
    assert is_level(ours, remote)


async def test_a_failure_that_a_lock_causes_names_the_file(ours, remote, tmp_path):
    theirs = clone(remote, tmp_path / "theirs")
    write(theirs, "README.md", "edited on the web\n")
    git(theirs, "add", ".")
    git(theirs, "commit", "-m", "Edit")
    git(theirs, "push")
    (ours / ".git" / LOCKS[3]).touch()
    with pytest.raises(Outage, match=r"origin/main\.lock"):
        await Driven(ours).publish()
