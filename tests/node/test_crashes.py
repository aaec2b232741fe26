"""Real processes that are killed, overlap, or cannot write, and are then shown a fork."""

import asyncio
import resource
import shutil
import signal
import subprocess
import sys
from itertools import count
from subprocess import PIPE

import pytest

from tests.support.command import WITNESS
from tests.support.dayfiles import checked_chain
from tests.support.outside import ROOT
from witness.sim.registry import CHECKPOINT


@pytest.fixture
def node(witnesses):
    """It has signed size 3. Two branches leave from there, of sizes 5 and 7, each with a good proof."""
    registry = witnesses.registry
    made = witnesses.add(registry="mirror = false")
    registry.grow(3)
    assert made("once").code == 0
    registry.fork("other")
    registry.grow(2)
    registry.grow(4, branch="other")
    return made


def signed_sizes(node):
    """In any file that could have been read, drafts included."""
    texts = [
        path.read_text() for path in node.public.rglob("*") if path.is_file() and "html" not in path.name
    ]
    return {
        size
        for size in (5, 7)
        for text in texts
        for line in text.replace('\\"', '"').splitlines()
        if f'"tree_size":{size},"type":"witness-countersignature","witness_public_key"' in line
    }


def test_killed_around_each_write_it_never_signs_two_histories(witnesses, node):
    clean, outcomes = shutil.copytree(node.folder, witnesses.folder / "clean"), set()
    command = [sys.executable, "-m", "tests.support.crashing", "--config", node.config, "once"]
    runs = witnesses.enter_context(subprocess.Popen(command, cwd=ROOT, stdin=PIPE, stdout=PIPE, text=True))

    def once_killed_at(boundary):
        shutil.rmtree(node.folder)
        shutil.copytree(clean, node.folder)
        assert node("store", "adopt").code == 0
        witnesses.registry.show("main")
        print(boundary, file=runs.stdin, flush=True)
        return int(runs.stdout.readline())

    for boundary in count(1):
        if (code := once_killed_at(boundary)) != -signal.SIGKILL:
            break
        visible = signed_sizes(node)
        checked_chain(node.day_files)
        witnesses.registry.show("other")
        assert node("once", "--json").json["signing"]["fence"] == "open"
        signed = {line["tree_size"] for line in checked_chain(node.day_files)} - {3}
        assert len(signed) == 1
        assert visible <= signed
        assert not list(node.public.rglob("*.tmp"))
        outcomes |= signed
    assert (code, boundary > 10) == (0, True)
    assert outcomes == {5, 7}  # so the kills fell on both sides of the commit


def test_overlapping_processes_sign_one_history(witnesses, node):
    registry, arrived = witnesses.registry, asyncio.Barrier(2)
    second = node.folder / "second.toml"
    second.write_text(node.config.read_text().replace("/for/alice", "/for/second"))
    registry.show("other", "second")

    async def together(call, response):
        await arrived.wait()
        return response

    registry.faults[CHECKPOINT] = together
    runs = [subprocess.Popen([*WITNESS, "--config", config, "once"]) for config in (node.config, second)]
    assert {run.wait(120) for run in runs} <= {0, 3}
    assert [line["tree_size"] for line in checked_chain(node.day_files)] in ([3, 5], [3, 7])


@pytest.mark.parametrize(("room", "kinds"), [(0, []), (33_000, ["unreconciled"]), (45_000, ["unreconciled"])])
def test_on_a_full_disk_nothing_is_signed_or_lost(witnesses, node, room, kinds):
    """With some room it stores the head that it was shown, which the other branch then cannot explain."""

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    before = checked_chain(node.day_files)
    full = subprocess.run(
        [*WITNESS, "--config", node.config, "once"], preexec_fn=limit, capture_output=True, text=True
    )
    assert (full.returncode, "Traceback" in full.stderr) == (2, False)
    assert "free some space" in full.stderr.splitlines()[-1]
    assert checked_chain(node.day_files) == before

    witnesses.registry.show("other")
    assert [incident["kind"] for incident in node("once", "--json").json["incidents"]] == kinds
    assert [line["tree_size"] for line in checked_chain(node.day_files)] == [3, 7]


def test_a_public_folder_that_cannot_be_written_is_reported_and_caught_up(node):
    shutil.rmtree(node.day_files)
    node.day_files.write_text("in the way")
    result = node("once", "--json")
    assert (result.code, result.json["incidents"][0]["kind"]) == (3, "publish-failed")
    node.day_files.unlink()
    assert node("once").code == 0
    assert [line["tree_size"] for line in checked_chain(node.day_files)] == [3, 5]


@pytest.mark.parametrize("start", [0, 4096])
def test_a_corrupted_store_is_refused_and_its_remedy_works(witnesses, node, start):
    assert node("once").code == 0
    store = node.state / "witness.db"
    damaged = store.read_bytes()[:start] + b"\xa5" * (store.stat().st_size - start)
    store.write_bytes(damaged)
    witnesses.registry.show("other")
    result = node("once")
    assert (result.code, "Move it" in result.err, store.read_bytes() == damaged) == (2, True, True)

    store.rename(node.state / "damaged.db")
    assert node("once").code == 3
    assert [line["tree_size"] for line in checked_chain(node.day_files)] == [3, 5]
