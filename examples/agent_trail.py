"""Record a branching agent run, anchor it at a real node, and then try to hide its end.

    python examples/agent_trail.py

The node runs on loopback in a temporary folder. The model and the tools are canned.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from witness.trail import (
    Environment,
    Input,
    MemoryWrite,
    ModelCall,
    ModelResult,
    Permission,
    RerunStopped,
    SideEffect,
    ToolCall,
    ToolResult,
    Trail,
    Witness,
    digest,
)

WITNESS = [sys.executable, "-m", "witness"]
QUESTION = "When can we sail tomorrow?"
PLAN = ModelCall("canned-model", "1", digest(QUESTION), digest(""), {"temperature": 0})
TOOLS = {"tides": "high water at 06:12", "weather": "calm until noon"}


def run_agent(trail: Trail, notes: Path) -> None:
    setting = trail.record(Environment({"python": sys.version.split()[0]}), actor="lead")
    asked = trail.record(Input("user", QUESTION), actor="lead", parents=[setting])
    call = trail.record(PLAN, actor="lead", parents=[asked])
    plan = trail.record(ModelResult(list(TOOLS)), actor="lead", parents=[call])

    def look_up(tool: str) -> int:
        call = trail.record(ToolCall(tool, {"harbour": "Brest"}), actor=tool, parents=[plan])
        return trail.record(ToolResult(TOOLS[tool]), actor=tool, parents=[call])

    with ThreadPoolExecutor() as pool:
        results = list(pool.map(look_up, TOOLS))

    notes.write_text("Sail at six.\n")
    noted = trail.record(MemoryWrite.of(notes.name, notes.read_bytes()), actor="lead", parents=results)
    allowed = trail.record(Permission("book a berth", True, "user"), actor="lead", parents=[noted])
    trail.record(SideEffect("booked", "berth 12"), actor="lead", parents=[allowed])


def rerun_agent(trail: Trail) -> None:
    rerun = trail.rerun()
    print("The recorded plan:", rerun.model(PLAN, actor="lead").output)
    try:
        rerun.tool(ToolCall("tides", {"harbour": "Cork"}), actor="tides")
    except RerunStopped as stopped:
        print("The rerun stopped at", stopped)


@contextmanager
def node_for(trail: Trail, folder: Path) -> Iterator[Witness]:
    """In real use somebody else runs this, on a machine that the agent cannot touch."""
    folder.mkdir()
    (folder / "witness.toml").write_text(
        '[node]\nname = "witness.example.org"\nlisten = "127.0.0.1:0"\n\n'
        f'[[log]]\nvkey = "{trail.vkey}"\nmax_silence = "1h"\n'
    )
    node = [*WITNESS, "--config", str(folder / "witness.toml")]
    subprocess.run([*node, "init"], check=True, stdout=subprocess.DEVNULL)
    vkey = json.loads(subprocess.check_output([*node, "key", "show", "--json"]))["vkeys"][0]
    log = folder / "log"
    with log.open("w") as file, subprocess.Popen([*node, "run"], stdout=file, stderr=file) as process:
        try:
            deadline = time.monotonic() + 60
            while not (listening := re.search(r'"url": "([^"]+)"', log.read_text())):
                if process.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"The node did not start:\n{log.read_text()}")
                time.sleep(0.05)
            yield Witness(listening[1], vkey)
        finally:
            process.terminate()


def show(folder: Path, command: str, expected: int = 0) -> None:
    print(f"\n$ witness trail {command}", flush=True)
    if (code := subprocess.call([*WITNESS, "trail", *command.split()], cwd=folder)) != expected:
        sys.exit(f"That exited {code}, not {expected}.")


def main(folder: Path) -> None:
    trail = Trail.create(folder / "run", origin="example.org/sailing-agent")
    with node_for(trail, folder / "node") as witness:
        trail.anchor(witness)
        # Whoever checks the trail later keeps this out of the agent's reach.
        (folder / "policy").write_bytes(
            subprocess.check_output([*WITNESS, "trail", "policy", folder / "run"])
        )

        with trail.anchoring(every=30):
            run_agent(trail, folder / "notes.md")
        rerun_agent(trail)
        show(folder, "replay run --policy policy --online")
        show(folder, "memory run notes.md --policy policy --online")

        print("\nNow the folder's holder drops the booking, and every head that would give it away.")
        events = folder / "run" / "events.jsonl"
        events.write_bytes(b"".join(events.read_bytes().splitlines(keepends=True)[:-2]))
        (folder / "run" / "head.json").unlink()
        (folder / "run" / "anchors.jsonl").unlink()
        show(folder, "verify run --policy policy --online", expected=1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["WITNESS_TRAIL_KEYS"] = str(Path(scratch, "keys"))  # so that it leaves nothing behind
        main(Path(scratch))
