"""The API from a coroutine, with the registry on the caller's own event loop."""

import asyncio

import pytest

from witness import seal
from witness.sim.citizens import SimCitizens
from witness.sim.registry import SimRegistry
from witness.sim.server import serving


@pytest.fixture
async def scene(tmp_path):
    registry, keys = SimRegistry(), tmp_path / "keys"
    SimCitizens(registry)
    async with serving(registry.handle) as registry.origin:
        key = await seal.aenrol("ada", registry=registry.origin, model="model", keys=keys)
        pin = str(registry.key.public_key)
        yield (
            registry,
            seal.Policy(handle="ada", registry=registry.origin, registry_key=pin, agent_keys=[key]),
            keys,
        )


async def test_files_and_folders_are_sealed_and_loaded_together(scene, tmp_path):
    (registry, policy, keys), folder = scene, tmp_path / "memory"
    folder.mkdir()
    (file := folder / "diary.md").write_bytes(b"memory")
    await asyncio.gather(
        *(seal.acreate(*each, policy, keys=keys) for each in ((b"memory", "diary"), (folder, "all")))
    )
    registry.stamp()
    data, fenced, files, _ = await asyncio.gather(
        seal.aload(file, "diary", policy),
        seal.aload(file, "diary", policy, fenced=True),
        seal.aload_folder(folder, "all", policy),
        seal.averify(folder, "all", policy),
    )
    assert (data, files) == (b"memory", {"diary.md": b"memory"}) and "\nmemory\n" in fenced.text
    file.write_bytes(b"changed")
    with pytest.raises(seal.Quarantine):
        await seal.aload(file, "diary", policy)
    with pytest.raises(seal.Stop, match="content or a path"):
        await seal.acreate(str(file), "diary", policy, keys=keys)


async def test_cancelling_ends_a_wait(scene, tmp_path):
    (registry, policy, keys), asked, dropped = scene, asyncio.Event(), asyncio.Event()

    async def hang(*_):
        asked.set()
        try:
            await asyncio.Event().wait()
        finally:
            dropped.set()

    registry.faults["/api/record/ada"] = hang
    waiting = asyncio.create_task(seal.aload(keys / "agent-key.pem", "diary", policy, wait=3600))
    await asked.wait()
    waiting.cancel()
    with pytest.raises(asyncio.CancelledError):
        await waiting
    await dropped.wait()
    assert len([call for call in registry.calls if "record" in call[1]]) == 1
