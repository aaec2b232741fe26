"""Real `witness` processes under a cap on memory, CPU time and open files, and what they use. Linux only."""

import json
import os
import resource
import subprocess
from pathlib import Path

from tests.support.command import WITNESS

MEMORY = 384 << 20  # of writable mappings, the threads' stacks included
CPU_SECONDS = 30


def _cap(files=None):
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    if files:
        resource.setrlimit(resource.RLIMIT_NOFILE, (files, files))


def start_capped(node, files=None):
    with node.log.open("a") as log:
        command = [*WITNESS, "--config", node.config, "run"]
        node.process = subprocess.Popen(command, stderr=log, preexec_fn=lambda: _cap(files))
    return node.wait_until_ready()


def once_capped(node):
    """Gives its report."""
    command = [*WITNESS, "--config", node.config, "once", "--json"]
    done = subprocess.run(command, capture_output=True, timeout=120, preexec_fn=_cap)
    assert done.stdout, done.stderr[-2000:]
    return json.loads(done.stdout)


def peak_megabytes(node):
    status = Path(f"/proc/{node.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def open_files(node):
    return len(list(Path(f"/proc/{node.process.pid}/fd").iterdir()))


def has_open(node, name):
    return any(
        Path(os.path.realpath(link)).name == name for link in Path(f"/proc/{node.process.pid}/fd").iterdir()
    )
