"""The table of targets, which `formats`, `c2sp`, `files` and `nodes` fill.

A target is a function of bytes. It says whether it accepted them, or raises one of the errors that it
names. Any other exception is a fault, and so is a failed assertion of its own.
"""

import asyncio
import inspect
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
    refusals: tuple[type[Exception], ...]
    runs: int  # in the quick tests

    def accepts(self, data):
        try:
            return bool(self.check(data))
        except self.refusals:
            return False


TARGETS: dict[str, Target] = {}


def target(seeds, *, refusals=(Invalid,), runs=150, resign=None):
    """Enter a function in the table. It may be async, and gets a new `folder` if it asks for one.

    With `resign` it is entered twice. In `<name>-signed` the keys' holders sign the spoiled input, so that
    it gets past the signatures, and the function is told that they are not `honest`.
    """

    @cache
    def as_bytes():
        return [s if isinstance(s, bytes) else s.encode() if isinstance(s, str) else dump(s) for s in seeds()]

    def enter(function):
        name, wants = function.__name__.replace("_", "-"), inspect.signature(function).parameters

        def call(data, **more):
            if "folder" in wants and "folder" not in more:
                with TemporaryDirectory(prefix="witness-fuzz-") as folder:
                    return call(data, folder=Path(folder), **more)
            result = function(data, **more)
            return asyncio.run(result) if inspect.iscoroutine(result) else result

        TARGETS[name] = Target(call, as_bytes, refusals, runs)
        if resign:
            signed = Target(lambda data: call(resign(data), honest=False), as_bytes, refusals, runs)
            TARGETS[f"{name}-signed"] = signed
        return function

    return enter
