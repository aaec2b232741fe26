"""What stands in for the operating system while a seed plays: the programs that publishers run, and `fsync`."""

import asyncio
import os
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from witness.system.process import Launcher


@contextmanager
def simulated(world):
    def machine_at(path):
        return next(node for node in world.nodes if path.is_relative_to(node.folder))

    async def run(launcher, words, stdin=b"", variables=None):
        node = machine_at(launcher.folder)
        await asyncio.sleep(0)
        length = int(words[0] != "git" or "push" in words)
        node.fuse.burn(length)
        if words[0] == "git":
            done = node.witness.remote.run(node, words[1:], launcher.folder, stdin, variables)
        else:
            done = node.witness.site.copy(node, words[1])
        node.fuse.burn(length)
        return done

    def sync(descriptor):
        if any(node.fuse.left is not None for node in world.nodes):
            machine_at(Path(f"/proc/self/fd/{descriptor}").readlink()).fuse.burn()

    with (
        patch.object(Launcher, "run", run),
        patch.multiple(os, fsync=sync, fdatasync=sync),
        patch.object(tempfile, "tempdir", str(world.folder)),
    ):
        yield
