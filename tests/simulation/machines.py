"""The ways in which a simulated node's machine lets it down: its clock, its disk, and its process."""

import asyncio
import copy
import shutil
from contextlib import suppress

from witness.runtime.jobs import Stage
from witness.store.sqlite import SqliteConnection
from witness.system.clock import Clock


class Crash(Exception):
    pass


class SkewedClock(Clock):
    def __init__(self, true):
        self.true, self.skew = true, 0

    def now(self):
        return self.true.now() + self.skew

    def monotonic(self):
        return self.true.monotonic()

    async def sleep(self, seconds):
        await self.true.sleep(seconds)


class Disk(SqliteConnection):
    """A store in memory whose process dies when the fuse burns down, just before or after a commit."""

    def __init__(self, image=None):
        self.fuse = None
        super().__init__(None)
        if image:
            self._db.deserialize(image)

    def image(self):
        return self._db.serialize()

    def _burn(self, length=1):
        if self.fuse is not None:
            self.fuse -= length
            if self.fuse <= 0:
                raise Crash

    def begin(self, *, write):
        self._burn(0)
        super().begin(write=write)

    def commit(self):
        self._burn()
        super().commit()
        self._burn()


async def crash(node, fuse, work):
    """Gives what `work` gave, if it ended before the crash."""
    node.db.fuse, result = fuse, None
    with suppress(Crash):
        result = await work
    node.db.fuse = None
    await node.start()
    return result


async def overlap(node, viewer):
    """A second process on the same store polls at the same moment, as another viewer."""
    twin = copy.copy(node)
    twin.network = copy.copy(node.network)
    origin, handle = node.world.registry.origin, node.world.hosts[node.world.registry.origin]

    async def as_viewer(request):
        return await handle(type(request)(request.url.replace(f"/for/{node.name}/", f"/for/{viewer}/")))

    twin.network.hosts = node.world.hosts | {origin: as_viewer}
    await twin.start()
    node.world.hosts[node.url] = node._handle
    await asyncio.gather(*(process.run(Stage.POLL, Stage.PUBLISH) for process in (node, twin)))


class Backup:
    def __init__(self, node):
        self.node, self.store = node, node.db.image()
        self.files = {path: path.read_bytes() for path in node.config.node.public_dir.rglob("*.json*")}

    async def restore(self, *, files_too=False):
        if files_too:
            shutil.rmtree(self.node.config.node.public_dir)
            for path, content in self.files.items():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
        await replace_store(self.node, self.store)


async def replace_store(node, image=None):
    node.db.close()
    node.db = Disk(image)
    await node.start()
