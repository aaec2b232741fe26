"""Running `witness` as a user does."""

import io
import json
import os
import subprocess
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass

from witness.cli import execute

WITNESS = [sys.executable, "-m", "witness"]


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def witness(*arguments):
    """One command in this process, which is quick. Not for use inside a running event loop."""
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        code = execute([str(argument) for argument in arguments])
    return Result(code, out.getvalue(), err.getvalue())


def witness_process(*arguments, cwd=None, env=None, input=None):
    """One command as a real process."""
    done = subprocess.run(
        [*WITNESS, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | (env or {}),
        input=input,
        capture_output=True,
        text=True,
        timeout=120,
    )
    return Result(done.returncode, done.stdout, done.stderr)


def wait_for(condition, what="the condition", seconds=60):
    """Poll until `condition()` gives something true, and return it."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value
