"""The founding registry's real history, replayed on loopback."""

import asyncio
import json
import shutil
import subprocess
import sys

import pytest

from tests.support.command import witness
from tests.support.dayfiles import checked_chain
from tests.support.outside import shared
from witness.config.load import load
from witness.node.node import Node, opened
from witness.runtime.jobs import Stage
from witness.system.http import Request


@pytest.fixture
def replay():
    command = [sys.executable, "-B", shared("tools/replay_registry.py"), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        yield server.stdout.readline().strip()
        server.kill()


@pytest.fixture
def config(tmp_path, replay):
    (path := tmp_path / "node/witness.toml").parent.mkdir()
    assert witness("--config", path, "init", "--preset", "1f916", "--url", replay).code == 0
    assert load(path).registry[0].rate.requests < 10 <= load(path).registry[0].rate.seconds
    path.write_text(path.read_text().replace('rate = "8/10s"', "mirror = false"))
    return load(path)


def test_all_234_real_heads_are_countersigned_through_a_restore(config, replay, tmp_path):
    async def follow(heads):
        async with opened(config) as ctx:
            node = Node(ctx)
            for _ in range(heads):
                await node.run(Stage.POLL)
                await ctx.http.fetch(Request(f"{replay}/_advance", "POST"))
            await node.once()
            return await ctx.store.read(lambda tx: [incident.kind for incident in tx.incidents.open()])

    folder = config.node.public_dir.parent
    assert asyncio.run(follow(60)) == []
    shutil.copytree(folder, tmp_path / "old")
    assert asyncio.run(follow(57)) == []
    shutil.copytree(config.node.public_dir, tmp_path / "published")
    shutil.rmtree(folder)
    shutil.copytree(tmp_path / "old", folder)
    assert asyncio.run(follow(0)) == ["signing-stopped"]
    assert (
        witness("--config", folder / "witness.toml", "store", "adopt", "--from", tmp_path / "published").code
        == 0
    )
    assert asyncio.run(follow(116)) == []

    real = [
        json.loads(line) for line in shared("data/1f916/history/checkpoints.jsonl").read_text().splitlines()
    ]
    lines = checked_chain(config.node.public_dir / "1f916.ai")
    assert {(g["log"], g["tree_size"], g["root"], g["registry_sig"]) for g in lines} == {
        (head["log"], head["tree_size"], head["root"], head["sig"]) for head in real
    }
    assert {line["tree_size"] for line in lines if line["consistency"] == "first observation"} == {89, 5}
