"""The table of targets, which the modules named in `targets` fill.

A target is a function of bytes. It says whether it accepted them, or raises one of the errors that it
names. Any other exception is a fault, and so is a failed assertion of its own.
"""

import asyncio
import inspect
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.fuzz.mutate import dump
from witness.core.errors import Invalid


@dataclass(frozen=True)
class Target:
    check: Callable[[bytes], object]
    seeds: Callable[[], list[bytes]]  # valid inputs
    refused: tuple[bytes, ...]  # more to start from: well-formed inputs that it does not accept
    refusals: tuple[type[Exception], ...]
    runs: int  # in the quick tests

    def starts(self):
        return [*self.seeds(), *self.refused]

    def accepts(self, data):
        try:
            return bool(self.check(data))
        except self.refusals:
            return False


TARGETS: dict[str, Target] = {}


@cache
def _scratch():
    in_memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    return TemporaryDirectory(prefix="witness-fuzz-", dir=in_memory)


def empty_folder(name="input"):
    """In memory where that is possible, and at the same path each time, so that a fault replays."""
    folder = Path(_scratch().name, name)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    return folder


def saved(folder, name, data):
    (folder / name).write_bytes(data)
    return folder / name


def _as_bytes(seeds):
    return [s if isinstance(s, bytes) else s.encode() if isinstance(s, str) else dump(s) for s in seeds]


def target(seeds, *, refused=(), refusals=(Invalid,), runs=150, resign=None):
    """Enter a function in the table. It may be async, and gets an empty `folder` if it asks for one.

    With `resign` it is entered twice. In `<name>-signed` the keys' holders sign the spoiled input, so that
    it gets past the signatures, and the function is told that they are not `honest`.
    """
    shared = cache(lambda: _as_bytes(seeds())), tuple(_as_bytes(refused)), refusals, runs

    def enter(function):
        name, wants = function.__name__.replace("_", "-"), inspect.signature(function).parameters

        def call(data, **more):
            result = function(data, **more, **({"folder": empty_folder()} if "folder" in wants else {}))
            return asyncio.run(result) if inspect.iscoroutine(result) else result

        TARGETS[name] = Target(call, *shared)
        if resign:
            TARGETS[f"{name}-signed"] = Target(lambda data: call(resign(data), honest=False), *shared)
        return function

    return enter
