"""The mirror is a cache: whatever happens to its files, it gives no wrong answer and it recovers."""

import asyncio
import resource
import shutil
import signal
import subprocess
import sys

import pytest

from tests.support.mirror import ROWS
from tests.support.outside import ROOT
from witness.core import tree
from witness.mirror import Broken, Reproduced, Unavailable, folder
from witness.sim.server import serving


def flip(path, at):
    data = bytearray(path.read_bytes())
    data[at] ^= 1
    path.write_bytes(data)


async def test_a_flipped_bit_anywhere_in_the_tree_gives_no_wrong_proof_and_heals(bench, registry):
    head, leaves = registry.grow(7), registry.history().leaves
    for place in range(11):
        shutil.rmtree(bench.folder, ignore_errors=True)
        await bench.mirror().follow(head)
        flip(bench.trees()[0], 32 * place)
        for size in range(1, 8):
            proof = bench.mirror().proof(size, head)
            if not proof:
                assert await bench.mirror().follow(head) == Reproduced()
                proof = bench.mirror().proof(size, head)
            assert proof.prefix_root == tree.root_at(leaves, size)


@pytest.mark.parametrize("name", ["cursor", "*.tree"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.unlink(),
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:-5]),
        lambda path: path.write_bytes(path.read_bytes() + b"torn"),
        lambda path: path.write_bytes(bytes(path.stat().st_size)),
        lambda path: flip(path, 100),
    ],
    ids=["lost", "empty", "cut", "torn", "zeroed", "flipped"],
)
async def test_a_damaged_file_loses_no_break(bench, registry, name, damage):
    registry.grow(3)
    registry.append(prev_hash="f" * 64)
    await bench.mirror().follow(registry.grow(3))
    damage(next(bench.folder.glob(f"*/{name}")))
    outcome = await bench.mirror().follow(registry.grow(3))
    assert isinstance(outcome, Broken)
    assert outcome.evidence.index == 3


async def test_a_write_that_fails_halfway_is_unavailable_and_loses_nothing(bench, registry):
    old, mirror = registry.grow(100), bench.mirror()
    await mirror.follow(old)
    head, limits = registry.grow(100), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (9001, limits[1]))
    try:
        outcome = await mirror.follow(head)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert outcome == Unavailable("cannot keep the rows: File too large")
    assert mirror.proof(50, old)
    assert await mirror.follow(head) == Reproduced()


async def test_the_last_of_the_disk_is_left_to_the_store(bench, registry, monkeypatch):
    monkeypatch.setattr(folder, "RESERVED_DISK", 1 << 60)
    assert "the disk has less than" in (await bench.mirror().follow(registry.grow(3))).detail
    assert not bench.trees()


async def test_a_folder_that_cannot_be_made_is_unavailable(bench, registry):
    bench.folder.write_text("a file")
    head, mirror = registry.grow(3), bench.mirror()
    assert isinstance(await mirror.follow(head), Unavailable)
    assert (mirror.size, mirror.proof(1, head)) == (0, None)


async def test_two_heads_followed_at_once_share_one_reading(bench, registry):
    heads, mirror = [registry.grow(600), registry.grow(1)], bench.mirror()
    assert await asyncio.gather(*map(mirror.follow, heads[::-1])) == [Reproduced()] * 2
    assert bench.requests() == 2


FOLLOWER = """
import asyncio, pathlib, sys
from witness.core.head import Head, LogId
from witness.f916.client import RegistryClient
from witness.mirror import Mirror
from witness.system.client import Client
from witness.system.clock import Clock
from witness.system.pace import Pace

async def main(folder, url):
    log = LogId(url, "identity_events")
    async with Client(120) as http:
        mirror = Mirror(pathlib.Path(folder), log, RegistryClient(http, url, Pace(Clock())))
        await mirror.follow(Head(log, 600, bytes(32), None))

asyncio.run(main(*sys.argv[1:]))
"""


async def test_a_second_process_reads_along_and_takes_over_when_the_first_is_killed(bench, registry):
    early, head, asked = registry.grow(300), registry.grow(300), asyncio.Event()

    async def hang_on_second_page(call, good):
        if call.query["since"] != "0":
            asked.set()
            await asyncio.Event().wait()
        return good

    registry.faults[ROWS] = hang_on_second_page
    async with serving(registry.handle) as url:
        with subprocess.Popen([sys.executable, "-c", FOLLOWER, bench.folder, url], cwd=ROOT) as first:
            try:
                await asyncio.wait_for(asked.wait(), 60)
                mirror = bench.mirror()
                assert await mirror.follow(head) == Unavailable("another process is reading the rows")
                assert mirror.proof(100, early)
            finally:
                first.send_signal(signal.SIGKILL)
    registry.faults.clear()
    bench.requests()
    assert await mirror.follow(head) == Reproduced()
    assert bench.requests() == 1
