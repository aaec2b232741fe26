"""Real `witness` processes under a cap on memory, CPU time and open files, and what they use. Linux only."""

import resource
import subprocess
from pathlib import Path

from tests.support.command import WITNESS

MEMORY = 384 << 20  # of writable mappings, the threads' stacks included
CPU_SECONDS = 30


def start_capped(node, files=None):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
        if files:
            resource.setrlimit(resource.RLIMIT_NOFILE, (files, files))

    with node.log.open("a") as log:
        node.process = subprocess.Popen(
            [*WITNESS, "--config", node.config, "run"], stderr=log, preexec_fn=cap
        )
    return node.wait_until_ready()


def peak_megabytes(node):
    status = Path(f"/proc/{node.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def open_files(node):
    return len(list(Path(f"/proc/{node.process.pid}/fd").iterdir()))
